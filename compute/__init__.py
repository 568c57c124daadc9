"""The runner and the stages."""
