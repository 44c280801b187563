"""A kernel's annotations are its one signature, so no call can set off a compilation."""

import warnings
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def _array(element: Any, dimensions: int, written: bool = False) -> Any:
    return types.Array(element, dimensions, "C", readonly=not written)


def records(dtype: np.dtype[Any]) -> Any:
    return _array(numba.from_dtype(dtype), 1, written=True)


Bytes = Annotated[NDArray[np.uint8], _array(types.uint8, 1)]
Codes = Annotated[NDArray[np.uint32], _array(types.uint32, 1)]
Flags = Annotated[NDArray[np.bool_], _array(types.boolean, 1)]
Flags2 = Annotated[NDArray[np.bool_], _array(types.boolean, 2)]
Ids = Annotated[NDArray[np.int32], _array(types.int32, 1)]
Ids2 = Annotated[NDArray[np.int32], _array(types.int32, 2)]
Ints = Annotated[NDArray[np.int64], _array(types.int64, 1)]
Ints2 = Annotated[NDArray[np.int64], _array(types.int64, 2)]
Floats = Annotated[NDArray[np.float64], _array(types.float64, 1)]
Floats2 = Annotated[NDArray[np.float64], _array(types.float64, 2)]
Floats3 = Annotated[NDArray[np.float64], _array(types.float64, 3)]
Floats4 = Annotated[NDArray[np.float64], _array(types.float64, 4)]
OutCodes = Annotated[NDArray[np.uint32], _array(types.uint32, 1, written=True)]
OutFlags = Annotated[NDArray[np.bool_], _array(types.boolean, 1, written=True)]
OutIds = Annotated[NDArray[np.int32], _array(types.int32, 1, written=True)]
OutIds2 = Annotated[NDArray[np.int32], _array(types.int32, 2, written=True)]
OutInts = Annotated[NDArray[np.int64], _array(types.int64, 1, written=True)]
OutInts2 = Annotated[NDArray[np.int64], _array(types.int64, 2, written=True)]
OutInts3 = Annotated[NDArray[np.int64], _array(types.int64, 3, written=True)]
OutFloats = Annotated[NDArray[np.float64], _array(types.float64, 1, written=True)]
OutFloats2 = Annotated[NDArray[np.float64], _array(types.float64, 2, written=True)]
OutFloats3 = Annotated[NDArray[np.float64], _array(types.float64, 3, written=True)]
OutFloats4 = Annotated[NDArray[np.float64], _array(types.float64, 4, written=True)]

SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Kernel) -> Kernel:
    """Kernels allocate nothing: callers pass in what is written. They run without the GIL."""
    hints = get_type_hints(function, include_extras=True)
    signature = tuple(SCALARS.get(hint) or hint.__metadata__[0] for name, hint in hints.items() if name != "return")
    with warnings.catch_warnings(action="ignore"):
        try:
            return cast(Kernel, numba.njit(signature, cache=True, nogil=True, **OPTIONS)(function))
        except (RuntimeError, OSError):  # there is nowhere to write the cache
            return cast(Kernel, numba.njit(signature, nogil=True, **OPTIONS)(function))


def helper(function: Kernel) -> Kernel:
    """For kernels in the same file to call. numba's cache doesn't notice a change to another file."""
    options: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True}
    return cast(Kernel, numba.njit(forceinline=True, **options)(function))
