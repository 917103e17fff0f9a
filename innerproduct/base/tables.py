"""Rows of results as CSV."""

import csv
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from innerproduct.text import spreadsheet_safe

Rows = Sequence[Mapping[str, Any]]


def to_csv(rows: Rows | pd.DataFrame) -> str:
    records = rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows
    cells = [{spreadsheet_safe(str(column)): _cell(value) for column, value in row.items()} for row in records]
    # As objects, so that one empty cell does not turn a column of large integers into floats.
    return pd.DataFrame(cells, dtype=object).to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = "[" + ", ".join(f'"{item}"' if isinstance(item, str) else str(item) for item in value) + "]"
    return spreadsheet_safe(value) if isinstance(value, str) else value
