"""Redoes the difficulty paper's Figures 6 to 10 and Table 6 on the corpus.

    python -m benchmarks.papers.difficulty measure CORPUS [--parts A,B] [--device cuda] [--processes 4]
    python -m benchmarks.papers.difficulty report

`measure` appends a line to paper.jsonl as each task of a part finishes, and skips the lines that are there.
`report` fills in the tables and plots of docs/papers/difficulty.md from the kept results. It needs no images.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.corpus import RESULTS, TABLES, read_lines
from benchmarks.papers.measures import PARTS, PARTS_WITHOUT_NETS, measure, units_of


def _ready_device(part: str, wanted: str | None) -> tuple[str, str]:
    """The device that the part runs on, and its name."""
    if part in PARTS_WITHOUT_NETS:
        return "cpu", "CPU"
    import torch

    from foretrain.engine.devices import device_name, pick_device

    torch.cuda.empty_cache()  # the last unit's CUDA graphs each had a memory pool
    device = pick_device(wanted)
    return str(device), device_name(device)


def _measure_and_append(part: str, unit: str, options: argparse.Namespace) -> bool:
    """A unit that fails is reported, and left for the next run."""
    start = time.perf_counter()
    try:
        device, name = _ready_device(part, options.device)
        values = measure(part, unit, options.corpus, device)
    except Exception:
        print(f"{part} {unit} failed:\n{traceback.format_exc(-4)}", file=sys.stderr, flush=True)
        return False
    with options.results.open("a") as file:
        file.write(json.dumps({"part": part, "unit": unit, "device": name, "values": values}) + "\n")
    print(f"{part} {unit} {time.perf_counter() - start:.1f} s", flush=True)
    return True


def _measure(options: argparse.Namespace) -> bool:
    options.out.mkdir(parents=True, exist_ok=True)
    done = {(row["part"], row["unit"]) for row in read_lines(options.results)}
    wanted = [(part, unit) for part in options.parts for unit in units_of(part, options.corpus)]
    left = [job for job in wanted if job not in done and (not options.only or job[1] in options.only)]
    if options.processes == 1:
        return sum(_measure_and_append(*job, options) for job in left) == len(left)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # for the processes about to start
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(_measure_and_append, *job, options) for job in left]
        return all(job.result() for job in jobs)


def main() -> None:
    def words(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=("measure", "report"))
    parser.add_argument("corpus", type=Path, nargs="?")
    parser.add_argument("--parts", type=words, default=PARTS, help=f"any of {','.join(PARTS)}")
    parser.add_argument("--only", type=words, help="these tasks alone")
    parser.add_argument("--device")
    parser.add_argument("--processes", type=int, default=1, help="leave at 1 for the times of `batches`")
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder of paper.jsonl")
    options = parser.parse_args()
    options.results = options.out / "paper.jsonl"
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if options.step == "measure":
        if options.corpus is None:
            parser.error("measure needs the corpus's folder")
        sys.exit(not _measure(options))
    from benchmarks.papers.report import report

    report(read_lines(options.results), options.corpus or TABLES)


if __name__ == "__main__":
    main()
