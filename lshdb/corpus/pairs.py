"""Every matching pair of records in files, and the clusters that the pairs form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from lshdb.corpus.job import FileOptions, Job, Path, several
from lshdb.corpus.linking import roots_of
from lshdb.corpus.signing import Chunk, Signer
from lshdb.corpus.sources import Corpus, Name, Summary
from lshdb.corpus.workspace import Workspace
from lshdb.formats.inputs import discover, spooled
from lshdb.kernels.jit import Array
from lshdb.matching.join import ASKS, LISTED


@dataclass(frozen=True, eq=False)
class Pairs:
    """Positions and similarities, sorted by `a` and then `b`. It iterates as `(a, b, similarity)`."""

    a: Array
    b: Array
    similarity: Array

    def __len__(self) -> int:
        return len(self.a)

    def __iter__(self) -> Iterator[tuple[int, int, float]]:
        for start in range(0, len(self), 65536):
            columns = (column[start : start + 65536].tolist() for column in (self.a, self.b, self.similarity))
            yield from zip(*columns, strict=True)

    def clusters(self) -> list[list[int]]:
        """The groups of positions that chains of pairs connect. Two members of a group need not match."""
        members, edges = np.unique(np.stack([self.a, self.b], axis=1), return_inverse=True)
        roots = roots_of(len(members), edges)
        order = np.argsort(roots, kind="stable")
        groups = np.split(members[order], np.flatnonzero(np.diff(roots[order])) + 1)
        return [group.tolist() for group in groups if len(group)]


def find_pairs(job: Job, chunks: Sequence[Chunk], workspace: Workspace, second_side: int | None) -> Pairs:
    """Among all records, or between those before the position `second_side` and the rest."""
    roles = np.full(sum(chunk.count for chunk in chunks), ASKS + LISTED, np.uint8)
    if second_side is not None:
        roles[:second_side], roles[second_side:] = LISTED, ASKS
    later, earlier, similarity = job.match(chunks, workspace, roles, None, first_only=False)
    order = np.lexsort((later, earlier))
    return Pairs(earlier[order], later[order], similarity[order])


@dataclass(frozen=True, eq=False)
class FilePairs:
    """It iterates as `(a, b, similarity)`, with the id, source and row of each record."""

    pairs: Pairs  # of places in `names`
    names: list[Name]
    summary: Summary

    def __len__(self) -> int:
        return len(self.pairs)

    def __iter__(self) -> Iterator[tuple[Name, Name, float]]:
        return ((self.names[a], self.names[b], similarity) for a, b, similarity in self.pairs)

    def clusters(self) -> list[list[Name]]:
        return [[self.names[place] for place in cluster] for cluster in self.pairs.clusters()]


def pairs_files(
    inputs: Path | Sequence[Path], against: Path | Sequence[Path] | None = None, **options: Unpack[FileOptions]
) -> FilePairs:
    """This is `lshdb pairs`, and takes its options. With `against`, `a` is from the inputs and `b` from there."""
    job = Job(None, **options)
    shards = discover(several(inputs), job.format)
    others = discover(several(against), job.format) if against else []
    with job.temporary_journal() as journal, spooled([*shards, *others]) as readable:
        workspace = job.workspace(journal.folder)
        corpus = Corpus(readable, job, Signer(job.settings, workspace, job.within), journal)
        pairs = find_pairs(job, corpus.chunks, workspace, corpus.starts[len(shards)] if others else None)
        is_named = np.zeros(len(corpus.records), np.bool_)
        is_named[pairs.a] = is_named[pairs.b] = True
        places, names = np.cumsum(is_named) - 1, corpus.names(np.flatnonzero(is_named))
        return FilePairs(Pairs(places[pairs.a], places[pairs.b], pairs.similarity), names, corpus.summary)
