"""What two contents have in common, and where."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lshdb.features.contents import Content, Contents
from lshdb.features.extract import Features, extract
from lshdb.features.spans import unit_spans
from lshdb.kernels.jit import Array
from lshdb.matching.exact import kind_of, measure
from lshdb.matching.sets import pack
from lshdb.settings import Settings


class Overlap(NamedTuple):
    """`a_in_b` is the share of a's features, or of its weight, that b has too. An empty content lies in any."""

    similarity: float
    a_in_b: float
    b_in_a: float
    a_features: int
    b_features: int
    shared_features: int


class Passage(NamedTuple):
    """text[start:end], in the string as it was given."""

    start: int
    end: int
    shared: bool


def overlap(a: Content, b: Content, shingle: str | None = None) -> Overlap:
    """The true similarity and containment of two texts, two sets, or two mappings from item to weight."""
    settings = Settings.of(shingle=shingle, kind=kind_of(b if a is None else a))
    features = extract(Contents.of([a, b], settings.kind), settings)
    (first, first_weights), (second, second_weights) = _distinct(features, 0), _distinct(features, 1)
    _, in_first, in_second = np.intersect1d(first, second, assume_unique=True, return_indices=True)
    shared = math.fsum(np.minimum(first_weights[in_first], second_weights[in_second]))
    a_in_b, b_in_a = (shared / math.fsum(own) if len(own) else 1.0 for own in (first_weights, second_weights))
    sets = pack(features, np.zeros(2, np.uint64))
    similarity = float(measure(sets, np.array([0]), np.array([1]))[0])
    return Overlap(similarity, a_in_b, b_in_a, len(first), len(second), len(in_first))


def _distinct(features: Features, record: int) -> tuple[Array, Array]:
    own = slice(*features.offsets[record : record + 2])
    hashes, places = np.unique(features.hashes[own], return_index=True)
    return hashes, features.weights[own][places] if len(features.weights) else np.ones(len(hashes))


def passages(a: str, b: str, shingle: str | None = None) -> tuple[list[Passage], list[Passage]]:
    """Cut each text into the passages that the other shares and those that it does not, in order.

    A word (or character) is shared if it is part of a shingle that both texts have. Two shared passages in a row
    mean that the other text has something between them, or has them in another order. Passages never overlap, and
    what lies between them counts for nothing: white space and punctuation.
    """
    settings = Settings.of(shingle=shingle)
    hashes, _, offsets = extract(Contents.of([a, b], "text"), settings)
    first, second = hashes[: offsets[1]], hashes[offsets[1] : offsets[2]]
    return _cut(a, np.isin(first, second), settings), _cut(b, np.isin(second, first), settings)


def _cut(text: str, found: Array, settings: Settings) -> list[Passage]:
    """`found` says of each shingle in turn whether the other text has it."""
    if not len(found):
        return []
    (starts, ends), size = unit_spans(text, settings.shingle_unit), settings.shingle_size
    if len(starts) < size:
        return [Passage(len(text) - len(text.lstrip()), len(text.rstrip()), bool(found[0]))]
    shared = np.convolve(found, np.ones(size, bool))
    changes = shared[1:] != shared[:-1]
    if size > 1:
        changes |= shared[1:] & ~np.convolve(found, np.ones(size - 1, bool))  # No shared shingle holds both units.
    cut: list[Passage] = []
    for first, after in pairwise([0, *(np.flatnonzero(changes) + 1).tolist(), len(starts)]):
        start, end = max(int(starts[first]), cut[-1].end if cut else 0), int(ends[after - 1])
        if start < end:  # One character, such as a fraction, can hold several units.
            cut.append(Passage(start, end, bool(shared[first])))
    return cut
