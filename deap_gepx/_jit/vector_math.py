"""Branch-free sin, cos, exp, log, tanh and pow, which LLVM turns into SIMD loops.

Each reduces its argument, evaluates a polynomial with fused multiply-adds and assembles the
result from bits. All are within 4 ULP in float32 and float64. Selections are written so that a NaN
passes through them. These functions run only inside kernels, where a `float` has either width.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from deap_gepx._jit import coefficients
from deap_gepx._jit.intrinsics import fma, from_bits, to_bits
from deap_gepx._jit.policy import compiled_form, inline

# A number or, outside kernels, an array of them. Each caller knows which, as a union would not.
Numbers = Any


class Format(NamedTuple):
    """The constants of one floating-point format."""

    mantissa: int
    sign: int
    bias: int
    # Adding `rounder` leaves the nearest integer in the low bits; `biased` adds the bias too.
    rounder: float
    biased: float
    tiny: float
    root_half: float
    exp_reach: float
    trig_reach: float
    pi: tuple[float, ...]
    ln2: tuple[float, ...]
    exp: tuple[float, ...]
    sin: tuple[float, ...]
    log: tuple[float, ...]


def _format(dtype: type[np.floating], exp_reach: float, trig_reach: float) -> Format:
    info = np.finfo(dtype)
    bias, rounder = info.maxexp - 1, 1.5 * 2.0**info.nmant
    numbers = (rounder, rounder + bias, info.tiny, math.sqrt(0.5), exp_reach, trig_reach)
    names = ("PI", "LN2", "EXP", "SIN", "LOG")
    series = (tuple(map(dtype, getattr(coefficients, f"{name}_{info.bits}"))) for name in names)
    return Format._make((info.nmant, info.bits - 1, bias, *map(dtype, numbers), *series))


_FORMATS = {32: _format(np.float32, 110.0, 1e5), 64: _format(np.float64, 760.0, 2.0**40)}
_TWO_THIRDS, _LOG_TAIL = coefficients.TWO_THIRDS, coefficients.LOG_TAIL


def _half_turns() -> np.ndarray:
    """Tabulate (2ᵉ / π) mod 2 in four 50-bit pieces, for the last bit 2ᵉ of any huge float."""
    table = np.zeros((1024, 4))
    for exponent in range(1024):
        bits = (coefficients.INVERSE_PI << exponent >> (1280 + 52 - 199)) % (1 << 200)
        table[exponent] = [(bits >> 150 - 50 * k) % 2**50 * 2.0 ** (-49 - 50 * k) for k in range(4)]
    return table.ravel()


_HALF_TURNS = _half_turns()


def format_of(x: float) -> Format:
    return _FORMATS[np.finfo(type(x)).bits]


@compiled_form(format_of)
def _format_of(x: types.Float) -> Callable:
    constants = _FORMATS[x.bitwidth]
    return lambda x: constants


def like(model: Numbers, value: Numbers) -> Numbers:
    """Return `value` in `model`'s precision. A bare literal would widen float32 arithmetic."""
    return value * 1.0


@compiled_form(like)
def _like(model: types.Type, value: types.Type) -> Callable:
    dtype = np.float32 if str(model) == "float32" else np.float64
    return lambda model, value: dtype(value)


def _horner(x: float, terms: tuple[float, ...]) -> float:
    return float(np.polyval(terms, x))


@compiled_form(_horner)
def _unrolled_horner(x: types.Float, terms: types.UniTuple) -> Callable:
    if len(terms) == 1:
        return lambda x, terms: terms[0]
    return lambda x, terms: fma(_horner(x, terms[:-1]), x, terms[-1])


@inline
def _clamp(x: float, reach: float) -> float:
    x = reach if x > reach else x
    return -reach if x < -reach else x


@inline
def _power_of_two(biased: float) -> float:
    return from_bits(biased, to_bits(biased) << format_of(biased).mantissa)


