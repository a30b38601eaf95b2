"""The answers to queries: hits with their copies, ids and metadata, in order."""

from itertools import islice, repeat
from typing import Any, NamedTuple

from lshdb.features.contents import Contents
from lshdb.kernels.jit import Array
from lshdb.matching.profiles import Profiler, profile
from lshdb.store.layout import meta_in
from lshdb.store.lookup import Finder
from lshdb.store.search import Hit, Limits, search
from lshdb.store.session import Session, Store
from lshdb.values import Id

_new_tuple = tuple.__new__  # Three times as fast as a NamedTuple's own constructor.


class Match(NamedTuple):
    id: Id
    similarity: float
    meta: Any


class Matches(list[Match]):
    """Best first, ties oldest first. `truncated` is true if a candidate budget cut the search short."""

    truncated = False


def _matches(session: Session, hits: list[Hit], limit: int | None, truncated: bool, leaders: bool = True) -> Matches:
    matches, recall = Matches(), session.labels.get
    copies: list[Hit] = []
    for score, number in hits[:limit]:
        id, group, packed = recall(number) or session.label(number)
        matches.append(_new_tuple(Match, (id, -score, packed and meta_in(packed))))
        if group and leaders:
            copies += ((score, copy) for copy in islice(session.copies(group), limit))
            if limit is not None and len(copies) > 4 * limit:
                copies = sorted(copies)[:limit]
    if copies:
        return _matches(session, sorted(hits + copies), limit, truncated, leaders=False)
    if truncated:
        matches.truncated = True
    return matches


def answer_many(store: Store, contents: Contents, scopes: Array, limits: Limits) -> list[Matches]:
    """`Index.query` on encoded contents, each with the hash of its own scope."""
    with store.reading() as session:
        found, cut_short = search(session, profile(contents, scopes, session.settings), limits)
        return list(map(_matches, repeat(session), found, repeat(limits.wanted), cut_short.tolist()))


def answer(store: Store, content: bytes, scope_hash: int, limits: Limits) -> Matches:
    """The same for one, at a desk whose arrays the next query uses again."""
    with store.reading() as session:
        spare = session.file.spare_desks
        try:
            profiler, finder = desk = spare.pop()
        except IndexError:
            profiler, finder = desk = Profiler(session.settings), Finder(1)
        [hits], cut_short = search(session, profiler.profile(content, scope_hash), limits, finder)
        matches = _matches(session, hits, limits.wanted, cut_short.item())
        spare.append(desk)
        return matches
