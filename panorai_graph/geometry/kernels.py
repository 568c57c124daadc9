"""How hot loops are compiled: once per installation, and without holding the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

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
