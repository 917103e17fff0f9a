"""Rows of results as CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from innerproduct.text import spreadsheet_safe

Rows = Sequence[Mapping[str, Any]]


def to_csv(rows: Rows, columns: Sequence[str] = ()) -> str:
    """With `columns`, a table of no rows still has its header."""
    cells = [{spreadsheet_safe(str(column)): _cell(value) for column, value in row.items()} for row in rows]
    header = list(dict.fromkeys([*columns, *(column for row in cells for column in row)]))
    stream = io.StringIO()
    writer = csv.DictWriter(stream, header, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows(cells)
    return stream.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = "[" + ", ".join(f'"{item}"' if isinstance(item, str) else str(item) for item in value) + "]"
    return spreadsheet_safe(value) if isinstance(value, str) else value
