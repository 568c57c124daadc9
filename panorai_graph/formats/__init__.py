"""Files to plain records. Input is checked here, where it enters."""
