"""How hot loops are compiled: once per installation, and without holding the GIL."""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import config, njit

# OpenMP's threads are torch's too. A second pool would fight them for the cores, as they spin between tasks.
if "NUMBA_THREADING_LAYER_PRIORITY" not in os.environ:
    config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]

F: Any = np.float32  # keeps sums in single precision, and so in wide vectors
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiled, and inlined into any other kernel that calls it."""
    return _compiled(function, forceinline=True)


def parallel(function: Function) -> Function:
    """Its `prange` loops use every core. numba's fallback threading aborts if two threads call such kernels at once."""
    return _compiled(function, parallel=True)


def _compiled(function: Function, **options: Any) -> Function:
    return cast(Function, njit(cache=True, nogil=True, fastmath=True, error_model="numpy", **options)(function))
