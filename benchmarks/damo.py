"""The paper's ablation of DAMO's small variant, on rendered rooms. The test rooms are not among the training ones.

python damo.py [STEPS [SEED]]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from panorai_graph.compute.depth import learning
from panorai_graph.compute.depth.examples import remembered, rendered
from panorai_graph.geometry.depth_errors import depth_errors
from panorai_graph.settings import Training

MODELS = {"both": (True, True), "base": (False, False), "strip pooling": (True, False), "deformable": (False, True)}
SHOWN = ["abs_rel", "rmse", "rmse_log", "delta_1"]


def report(name, maps, truths):
    cells = []
    for scaled in (False, True):
        errors = [depth_errors(found, truth, median_scaling=scaled) for found, truth in zip(maps, truths, strict=True)]
        cells += [f"{np.mean([row[measure] for row in errors]):.4f}" for measure in SHOWN]
    print(name, *cells, sep=" | ", flush=True)


def main():
    options = Training(**dict(zip(["steps", "seed"], sys.argv[1:], strict=False)))
    examples = remembered(rendered(range(options.rooms), options.width), options.width)
    tests = [example() for example in rendered(range(10**6, 10**6 + 200), options.width)]
    truths = [truth for *_, truth in tests]
    print("model | weight | seconds", *SHOWN, *(f"{measure}, scaled" for measure in SHOWN), sep=" | ")
    report("mean training map | | ", [np.mean([example()[2] for example in examples], axis=0)] * len(tests), truths)
    for weight, name in [*((weight, name) for weight in ("cap", "none") for name in MODELS), ("sine", "both")]:
        parts = dict(zip(["strip_pooling", "deformable"], MODELS[name], strict=True), weight=weight)
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            network = learning.train(examples, options.model_copy(update=parts), Path(folder, "checkpoint"))
        maps = [learning.predict(network, picture, support) for picture, support, _ in tests]
        report(f"{name} | {weight} | {time.process_time() - start:.0f}", maps, truths)


if __name__ == "__main__":
    main()
