"""lshdb's answers against the exact ones."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson

import lshdb
from lshdb.settings import DEFAULT_THRESHOLD
from tools.benchmark import exact
from tools.benchmark.corpora import Corpus
from tools.benchmark.results import Figures, Results, Target
from tools.benchmark.session import Session
from tools.benchmark.suites.dedup import kept_mask, run_lshdb

_QUERIES = 5000
_MISTAKES = "false matches", "inexact similarities", "removed with no kept match", "removed with no kept witness"


def accuracy(session: Session) -> None:
    """Pairs, removals and queries, judged against all true pairs at threshold 0.8.

    The true pairs come from plain Python sets and a lossless join that shares no code with lshdb.
    """
    for corpus in session.corpora("docs", "zh", "ja", "ru"):
        truth = exact.answers(corpus, DEFAULT_THRESHOLD, session.folder)
        positions = {id: position for position, (id, _) in enumerate(corpus.records())}
        session.measure(corpus, "pairs", "lshdb", _pairs, session, corpus, truth, positions)
        session.measure(corpus, "dedup", "lshdb", _removals, session, corpus, truth, positions)
        session.measure(corpus, "query", "lshdb", _queries, session, corpus, truth)


def _claims(path: Path, first: str, second: str, positions: dict[object, int]) -> np.ndarray:
    with path.open("rb") as lines:
        rows = ((positions[row[first]], positions[row[second]], row["similarity"]) for row in map(orjson.loads, lines))
        return np.fromiter(rows, (float, 3)).T


def _found(truth: np.ndarray, claims: np.ndarray) -> Figures:
    score = exact.score_pairs(truth, *claims)
    return {"true pairs": len(truth), **score, "% found": 100 * score["found"] / len(truth) if len(truth) else 100}


def _pairs(session: Session, corpus: Corpus, truth: np.ndarray, positions: dict[object, int]) -> Figures:
    session.lshdb("pairs", corpus.path, *corpus.options, stdout=(output := session.scratch("pairs.jsonl")))
    return _found(truth, _claims(output, "a", "b", positions))


def _removals(session: Session, corpus: Corpus, truth: np.ndarray, positions: dict[object, int]) -> Figures:
    report = session.scratch("report.jsonl")
    kept = kept_mask(corpus, run_lshdb(session, corpus, "--report", report)[1])
    claims = _claims(report, "kept_id", "id", positions)
    witnesses, removed = claims[:2].astype(int)
    unwitnessed = np.setdiff1d(np.flatnonzero(~kept), removed[kept[witnesses]])
    score = exact.score_pairs(truth, *claims)
    del score["found"]
    return exact.score_kept(truth, kept) | {"removed with no kept witness": len(unwitnessed)} | score


def _queries(session: Session, corpus: Corpus, truth: np.ndarray) -> Figures:
    """Ask an index of the whole corpus for the earlier matches of evenly spaced records."""
    contents = list(corpus.contents())
    step = max(1, len(contents) // _QUERIES)
    with lshdb.open(session.scratch("index"), **corpus.settings) as db:
        db.add_many(enumerate(contents))
        answers = zip(range(0, len(contents), step), db.query_many(contents[::step]), strict=True)
        rows = (
            (m.id, asked, m.similarity) for asked, found in answers for m in found if m.id < asked and contents[asked]
        )
        return _found(truth[truth[:, 1] % step == 0], np.fromiter(rows, (float, 3)).T)


def targets(results: Results) -> Iterator[Target]:
    for (case, job, _), row in results.rows.items():
        if mistakes := [row["figures"][name] for name in _MISTAKES if name in row["figures"]]:
            yield Target(case, f"{job}: false, inexact or unwitnessed", sum(mistakes), at_most=0)
        yield Target(case, f"{job}: % of true pairs found", results.get(case, job, figure="% found"), at_least=99)
