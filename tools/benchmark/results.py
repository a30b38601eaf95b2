"""A suite's saved figures, and their Markdown tables."""

import json
import math
import os
import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tools.benchmark.processes import megabytes

Figures = dict[str, Any]


class Target(NamedTuple):
    """A figure and its bounds. The figure is NaN when something that it needs was not measured."""

    case: str
    claim: str
    figure: float
    at_least: float | None = None
    at_most: float | None = None

    def cells(self) -> list[Any]:
        met = self.figure <= self.at_most if self.at_least is None else self.figure >= self.at_least
        bound = f"at most {_cell(self.at_most)}" if self.at_least is None else f"at least {self.at_least}"
        return [self.case, self.claim, self.figure, bound, "yes" if met else "**no**"]


class Results:
    """A row for each case, job and contender. Measuring one again replaces its row and leaves the others."""

    def __init__(self, path: Path) -> None:
        self.path = path
        rows = json.loads(path.read_text()) if path.exists() else []
        self.rows = {(row["case"], row["job"], row["contender"]): row for row in rows}

    def save(
        self, case: str, job: str, contender: str, figures: Figures, samples: list[Figures], versions: list[str]
    ) -> None:
        names = {"case": case, "job": job, "contender": contender, "machine": _machine(), "versions": versions}
        self.rows[case, job, contender] = names | {"figures": figures, "samples": samples}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(list(self.rows.values()), indent=1))

    def cases(self) -> list[str]:
        return list(dict.fromkeys(case for case, _, _ in self.rows))

    def get(self, case: str, job: str, contender: str = "lshdb", figure: str = "seconds") -> Any:
        return self.rows.get((case, job, contender), {}).get("figures", {}).get(figure, math.nan)

    def best_peer(self, case: str, job: str, figure: str = "seconds") -> float:
        figures = (self.get(*key, figure) for key in self.rows if key[:2] == (case, job) and key[2] != "lshdb")
        return min((figure for figure in figures if not math.isnan(figure)), default=math.nan)

    def differ(self, case: str, first: str, second: str, figure: str) -> float:
        """1 if two jobs gave different digests, else 0."""
        digests = [self.get(case, job, figure=figure) for job in (first, second)]
        return math.nan if math.nan in digests else int(digests[0] != digests[1])

    def markdown(self, targets: Iterable[Target]) -> Iterator[str]:
        """Rows with the same figures share a table; a row that has only a note joins the first."""
        cases, tables = self.cases(), {}
        rows = sorted(self.rows.values(), key=lambda row: ("note" in row["figures"], cases.index(row["case"])))
        for row in rows:
            names = set(row["figures"])
            fitting = (known for known in tables if names == {"note"} or 2 * len(names & known) > len(names))
            tables.setdefault(next(fitting, frozenset(names)), []).append(row)
        for table in tables.values():
            names = list(dict.fromkeys(name for row in table for name in row["figures"]))
            cells = [[row["case"], row["job"], row["contender"], *map(row["figures"].get, names)] for row in table]
            yield _table(["Input", "Job", "Contender", *names], cells)
        if measured := [target.cells() for target in targets if not math.isnan(target.figure)]:
            yield _table(["Input", "Figure", "Measured", "Target", "Met"], measured)
        runs = " or ".join(map(str, sorted({len(row["samples"]) for row in rows if row["samples"]})))
        machines = "; ".join(dict.fromkeys(row["machine"] for row in rows))
        versions = ", ".join(sorted({version for row in rows for version in row["versions"]}))
        yield f"{machines}, {versions}. Runs for each median: {runs}."


def _table(names: Sequence[str], rows: list[list[Any]]) -> str:
    numeric = [any(isinstance(cell, int | float) for cell in column) for column in zip(*rows, strict=True)]
    lines = [names, ["--:" if number else "---" for number in numeric], *(map(_cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return (
            f"{value:,.0f}" if value >= 100 else f"{value:.5g}" if value > 99.9 else f"{value:.3g}"
        )  # 99.98% is not 100
    return "" if value is None else f"{value:,}" if isinstance(value, int) else value


def _machine() -> str:
    processor, memory = Path("/proc/cpuinfo").read_text(), Path("/proc/meminfo").read_text()
    gigabytes = megabytes(memory, "MemTotal") / 1000
    model = re.search(r"model name\s*: (.*)", processor)
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{'with' if 'avx512f' in processor else 'no'} AVX-512, {gigabytes:.0f} GB of memory, "
        f"Python {platform.python_version()}"
    )
