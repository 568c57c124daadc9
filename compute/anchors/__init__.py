"""Regions that each view finds by itself, and their association between views."""
