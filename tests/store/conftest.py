import tarfile
from pathlib import Path

import pytest

import panorai_graph


@pytest.fixture
def stored(tmp_path):
    """The small site that release 0.3.0 wrote: two surveys and three reviews. `seen.json` lies beside it."""
    with tarfile.open(Path(__file__).with_name("releases") / "0.3.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return panorai_graph.open(tmp_path / "site")
