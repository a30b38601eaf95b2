"""What every file format gives and takes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lshdb.features.contents import Contents
from lshdb.settings import Kind
from lshdb.values import Id


@dataclass(frozen=True)
class Shard:
    """One input file, or a run of files that hold one record each."""

    name: str  # as the user knows it; shown in reports and errors
    url: str  # absolute, for fsspec
    relative: str  # its place in an output folder
    format: str
    compression: str | None
    size: int  # bytes as stored
    stamp: str  # changes when the file does

    def locate(self, row: int) -> tuple[str, int]:
        """The source and the row under which users know a record."""
        return self.name, row


@dataclass(frozen=True)
class Fields:
    """Which fields to read. A dotted name reaches into nested fields."""

    content: tuple[str, ...] = ("text",)
    kind: Kind = "text"
    id: str = "id"
    required: tuple[str, ...] = ()  # a row without one of these is bad
    optional: tuple[str, ...] = ()  # None where absent


@dataclass
class Batch:
    """The good records of a stretch of rows. Rows count from 1 at the start of the stretch."""

    contents: Contents
    rows: NDArray[np.int64]
    ids: list[Id | None]
    span: int  # rows in the stretch, with headers and with blank and bad rows
    size: int  # stored bytes that it stands for, for progress bars
    others: dict[str, list[Any]] = field(default_factory=dict)  # the required and optional fields
    bad: list[tuple[int, str]] = field(default_factory=list)  # (row, cause and remedy)


@dataclass(frozen=True)
class Selection:
    """The rows of a shard to write, counted from 1 at the start of the shard."""

    rows: NDArray[np.int64]  # ascending
    duplicates: dict[int, tuple[Id, float]] | None = None  # if given, rows get `duplicate_of` and `similarity`
