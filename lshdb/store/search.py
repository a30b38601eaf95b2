"""Queries: candidates from the store, the exact check, and the order of the answer."""

from collections.abc import Iterator
from itertools import chain, compress, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from lshdb import tuning
from lshdb.features.contents import Contents
from lshdb.features.extract import RUN_BYTES, extract
from lshdb.kernels.jit import Array
from lshdb.matching.exact import measure
from lshdb.matching.profiles import Profiles, profile
from lshdb.matching.sets import EQUAL, pack
from lshdb.settings import share, whole_number
from lshdb.store import lookup
from lshdb.store.layout import Stored
from lshdb.store.lookup import UNLIMITED, Candidates
from lshdb.store.session import Session, Store
from lshdb.values import Id

Hit = tuple[float, int]  # A similarity, negated so that the best sorts first, and a record number.
_CHECKED_OUTRIGHT = 24


class Match(NamedTuple):
    id: Id
    similarity: float
    meta: Any


class Matches(list[Match]):
    """Best first, ties oldest first. `truncated` is true if a candidate budget cut the search short."""

    truncated = False


class Found(NamedTuple):
    """For each query, the records that lead the matching groups, best first."""

    hits: list[list[Hit]]
    cut_short: list[bool]
    records: dict[int, Stored]  # at least those that were hit


def _with_scan(
    session: Session, profiles: Profiles, banded: Candidates, threshold: float, exact: bool, budget: int
) -> Candidates:
    """Add what the bands cannot promise to find."""
    settings, numbers, bounds = session.settings, [], []
    agreement = 0 if exact else tuning.agreement_needed(threshold, settings.recall, settings.slots)
    for query, (start, end) in enumerate(pairwise(banded.offsets)):
        scanned, scanned_bounds = lookup.by_scan(session, profiles, query, threshold, agreement)
        new = np.isin(scanned, banded.numbers[start:end], invert=True)
        banded.cut_short[query] |= end - start + np.count_nonzero(new) > budget
        numbers.append(np.concatenate([banded.numbers[start:end], scanned[new]])[:budget])
        bounds.append(np.concatenate([banded.bounds[start:end], scanned_bounds[new]])[:budget])
    offsets = np.cumsum([0, *map(len, numbers)])
    return Candidates(np.concatenate(numbers), np.concatenate(bounds), offsets, banded.cut_short)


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


def _check(
    session: Session, profiles: Profiles, queries: list[int], numbers: list[int], threshold: float, found: Found
) -> None:
    """Note which pairs of a query and a record match. A record is read once, however many ask for it."""
    places = {number: place for place, number in enumerate(dict.fromkeys(numbers))}
    firsts, seconds, done = np.array(queries), np.array([places[number] for number in numbers]), 0
    for run in _runs(session, list(places)):
        features = extract(Contents.join([record.content for record in run]), session.settings)
        asking, asked = firsts, seconds
        if len(run) < len(places):
            within = (seconds >= done) & (seconds < done + len(run))
            asking, asked = firsts[within], seconds[within] - done
        similarities = measure(profiles.sets, asking, pack(features, np.zeros(len(run), np.uint64)), asked)
        for query, place, similarity in zip(asking.tolist(), asked.tolist(), similarities.tolist(), strict=True):
            if similarity >= threshold:
                record = run[place]
                found.hits[query].append((-similarity, record.number))
                found.records[record.number] = record
        done += len(run)


def _check_best(
    session: Session,
    profiles: Profiles,
    query: int,
    candidates: tuple[Array, Array],
    threshold: float,
    wanted: int,
    found: Found,
) -> None:
    """Check a query's candidates by falling bound, until none of the rest can be among the best."""
    numbers, bounds = candidates
    hits, count = found.hits[query], _CHECKED_OUTRIGHT + wanted
    while len(numbers):
        least = np.partition(bounds, -count)[-count] if count < len(bounds) else 0
        tied = np.flatnonzero(bounds == least)
        chosen = np.concatenate([np.flatnonzero(bounds > least), tied[np.argsort(numbers[tied])]])[:count]
        _check(session, profiles, [query] * len(chosen), numbers[chosen].tolist(), threshold, found)
        hits[:] = sorted(hits)[:wanted]
        hopeful = np.ones(len(numbers), np.bool_)
        if len(hits) == wanted:
            score, last = hits[-1]
            hopeful = (bounds > -score) | ((bounds == -score) & (numbers < last))
        hopeful[chosen] = False
        numbers, bounds, count = numbers[hopeful], bounds[hopeful], 4 * count


def search(
    session: Session,
    profiles: Profiles,
    threshold: float,
    wanted: int | None = None,
    exact: bool = False,
    budget: int = UNLIMITED,
) -> Found:
    """With `wanted`, only so many of each query's best hits are sure to be there."""
    candidates = lookup.by_bands(session, profiles, threshold, budget)
    if threshold < 1 and (exact or threshold < session.settings.threshold):
        candidates = _with_scan(session, profiles, candidates, threshold, exact, budget)
    numbers, bounds, offsets, cut_short = candidates
    found, queries, unsure = Found([], cut_short.tolist(), {}), [], []
    for query, (start, end) in enumerate(pairwise(offsets.tolist())):
        hits: list[Hit] = []
        found.hits.append(hits)
        if wanted and end - start > _CHECKED_OUTRIGHT + wanted:
            _check_best(session, profiles, query, (numbers[start:end], bounds[start:end]), threshold, wanted, found)
        elif start < end:
            for number, bound in zip(numbers[start:end].tolist(), bounds[start:end].tolist(), strict=True):
                if bound == EQUAL:
                    hits.append((-1.0, number))
                    found.records[number] = session.record(number)
                else:
                    queries.append(query)
                    unsure.append(number)
    if unsure:
        _check(session, profiles, queries, unsure, threshold, found)
        for hits in found.hits:
            hits.sort()
    return found


def members(session: Session, leader: Stored) -> Iterator[int]:
    """The numbers of all records with a leader's set, oldest first."""
    return chain([leader.number], session.copies(leader.group))


def _matches(session: Session, hits: list[Hit], records: dict[int, Stored], limit: int | None) -> Matches:
    """A query's hits with the copies among them: best first, and ties oldest first."""
    copies: list[Hit] = []
    matches = Matches()
    for score, number in hits[:limit]:
        if group := records[number].group:
            copies += ((score, copy) for copy in islice(session.copies(group), limit))
            if limit is not None and len(copies) > 4 * limit:
                copies = sorted(copies)[:limit]
    for score, number in (sorted(hits + copies) if copies else hits)[:limit]:
        if number not in records:
            records[number] = session.record(number)
        record = records[number]
        matches.append(tuple.__new__(Match, (record.id, -score, record.meta)))
    return matches


def answer(
    store: Store,
    contents: Contents,
    scopes: Array,
    threshold: float | None,
    limit: int | None,
    exact: bool,
    budget: int | None,
) -> list[Matches]:
    """`Index.query` on encoded contents, each with the hash of its own scope."""
    limit = None if limit is None else whole_number("limit", limit, 0)
    budget = UNLIMITED if budget is None else whole_number("budget", budget, 1)
    with store.reading() as session:
        settings = session.settings
        threshold = settings.threshold if threshold is None else share("threshold", threshold)
        found = search(session, profile(contents, scopes, settings), threshold, limit, exact, budget)
        answers = [_matches(session, hits, found.records, limit) for hits in found.hits]
    for matches in compress(answers, found.cut_short):
        matches.truncated = True
    return answers
