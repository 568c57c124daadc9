"""Jobs as bytes for another process."""

import io
from collections.abc import Callable
from functools import cache, lru_cache
from pickle import PicklingError
from typing import Any

import cloudpickle

from panorai_graph.store.snapshot import Snapshot
from panorai_graph.store.store import Store

CACHED = type(cache(abs))


def pack(job: Callable[[], object]) -> bytes:
    _Packer(file := io.BytesIO()).dump(job)
    return file.getvalue()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Snapshot | Store):
            raise PicklingError("a job holds the store, which only `prepare` may read")
        # A cached function is pickled by name, and one made inside `prepare` has none. It starts empty on the worker.
        if type(value) is CACHED and "<" in getattr(value, "__qualname__", "<partial>"):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)
