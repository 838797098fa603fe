"""Two forms of a result that callers of E2B expect and IPython does not make: `json` and `data`."""

import datetime
import json
import sys
from typing import Any

from IPython.core.formatters import BaseFormatter

from ..events import DATA_TYPE

MAX_CELLS = 250_000


def install(shell: Any) -> None:
    formatters = shell.display_formatter.formatters
    for container in (dict, list):
        formatters["application/json"].for_type(container, as_json)
    columns = BaseFormatter(parent=shell.display_formatter, format_type=DATA_TYPE, print_method="_repr_columns_")
    columns._return_type = dict
    columns.for_type_by_name("pandas", "DataFrame", as_columns)
    formatters[DATA_TYPE] = columns


def as_json(value: object) -> Any:
    """Is None for what JSON cannot hold. The result then has only its other forms."""
    try:
        return json.loads(json.dumps(value, default=plain))
    except (TypeError, ValueError, RecursionError):
        return None


def as_columns(frame: Any) -> dict[str, Any] | None:
    names = [str(name) for name in frame.columns]
    if frame.size > MAX_CELLS or len(set(names)) < len(names):
        reason = f"has more than {MAX_CELLS} cells" if frame.size > MAX_CELLS else "has two columns of one name"
        print(f"[interpreter] This result has no `data`, because the DataFrame {reason}.", file=sys.stderr)
        return None
    cells = frame.astype(object).where(frame.notna(), None)
    return {name: [cell(value) for value in cells.iloc[:, place]] for place, name in enumerate(names)}


def cell(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    held = as_json(value)
    return str(value) if held is None else held


def plain(value: object) -> object:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    # NumPy's arrays and numbers.
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError
