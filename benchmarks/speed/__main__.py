"""Times every command and function beside its peer, and rewrites the table in docs/method/speed.md.

    python -m benchmarks.speed DATA [AREA...]

DATA holds the folders corpus, photos, votes and fullsize. Run it on an idle Linux machine with GNU time.
Where the processor has no bfloat16, or is held to AVX2 as that page says, it rewrites the second table.
"""

import argparse
import csv
import importlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.corpus import RESULTS, read_rows, rewrite_table
from benchmarks.speed.cases import Job
from foretrain.engine.devices import fast_dtype

AREAS = ("forecast", "options", "data", "scores", "search", "models", "pretrained", "large", "ensemble")
_COLUMNS = ("area", "job", "input", "seconds", "megabytes", "peer", "peer_seconds")
_REPEATED_UNDER = 6.0  # seconds


def measure(job: Job, scratch: Path) -> tuple[float, float | None]:
    """Seconds, and a command's peak megabytes. A short command gets the best of three runs."""
    if callable(job):
        return job(), None
    peak, times = scratch / "peak", []
    while len(times) < 3 and min(times, default=0) < _REPEATED_UNDER:
        start = time.perf_counter()
        # Through GNU time, since a direct child would report this process's peak as its own.
        subprocess.run(["time", "-f", "%M", "-o", peak, *job], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times), int(peak.read_text()) * 1024 / 1e6


def measure_area(area: str, shared: Path) -> list[dict[str, object]]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["FORETRAIN_HOME"] = str(scratch / "home")
        for case in importlib.import_module(f"benchmarks.speed.{area}").cases(shared, scratch):
            ours, peer = measure(case.ours, scratch), case.peer and measure(case.peer, scratch)[0]
            cells = area, case.job, case.input, *ours, case.peer_name, peer
            rows.append(
                dict(zip(_COLUMNS, [f"{c:.4g}" if isinstance(c, float) else c for c in cells], strict=True))
            )
            print(*rows[-1].values(), sep=" | ", flush=True)
    return rows


def table(rows: list[dict[str, str]]) -> list[list[str]]:
    def figure(number: float) -> str:
        return f"{number:,.0f}" if number >= 100 else f"{number:#.2g}" if number < 10 else f"{number:.0f}"

    lines = [["Job", "Input", "Seconds", "Peak MB", "Peer", "Its seconds", "Times faster"]]
    for row in rows:
        seconds, peer = float(row["seconds"]), float(row["peer_seconds"] or 0)
        memory = row["megabytes"] and figure(float(row["megabytes"]))
        against = [row["peer"], figure(peer), figure(peer / seconds)] if peer else [""] * 3
        job = row["job"] if "`" in row["job"] else f"`{row['job']}`"
        lines.append([job, row["input"], figure(seconds), memory, *against])
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("areas", nargs="*", default=AREAS, help=f"any of {', '.join(AREAS)}")
    options = parser.parse_args()
    name = "speed" if fast_dtype(torch.device("cpu")) is torch.bfloat16 else "speed_float32"
    path = RESULTS / f"{name}.csv"
    for area in options.areas:
        kept = [row for row in read_rows(path) if row["area"] != area] if path.exists() else []
        rows = sorted(kept + measure_area(area, options.data), key=lambda row: AREAS.index(row["area"]))
        with path.open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([_COLUMNS, *(row.values() for row in rows)])
        rewrite_table("method/speed.md", name, table(read_rows(path)))


if __name__ == "__main__":
    main()
