"""Ids, scopes, metadata and set items as msgpack, so that each comes back with its type."""

import json
from collections.abc import Mapping
from datetime import date, datetime
from numbers import Integral, Real
from typing import Any

import msgpack
import xxhash

from lshdb.errors import InputError

Id = str | int
Scope = str | int | None

MAX_NESTING = 100
_BIG_INTEGER, _TUPLE, _DATETIME, _DATE = 1, 2, 3, 4


def pack(value: Any) -> bytes:
    """The bytes of a value. A subclass, such as a NumPy number, is stored as its plain type."""
    return msgpack.Packer(default=_extend, strict_types=True, unicode_errors="surrogatepass", buf_size=256).pack(value)


def unpack(data: bytes | memoryview) -> Any:
    return msgpack.unpackb(data, ext_hook=_restore, strict_map_key=False, unicode_errors="surrogatepass")


def _extend(value: Any) -> Any:
    match value:
        case Integral():
            number = int(value)
            if -(2**63) <= number < 2**64:
                return number
            return msgpack.ExtType(_BIG_INTEGER, number.to_bytes(number.bit_length() // 8 + 1, "big", signed=True))
        case tuple():
            return msgpack.ExtType(_TUPLE, pack(list(value)))
        case datetime():
            return msgpack.ExtType(_DATETIME, value.isoformat().encode())
        case date():
            return msgpack.ExtType(_DATE, value.isoformat().encode())
        case str():
            return str.__str__(value)
        case bytes():
            return bytes(value)
        case Real():
            return float(value)
        case Mapping():
            return dict(value)
        case list():
            return list(value)
    if getattr(value, "dtype", None) == "bool" and not value.shape:
        return bool(value)
    raise InputError(
        f"a {type(value).__name__} cannot be stored; use None, bool, int, float, str, bytes, dates, list, tuple or dict"
    )


def _restore(code: int, data: bytes) -> Any:
    if code == _BIG_INTEGER:
        return int.from_bytes(data, "big", signed=True)
    if code == _TUPLE:
        return tuple(unpack(data))
    return (datetime if code == _DATETIME else date).fromisoformat(data.decode())


def check_nesting(value: Any, depth: int = 0) -> None:
    """Refuse metadata that is nested too deeply, or contains itself."""
    if isinstance(value, Mapping | list | tuple):
        if depth == MAX_NESTING:
            raise InputError(f"metadata is nested more than {MAX_NESTING} deep")
        for inner in (*value, *value.values()) if isinstance(value, Mapping) else value:
            check_nesting(inner, depth + 1)


def checked_id(value: Any, name: str = "an id") -> Id:
    """The plain `str` or `int` of an id or a scope."""
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise InputError(f"{name} must be a str or an int, not {type(value).__name__}")
    return str.__str__(value) if isinstance(value, str) else int(value)


def checked_scope(scope: Any) -> Scope:
    return None if scope is None else checked_id(scope, "a scope")


def id_hash(value: Id) -> int:
    """A 64-bit hash of an id or a scope, in which `1` and `"1"` differ."""
    if isinstance(value, str):
        return xxhash.xxh3_64_intdigest(value.encode("utf-8", "surrogatepass"))
    return xxhash.xxh3_64_intdigest(b"%x" % value, 1)


def scope_hash(scope: Scope) -> int:
    return 0 if scope is None else id_hash(scope)


def scope_of(values: tuple[Any, ...]) -> Scope:
    """The scope of a row whose `--within` fields have these values."""
    if len(values) == 1 and (values[0] is None or type(values[0]) in (str, int)):
        return values[0]
    return json.dumps(values, separators=(",", ":"), sort_keys=True, default=str)
