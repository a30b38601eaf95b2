"""The report of a dedup run: a JSON line for each removed record."""

from itertools import islice

from lshdb import jsontext
from lshdb.corpus.removals import Removals
from lshdb.corpus.sources import Summary
from lshdb.formats.outputs import atomic_file
from lshdb.settings import Settings

_COLUMNS = ("id", "source", "row", "kept_id", "kept_source", "kept_row", "similarity")


def write_report(url: str, removals: Removals, summary: Summary, settings: Settings) -> None:
    rows = (dict(zip(_COLUMNS, (*removed, *kept, similarity), strict=True)) for removed, kept, similarity in removals)
    with atomic_file(url) as file:
        while lines := list(map(jsontext.line, islice(rows, 4096))):
            file.write(b"".join(lines))
