"""The flat through the command line, each step as a cold process: its score, and how long the commands take."""

import statistics
import tempfile
from pathlib import Path

from registration import timed
from scoring import DATA, flat_score, poses_of

import panorai_graph


def main():
    with tempfile.TemporaryDirectory() as folder:
        site, cli = Path(folder, "flat.site"), ["-m", "panorai_graph"]
        seconds = timed([*cli, "map", site, DATA / "flat/images", "--concepts", DATA / "flat/concepts.toml"])
        hits, extras = flat_score(opened := panorai_graph.open(site))
        print(f"map {seconds:.1f} s; {len(poses_of(opened))} registered; hits {hits}; extras {extras}")
        for command, *rest in (["objects"], ["views", "bed"], ["explain", "bed-1"], ["run"]):
            print(f"{command} {statistics.median(timed([*cli, command, site, *rest]) for _ in range(5)):.2f} s")
        for protocol in ("fixed_geometry", "rebuilt_registration"):
            seconds = timed([*cli, "evaluate", site, "--protocol", protocol])
            rows = (row for row in opened.evaluate(protocol).to_pylist() if row["value"] is not None)
            print(f"{protocol} {seconds:.0f} s:", ", ".join("{measure} {value:.2f}".format(**row) for row in rows))
        print(f"demo {timed([*cli, 'demo', Path(folder, 'demo.site')]):.0f} s")


if __name__ == "__main__":
    main()
