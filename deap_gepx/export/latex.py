"""Export to LaTeX."""

import functools
import re

from deap_gepx._jit.randomness import Rng
from deap_gepx.export.labels import printable
from deap_gepx.export.symbolic import Expr, to_sympy
from deap_gepx.genomes.genome import Individual, Pset
from deap_gepx.primitives.builtins import sp

# These are written in math mode, as LaTeX, MathJax and KaTeX disagree on escapes inside \text.
_SPECIAL = {
    **{letter: "\\" + letter for letter in "#$%&_{}"},
    **{letter: "{" + letter + "}" for letter in "<>|"},
    "\\": r"{\backslash}",
    "^": r"{\hat{\ }}",
    "~": r"{\sim}",
}
_AT_SPECIAL = re.compile(f"([{re.escape(''.join(_SPECIAL))}])")
# A lone e is left out, since in italics it is Euler's number.
_VARIABLE = re.compile(r"(?!e\Z)([A-Za-z])([0-9]*)")


def _as_text(name: str) -> str:
    pieces = filter(None, _AT_SPECIAL.split(printable(name)))
    return "".join(_SPECIAL.get(piece, rf"\text{{{piece}}}") for piece in pieces)


@functools.cache
def _printer_class() -> type:
    from sympy.printing.latex import LatexPrinter

    class Printer(LatexPrinter):
        """Sympy's own reads names as markup: Greek letters, accents and subscripts."""

        def _print_Symbol(self, symbol: Expr, style: str = "plain") -> str:
            if variable := _VARIABLE.fullmatch(symbol.name):
                letter, index = variable.groups()
                return f"{letter}_{{{index}}}" if index else letter
            return _as_text(symbol.name)

        def _print_Pow(self, power: Expr) -> str:
            # Sympy puts only braces around a decimal base, so that 2*1.5**a reads as 21.5**a.
            text, base = super()._print_Pow(power), power.base.is_Float and self._print(power.base)
            return text.replace(f"{{{base}}}^", rf"\left({base}\right)^", 1) if base else text

        def _print_AppliedUndef(self, call: Expr, exp: str | None = None) -> str:
            operands = ", ".join(map(self._print, call.args))
            text = rf"{_as_text(call.func.__name__)}\left({operands}\right)"
            return text if exp is None else f"{text}^{{{exp}}}"

    return Printer


def latex_of(expression: Expr) -> str:
    r"""Return the LaTeX of a sympy expression, or of a tuple of them, with names kept as text.

    Examples
    --------
    >>> import sympy
    >>> print(latex_of(sympy.sqrt(sympy.Symbol("lambda"))))
    \sqrt{\text{lambda}}
    """
    if isinstance(expression, tuple):
        return r",\quad ".join(map(latex_of, expression))
    # Words that stand side by side would run together.
    has_words = not all(_VARIABLE.fullmatch(each.name) for each in expression.atoms(sp.Symbol))
    has_words |= expression.has(sp.core.function.AppliedUndef)
    return _printer_class()({"mul_symbol": "dot" if has_words else None}).doprint(expression)


def to_latex(
    individual: Individual,
    pset: Pset = None,
    *,
    digits: int | None = None,
    simplify: bool = False,
    steps: int | None = None,
    rng: Rng = None,
) -> str:
    r"""Return the formula as LaTeX for math mode with amsmath, without delimiters.

    An input named by one letter is a variable, and digits after the letter are its subscript. Any
    other name is text. Commas separate several outputs. The arguments are those of `to_sympy`.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x", "flow rate"], ["div", "sqrt"])
    >>> print(gx.to_latex(gx.Program.from_prefix(["div", "sqrt", "x", "flow rate"], pset)))
    \frac{\sqrt{x}}{\text{flow rate}}
    """
    expression = to_sympy(individual, pset, digits=digits, simplify=simplify, steps=steps, rng=rng)
    return latex_of(expression)
