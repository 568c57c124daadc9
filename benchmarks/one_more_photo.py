"""`map` on 20 rendered photos at default settings, and then on one more from the middle of the walk, as cold processes.

python benchmarks/one_more_photo.py [--seed N]
"""

import argparse
import tempfile
from pathlib import Path

from registration import timed

import panorai_graph
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.synthetic.plant import build_plant, walk
from panorai_graph.synthetic.survey import write_photos

WORK = """
    SELECT stage, count(*) AS units, round(sum(seconds), 1) AS seconds FROM stage_runs WHERE version > ?
    GROUP BY stage ORDER BY min(version)"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=303)
    plant = build_plant(seed := parser.parse_args().seed, length=36)
    with tempfile.TemporaryDirectory() as scratch:
        site, seconds = panorai_graph.open(Path(scratch, "site"), create=True), []
        photos = write_photos(Path(scratch, "photos"), plant, walk(plant, 21, seed), Panorama(2048, 1024))
        late = (others := sorted(photos.iterdir())).pop(11)
        for sources in (others, [late]):
            before = site.version
            seconds.append(timed(["-m", "panorai_graph", "map", site.path, *sources]))
            print(", ".join("{stage} {units}: {seconds} s".format(**row) for row in site.sql(WORK, before).to_pylist()))
    print(f"20 photos {seconds[0]:.0f} s, one more {seconds[1]:.0f} s: {seconds[1] / seconds[0]:.0%}")


if __name__ == "__main__":
    main()
