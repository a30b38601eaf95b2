"""Connecting the command line to a Dask scheduler. The library takes a `Client` of the caller's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lshdb.errors import StorageError, import_extra

CONNECT_SECONDS = 5
WORKER_SECONDS = 30


@contextmanager
def connected(address: str) -> Iterator[Any]:
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StorageError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise StorageError(f"the scheduler at {address} got no worker in {WORKER_SECONDS} s; start some") from None
        yield client
