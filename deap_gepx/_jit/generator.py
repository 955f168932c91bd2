"""A stream as users' compiled code sees it, with the methods of NumPy's generator."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic, models, overload_method, register_model

from deap_gepx._jit.randomness import below, gaussian, uniform

_STREAM = types.CPointer(types.uint64)


class _GeneratorType(types.Type):
    def __init__(self) -> None:
        super().__init__("rng")


register_model(_GeneratorType)(models.OpaqueModel)


def _cast_to(target: types.Type) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return intrinsic(lambda _, pointer: (target(pointer), emit))


generator_on, _stream_of = _cast_to(_GeneratorType()), _cast_to(_STREAM)


def _method(name: str) -> Callable[[Callable[..., Any]], Any]:
    return overload_method(_GeneratorType, name, strict=False)


@_method("random")
def _random(rng: Any) -> Any:
    return lambda rng: uniform(_stream_of(rng))


@_method("uniform")
def _uniform(rng: Any, low: Any = 0.0, high: Any = 1.0) -> Any:
    return lambda rng, low=0.0, high=1.0: low + (high - low) * uniform(_stream_of(rng))


@_method("normal")
def _normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return lambda rng, loc=0.0, scale=1.0: loc + scale * gaussian(_stream_of(rng))


@_method("integers")
def _integers(rng: Any, low: Any, high: Any = None) -> Any:
    def integers(rng: Any, low: Any, high: Any = None) -> int:
        first, end = (0, low) if high is None else (low, high)
        if not first < end:
            raise ValueError("rng.integers needs low < high")
        return first + below(_stream_of(rng), end - first)

    return integers
