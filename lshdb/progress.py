"""Progress bars, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(label: str, total: int | None, shown: bool, unit: str = "B") -> Iterator[Callable[[int], object]]:
    """Gives a function that advances the bar."""
    if not (shown and sys.stderr.isatty()):
        yield lambda done: None
        return
    from tqdm import tqdm  # Its import takes a tenth of a small run.

    with tqdm(desc=label, total=total, unit=unit, unit_scale=True, leave=False) as bar:
        yield bar.update
