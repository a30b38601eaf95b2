"""Small summaries of sets and weights that estimate similarity, on the same features and kernels as the index."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lshdb.sketches.bottom_k import BottomK
    from lshdb.sketches.minhash import MinHash, WeightedMinHash

# Loaded on first use, since every command imports this package for its signatures.
_HOMES = {"BottomK": "bottom_k", "MinHash": "minhash", "WeightedMinHash": "minhash"}

__all__ = ["BottomK", "MinHash", "WeightedMinHash"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
