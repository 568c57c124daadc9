"""Times PanorAi's spherical plane sweep on one pair. Run by depth.py, with PanorAi's own interpreter.

python panorai_stereo_peer.py PAIR.npz OUT.npz
"""

import sys
import time

import numpy as np
from panorai.stereo import SphericalStereoOptions, estimate_spherical_range

FLIP = np.array([1.0, -1, 1])  # its y axis points up

pair = np.load(sys.argv[1])
options = SphericalStereoOptions(min_range=float(pair["near"]), max_range=float(pair["far"]))
start = time.perf_counter()
found = estimate_spherical_range(
    *pair["photos"], FLIP[:, None] * pair["turn"] * FLIP, FLIP * pair["shift"], options=options
)
np.savez(sys.argv[2], seconds=time.perf_counter() - start, range=np.where(found.validity_mask, found.range, np.nan))
