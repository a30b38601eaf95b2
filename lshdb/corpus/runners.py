"""Who runs the tasks of a stage: this process's threads, or the workers of a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from lshdb.errors import Error, StorageError
from lshdb.formats.model import Batch, Fields, Part, Shard
from lshdb.formats.reading import read_part, read_parts
from lshdb.parallel import ordered_map

Item = TypeVar("Item")
Result = TypeVar("Result")


class Threads:
    shared = False

    def __init__(self, workers: int) -> None:
        self.workers = workers

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return ordered_map(task, items, min(self.workers, max(1, len(items))))

    def read(
        self, parts: Sequence[tuple[Shard, Part]], fields: Fields, then: Callable[[Batch], Result]
    ) -> Iterator[tuple[Shard, Part, Result]]:
        return read_parts(parts, fields, then, self.workers)


def _read_whole_part(fields: Fields, then: Callable[[Batch], Result], job: tuple[Shard, Part]) -> list[Result]:
    return list(read_part(*job, fields, then))


def _call(task: Callable[[Item], Result], item: Item) -> Result:
    return task(item)


class Cluster:
    """Dask only schedules. A task may run twice, since it writes under a new name or replaces its output whole."""

    shared = True

    def __init__(self, client: Any) -> None:
        self._client = client
        self.workers = sum(client.nthreads().values())
        if not self.workers:
            raise StorageError(f"the scheduler at {client.scheduler.address} has no workers; start some")

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        # Behind a partial, Dask does not search the arguments for keys and tasks of its own.
        futures = [self._client.submit(partial(_call, task, item), key=_new_key(), pure=False) for item in items]
        futures.reverse()
        try:
            while futures:
                yield futures.pop().result()
        except (Error, MemoryError):
            raise
        except Exception as error:
            raise StorageError(f"a task failed on the cluster: {type(error).__name__}: {error}") from error
        finally:
            with suppress(OSError):
                self._client.cancel(futures)

    def read(
        self, parts: Sequence[tuple[Shard, Part]], fields: Fields, then: Callable[[Batch], Result]
    ) -> Iterator[tuple[Shard, Part, Result]]:
        results = self.map(partial(_read_whole_part, fields, then), parts)
        return ((*job, result) for job, batches in zip(parts, results, strict=True) for result in batches)


def _new_key() -> str:
    return f"lshdb-{os.urandom(16).hex()}"


Runner = Threads | Cluster
