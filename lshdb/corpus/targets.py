"""The files that a run writes: checked before it starts, and written once it has read everything."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import xxhash

from lshdb.corpus.job import Job, several
from lshdb.corpus.journal import Journal, folder_for
from lshdb.corpus.runners import Threads
from lshdb.errors import InputError
from lshdb.formats import places
from lshdb.formats.inputs import is_one_file
from lshdb.formats.model import Fields, Selection, Shard
from lshdb.formats.outputs import check_destination, destinations
from lshdb.formats.writing import write
from lshdb.progress import progress


def _is_stream(url: str) -> bool:
    entry = places.look_up(url)
    return entry is not None and entry.kind == "stream"


class Targets:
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
class Output:
    number: int
    shard: Shard
    selection: Selection
    url: str

    def note(self) -> list[str | None]:
        """Equal to an earlier note if that run wrote the same, and the file has not changed since."""
        chosen = self.selection.rows.tobytes() + ascii(self.selection.duplicates).encode()
        entry = places.look_up(self.url)
        return [xxhash.xxh3_128_hexdigest(chosen), entry.stamp if entry else None]


def _write_one(fields: Fields, workers: int, output: Output) -> None:
    write(output.shard, output.selection, output.url, workers, fields)


def write_outputs(outputs: list[Output], job: Job, journal: Journal) -> set[int]:
    """Returns the numbers of those that a killed run had written already."""
    done = {
        output.number
        for output in outputs
        if journal.resuming and journal.recall(f"wrote-{output.number}") == output.note()
    }
    runner = Threads(1) if _is_stream(outputs[0].url) else job.runner
    outputs = [output for output in outputs if output.number not in done]
    inner = job.threads if runner.workers == 1 or runner.shared else -(-job.threads // max(1, len(outputs)))
    with progress("writing", sum(output.shard.size for output in outputs), job.shown) as advance:
        journal.has_output |= len(outputs) > 1  # One may be finished by the time another fails.
        for output, _ in zip(outputs, runner.map(partial(_write_one, job.fields, inner), outputs), strict=True):
            journal.has_output = True
            journal.note(f"wrote-{output.number}", output.note())
            advance(output.shard.size)
    return done
