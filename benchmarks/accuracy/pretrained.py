"""Sets `train` beside its stock peers: python -m benchmarks.accuracy.pretrained FOLDER [METHOD...]

FOLDER is that of `benchmarks.accuracy.fullsize`. Whole commands are timed, so run it on an idle machine. It
resumes, and rewrites the tables in docs/pretrained.md. No recipe was chosen on these tasks or their families.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from benchmarks.accuracy.fullsize import SOURCES, task
from benchmarks.corpus import RESULTS, read_lines, rewrite_table

CHOSEN_ON = ("clothing", "cars", "elpv", "knee-oa", "pacs-sketch", "dtd10", "gtzan", "human-actions")
TASKS = [
    name
    for name, source in SOURCES.items()
    if not source.final and source.family not in {SOURCES[chosen].family for chosen in CHOSEN_ON}
]
NETS = {
    "fine-tune": "timm:mobilenetv3_large_100.ra_in1k@128",
    "frozen": "timm:vit_small_patch14_dinov2.lvd142m@112",
}
RUNS = RESULTS / "pretrained.jsonl"

_OUTLIER = 0.03  # a fine-tune this far below its peer is repeated, with the peer, on three seeds
_SEEDS = 3


def measure(folder: Path, method: str, seed: int) -> dict[str, float]:
    """Both are scored on every test image, so `train`'s model is applied again, outside the timing."""

    def timed(*words: object) -> tuple[str, float]:
        start = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-m", *map(str, words)], text=True)
        return printed, round(time.perf_counter() - start, 1)

    stock, stock_seconds = timed("benchmarks.accuracy.stock", method, folder, seed)
    with tempfile.TemporaryDirectory() as scratch:
        flags = "--method", method, "--out", scratch, "--seed", seed, "--no-forecast", "--no-cache", "--json"
        printed, seconds = timed("foretrain", "train", folder, NETS[method], *flags)
        result = json.loads(printed)
        accuracy = result["test_accuracy"]
        if result["test_images"] != result["dataset"]["n_test"]:
            import foretrain

            found = foretrain.classify(scratch, folder / "test")
            accuracy = fmean(
                path.split("/")[0] == label for path, label in zip(found.ids, found.predictions, strict=True)
            )
    return {
        "ours": round(accuracy, 4),
        "stock": round(float(stock), 4),
        "seconds": seconds,
        "stock_seconds": stock_seconds,
    }


def table(method: str) -> list[list[str]]:
    runs = [run for run in read_lines(RUNS) if run["method"] == method]
    keys = "ours", "stock", "seconds", "stock_seconds"
    means = {}
    for name in dict.fromkeys(run["task"] for run in runs):
        own = [run for run in runs if run["task"] == name]
        means[name if len(own) == 1 else f"{name} ({len(own)} seeds)"] = [
            fmean(run[key] for run in own) for key in keys
        ]
    means[f"**mean of {len(means)}**"] = list(map(fmean, zip(*means.values(), strict=True)))
    header = ["Task", "foretrain", "Peer", "Points gained", "Seconds", "Peer's seconds", "Times faster"]
    return [header] + [
        [
            name,
            f"{ours:.1%}",
            f"{stock:.1%}",
            f"{100 * (ours - stock):+.1f}",
            f"{seconds:.0f}",
            f"{slow:.0f}",
            f"{slow / seconds:.2f}",
        ]
        for name, (ours, stock, seconds, slow) in means.items()
    ]


def main(folder: str, *methods: str) -> None:
    for method in methods or NETS:
        for name in TASKS:
            for seed in range(_SEEDS):
                done = [run for run in read_lines(RUNS) if (run["method"], run["task"]) == (method, name)]
                is_outlier = done and method == "fine-tune" and done[0]["stock"] - done[0]["ours"] >= _OUTLIER
                if seed < len(done) or (seed and not is_outlier):
                    continue
                run = {"method": method, "task": name, "seed": seed} | measure(
                    task(Path(folder), name), method, seed
                )
                with RUNS.open("a") as file:
                    print(json.dumps(run), file=file)
                print(run, flush=True)
        rewrite_table("pretrained.md", method, table(method))


if __name__ == "__main__":
    main(*sys.argv[1:])
