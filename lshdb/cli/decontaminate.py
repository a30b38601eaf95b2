"""The command that takes an evaluation's items out of a corpus."""

from typing import Any

import click

from lshdb import settings
from lshdb.cli import options
from lshdb.cli.corpus import tally_line
from lshdb.cli.output import say


@click.command(cls=options.AgainstCommand)
@options.inputs
@click.option("--against", metavar="EVAL...", multiple=True, required=True, help="The files with the items.")
@click.option("-o", "--output", "out", metavar="OUT", help="A file for one named file; otherwise a folder.")
@click.option("--report", metavar="FILE", help="List each removal with its item, share and passage, as JSON Lines.")
@click.option(
    "--threshold",
    type=float,
    help=f"The least share of an item's features that removes a record.  [default: {settings.DEFAULT_THRESHOLD}]",
)
@options.shingle
@click.option(
    "--min-words",
    default=settings.DEFAULT_MIN_WORDS,
    show_default=True,
    help="An item needs this many distinct words, and twice as many characters. Others are listed, never matched.",
)
@options.reading
@options.against_fields
@click.option("--against-format", help="The format of the evaluation, where its file name does not tell.")
@click.option("--dry-run", is_flag=True, help="Count, and write nothing.")
@click.option("--force", is_flag=True, help="Replace existing outputs. An input is never replaced.")
@options.workers
@options.quiet
def decontaminate(inputs: tuple[str, ...], out: str | None, quiet: bool, **given: Any) -> None:
    """Copy files without the records that contain an evaluation item.

    The share of an item's features that a record has is counted exactly, however long the record is.

    \b
      lshdb decontaminate shards/ --against test.jsonl --against-field question -o clean/ --report found.jsonl
    """
    from lshdb.corpus.decontaminate import decontaminate_files

    summary = decontaminate_files(inputs, out, progress=not quiet, **given)
    short, skipped = len(summary.too_short), summary.skipped_items
    lines = [
        f"items: read {summary.items + skipped:,} = searched for {summary.items - short:,} + too short {short:,}"
        f" + skipped {skipped:,}"
        + f" (an item needs {given['min_words']} distinct words; see --min-words)"
        * (short > 0)
    ]
    lines += [f"{tally.source}: {tally_line(tally)}" for tally in summary.sources]
    lines += [f"total: {tally_line(summary.total)}"] * (len(summary.sources) > 1)
    lines += ["dry run: nothing was written"] * given["dry_run"]
    lines.append("seconds: " + ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in summary.seconds.items()))
    for line in lines:
        say(line, quiet)


COMMANDS: list[click.Command] = [decontaminate]
