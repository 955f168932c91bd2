"""What a formula has to obey. The edits, the climbs and the archive all ask here."""

from collections.abc import Mapping, Sequence

import numpy as np

from deap_gepx._jit.policy import helper, kernel
from deap_gepx.additive import settings
from deap_gepx.genomes.layout import CODE
from deap_gepx.ir.expression import Expression, to_prefix
from deap_gepx.primitives.table import INPUT, SymbolTable

# A set of functions is the bits of one integer, whose sign bit stands for the inputs.
MAX_FUNCTIONS = 64
_INPUTS = -(1 << 63)


@helper
def is_well_nested(
    sites: np.ndarray,
    forbidden: np.ndarray,
    symbols: np.ndarray,
    must_vary: bool,
    stack: np.ndarray,
) -> bool:
    """Refuse forbidden nestings and, if they `must_vary`, functions of constants alone."""
    depth = 0
    for row in range(len(sites) - 1, -1, -1):
        code, held = int(sites[row, CODE]), 0
        arity = symbols[code].arity
        for k in range(arity):
            held |= stack[depth - 1 - k]
        is_drawn = arity > 0 and code < len(forbidden)
        if (arity and must_vary and not held & _INPUTS) or (is_drawn and held & forbidden[code]):
            return False
        depth += 1 - arity
        stack[depth - 1] = held | is_drawn << code | _INPUTS * (symbols[code].role == INPUT)
    return True


@kernel
def _is_well_nested(sites: np.ndarray, forbidden: np.ndarray, symbols: np.ndarray) -> bool:
    return is_well_nested(sites, forbidden, symbols, False, np.empty(len(sites), np.int64))


class Constraints:
    def __init__(
        self,
        table: SymbolTable,
        max_size: int,
        forbidden: Mapping[str, Sequence[str]],
        n_cases: float,
    ) -> None:
        if table.n_functions >= MAX_FUNCTIONS or not table.inputs:
            raise ValueError(f"editing needs an input, and fewer than {MAX_FUNCTIONS} functions")
        self.table, self.max_size = table, max_size
        self.max_constants = max(2, 1 + int(n_cases) // settings.ROWS_PER_CONSTANT)
        # For each function, a bit for each function that may not appear inside it.
        self.forbidden = np.zeros(table.n_functions, np.int64)
        for outer, inner in forbidden.items():
            names = [outer, *([inner] if isinstance(inner, str) else inner)]
            codes = [code for code in map(table.function_code, names) if code is not None]
            if len(codes) < len(names):
                raise ValueError(
                    f"forbidden={{{outer!r}: {inner!r}}} names a function that is not in use"
                )
            self.forbidden[codes[0]] = sum({1 << code for code in codes[1:]})

    def allow_nesting(self, expression: Expression) -> bool:
        sites = np.array(to_prefix(expression))
        return _is_well_nested(sites, self.forbidden, self.table.symbols)

    def allow_size(self, size: int, n_measured: int) -> bool:
        return size <= self.max_size and n_measured <= self.max_constants
