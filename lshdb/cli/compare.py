"""`lshdb compare`."""

import os
import re
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import click

from lshdb.cli import options
from lshdb.cli.output import printable, write_json, write_rows
from lshdb.cli.texts import text_of
from lshdb.errors import InputError

if TYPE_CHECKING:
    from lshdb.compare import Passage

_SHOWN_CONTEXT = 40  # characters of a shared passage on each side of a difference


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--db", metavar="DB", help="A and B are ids in this index, whose shingles are then the default.")
@click.option("--files/--texts", default=None, help="What A and B are.  [default: files, if both exist]")
@options.shingle
def compare(a: str, b: str, db: str | None, files: bool | None, shingle: str | None) -> None:
    """Show the true similarity of two texts, files or records, and where they differ.

    \b
    lshdb compare draft.txt final.txt
    lshdb compare "a red kettle" "a red kettle, 2 L" --shingle char:3
    lshdb compare --db pages.lshdb first-id second-id
    """
    from lshdb.compare import overlap, passages

    if a == b == "-" and db is None and files is not False:
        raise click.UsageError("only one of A and B can be standard input")
    if db is not None and files is not None:
        raise click.UsageError("with --db, A and B are ids; leave out --files and --texts")
    if db is not None:
        contents, shingle = _stored(db, (a, b), shingle)
    else:
        contents = [_text_of(a), _text_of(b)] if _are_files(a, b, files) else [a, b]
    row = overlap(contents[0], contents[1], shingle)._asdict()
    cuts = passages(contents[0], contents[1], shingle) if isinstance(contents[0], str) else ()
    sides = list(zip("ab", contents, cuts, strict=False))
    if sys.stdout.isatty():
        write_rows([row])
        for name, text, cut in sides:
            print(f"\n{name.upper()}, with [[what the other lacks]]:")
            for line in _differences(text, cut) or ["nothing"]:
                print(f"  {line}")
        return
    for name, text, cut in sides:
        row[f"only_{name}"] = [
            {"start": start, "end": end, "text": text[start:end]} for start, end, shared in cut if not shared
        ]
    write_json(row)


def _are_files(a: str, b: str, files: bool | None) -> bool:
    if files is not None:
        return files
    exists = [name == "-" or os.path.exists(name) for name in (a, b)]
    if exists[0] != exists[1]:
        present, absent = (a, b) if exists[0] else (b, a)
        raise InputError(f"{present!r} is a file and {absent!r} is not; mend the name, or give --texts")
    if not exists[0] and all(re.fullmatch(r"\S+\.[a-zA-Z]\w{0,7}", name) for name in (a, b)):
        raise InputError(f"there are no files {a!r} and {b!r}; mend the names, or give --texts")
    return exists[0]


def _text_of(path: str) -> str:
    with click.open_file(path, "rb") as file:
        return text_of(file)


def _stored(db: str, names: Sequence[str], shingle: str | None) -> tuple[list[Any], str]:
    import lshdb

    with lshdb.open(db, readonly=True) as index:
        ids = [int(name) if name not in index and re.fullmatch(r"-?[0-9]{1,999}", name) else name for name in names]
        return [index.get(id).content for id in ids], shingle or index.settings.shingle


def _differences(text: str, cut: Sequence["Passage"]) -> list[str]:
    """A line for each passage that differs, and an empty mark where the other text goes on otherwise."""
    marked = [passage[:2] for passage in cut if not passage.shared]
    marked += [(first.end, first.end) for first, second in pairwise(cut) if first.shared and second.shared]
    lines = (
        f"{text[max(start - _SHOWN_CONTEXT, 0) : start]}[[{text[start:end]}]]{text[end : end + _SHOWN_CONTEXT]}"
        for start, end in sorted(marked)
    )
    return [printable(" ".join(line.split())) for line in lines]
