"""Lets a kernel ask for memory before it needs it, so that the waits for many scattered reads overlap."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

AHEAD = 12  # items, that a loop looks ahead by


def _prefetch(_typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        builder.call(function, [address, int32(0), int32(3), int32(1)])  # to read, to keep, and as data
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


# `prefetch(array, index)` begins to load that element into the CPU's cache. It changes nothing.
prefetch = cast(Callable[[Any, Any], None], intrinsic(_prefetch))
