"""The items of an evaluation, and the search for them in a batch of records."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lshdb.corpus.sources import Name, default_id
from lshdb.errors import InputError
from lshdb.features.contents import Contents, decode
from lshdb.features.extract import RUN_BYTES, extract
from lshdb.features.spans import unit_spans
from lshdb.formats.model import Batch, Fields, Shard
from lshdb.formats.reading import read
from lshdb.kernels.jit import Array
from lshdb.matching.containment import NO_ITEM, best_items, distinct, prepare
from lshdb.settings import Settings
from lshdb.values import Id

PASSAGE_CHARACTERS = 1000
_CHARACTERS_A_WORD = 2  # In scripts without spaces each character counts as a word, and says less than one.
_log = logging.getLogger("lshdb")


class Stretch(NamedTuple):
    """text[start:end] holds the item, and `passage` is the first PASSAGE_CHARACTERS of that."""

    start: int
    end: int
    passage: str


class Finding(NamedTuple):
    row: int
    id: Id | None
    item: int
    share: float
    stretch: Stretch | None


class Searched(NamedTuple):
    """What is left of a batch. Rows count from its start."""

    kept: Array
    findings: list[Finding]
    empty: int
    span: int
    size: int
    bad: list[tuple[int, str]]


class Evaluation:
    """Reads the items. Those in `too_short` are never found."""

    def __init__(
        self, shards: Sequence[Shard], fields: Fields, settings: Settings, min_words: int, skip_bad: bool, workers: int
    ) -> None:
        self._settings, self.skipped = settings, 0
        self.names, self.too_short = list[Name](), list[Name]()
        features, owners = [], []
        for shard, batch in read(shards, fields, workers, self._skip if skip_bad else None):
            for run in batch.contents.runs(RUN_BYTES):
                contents, places = batch.contents.take(run), map(shard.locate, batch.rows[run].tolist())
                names = [record_name(id, place) for id, place in zip(batch.ids[run], places, strict=True)]
                judged, (hashes, numbers) = self._judged(contents, min_words), distinct(extract(contents, settings))
                features.append(hashes[judged[numbers]])
                owners.append(numbers[judged[numbers]] + len(self.names))
                self.too_short += [names[place] for place in np.flatnonzero(~judged)]
                self.names += names
        if not self.names:
            raise InputError(f"there are no items in {shards[0].name}; name the evaluation's files with --against")
        for name in self.too_short:
            _log.warning("too short to judge: item %s (%s, row %s)", *name)
        self._items = prepare(np.concatenate(features), np.concatenate(owners), len(self.names), settings.threshold)

    def _skip(self, message: str) -> None:
        self.skipped += 1
        _log.warning("skipped the item at %s", message)

    def _judged(self, contents: Contents, min_words: int) -> Array:
        units = {unit: extract(contents, Settings.of(shingle=f"{unit}:1")) for unit in ("word", "char")}
        judged = np.bincount(distinct(units["word"])[1], minlength=len(contents)) >= min_words
        judged &= np.diff(units["char"].offsets) >= _CHARACTERS_A_WORD * min_words
        # A text shorter than the shingle is one feature, which no longer text has.
        return judged & (np.diff(units[self._settings.shingle_unit].offsets) >= self._settings.shingle_size)

    def search(self, with_stretches: bool, batch: Batch) -> Searched:
        findings, empty, is_kept = [], 0, np.ones(len(batch.rows), np.bool_)
        for run in batch.contents.runs(RUN_BYTES):
            hashes, _, offsets = features = extract(batch.contents.take(run), self._settings)
            items, shares = best_items(self._items, features)
            is_kept[run] = items == NO_ITEM
            empty += int(np.count_nonzero(offsets[1:] == offsets[:-1]))
            for place in np.flatnonzero(items != NO_ITEM).tolist():
                record, item, stretch = run.start + place, int(items[place]), None
                if with_stretches:
                    stretch = self._stretch(batch.contents[record], hashes[offsets[place] : offsets[place + 1]], item)
                findings.append(
                    Finding(int(batch.rows[record]), batch.ids[record], item, float(shares[place]), stretch)
                )
        return Searched(batch.rows[is_kept], findings, empty, batch.span, batch.size, batch.bad)

    def _stretch(self, content: bytes, shingles: Array, item: int) -> Stretch:
        wanted, size = self._items.features[slice(*self._items.offsets[item : item + 2])], self._settings.shingle_size
        first, last = _densest(np.maximum(shingles, 1), np.sort(wanted), 2 * (len(wanted) + size))
        text = decode(content, "text")
        starts, ends = unit_spans(text, self._settings.shingle_unit)
        start, end = int(starts[first]), int(ends[last + size - 1])
        return Stretch(start, end, text[start : min(end, start + PASSAGE_CHARACTERS)])


def record_name(id: Id | None, place: tuple[str, int]) -> Name:
    return Name(default_id(*place) if id is None else id, *place)


def _densest(shingles: Array, wanted: Array, width: int) -> tuple[int, int]:
    """The first and last shingle of a stretch of at most `width` that holds the most of the sorted `wanted`."""
    places = np.flatnonzero(wanted.take(wanted.searchsorted(shingles), mode="clip") == shingles)
    places = places[np.argsort(shingles[places], kind="stable")]
    # A shingle is new in the stretches that start after its last repeat and reach it.
    repeats = np.concatenate([[-1], np.where(shingles[places[1:]] == shingles[places[:-1]], places[:-1], -1)])
    opens, length = np.maximum(repeats, places - width) + 1, len(shingles) + 1
    counts = np.cumsum(np.bincount(opens, minlength=length) - np.bincount(places + 1, minlength=length))
    first = length - 1 - int(np.argmax(counts[::-1]))
    return first, int(places[opens <= first].max())
