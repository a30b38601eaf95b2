"""The keys and values of an index file. docs/format.md describes them."""

import json
import struct
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from lshdb import values
from lshdb.errors import DamagedIndexError, StorageError
from lshdb.settings import Settings
from lshdb.values import Id, Scope

FORMAT_VERSION = 1
Words = NDArray[np.uint64]

# One B-tree holds everything. New records and the head come last, so a small commit rewrites a single path.
COPY, SETTINGS, NODE, SUMMARIES, SEEN, RECORD, HEAD = b"c", b"f", b"n", b"s", b"t", b"x", b"z"

CHECKSUM = 8
BLOCK_BITS = 6
BLOCK_RECORDS = 1 << BLOCK_BITS
BLOCK_HEADER = BLOCK_RECORDS // 2 + 1  # Words that hold the uint32 bounds of a block's summaries.
MAX_NUMBER = 2**32 - 1

_RECORD_HEADER = struct.Struct("<dII")
_HEAD_FIELDS = struct.Struct("<8Q")
_LABEL_START = CHECKSUM + _RECORD_HEADER.size
_DAMAGED, _REMEDY = "the index is damaged: ", "; run `lshdb check`, and restore a backup"
_TIME = struct.Struct("<d")
record_key = struct.Struct(">cI").pack
node_key = struct.Struct(">cQ").pack
copy_key = struct.Struct(">cII").pack


def number_in(key: bytes | memoryview) -> int:
    """The record or block number that ends a key."""
    return int.from_bytes(key[-4:], "big")


def damaged(what: str) -> DamagedIndexError:
    return DamagedIndexError(_DAMAGED + what + _REMEDY)


def damage_in(error: DamagedIndexError) -> str:
    """The `what` of `damaged`."""
    return str(error).removeprefix(_DAMAGED).removesuffix(_REMEDY)


def sealed(body: bytes, number: int = 0) -> bytes:
    """The checksum is seeded with the number in the key, so a value does not pass under another key."""
    return xxh3_64_digest(body, number) + body


def unsealed(value: bytes | memoryview | None, what: str, number: int = 0) -> memoryview:
    """The body of a stored value, checked."""
    if value is None:
        raise damaged(f"{what} is missing")
    body = memoryview(value)[CHECKSUM:]
    if xxh3_64_digest(body, number) != value[:CHECKSUM]:
        raise damaged(f"{what} has a wrong checksum")
    return body


def as_words(body: memoryview) -> Words:
    return np.frombuffer(bytearray(body), np.uint64)


def pack_settings(settings: Settings) -> bytes:
    return sealed(json.dumps({"lshdb_format": FORMAT_VERSION, **asdict(settings)}).encode())


def unpack_settings(value: bytes | memoryview, path: str) -> Settings:
    stored = json.loads(bytes(unsealed(value, "the settings entry")))
    version = stored.pop("lshdb_format")
    if version != FORMAT_VERSION:
        raise StorageError(f"{path} has format {version}, and this lshdb reads format {FORMAT_VERSION}; upgrade lshdb")
    return Settings(**stored)


def pack_time(number: int, seen: float) -> bytes:
    return sealed(_TIME.pack(seen), number)


def unpack_time(number: int, value: bytes | memoryview) -> float:
    return _TIME.unpack(unsealed(value, "a last-seen time", number))[0]


class Origin(NamedTuple):
    """Where `dedup` found a record."""

    source: str
    row: int
    shard: str  # a digest of the shard's path and records
    id: Id  # as it was in the shard


class Stored(NamedTuple):
    """A record as the file holds it."""

    number: int
    id: Id
    meta: Any
    scope: Scope
    origin: Any  # None, or the fields of an Origin
    written: float
    group: int  # 0, or the number that all records with this very set share
    content: bytes | memoryview


# A record's id and group, and if it has metadata, its packed label: each answer needs metadata of its own to change.
Label = tuple[Id, int, bytes | None]


def meta_in(packed_label: bytes | None) -> Any:
    return packed_label and values.unpack(packed_label)[1]


def pack_label(id: Id, meta: Any, scope: Scope, origin: Any) -> bytes:
    return values.pack([id, meta, scope, origin and list(origin)])


def pack_record(number: int, label: bytes, written: float, group: int, content: bytes | memoryview) -> bytes:
    return sealed(b"".join((_RECORD_HEADER.pack(written, group, len(label)), label, content)), number)


def split_record(number: int, value: memoryview | None) -> tuple[float, int, memoryview, memoryview]:
    """When it was written, its group, its packed label and its content."""
    if value is None or xxh3_64_digest(value[CHECKSUM:], number) != value[:CHECKSUM]:
        raise damaged(f"record number {number} " + ("is missing" if value is None else "has a wrong checksum"))
    written, group, length = _RECORD_HEADER.unpack_from(value, CHECKSUM)
    end = _LABEL_START + length
    return written, group, value[_LABEL_START:end], value[end:]


def unpack_record(number: int, value: memoryview | None) -> Stored:
    """The content stays a view of `value`."""
    written, group, label, content = split_record(number, value)
    return tuple.__new__(Stored, (number, *values.unpack(label), written, group, content))


def empty_block() -> Words:
    block = np.zeros(BLOCK_HEADER, np.uint64)
    block.view(np.uint32)[: BLOCK_RECORDS + 1] = BLOCK_HEADER
    return block


@dataclass(slots=True)
class Head:
    """The state that every commit rewrites. Its arrays are replaced, never changed."""

    staged: Words  # sorted entries that are not in the tree yet
    open_block: Words  # the summaries of the block that the next record goes into
    root: int = 0
    next_node: int = 1
    next_number: int = 1
    epoch: int = 0  # rises when a stored block of summaries is rewritten
    records: int = 0
    copies: int = 0
    superseded: int = 0  # 1 once a rebuilt file has taken this one's place

    @classmethod
    def empty(cls) -> "Head":
        return cls(np.empty(0, np.uint64), empty_block())

    @classmethod
    def unpack(cls, value: memoryview | None) -> "Head":
        body = unsealed(value, "the head")
        staged, *fields = _HEAD_FIELDS.unpack_from(body)
        words = as_words(body[_HEAD_FIELDS.size :])
        return cls(words[:staged], words[staged:], *fields)

    def _counts(self) -> tuple[int, ...]:
        return self.root, self.next_node, self.next_number, self.epoch, self.records, self.copies, self.superseded

    def pack(self) -> bytes:
        fields = _HEAD_FIELDS.pack(len(self.staged), *self._counts())
        return sealed(b"".join((fields, self.staged.data, self.open_block.data)))

    def copy(self) -> "Head":
        return Head(self.staged, self.open_block, *self._counts())
