"""What a person brings, into the graph."""
