"""Results to standard output, and everything else to standard error."""

import logging
import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, islice
from typing import Any

from lshdb import jsontext
from lshdb.jsontext import printable

_ROWS_THAT_SET_WIDTHS = 200


def say(line: str, quiet: bool = False) -> None:
    if not quiet:
        print(printable(line), file=sys.stderr)


def on_bad(skip_bad: bool) -> Callable[[str], None] | None:
    """What the readers do with a bad row's message. None stops at it."""
    return (lambda message: say(f"skipped {message}")) if skip_bad else None


class Notices(logging.Handler):
    """Shows what the library logs."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def write_json(row: Any, flush: bool = False) -> None:
    sys.stdout.buffer.write(jsontext.line(row))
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
