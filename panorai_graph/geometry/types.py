"""Array aliases. Docstrings give the shapes."""

from typing import Any

from numpy.typing import NDArray

# NumPy's stubs lose the dtype through most arithmetic, so these name the intent and check only the container.
Array = NDArray[Any]
Floats = Array
Ints = Array
Bools = Array
