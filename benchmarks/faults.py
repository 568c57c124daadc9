"""`kill -9` inside ingest, run, review and compact, beside a reader. Any loss, torn read or failed rerun stops it.

    OMP_NUM_THREADS=1 python benchmarks/faults.py [--kills 200]

Half of the kills come at a random time. Commits are short, so the others come at a random change to a file.
"""

import argparse
import gc
import logging
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from itertools import count
from pathlib import Path

from halls import CONDITIONS, write_hall

import panorai_graph
from panorai_graph.store import catalog
from panorai_graph.store.store import Store
from panorai_graph.store.tables import TABLES
from panorai_graph.synthetic.plant import build_plant

FORK = multiprocessing.get_context("fork")  # children start with everything imported and compiled
CHANGES = {"os.link", "os.rename", "os.remove"}
CONTENT = "hash(*COLUMNS(lambda c: c NOT IN ('version', 'seconds', 'reviewed_at')))"
COLUMNS = ["kills", "too late", "left files", "committed part", "committed all", "reads"]


def state_of(root):
    """The version, and a hash of its live rows in each table, by what they must come and go with."""
    snapshot, parts, state = Store(root).snapshot(), [], defaultdict(dict)
    for name in {path.name.split("-")[0] for path in root.glob("tables/*")} - {"tombstones"}:
        table = TABLES[name]
        run = "id" if name == "stage_runs" else "stage_run" if "stage_run" in table.arrow.names else "NULL"
        blobs = f"[{', '.join(table.blobs)}]::VARCHAR[]"
        parts += [
            f"SELECT '{name}' AS name, {run}::VARCHAR AS run, {blobs} AS blobs, {CONTENT} AS h FROM stored.{name}"
        ]
    sql = (
        f"SELECT name, run, sum(h) AS h, flatten(list(blobs)) AS blobs FROM ({' UNION ALL '.join(parts)}) GROUP BY ALL"
    )
    for row in snapshot.rows(sql) if parts else []:
        state[row["run"]][row["name"]] = row["h"]
        assert not any(snapshot.blobs.problem(blob) for blob in row["blobs"] if blob), "a row came before its blob"
    return snapshot.version, dict(state)


class Fuse:
    """Counts this process's changes to files, and kills it at the `fatal` one."""

    def __init__(self):
        self.burnt, self.fatal = 0, None
        sys.addaudithook(self._watch)

    def _watch(self, event, arguments):
        if event in CHANGES or (event == "open" and arguments[1] == "w"):
            self.burnt += 1
            if self.burnt == self.fatal:
                os.kill(os.getpid(), signal.SIGKILL)


FUSE = Fuse()


