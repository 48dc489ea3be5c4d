"""A whole table as a pandas frame."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kohonen_rs.tables.reading.numbers import TRUTHS, Array, Numbers, as_text, is_numeric
from kohonen_rs.tables.reading.source import Batch, Source, name_words

_EXACT = 2.0**53
"""From here on, float64 cannot hold every whole number."""
_CODE_NAME = re.compile(r"(.* )?(id|zip|fips|plz|no|nr|number|account)|.*(code|phone)")


def whole_frame(source: Source) -> Any:
    batches = list(source.batches())
    frame = pd.DataFrame({name: _column(source, batches, i) for i, name in enumerate(source.names)})
    frame.attrs["notes"] = list(source.notes.values())
    return frame


def loses_digits(name: str, column: Array, numbers: Numbers) -> bool:
    """Whether the cells are codes that a float would change: very long, or with zeros in front."""
    if (numbers.values % 1 > 0).any():
        return False
    is_long = bool((abs(numbers.values) >= _EXACT).any())
    if numbers.spelled is None:
        return is_long and is_numeric(column.type) and not pa.types.is_floating(column.type)
    # Instruments pad months, hours and bearings with zeros too, but those are short.
    padded = r"^0\d+$" if _CODE_NAME.fullmatch(name_words(name)) else r"^0\d{4,}$"
    pattern = rf"{padded}|^[-+]?\d{{16,}}$" if is_long else padded
    suspects = numbers.spelled if is_long else column.filter(pc.starts_with(numbers.spelled, "0"))
    return any(
        re.match(pattern, cell.strip()) for cell in suspects.unique().drop_null().to_pylist()
    )


def _column(source: Source, batches: list[Batch], position: int) -> Any:
    found = [(batch, source.numbers(batch, position)) for batch in batches]
    is_text = sum(len(numbers.strays) - numbers.present for _, numbers in found) > 0
    is_text |= found[0][1].has_codes
    for batch, numbers in found:
        if len(numbers.strays) and not is_text:
            raise source.stray_error(batch, position, numbers)
    values, name = np.concatenate([numbers.values for _, numbers in found]), source.names[position]
    if not is_text and not any(loses_digits(name, b.columns[position], n) for b, n in found):
        return values
    cells = pa.chunked_array([as_text(batch.columns[position]) for batch in batches])
    text = source.notations[position].without_missing(cells)
    if is_text:
        truths = pc.index_in(pc.utf8_lower(text), pa.array(list(TRUTHS)))
        is_boolean = truths.null_count == text.null_count
        return _exact(truths.cast(pa.bool_()), "boolean") if is_boolean else text.to_pandas()
    text = pc.if_else(np.isnan(values), None, text)
    with suppress(pa.ArrowInvalid):
        if (whole := text.cast(pa.int64())).cast(pa.string()).equals(text):
            return _exact(whole, "Int64")
    return text.to_pandas()


def _exact(column: Array, with_gaps: str) -> Any:
    """NumPy's own type, or pandas' type `with_gaps` if a value is missing."""
    series = column.to_pandas(integer_object_nulls=True)
    return series.astype(with_gaps) if column.null_count else series
