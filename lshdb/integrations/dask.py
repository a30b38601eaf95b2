"""Connecting the command line to a Dask scheduler. The library takes a `Client` of the caller's own."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lshdb.errors import StorageError, import_extra

CONNECT_SECONDS = 5


@contextmanager
def connected(address: str) -> Iterator[Any]:
    distributed = import_extra("distributed", "dask")
    for name in ("distributed", "distributed.client"):  # They log, with tracebacks, what they also raise.
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StorageError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield client
