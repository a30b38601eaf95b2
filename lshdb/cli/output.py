"""Results to standard output, and everything else to standard error."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

_ROWS_THAT_SET_WIDTHS = 200
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_encode = json.JSONEncoder(ensure_ascii=False).encode


def printable(text: str) -> str:
    """Escape what a terminal would obey or UTF-8 cannot hold. The escapes are JSON's, so JSON stays valid."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def say(line: str, quiet: bool = False) -> None:
    if not quiet:
        print(printable(line), file=sys.stderr)


def write_json(row: Any, flush: bool = False) -> None:
    sys.stdout.buffer.write(printable(_encode(row)).encode() + b"\n")
    if flush:
        sys.stdout.buffer.flush()


def write_rows(rows: Iterable[Mapping[str, Any]]) -> int:
    """A table on a terminal, otherwise JSON Lines. Returns the number of rows."""
    count = 0
    if not sys.stdout.isatty():
        for row in rows:
            write_json(row)
            count += 1
        return count
    rows = iter(rows)
    first = list(islice(rows, _ROWS_THAT_SET_WIDTHS))
    names = list(dict.fromkeys(name for row in first for name in row))
    widths = {name: max(len(name), *(len(_cell(row.get(name))) for row in first)) for name in names}
    if first:
        print("  ".join(name.ljust(widths[name]) for name in names).rstrip())
    for row in chain(first, rows):
        print("  ".join(_cell(row.get(name)).ljust(widths[name]) for name in names).rstrip())
        count += 1
    return count


def _cell(value: Any) -> str:
    if isinstance(value, float) and 0.9999 < value < 1:
        return "0.9999"  # Rounding must not make two different records look equal.
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else printable(str(value))
