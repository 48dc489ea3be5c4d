"""Numbers and names as the page writes them."""

import math

_LONGEST_NAME = 80
"""In letters. Longer ones would crowd a table's cell."""


def number(value: float, spread: float | None = None) -> str:
    """With enough digits to show a hundredth of `spread`, or else with three."""
    if not math.isfinite(value):
        return "–"
    size = spread if spread is not None and 0 < spread < math.inf else abs(value) or 100
    digits = 2 - math.floor(math.log10(size))
    is_plain = -12 < digits < 8 and abs(value) < 1e15
    grouped = "," if abs(value) >= 10_000 else ""  # A year has no comma.
    text = format(value, f"z{grouped}.{max(digits, 0)}f" if is_plain else ".4g")
    return text.replace("-", "−")


def share(part: float) -> str:
    """Never rounded to none or to all, unless it is so."""
    if math.isnan(part):
        return "–"
    part = round(part, 9)
    return "<1%" if 0 < part < 0.01 else ">99%" if 0.99 < part < 1 else f"{abs(part):.0%}"


def name(value: object) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    half = _LONGEST_NAME // 2  # Long names often differ only at one end.
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"
