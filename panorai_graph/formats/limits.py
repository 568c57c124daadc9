"""What no sound file holds, whatever its format."""

import re

HUGE = 1e15  # no coordinate or term is this large, and products of smaller ones stay finite, even in float32
UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # escapes can write these, but no name in a site or on a disk has them
