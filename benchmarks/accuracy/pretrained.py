"""Sets `train` beside its stock peers: python -m benchmarks.accuracy.pretrained [FOLDER [METHOD...]]

FOLDER is that of `benchmarks.accuracy.fullsize`. Fine-tuning is timed, so run it on an idle machine. It
resumes, and rewrites the tables in docs/method/pretrained.md. With no arguments, it only writes those tables
from the kept results.
No recipe was chosen on these tasks or their families.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import foretrain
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


def fine_tune(folder: Path, seed: int) -> dict[str, float]:
    def timed(*words: object) -> tuple[str, float]:
        start = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-m", *map(str, words)], text=True)
        return printed, time.perf_counter() - start

    peer, peer_seconds = timed("benchmarks.accuracy.stock", folder, seed)
    with tempfile.TemporaryDirectory() as model:
        flags = "--out", model, "--seed", seed, "--no-forecast", "--no-cache", "--json"
        printed, seconds = timed("foretrain", "train", folder, NETS["fine-tune"], *flags)
        result = json.loads(printed)
        ours = result["test_accuracy"]
        if result["test_images"] != result["dataset"]["n_test"]:  # the peer is scored on leaked images too
            found = foretrain.classify(model, folder / "test")
            ours = fmean(
                path.split("/")[0] == label for path, label in zip(found.ids, found.predictions, strict=True)
            )
    return {"ours": ours, "peer": float(peer), "seconds": seconds, "peer_seconds": peer_seconds}


def frozen(folder: Path, seed: int) -> dict[str, float]:
    """The peer reads the last layer's part of the same features, which the cache holds after `train`."""
    import torch
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from foretrain.engine.batches import Standardisation, Standardiser
    from foretrain.engine.features import Extractor

    data = foretrain.load(folder)
    model = foretrain.train(data, NETS["frozen"], method="frozen", forecast=False, device="cpu").model
    net, statistics = model.net, Standardisation(model.card.mean, model.card.deviation)
    standardise = Standardiser(statistics, torch.device("cpu"), model.side, precise=True)
    train, test = (
        Extractor(net, standardise, cache=True)(split.pixels(model.side)) for split in (data.train, data.test)
    )
    confidence, predictions = net.head(test).detach().softmax(1).max(1)
    last = slice(net.widths[0])
    plain = LogisticRegression(max_iter=2000)
    peers = {"plain_peer": plain, "peer": make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))}
    scores = {
        name: peer.fit(train[:, last].numpy(), data.train.labels).score(
            test[:, last].numpy(), data.test.labels
        )
        for name, peer in peers.items()
    }
    return {
        "ours": fmean(predictions.numpy() == data.test.labels),
        **scores,
        "confidence": float(confidence.mean()),
    }


def table(method: str) -> list[list[str]]:
    runs = [run for run in read_lines(RUNS) if run["method"] == method]
    keys = [key for key, value in runs[0].items() if isinstance(value, float)]
    means = {}
    for name in dict.fromkeys(run["task"] for run in runs):
        own = [run for run in runs if run["task"] == name]
        means[name if len(own) == 1 else f"{name} ({len(own)} seeds)"] = {
            key: fmean(run[key] for run in own) for key in keys
        }
    means[f"**mean of {len(means)}**"] = {key: fmean(row[key] for row in means.values()) for key in keys}

    def cells(row: dict[str, float]) -> dict[str, str]:
        shown = {
            "foretrain": f"{row['ours']:.1%}",
            "Baseline": f"{row['peer']:.1%}",
            "Points gained": f"{100 * (row['ours'] - row['peer']):+.1f}",
        }
        if method == "frozen":
            return shown | {
                "Baseline, not standardised": f"{row['plain_peer']:.1%}",
                "foretrain's mean confidence": f"{row['confidence']:.1%}",
            }
        times = {"Seconds": f"{row['seconds']:.0f}", "Baseline's seconds": f"{row['peer_seconds']:.0f}"}
        return shown | times | {"Times faster": f"{row['peer_seconds'] / row['seconds']:.2f}"}

    rows = [{"Task": name} | cells(row) for name, row in means.items()]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def measure(folder: str, *methods: str) -> None:
    for method in methods or NETS:
        for name in TASKS:
            for seed in range(_SEEDS):
                done = [run for run in read_lines(RUNS) if (run["method"], run["task"]) == (method, name)]
                is_outlier = done and method == "fine-tune" and done[0]["peer"] - done[0]["ours"] >= _OUTLIER
                if seed < len(done) or (seed and not is_outlier):
                    continue
                measured = (frozen if method == "frozen" else fine_tune)(task(Path(folder), name), seed)
                run = {"method": method, "task": name, "seed": seed} | {
                    key: round(value, 4) for key, value in measured.items()
                }
                with RUNS.open("a") as file:
                    print(json.dumps(run), file=file)
                print(run, flush=True)


def write_tables() -> None:
    for method in dict.fromkeys(run["method"] for run in read_lines(RUNS)):
        rewrite_table("method/pretrained.md", method, table(method))


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*sys.argv[1:])
    write_tables()
