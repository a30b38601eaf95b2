"""Queries: candidates from the store, the exact check, and the order of the answer."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from lshdb import tuning
from lshdb.features.contents import Contents
from lshdb.features.extract import RUN_BYTES, extract
from lshdb.kernels.jit import Array
from lshdb.matching.exact import measure
from lshdb.matching.profiles import Profiles
from lshdb.matching.sets import pack
from lshdb.store import lookup
from lshdb.store.layout import Stored
from lshdb.store.lookup import UNLIMITED, Candidates
from lshdb.store.session import Session

Hit = tuple[float, int]  # A similarity, negated so that the best sorts first, and a record number.


class Found(NamedTuple):
    """For each query, the records that lead the matching groups, best first."""

    hits: list[list[Hit]]
    cut_short: list[bool]
    records: dict[int, Stored]  # at least those that were hit


def _candidates(session: Session, profiles: Profiles, threshold: float, exact: bool, budget: int) -> Candidates:
    settings, banded = session.settings, lookup.by_bands(session, profiles, threshold, budget)
    if threshold == 1 or (threshold >= settings.threshold and not exact):
        return banded
    agreement = 0 if exact else tuning.agreement_needed(threshold, settings.recall, settings.slots)
    lists = []
    for query, numbers in enumerate(np.split(banded.numbers, banded.offsets[1:-1])):
        scanned = lookup.by_scan(session, profiles, query, threshold, agreement)
        numbers = np.concatenate([numbers, np.setdiff1d(scanned, numbers, assume_unique=True)])
        banded.cut_short[query] |= len(numbers) > budget
        lists.append(numbers[:budget])
    return Candidates(np.concatenate(lists), np.cumsum([0, *map(len, lists)]), banded.cut_short)


def _runs(session: Session, numbers: list[int]) -> Iterator[list[Stored]]:
    run, size = [], 0
    for record in map(session.record, numbers):
        run.append(record)
        size += len(record.content)
        if size > RUN_BYTES:
            yield run
            run, size = [], 0
    if run:
        yield run


def _check(session: Session, profiles: Profiles, queries: Array, numbers: Array, records: dict[int, Stored]) -> Array:
    """The true similarity of each pair of a query and a record. A record is read once, however many ask for it."""
    many = len(profiles.keys) > 1
    distinct, places = np.unique(numbers, return_inverse=True) if many else (numbers, np.arange(len(numbers)))
    similarities, done = np.empty(len(numbers)), 0
    for run in _runs(session, distinct.tolist()):
        features = extract(Contents.join([record.content for record in run]), session.settings)
        sets = pack(features, np.zeros(len(run), np.uint64))
        pairs = slice(None) if len(run) == len(distinct) else ((places >= done) & (places < done + len(run)))
        similarities[pairs] = measure(profiles.sets, queries[pairs], sets, places[pairs] - done)
        records.update((record.number, record) for record in run)
        done += len(run)
    return similarities


def search(
    session: Session, profiles: Profiles, threshold: float, exact: bool = False, budget: int = UNLIMITED
) -> Found:
    numbers, offsets, cut_short = _candidates(session, profiles, threshold, exact, budget)
    found = Found([[] for _ in range(len(cut_short))], cut_short.tolist(), {})
    if len(numbers):
        queries = np.arange(len(cut_short)).repeat(offsets[1:] - offsets[:-1])
        similarities = _check(session, profiles, queries, numbers, found.records)
        for query, number, similarity in zip(queries.tolist(), numbers.tolist(), similarities.tolist(), strict=True):
            if similarity >= threshold:
                found.hits[query].append((-similarity, number))
        for hits in found.hits:
            hits.sort()
    return found


def members(session: Session, leader: Stored) -> Iterator[int]:
    """The numbers of all records with a leader's set, oldest first."""
    return chain([leader.number], session.copies(leader.group))


def ranked(session: Session, found: Found, query: int, limit: int | None) -> list[tuple[float, Stored]]:
    """A query's matches with the copies among them: best first, and ties oldest first."""
    hits, records = found.hits[query][:limit], found.records
    for score, number in hits[:]:
        if group := records[number].group:
            hits += ((score, copy) for copy in islice(session.copies(group), limit))
            if limit is not None and len(hits) > 4 * limit:
                hits = sorted(hits)[:limit]
    hits.sort()
    return [(-score, records.get(number) or session.record(number)) for score, number in hits[:limit]]
