"""Are the suspects wrong labels, when a tenth of the training labels are changed at random?

python -m benchmarks.accuracy.suspects CORPUS FOLDER

FOLDER is that of `benchmarks.accuracy.fullsize`. It rewrites the table in docs/method/options.md.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import foretrain
from benchmarks.accuracy.fullsize import task
from benchmarks.corpus import rewrite_table
from foretrain.report.forecast_charts import short_net


def judged(data: foretrain.Dataset) -> list[str]:
    random, train, classes = np.random.default_rng(0), data.train, len(data.classes)
    changed = random.random(len(train.labels)) < 0.1
    labels = (train.labels + changed * random.integers(1, classes, len(changed))) % classes
    forecast = foretrain.estimate(replace(data, train=replace(train, labels=labels)))
    paths, likely = {train.names[row] for row in np.flatnonzero(changed)}, forecast.wrong_labels
    hits = [suspect.path in paths for suspect in forecast.suspects]
    cut = (
        [f"{share:.0%}" for share in (likely.precision, np.mean(hits[: likely.count]))]
        if likely.count
        else ["", ""]
    )
    return [short_net(forecast.advice_from), f"{np.mean(hits[:50]):.0%}", str(likely.count), *cut]


if __name__ == "__main__":
    corpus, folder = map(Path, sys.argv[1:])
    sources = {name: task(folder, name) for name in ("dtd10", "clothing", "knee-oa")}
    sources["flowers5 at 32 px"] = corpus / "datasets" / "flowers5"
    columns = (
        "Task",
        "Judged by",
        "Changed, of the first 50",
        "Before the cut-off",
        "Their expected precision",
        "Changed",
    )
    rewrite_table(
        "method/options.md",
        "suspects",
        [columns, *([name, *judged(foretrain.load(path))] for name, path in sources.items())],
    )