@inline
def _split_exp(x: float, correction: float) -> tuple[float, float]:
    """Return k and p such that exp(x + correction) = 2ᵏ (1 + p)."""
    f = format_of(x)
    k = fma(x, 1 / math.log(2.0), f.rounder) - f.rounder
    r = fma(k, -f.ln2[1], fma(k, -f.ln2[0], x)) + correction
    return k, fma(r * r, _horner(r, f.exp), r)


@inline
def _exp_sum(x: float, correction: float) -> float:
    f = format_of(x)
    k, p = _split_exp(_clamp(x, f.exp_reach), correction)
    # Two factors reach subnormal and infinite results, which one exponent field cannot.
    half = fma(k, 0.5, f.biased)
    first, second = _power_of_two(half), _power_of_two(k - (half - f.biased) + f.biased)
    return fma(p, first, first) * second


@inline
def exp(x: float) -> float:
    return _exp_sum(x, like(x, -0.0))


@inline
def tanh(x: float) -> float:
    size = _clamp(abs(x), like(x, 20))
    k, p = _split_exp(size + size, like(x, -0.0))
    scale = _power_of_two(k + format_of(x).biased)
    grown = fma(p, scale, scale - like(x, 1))
    return math.copysign(grown / (grown + like(x, 2)), x)


@inline
def _split_log(x: float) -> tuple[float, float]:
    """Return e and m such that x = 2ᵉ (1 + m), with 1 + m between √½ and √2."""
    f = format_of(x)
    subnormal = x < f.tiny
    bits = to_bits(x * like(x, 2.0**60) if subnormal else x)
    exponent = to_bits(from_bits(x, bits - to_bits(f.root_half))) >> f.mantissa
    m = from_bits(x, bits - (exponent << f.mantissa)) - like(x, 1)
    e = from_bits(x, to_bits(f.rounder) + exponent) - f.rounder
    return (e - like(x, 60) if subnormal else e), m


@inline
def _log_edges(x: float, result: float) -> float:
    result = result if x < like(x, np.inf) else x
    result = like(x, np.nan) if x < like(x, 0) else result
    return like(x, -np.inf) if x == like(x, 0) else result


@inline
def log(x: float) -> float:
    f = format_of(x)
    e, m = _split_log(x)
    s = m / (m + like(x, 2))
    near_one = fma(s, fma(s * s, _horner(s * s, f.log), -m), m)
    return _log_edges(x, fma(e, f.ln2[0], fma(e, f.ln2[1], near_one)))


@inline
def _two_sum(large: float, small: float) -> tuple[float, float]:
    total = large + small
    return total, small - (total - large)


@inline
def _two_product(a: float, b: float) -> tuple[float, float]:
    product = a * b
    return product, fma(a, b, -product)


@inline
def _long_log(x: float) -> tuple[float, float]:
    """Return log x as a sum of two floats, since pow multiplies its error by up to 745."""
    ln2 = format_of(x).ln2
    e, m = _split_log(x)
    divisor, divisor_low = _two_sum(2.0, m)
    inverse = 1.0 / divisor
    s = m * inverse
    s_low = fma(-s, divisor_low, fma(-s, divisor, m)) * inverse
    square, square_low = _two_product(s, s)
    cube, cube_low = _two_product(square, s)
    cube_low = fma(square_low, s, fma(3.0 * square, s_low, cube_low))
    third, third_low = _two_product(cube, _TWO_THIRDS[0])
    rest = fma(square, _horner(square, _LOG_TAIL), _TWO_THIRDS[1])
    low = fma(cube, rest, fma(cube_low, _TWO_THIRDS[0], third_low)) + 2.0 * s_low
    series, series_low = _two_sum(2.0 * s, third)
    whole, whole_low = _two_product(e, ln2[0])
    high, high_low = _two_sum(whole, series)
    return _two_sum(high, fma(e, ln2[1], whole_low) + high_low + (series_low + low))


