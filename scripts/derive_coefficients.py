"""Write deap_gepx/_jit/coefficients.py: python scripts/derive_coefficients.py."""

from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.prec = 1400


def pieces(value, dtype, count):
    """Split `value` into floats of `dtype` whose sum approximates it."""
    parts = []
    for _ in range(count):
        parts.append(float(dtype(float(value))))
        value -= parts[-1]
    return tuple(parts)


def fit(term, interval, count, dtype):
    """Fit the power series with coefficients `term(n)`, highest power first."""
    with mp.workprec(200):
        series = [term(n) for n in reversed(range(40))]
        fitted = mp.chebyfit(lambda x: mp.polyval(series, x), interval, count)
    return tuple(float(dtype(float(coefficient))) for coefficient in fitted)


def tables():
    exp_reach = mp.log(2) / 2 * 1.001
    log_reach = ((mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)) ** 2 * 1.001
    for dtype, (n_exp, n_sin, n_log), slack in (
        (np.float32, (5, 5, 3), 1.02),
        (np.float64, (11, 8, 7), 1.001),
    ):
        bits = np.finfo(dtype).bits
        yield f"PI_{bits}", "Pieces of π.", pieces(+mp.pi, dtype, 3)
        yield f"LN2_{bits}", "Pieces of log 2.", pieces(mp.log(2), dtype, 2)
        yield (
            f"EXP_{bits}",
            "(exp(r) - 1 - r) / r², in r.",
            fit(lambda n: 1 / mp.factorial(n + 2), [-exp_reach, exp_reach], n_exp, dtype),
        )
        sin_reach = (mp.pi / 2 * slack) ** 2
        yield (
            f"SIN_{bits}",
            "(sin(r) - r) / r³, in r².",
            fit(lambda n: (-1) ** (n + 1) / mp.factorial(2 * n + 3), [0, sin_reach], n_sin, dtype),
        )
        yield (
            f"LOG_{bits}",
            "(2 atanh(s) - 2s) / s³, in s².",
            fit(lambda n: mp.mpf(2) / (2 * n + 3), [0, log_reach], n_log, dtype),
        )
    yield "TWO_THIRDS", "Pieces of 2/3.", pieces(mp.mpf(2) / 3, np.float64, 2)
    yield (
        "LOG_TAIL",
        "(2 atanh(s) - 2s - 2s³/3) / s⁵, in s².",
        fit(lambda n: mp.mpf(2) / (2 * n + 5), [0, log_reach], 8, np.float64),
    )


def main():
    lines = ['"""Written by scripts/derive_coefficients.py. Highest powers come first."""', ""]
    for name, meaning, values in tables():
        lines += [f"# {meaning}", f"{name} = (", *(f"    {value!r}," for value in values), ")"]
    digits = f"{int(mp.floor(mp.ldexp(1 / mp.pi, 1280))):0320x}"
    lines += ["# 2¹²⁸⁰ / π.", "INVERSE_PI = int("]
    lines += [f'    "{digits[i : i + 80]}"' + "," * (i == 240) for i in range(0, 320, 80)]
    lines += ["    16,", ")"]
    target = Path(__file__).parents[1] / "deap_gepx" / "_jit" / "coefficients.py"
    target.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
