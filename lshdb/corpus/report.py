"""The report of a run: a JSON line for each removed record, or a page."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from lshdb import jsontext
from lshdb.corpus.page import page
from lshdb.corpus.removals import Removals
from lshdb.corpus.sources import Summary
from lshdb.formats.outputs import atomic_file
from lshdb.settings import Settings

_COLUMNS = ("id", "source", "row", "kept_id", "kept_source", "kept_row", "similarity")


def is_page(url: str) -> bool:
    return url.lower().endswith((".html", ".htm"))


def write_report(url: str, removals: Removals, summary: Summary, settings: Settings) -> None:
    if is_page(url):
        with atomic_file(url) as file:
            file.write(page(removals, summary, settings).encode())
    else:
        rows = ((*removed, *kept, similarity) for removed, kept, similarity in removals)
        write_lines(url, (dict(zip(_COLUMNS, row, strict=True)) for row in rows))


def write_lines(url: str, rows: Iterator[dict[str, Any]]) -> None:
    with atomic_file(url) as file:
        while lines := list(map(jsontext.line, islice(rows, 4096))):
            file.write(b"".join(lines))
