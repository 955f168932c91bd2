"""Names and numbers as short text for people to read."""

from typing import Any

from deap_gepx._checks import is_number


def printable(text: str) -> str:
    """Spell out line breaks and other characters that have no glyph."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def label_of(symbol: Any, longest: int = 24) -> str:
    """Return a name cut to `longest` characters, or a number rounded to four digits."""
    text = f"{float(symbol):.4g}" if is_number(symbol) else printable(str(symbol)[: longest + 1])
    return text if len(text) <= longest else text[: longest - 1] + "…"
