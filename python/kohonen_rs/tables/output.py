"""Writing rows as UTF-8 CSV that is safe to open in a spreadsheet.

A spreadsheet runs a cell that starts with =, +, - or @ as a formula. Such text gets an apostrophe
in front; numbers do not.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from kohonen_rs.support.text import encoded_lines
from kohonen_rs.tables.reading.numbers import NUMBER, Array, Numbers, as_text, is_numeric, mask

_FORMULA = r"^[\s\pZ\pC]*[-=+@＝＋－＠]|^[\t\r]"
_NEEDS_QUOTES = '[",;\t\r\n]'
_HARMLESS = f"{NUMBER}|^[-+]$"


def csv_cells(column: Array, numbers: Numbers | None = None) -> Array:
    """A column as it is to stand in the file: as typed, or with its `numbers` spelled plainly."""
    if is_numeric(column.type) and not pc.any(pc.is_inf(column)).as_py():
        return as_text(column)
    if numbers is None or numbers.spelled is None:
        return _text_cells(as_text(column))
    if not numbers.spelled.null_count:
        return numbers.spelled
    others = numbers.spelled.is_null()
    return pc.replace_with_mask(numbers.spelled, others, _text_cells(column.filter(others)))


def header_line(names: Sequence[str]) -> bytes:
    return ",".join(_text_cells(pa.array(names)).to_pylist()).encode() + b"\n"


def row_lines(cells: Sequence[Array]) -> list[bytes]:
    """Columns that come from `csv_cells`, as pieces of the file."""
    return encoded_lines(pc.binary_join_element_wise(*cells, ",", null_handling="replace"))


def _text_cells(text: Array) -> Array:
    text = pc.utf8_trim(text, " ")
    risky = pc.match_substring_regex(text, _FORMULA)
    if mask(risky).any():
        risky = pc.and_not(risky, pc.match_substring_regex(text, _HARMLESS))
        text = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    special = pc.match_substring_regex(text, _NEEDS_QUOTES)
    if not mask(special).any():
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(special, quoted, text)
