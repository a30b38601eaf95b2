"""What the commands on an index share: its options, ids as they are typed, and summaries."""

import json
import re
from collections import Counter
from typing import TYPE_CHECKING

import click

from lshdb.errors import MissingRecordError

if TYPE_CHECKING:
    from lshdb.index import Index

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,999}")

frozen = click.option("--frozen", is_flag=True, help="Promise that nothing writes to DB, to read it without its lock.")
replace = click.option("--replace", is_flag=True, help="Replace a record whose id comes with other content.")


def existing(db: str, readonly: bool = False, frozen: bool = False, workers: int | None = None) -> "Index":
    from lshdb.index import open_existing

    return open_existing(db, readonly, frozen, workers)


def meanings(typed: str) -> list[int | str]:
    """The ids or scopes that a word may stand for: `7` is the int or the str, and `"7"` the str."""
    if _INTEGER.fullmatch(typed):
        return [int(typed), typed]
    is_quoted = typed[:1] == typed[-1:] == '"' and _INTEGER.fullmatch(typed[1:-1])
    return [typed, json.loads(typed)] if is_quoted else [typed]


def stored_id(index: "Index", typed: str) -> int | str:
    for id in meanings(typed):
        if id in index:
            return id
    raise MissingRecordError(typed)


def counted(count: int, noun: str = "record") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def tally(counts: Counter[str]) -> str:
    parts = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return counted(counts.total()) + (f": {parts}" if parts else "")
