"""Where the tokens or characters of a text lie in the original string.

The rules stay in the kernel. The text is cut into clusters that normalise by themselves, and the kernel is asked
about each distinct cluster: how many units it has, and whether its ends run on into a neighbour's.
"""

import numpy as np

from lshdb.features.contents import Contents
from lshdb.features.extract import extract
from lshdb.features.normalise import joins_previous
from lshdb.kernels.jit import Array
from lshdb.settings import Settings


def _clusters(text: str) -> tuple[Array, Array, list[str]]:
    """The clusters' boundaries, the distinct cluster that each one is, and those distinct clusters."""
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)
    cuts = np.flatnonzero(np.concatenate(([True], ~joins_previous(points[1:]), [True])))
    codes, first_long = points[cuts[:-1]], int(points.max()) + 1
    places, long = np.flatnonzero(np.diff(cuts) > 1), dict[str, int]()
    codes[places] = [
        long.setdefault(text[start:end], first_long + len(long))
        for start, end in zip(cuts[places].tolist(), cuts[places + 1].tolist(), strict=True)
    ]
    present = np.zeros(first_long + len(long), bool)
    present[codes] = True
    distinct = [*map(chr, np.flatnonzero(present[:first_long]).tolist()), *long]
    return cuts, np.cumsum(present, dtype=np.int32)[codes] - 1, distinct


def unit_spans(text: str, unit: str) -> tuple[Array, Array]:
    """The start and the end of each "word" or "char" unit of a text that is not blank."""
    cuts, codes, distinct = _clusters(text)
    filler = "0" if unit == "word" else " "  # Runs on: words join, and spaces collapse. A bar does neither.
    probes = (f"|{probe}|" for cluster in distinct for probe in (cluster, filler + cluster, cluster + filler))
    offsets = extract(Contents.of(probes, "text"), Settings.of(shingle=f"{unit}:1")).offsets
    alone, after_filler, before_filler = np.diff(offsets).reshape(-1, 3).T
    open_before, open_after = (alone == after_filler)[codes], (alone == before_filler)[codes]
    starting = (alone - 2).astype(np.int32)[codes]
    ending, runs_on = starting.copy(), open_after[:-1] & open_before[1:]
    first = int(np.argmax(starting > 0))
    starting[1:] -= runs_on
    ending[:-1] -= runs_on
    starts, ends = np.repeat(cuts[:-1], starting), np.repeat(cuts[1:], ending)
    if unit == "word":
        return starts, ends
    trimmed = slice(int(open_before[first]), len(starts) - int(open_after[-1]))
    return starts[trimmed], ends[trimmed]
