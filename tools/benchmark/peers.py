"""The peers' fastest calls. Run as a script, this is a peer's whole process, so it imports only what that peer needs.

    python peers.py PEER INPUT OUTPUT FIELD SHINGLE THRESHOLD BANDS ROWS

Every peer gets lshdb's bands and rows, and all cores. Shingles are the cheapest that its users would make, which
is less work than lshdb's normalising and tokenising.
"""

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

CORES = len(os.sched_getaffinity(0))
_CHUNK = 1000
_inherited: list[Any] = []  # Forked workers find the contents here, and so need no copy of them.


class Task(NamedTuple):
    shingle: str
    threshold: float
    bands: int
    rows: int

    @property
    def size(self) -> int:
        return int(self.shingle[5:])

    def tokens(self, content: Any) -> list[str]:
        if isinstance(content, dict):  # These peers have no weights, so a count of n becomes n items.
            return [f"{item} {copy}" for item, count in content.items() for copy in range(int(count))]
        if isinstance(content, list):
            return content if not content or isinstance(content[0], str) else list(map(str, content))
        text = content.lower()
        units, glue = (text.split(), " ") if self.shingle.startswith("word") else (text, "")
        return list(map(glue.join, zip(*(units[start:] for start in range(self.size)), strict=False))) or [text]


def gaoya_index(task: Task) -> Any:
    from gaoya.minhash import MinHashStringIndex

    sizes = task.size, task.size
    index = MinHashStringIndex(
        32, task.threshold, task.bands, task.rows, None, task.shingle[:4], True, sizes, "smallvec"
    )
    return index.minhash_index


def gaoya(contents: list[Any], task: Task) -> list[bool]:
    index, kept = gaoya_index(task), []
    insert, query = index.par_bulk_insert_docs, index.par_bulk_query
    if not isinstance(contents[0], str):
        contents = list(map(task.tokens, contents))
        insert, query = index.par_bulk_insert_tokens, index.par_bulk_query_tokens
    insert(list(range(len(contents))), contents)
    for start in range(0, len(contents), 10 * _CHUNK):
        for position, matches in enumerate(query(contents[start : start + 10 * _CHUNK]), start):
            kept.append(not any(other < position and kept[other] for other in matches))
    return kept


def gaoya_loop(contents: list[Any], task: Task) -> list[bool]:
    """One core, but only kept records enter the index, which wins where there are many copies."""
    index, kept = gaoya_index(task), []
    insert, query = index.insert_document, index.query
    if not isinstance(contents[0], str):
        contents, insert, query = map(task.tokens, contents), index.insert_tokens, index.query_tokens
    for position, content in enumerate(contents):
        kept.append(not query(content))
        if kept[-1]:
            insert(position, content)
    return kept


def _on_all_cores(sign: Callable[[Task, int], list[Any]], contents: list[Any], task: Task) -> Iterator[Any]:
    _inherited[:] = contents
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        yield from chain.from_iterable(pool.imap(partial(sign, task), range(0, len(contents), _CHUNK)))


def _rensa_signatures(task: Task, start: int) -> list[Any]:
    from rensa import RMinHash

    os.environ["RAYON_NUM_THREADS"] = "1"  # The processes already fill the cores.
    return RMinHash.from_token_sets(map(task.tokens, _inherited[start : start + _CHUNK]), task.bands * task.rows, 42)


def _rensa_kept(entries: Iterator[Any], task: Task) -> list[bool]:
    from rensa import RMinHashDeduplicator

    index = RMinHashDeduplicator(task.threshold, task.bands * task.rows, True, task.bands)
    return index.add_pairs((str(position), entry) for position, entry in enumerate(entries))


def rensa(contents: list[Any], task: Task) -> list[bool]:
    """Shingling in Python is most of rensa's time, so a pool of processes shares it."""
    return _rensa_kept(_on_all_cores(_rensa_signatures, contents, task), task)


def rensa_loop(contents: list[Any], task: Task) -> list[bool]:
    return _rensa_kept(map(task.tokens, contents), task)


def _datasketch_signatures(task: Task, start: int) -> list[Any]:
    from datasketch import LeanMinHash, MinHash

    sets = ([token.encode() for token in task.tokens(content)] for content in _inherited[start : start + _CHUNK])
    return list(map(LeanMinHash, MinHash.generator(sets, num_perm=task.bands * task.rows)))


def datasketch(contents: list[Any], task: Task) -> list[bool]:
    from datasketch import MinHashLSH

    index, signatures, kept = MinHashLSH(num_perm=task.bands * task.rows, params=(task.bands, task.rows)), {}, []
    for position, signature in enumerate(_on_all_cores(_datasketch_signatures, contents, task)):
        kept.append(not any(signature.jaccard(signatures[other]) >= task.threshold for other in index.query(signature)))
        if kept[-1]:
            index.insert(position, signature, check_duplication=False)
            signatures[position] = signature
    return kept


def datatrove(contents: list[Any], task: Task) -> list[bool]:
    """Its four stages, on a shard for each core. It has no threshold: any shared band joins two records."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    config = minhash.MinhashConfig(n_grams=task.size, num_buckets=task.bands, hashes_per_bucket=task.rows)
    with tempfile.TemporaryDirectory() as folder:
        shards, signatures, buckets, clusters, out = (tempfile.mkdtemp(dir=folder) for _ in range(5))
        records = [orjson.dumps({"id": str(position), "text": text}) for position, text in enumerate(contents)]
        for shard in range(CORES):
            Path(shards, f"{shard}.jsonl").write_bytes(b"\n".join(records[shard::CORES]))
        for tasks, *steps in (
            (CORES, JsonlReader(shards), minhash.MinhashDedupSignature(signatures, config)),
            (task.bands, minhash.MinhashDedupBuckets(signatures, buckets, config=config)),
            (1, minhash.MinhashDedupCluster(buckets, clusters, config)),
            (CORES, JsonlReader(shards), minhash.MinhashDedupFilter(clusters), JsonlWriter(out, compression=None)),
        ):
            logs = tempfile.mkdtemp(dir=folder)
            LocalPipelineExecutor(steps, tasks, min(tasks, CORES), logs, start_method="fork").run()
        kept = {orjson.loads(line)["id"] for path in Path(out).iterdir() for line in path.read_bytes().splitlines()}
    return [str(position) in kept for position in range(len(contents))]


def lance(texts: list[str], task: Task, path: str) -> None:
    import pyarrow
    from lance import write_dataset

    dataset = write_dataset(pyarrow.table({"text": texts}), path)
    slots = task.bands * task.rows
    dataset.create_scalar_index("text", "MINHASHLSH", num_hashes=slots, num_bands=task.bands, shingle_size=task.size)


DEDUP = {
    peer.__name__.replace("_", "-"): peer for peer in (gaoya, gaoya_loop, rensa, rensa_loop, datasketch, datatrove)
}


def main(peer: str, source: str, target: str, field: str, shingle: str, threshold: str, bands: str, rows: str) -> None:
    task = Task(shingle, float(threshold), int(bands), int(rows))
    with open(source, "rb", buffering=1 << 20) as file:
        lines = file.readlines()
    contents = [orjson.loads(line)[field] for line in lines]
    if peer == "lance":
        lance(contents, task, target)
    else:
        with open(target, "wb", buffering=1 << 20) as file:
            file.writelines(compress(lines, DEDUP[peer](contents, task)))


if __name__ == "__main__":
    main(*sys.argv[1:])