@inline
def _positive_power(x: float, y: float) -> float:
    if format_of(x).sign == 31:
        return like(x, exp(np.float64(y) * log(np.float64(x))))
    high, low = _long_log(np.float64(x))
    product, product_low = _two_product(_log_edges(np.float64(x), high), np.float64(y))
    correction = fma(low, y, product_low) if abs(product) < 760.0 else 0.0
    return like(x, _exp_sum(product, correction))


@inline
def power(x: float, y: float) -> float:
    zero, one, infinity = like(x, 0), like(x, 1), like(x, np.inf)
    result = _positive_power(abs(x), y)
    result = one if (abs(x) == one) & (y == y) else result
    half = y * like(x, 0.5)
    whole = np.floor(y) == y
    result = math.copysign(result, x) if whole & (np.floor(half) != half) else result
    result = like(x, np.nan) if (x < zero) & (x > -infinity) & (not whole) else result
    return one if (y == zero) | (x == one) else result


@inline
def _signed_sine(r: float, rounded: float) -> float:
    """Return sin r, negated if the integer in the low bits of `rounded` is odd."""
    f = format_of(r)
    square = r * r
    sine = r * fma(square, _horner(square, f.sin), 1.0)
    return from_bits(r, to_bits(sine) ^ (to_bits(rounded) << f.sign))


@inline
def _minus_half_turns(x: float, k: float) -> float:
    pi = format_of(x).pi
    return fma(k, -pi[2], fma(k, -pi[1], fma(k, -pi[0], x)))


@inline
def is_huge(x: float) -> bool:
    """Tell whether `x` needs `huge_sin` and `huge_cos` in place of `sin` and `cos`."""
    return (abs(x) > format_of(x).trig_reach) & (abs(x) < like(x, np.inf))


@inline
def sin(x: float) -> float:
    rounder = format_of(x).rounder
    rounded = fma(x, 1 / math.pi, rounder)
    return x if x == like(x, 0) else _signed_sine(_minus_half_turns(x, rounded - rounder), rounded)


@inline
def cos(x: float) -> float:
    rounder, half = format_of(x).rounder, like(x, 0.5)
    rounded = fma(x, 1 / math.pi, half) + rounder
    return _signed_sine(_minus_half_turns(x, rounded - rounder - half), rounded)


@inline
def _huge_sine(x: float, phase: float) -> float:
    """Return sin(x + π phase) for x ≥ 1, by Payne and Hanek's exact reduction."""
    f = format_of(x)
    bits = to_bits(x)
    row = np.uint64(((bits >> 52) + 1) & 1023) * np.uint64(4)
    whole = from_bits(x, (bits & (2**52 - 1)) | (1075 << 52))
    a, a_low = _two_product(whole, _HALF_TURNS[row])
    b, b_low = _two_product(whole, _HALF_TURNS[row + np.uint64(1)])
    c, c_low = _two_product(whole, _HALF_TURNS[row + np.uint64(2)])
    b -= 2.0 * np.rint(0.5 * b)
    # These sums are exact: each term is a small multiple of 2⁻⁴⁹.
    turns = (a - 2.0 * np.rint(0.5 * a)) + a_low + phase
    rounded = (turns + b) + f.rounder
    rest = (turns - (rounded - f.rounder)) + b
    tail = fma(whole, _HALF_TURNS[row + np.uint64(3)], c_low)
    middle = b_low + c
    behind = middle - b_low
    tail += (b_low - (middle - behind)) + (c - behind)
    fraction = (rest + middle) + tail
    return _signed_sine(fma(fraction, f.pi[0], fraction * f.pi[1]), rounded)


@inline
def huge_sin(x: float) -> float:
    return like(x, _huge_sine(abs(np.float64(x)), 0.0) * math.copysign(1.0, x))


@inline
def huge_cos(x: float) -> float:
    return like(x, _huge_sine(abs(np.float64(x)), 0.5))