class Trial:
    """An operation on copies of one site, with the states before and after it."""

    def __init__(self, operation, start, before, root):
        self.operation, self.start, self.root = operation, start, root
        self.before, self.end = before, shutil.copytree(start, start.with_name(start.name + "+"))
        self._inside, self._seconds, self._writes = (FORK.Value(kind, lock=False) for kind in "bdi")
        self._write(self.end, None)  # here, so that what it loads is loaded for every child
        self.after = state_of(self.end)[1]

    def finished(self, state):
        """What is as after the operation. All else must be as before it."""
        changed = {run for run in {*state, *self.before} if state.get(run) != self.before.get(run)}
        assert all(state.get(run) == self.after.get(run) for run in changed), "half a commit"
        return changed

    def kill(self, rng, timed):
        """What came of one kill, as counts."""
        shutil.rmtree(self.root, ignore_errors=True)
        shutil.copytree(self.start, self.root)
        gc.collect()  # or children would inherit finished snapshots, and the site would always seem in use
        gc.freeze()
        stop, (answer, sender) = FORK.Event(), FORK.Pipe(False)
        (reader := FORK.Process(target=self._read, args=(stop, sender), daemon=True)).start()
        sender.close()
        writer = self._begin(None if timed else rng.randint(1, self._writes.value))
        writer.join(rng.uniform(0, self._seconds.value) if timed else None)
        writer.kill()
        writer.join()
        stop.set()
        reads, seen_version, seen = answer.recv()  # EOFError, if the reader failed
        reader.join()
        if writer.exitcode != -signal.SIGKILL or not self._inside.value:
            assert writer.exitcode in (0, -signal.SIGKILL), "the operation failed"
            return {"too late": 1}
        version, state = state_of(self.root)
        assert version >= seen_version and seen <= self.finished(state), "a commit was lost"
        site, goal = panorai_graph.open(self.root), Store(self.end).head()
        assert not len(site.verify()), site.verify()
        part = Store(self.start).head() < version < goal
        counts = {"left files": self._littered(), "committed part": part, "committed all": version >= goal}
        if state != self.after or self.after == self.before:  # a review that stands would be recorded twice
            self.operation(site)
        if self._littered():
            site.compact()
            assert not self._littered(), "compact left files"
        assert state_of(self.root)[1] == self.after, "the rerun gave another site"
        return counts | {"kills": 1, "reads": reads}

    def _begin(self, fatal):
        self._inside.value = False
        (writer := FORK.Process(target=self._write, args=(self.root, fatal), daemon=True)).start()
        while not self._inside.value and writer.is_alive():
            time.sleep(0.001)
        return writer

    def _write(self, root, fatal):
        """One that gets to its end sets the range of the next kills."""
        began, FUSE.burnt, FUSE.fatal, self._inside.value = time.monotonic(), 0, fatal, True
        self.operation(panorai_graph.open(root))
        self._inside.value, self._seconds.value, self._writes.value = False, time.monotonic() - began, FUSE.burnt

    def _read(self, stop, sender):
        for reads in count(1):
            began = time.monotonic()
            version, state = state_of(self.root)
            seen = self.finished(state)
            if stop.wait(random.uniform(0.02, time.monotonic() - began)):  # so `compact` finds it both idle and busy
                return sender.send((reads, version, seen))

    def _littered(self):
        with catalog.transaction(self.root) as book:
            listed = {file.name for file in book.files()}
        return any(self.root.glob("staging-*")) or any(p.name not in listed for p in self.root.glob("tables/*"))


def campaign(folder, options, kills, seed, stages):
    """Counts by operation. `options` are those of `ingest`, and `stages` those of `run`."""
    operations = {
        "ingest": lambda site: site.ingest(**options),
        "run": lambda site: site.run(stages),
        "review": lambda site: site.review("tag", site.objects()["id"][0].as_py(), value="V-101", by="inspector"),
        "compact": lambda site: site.compact(drop_before=site.version),
    }
    if stages:
        del operations["review"]
    start, state = panorai_graph.open(folder / "start", create=True).path, {}
    rng, counts = random.Random(seed), {}
    for name, operation in operations.items():
        if name == "compact":  # something to drop
            panorai_graph.open(start).run("triangulate", settings={"triangulate.max_error_deg": 0.4})
            state = state_of(start)[1]
        trial, counts[name] = Trial(operation, start, state, folder / "trial"), Counter()
        while (done := counts[name]["kills"]) < kills // len(operations):
            counts[name].update(trial.kill(rng, timed=done % 2))
        start, state = trial.end, trial.after
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"kills": 200, "views": 6, "tracks": 1500, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--stages", nargs="+", default=[], help="run only these, and review nothing")
    arguments, began = parser.parse_args(), time.monotonic()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        folder, plant = Path(scratch), build_plant(3, length=16)
        options = write_hall(folder / "hall", plant, CONDITIONS["clean"], 3, arguments.views, arguments.tracks)[0]
        counts = campaign(folder, options, arguments.kills, arguments.seed, arguments.stages)
    print(f"| operation | {' | '.join(COLUMNS)} |")
    for name, row in counts.items():
        print(f"| {name} | {' | '.join(str(int(row[column])) for column in COLUMNS)} |")
    print(f"Nothing lost or torn, and every rerun finished, in {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main()
