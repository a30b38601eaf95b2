"""Dedup from files to files."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np
import xxhash

from lshdb.corpus.history import History, Witness, stored_settings
from lshdb.corpus.job import FileOptions, Job, Path, optional, order_by_rank, several
from lshdb.corpus.journal import Journal, folder_for
from lshdb.corpus.priority import Keep
from lshdb.corpus.removals import Removals
from lshdb.corpus.report import write_report
from lshdb.corpus.runners import Threads
from lshdb.corpus.signing import Signer
from lshdb.corpus.sources import Corpus, Summary
from lshdb.errors import InputError, SettingsError
from lshdb.formats import places
from lshdb.formats.inputs import discover, is_one_file, spooled
from lshdb.formats.model import Fields, Selection, Shard
from lshdb.formats.outputs import check_destination, destinations
from lshdb.formats.writing import check_annotatable, write
from lshdb.matching.join import ASKS, LISTED_IF_NEW
from lshdb.progress import progress


def dedup_files(
    inputs: Path | Sequence[Path],
    out: Path | None = None,
    *,
    report: Path | Sequence[Path] | None = None,
    db: Path | None = None,
    keep: str = "first",
    annotate: bool = False,
    dry_run: bool = False,
    force: bool = False,
    **options: Unpack[FileOptions],
) -> Summary:
    """Write the inputs to `out` without their near-duplicates. This is `lshdb dedup`, and takes its options."""
    if out is None and not dry_run:
        raise SettingsError("name an output with -o, or give --dry-run")
    job, rule = Job(stored_settings(os.fspath(db)) if db else None, **options), Keep.parse(keep)
    job.fields = replace(job.fields, required=(*job.within, *several(rule.field)))
    shards = discover(several(inputs), job.format)
    for shard in shards if annotate else ():
        check_annotatable(shard, job.fields)
    targets = _Targets(several(inputs), shards, optional(out), several(report), optional(db))
    journal = targets.journal(job, None if dry_run else (job.settings, job.fields, rule, annotate), force)

    with journal, spooled(shards) as readable:
        workspace = job.workspace(journal.folder)
        corpus = Corpus(readable, job, Signer(job.settings, workspace, job.within, rule), journal)
        count = len(corpus.records)
        order = None if rule.rule == "first" else order_by_rank(corpus.records.column("ranks", np.float64))
        history, witnesses, is_stored = None, dict[int, Witness](), np.zeros(count, np.bool_)
        if db:
            with job.stage("look up"):
                history = History(os.fspath(db), corpus, shards, job)
                witnesses, is_stored = history.look_up()
        roles = np.where(is_stored, 0, ASKS + LISTED_IF_NEW).astype(np.uint8)
        roles[list(witnesses)] = 0
        removals = Removals(corpus, job.match(corpus.chunks, workspace, roles, order, True), witnesses, history)
        for tally, removed in zip(
            corpus.summary.sources, np.diff(removals.positions.searchsorted(corpus.starts)), strict=True
        ):
            tally.removed = int(removed)
        if dry_run:
            return corpus.summary
        with job.stage("write"):
            _write_shards(corpus, removals, targets.outputs, annotate, job, journal)
            for url in targets.reports:
                write_report(url, removals, corpus.summary, job.settings)
        if history:
            with job.stage("store"):
                is_stored[removals.positions] = True
                history.add(np.flatnonzero(~is_stored) if order is None else order[~is_stored[order]])
        return corpus.summary


def _is_stream(url: str) -> bool:
    entry = places.look_up(url)
    return entry is not None and entry.kind == "stream"


class _Targets:
    """Everything that a run writes, checked before it starts."""

    def __init__(
        self, inputs: Sequence[str], shards: list[Shard], out: str | None, reports: Sequence[str], db: str | None
    ) -> None:
        self._inputs, self._shards, self._out = inputs, shards, out
        self.outputs = [] if out is None else destinations(inputs, shards, out, force=True)
        self.reports, self._db = [places.absolute(report) for report in reports], db and os.path.abspath(db)
        names = [
            *{places.resolved(url) for url in self.outputs},
            *map(places.resolved, [*self.reports, *several(self._db)]),
        ]
        if len(set(names) - {os.devnull}) < len(names) - names.count(os.devnull):
            raise InputError("the output, the reports and the index must each have a name of their own")

    def journal(self, job: Job, run: object, force: bool) -> Journal:
        """`run` is None for a dry run. Existing files are refused, unless a killed twin of this run wrote them."""
        out = self._out and places.absolute(self._out)
        streams = any(shard.is_stream for shard in self._shards) or (out is not None and _is_stream(out))
        if job.runner.shared and streams:
            raise InputError("a cluster's workers cannot reach a pipe; name files that they can all open")
        base = job.work_folder
        if out and run and not streams and (base or job.runner.shared or not places.is_remote(out)):
            # A folder of outputs may be writable where its parent is not.
            beside = out if self.outputs == [out] and is_one_file(self._inputs) else out + "/"
            journal = Journal(folder_for(beside, base), (run, self._shards, self.outputs, self.reports, self._db))
        else:
            journal = job.temporary_journal()
        if self._out is not None and run and not (force or journal.resuming):
            destinations(self._inputs, self._shards, self._out)
        for report in self.reports:
            check_destination(report, self._shards, force or journal.resuming or not run, self._inputs)
        return journal


@dataclass(frozen=True)
class _Output:
    number: int
    shard: Shard
    selection: Selection
    url: str

    def note(self) -> list[str | None]:
        """Equal to an earlier note if that run wrote the same, and the file has not changed since."""
        chosen = self.selection.rows.tobytes() + ascii(self.selection.duplicates).encode()
        entry = places.look_up(self.url)
        return [xxhash.xxh3_128_hexdigest(chosen), entry.stamp if entry else None]


def _write_one(fields: Fields, workers: int, output: _Output) -> None:
    write(output.shard, output.selection, output.url, workers, fields)


def _outputs(corpus: Corpus, removals: Removals, urls: list[str], annotate: bool) -> Iterator[_Output]:
    bounds = removals.positions.searchsorted(corpus.starts)
    for number, (shard, url) in enumerate(zip(corpus.shards, urls, strict=True)):
        start, removed = corpus.starts[number], slice(bounds[number], bounds[number + 1])
        rows, gone = corpus.rows[start : corpus.starts[number + 1]], removals.positions[removed] - start
        if annotate:
            kept_ids = [name.id for name in removals.witness_names(removals.witnesses[removed])]
            duplicates = zip(kept_ids, removals.similarities[removed].tolist(), strict=True)
            yield _Output(number, shard, Selection(rows, dict(zip(rows[gone].tolist(), duplicates, strict=True))), url)
        else:
            yield _Output(number, shard, Selection(np.delete(rows, gone)), url)


def _write_shards(
    corpus: Corpus, removals: Removals, urls: list[str], annotate: bool, job: Job, journal: Journal
) -> None:
    outputs = list(_outputs(corpus, removals, urls, annotate))
    done = {
        output.number
        for output in outputs
        if journal.resuming and journal.recall(f"wrote-{output.number}") == output.note()
    }
    corpus.summary.resumed = len(done | corpus.recalled)
    outputs = [output for output in outputs if output.number not in done]
    runner = Threads(1) if _is_stream(urls[0]) else job.runner
    inner = job.threads if runner.workers == 1 or runner.shared else -(-job.threads // max(1, len(outputs)))
    with progress("writing", sum(output.shard.size for output in outputs), job.shown) as advance:
        journal.has_output |= len(outputs) > 1  # One may be finished by the time another fails.
        for output, _ in zip(outputs, runner.map(partial(_write_one, job.fields, inner), outputs), strict=True):
            journal.has_output = True
            journal.note(f"wrote-{output.number}", output.note())
            advance(output.shard.size)
