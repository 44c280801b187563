"""Compiles the hot loops with numba.

A kernel is called from Python. Its annotations are its one signature, so it is compiled, or read from numba's cache,
when its module is imported, and no later call can set off a compilation. A kernel may call helpers and other kernels,
which it must import by name. Arrays must be contiguous and writable.
"""

import inspect
import warnings
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

CHECKS_ALL = False

_source_files: dict[int, set[str]] = {}  # by the id of a kernel or a helper: its own file, and those of all it may call


def helper(function: Function) -> Function:
    """Lets kernels call a function, which is compiled into each of them. From Python it runs as it is written.

    It can't allocate, and so it is spared the counting of references to the arrays that it is given.
    """
    _source_files[id(function)] = _files_behind(function)
    register_jitable(forceinline=True, _nrt=False, **OPTIONS)(function)
    return function


def kernel(function: Function) -> Function:
    """Compiles a function, which then runs without the GIL."""
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    signature = tuple(map(numba.typeof, map(_example, hints.values())))
    # numba names its cache after the function, and doesn't notice a change to what it calls in another file.
    files = _files_behind(function)
    function.__qualname__ += f"_{zlib.crc32(b''.join(map(_checksum, sorted(files)))):x}"
    with warnings.catch_warnings(action="ignore"):
        try:
            compiled = _cached(function, signature)
        except (RuntimeError, OSError):  # there is nowhere to write the cache
            compiled = numba.njit(signature, nogil=True, **OPTIONS)(function)
    _source_files[id(compiled)] = files
    return cast(Function, compiled)


def unchecked(compiled: Function) -> Function:
    """A kernel with no check of its arguments' types, which takes longer than scoring an event does.

    It is only for the calls that every prediction makes. The tests set CHECKS_ALL, and so check those too.
    """
    dispatcher: Any = compiled
    return compiled if CHECKS_ALL else cast(Function, dispatcher.get_overload(dispatcher.signatures[0]))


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


def _files_behind(function: Callable[..., Any]) -> set[str]:
    callable_from_it = [_source_files.get(id(each), set()) for each in function.__globals__.values()]
    return {inspect.getfile(function)}.union(*callable_from_it)


@cache
def _checksum(file: str) -> bytes:
    return zlib.crc32(Path(file).read_bytes()).to_bytes(4)
