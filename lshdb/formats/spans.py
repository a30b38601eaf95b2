"""Kernels on runs of bytes: finding lines, checking UTF-8 and copying spans. All data is padded, as in `Contents`."""

from collections.abc import Sequence

import numpy as np

from lshdb.features.contents import PADDING, Contents
from lshdb.kernels.jit import Array, kernel
from lshdb.kernels.pointers import at, copy, trailing_zeros
from lshdb.kernels.vectors import BLOCK, byte_finder

NEWLINE = 10
_ONE, _TWO, _THREE, _WIDTH = map(np.uint64, (1, 2, 3, BLOCK))
_newlines = byte_finder([NEWLINE])
_not_ascii = byte_finder(range(0x80, 0x100))
_continuations = byte_finder(range(0x80, 0xC0))
_leads_of_2, _leads_of_3, _leads_of_4 = (byte_finder(range(first, 0x100)) for first in (0xC0, 0xE0, 0xF0))
_never_used = byte_finder([0xC0, 0xC1, *range(0xF5, 0x100)])
_e0, _f0, _f4 = (byte_finder([lead]) for lead in (0xE0, 0xF0, 0xF4))
_below_90, _below_a0 = byte_finder(range(0x90)), byte_finder(range(0xA0))


@kernel
def _find_newlines(data: Array, size: int, places: Array) -> int:
    """Counts them all, and notes those that `places` has room for."""
    count = 0
    for block in range(0, size, BLOCK):
        found = _newlines(data, block)
        while found:
            place = block + trailing_zeros(found)
            found &= found - _ONE
            if count < len(places):
                places[count] = place
            count += place < size
    return count


@kernel
def _first_not_utf8(data: Array, start: int, size: int) -> int:
    """The place of the first fault, or `size` or more. Surrogates are allowed."""
    due = np.uint64(0)  # a bit for each byte that must continue a character
    for block in range(start, size, BLOCK):
        if _not_ascii(data, block) | due:
            due |= _leads_of_2(data, block) << _ONE | _leads_of_3(data, block) << _TWO
            due |= _leads_of_4(data, block) << _THREE
            low = _below_90(data, block + 1)
            overlong = _e0(data, block) & _below_a0(data, block + 1) | _f0(data, block) & low
            faults = (due ^ _continuations(data, block)) | _never_used(data, block) | overlong | _f4(data, block) & ~low
            if trailing_zeros(faults) < BLOCK:
                return block + trailing_zeros(faults)
            due >>= _WIDTH
    return size


@kernel
def _copy_spans(target: Array, offsets: Array, source: Array, starts: Array, ends: Array) -> None:
    for span in range(len(starts)):
        copy(at(target, offsets[span]), at(source, starts[span]), ends[span] - starts[span])


def line_bounds(data: Array, size: int) -> Array:
    """Line i, with its newline, is data[bounds[i]:bounds[i + 1]]."""
    count = size // 64
    while True:
        bounds = np.empty(count + 1, np.int64)
        count = _find_newlines(data, size, bounds[1:])
        if count < len(bounds):
            bounds[0] = -1
            return bounds[: count + 1] + 1


def not_utf8(data: Array, bounds: Array) -> list[int]:
    """Which of these lines, each ending in an ASCII byte, are not valid UTF-8."""
    lines: list[int] = []
    start, size = int(bounds[0]), int(bounds[-1])
    while (place := _first_not_utf8(data, start, size)) < size:
        lines.append(int(bounds.searchsorted(place, "right")) - 1)
        start = int(bounds[lines[-1] + 1])
    return lines


def copy_spans(target: Array, offsets: Array, source: Array, starts: Array, ends: Array) -> None:
    source = source.view()
    source.flags.writeable = False  # One type for each argument, so one compile.
    _copy_spans(target, np.ascontiguousarray(offsets), source, np.ascontiguousarray(starts), np.ascontiguousarray(ends))


def compact(data: Array, starts: Array, ends: Array) -> Array:
    """Move ascending spans to the front, in place."""
    lengths = ends - starts
    copy_spans(data, np.cumsum(lengths) - lengths, data, starts, ends)
    return data[: lengths.sum()]


def join_columns(columns: Sequence[Contents], separator: int = NEWLINE) -> Contents:
    """Each record's cells in a new buffer, with a separator after each. The last one is not part of the content."""
    lengths = np.stack([column.ends - column.starts + 1 for column in columns], axis=1)
    ends = np.cumsum(lengths).reshape(lengths.shape)
    starts = ends - lengths
    data = np.empty(int(lengths.sum()) + PADDING, np.uint8)
    for place, column in enumerate(columns):
        copy_spans(data, starts[:, place], column.data, column.starts, column.ends)
    data[ends - 1] = separator
    return Contents(data, starts[:, 0].copy(), ends[:, -1] - 1)
