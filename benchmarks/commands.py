"""The commands on finished sites of any size, as cold processes and as warm methods. The sites gain a few commits.

python benchmarks/commands.py SITE [SITE...] [--limit SECONDS] [--only WORD...]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import panorai_graph

EXPORTS = {"csv": "r.csv", "xlsx": "r.xlsx", "report": "r.html", "parquet": "tables"}
COUNT = "select view, count(*) from observations group by view"


def commands(site, folder):
    """By label: the words after the site, and the same as a call."""
    name, view = site.objects()["id"][0].as_py(), site.sql("select min(name) from views")[0][0].as_py()
    before = site.version - 1
    asked = {
        "objects": ([], site.objects),
        "views": ([name], lambda: site.views(name)),
        "explain": ([name], lambda: site.explain(name)),
        "near": ([name], lambda: site.near(name)),
        "covisible": ([view], lambda: site.covisible(view)),
        "sql": ([COUNT], lambda: site.sql(COUNT)),
        "history": ([], site.history),
        "settings": ([], site.settings),
        "diff": ([str(before)], lambda: site.diff(before)),
        "lineage": ([name], lambda: site.lineage(name)),
        "plan": ([], site.plan),
        "review": (["note", name, "seen"], lambda: site.review("note", name, value="seen again")),
        "status": ([], site.status),
        "run": ([], site.run),
        "verify": ([], site.verify),
        "compact": ([], site.compact),
    }
    for what, file in EXPORTS.items():
        words, out = [what, "--out", folder / file], folder / f"warm-{file}"
        asked[f"export {what}"] = words, lambda what=what, out=out: site.export(what, out)
    return asked


def cold(words, limit):
    """Seconds, or None if it was stopped."""
    start = time.perf_counter()
    with suppress(subprocess.TimeoutExpired):
        subprocess.run([sys.executable, "-m", "panorai_graph", *words], capture_output=True, check=True, timeout=limit)
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="+")
    parser.add_argument("--limit", type=float, default=120)
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()
    for path in options.sites:
        with tempfile.TemporaryDirectory() as folder:
            for label, (words, call) in commands(panorai_graph.open(path), Path(folder)).items():
                if options.only and not set(label.split()) & set(options.only):
                    continue
                if not (found := cold([label.split()[0], path, *words], options.limit)):
                    print(f"{path} {label}: over {options.limit:.0f} s", flush=True)
                    continue
                start = time.perf_counter()
                call()
                warm = time.perf_counter() - start
                print(f"{path} {label}: {found:.2f} s cold, {warm:.2f} s warm", flush=True)


if __name__ == "__main__":
    main()
