"""Plain text: a record a line."""

import numpy as np

from lshdb.errors import InputError
from lshdb.features.contents import Contents
from lshdb.formats import lines, records
from lshdb.formats.lines import parts, pieces
from lshdb.formats.model import Batch, Fields, Part, Selection, Shard
from lshdb.formats.spans import line_bounds, not_utf8

__all__ = ["decode", "parts", "pieces", "write"]

_RETURN = 13


def decode(shard: Shard, piece: lines.Chunk | Part, fields: Fields) -> Batch:
    records.check_plain_text(shard, fields)
    chunk = lines.load(shard, piece)
    data, bounds = chunk.data, line_bounds(chunk.data, chunk.size)
    starts, ends = lines.after_marks(data, bounds[:-1]), bounds[1:] - 1
    ends -= (ends > starts) & (data[ends - 1] == _RETURN)
    if len(starts) == 1 and chunk.stored >= shard.size > 0 and _RETURN in data[: ends[0]]:
        raise InputError(f"{shard.name}: {records.LONE_RETURNS}")
    is_record = ends > starts
    for line in np.flatnonzero(is_record & (data[starts] <= 32) & (data[ends - 1] <= 32)).tolist():
        is_record[line] = not data[starts[line] : ends[line]].tobytes().isspace()
    used = np.flatnonzero(is_record)
    faults = dict.fromkeys(used.searchsorted(not_utf8(data, bounds)).tolist(), records.NOT_UTF8)
    columns = [Contents(data, starts[used], ends[used])] if fields.content else []
    others = {name: [None] * len(used) for name in fields.optional}
    return records.assemble(columns, used + 1, [None] * len(used), others, faults, len(starts), chunk.stored)


def write(shard: Shard, selection: Selection, destination: str, workers: int, fields: Fields) -> None:
    lines.write_lines(shard, selection, destination, workers)
