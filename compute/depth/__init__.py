"""Range maps: stereo on the sphere, and networks that see one photo."""
