"""All that matching needs to know of some records."""

from typing import NamedTuple

from lshdb.features.contents import Contents
from lshdb.features.extract import extract
from lshdb.kernels.jit import Array
from lshdb.matching.sets import Sets, pack
from lshdb.settings import Settings
from lshdb.sketches.signatures import band_keys, sign


class Profiles(NamedTuple):
    settings: Settings
    sets: Sets
    signatures: Array
    keys: Array

    def part(self, start: int, stop: int) -> "Profiles":
        sets = Sets(self.sets.words, self.sets.offsets[start : stop + 1])
        return Profiles(self.settings, sets, self.signatures[start:stop], self.keys[start:stop])


def profile(contents: Contents, scopes: Array, settings: Settings) -> Profiles:
    features = extract(contents, settings)
    signatures = sign(features, settings)
    return Profiles(settings, pack(features, scopes), signatures, band_keys(signatures, scopes, settings))
