"""Compiles the hot loops with numba.

A kernel is called from Python. Its annotations are its one signature, so it is compiled, or read from numba's cache,
when its module is imported, and no later call can set off a compilation. A helper is compiled into the kernels that
call it. Arrays must be contiguous and writable.
"""

import inspect
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

_helper_files: dict[int, str] = {}  # by the helper's id


def helper(function: Function) -> Function:
    """Lets kernels call a function, which they must import by name. From Python it runs as it is written.

    It can't allocate, and so it is spared the counting of references to the arrays that it is given.
    """
    _helper_files[id(function)] = inspect.getfile(function)
    register_jitable(forceinline=True, _nrt=False, **OPTIONS)(function)
    return function


def kernel(function: Function) -> Function:
    """Compiles a function, which then runs without the GIL."""
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    signature = tuple(map(numba.typeof, map(_example, hints.values())))
    # numba names its cache after the function, and doesn't notice a change to a helper in another file.
    function.__qualname__ += f"_{_checksum_of_helpers(function):x}"
    with warnings.catch_warnings(action="ignore"):
        try:
            return cast(Function, _cached(function, signature))
        except (RuntimeError, OSError):  # there is nowhere to write the cache
            return cast(Function, numba.njit(signature, nogil=True, **OPTIONS)(function))


def _cached(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    compiled = numba.njit(cache=True, nogil=True, **OPTIONS)(function)
    try:
        compiled.compile(signature)
    except Exception:  # a file that a power cut left empty or torn can raise anything as it is unpickled
        compiled.recompile()  # which empties the cache
        compiled.compile(signature)
    compiled.disable_compile()
    return compiled


def _example(hint: Any) -> Any:
    """A value of this type: a number, an array, or a named tuple of those."""
    if get_origin(hint) is Annotated:
        _, dimensions, element_type = get_args(hint)
        return np.empty((1,) * dimensions, element_type)
    if issubclass(hint, tuple):
        fields = get_type_hints(hint, include_extras=True)
        return hint(*map(_example, fields.values()))
    return hint()


def _checksum_of_helpers(function: Callable[..., Any]) -> int:
    files = {_helper_files[id(each)] for each in function.__globals__.values() if id(each) in _helper_files}
    return zlib.crc32(b"".join(Path(file).read_bytes() for file in sorted(files)))
