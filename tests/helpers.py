import subprocess
import sys

import numpy as np

from panorai_graph.store.store import Store


def column(site, sql, *parameters):
    return site.sql(sql, *parameters).column(0).to_pylist()


def value(site, sql, *parameters):
    (only,) = column(site, sql, *parameters)
    return only


def computed(rows):
    """Of a run, by stage, leaving out those that computed nothing."""
    return {row["stage"]: row["computed"] for row in rows.to_pylist() if row["computed"]}


def withdraw(site, name):
    with Store(site.path).commit("ingest") as commit:
        commit.delete("views", [name])


def places(site, state="confirmed"):
    return {row["id"]: np.array([row[k] for k in "xyz"]) for row in site.objects(state=state).to_pylist()}


def edit_arrays(source, target, change):
    """Copy a folder of .npz files through `change(view number, arrays)`, which edits the dict in place."""
    target.mkdir()
    for number, path in enumerate(sorted(source.iterdir())):
        arrays = dict(np.load(path))
        change(number, arrays)
        np.savez(target / path.name, **arrays)
    return target


def cli(*arguments, python=(), **options):
    command = [sys.executable, *python, "-m", "panorai_graph", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
