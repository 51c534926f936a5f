"""Rebuilds the runs that ship in the experiment database: python -m benchmarks.fitting.experiments CORPUS

Each task's characterisation is its forecast with its own family left out, as a user's new dataset would get.
"""

import json
import sys
from pathlib import Path

from benchmarks.corpus import RESULTS, load_task, read_rows, read_tasks
from foretrain.engine.recipes import STANDARD
from foretrain.nets.architecture import parse_architecture
from foretrain.nets.spec import Layers
from foretrain.runs.database import SHIPPED
from foretrain.runs.experiments import write_runs_file
from foretrain.runs.run import Run


def measured_runs(corpus: Path) -> list[Run]:
    measurements = [json.loads(line) for line in (corpus / "architectures.jsonl").read_text().splitlines()]
    forecasts = {row["task"]: row for row in read_rows(RESULTS / "forecast.csv")}
    tasks = {task.task: task for task in read_tasks(corpus)}
    measured = {measurement["task"] for measurement in measurements}
    digests = {name: load_task(corpus, tasks[name]).digest for name in measured}

    def run(measurement: dict) -> Run:
        task = tasks[measurement["task"]]
        return Run(
            dataset=task.task,
            family=task.family,
            digest=digests[task.task],
            classes=task.n_classes,
            n_train=task.n_train,
            n_test=task.n_test,
            forecast=round(float(forecasts[task.task]["value"]), 4),
            probe_accuracy=round(float(forecasts[task.task]["probe_accuracy"]), 4),
            recipe=STANDARD.name,
            steps=measurement["steps"],
            flip=task.flip,
            accuracy=measurement["accuracy"],
            source="shipped",
            network=Layers(parse_architecture(measurement["layers"])),
        )

    return [run(measurement) for measurement in measurements]


if __name__ == "__main__":
    runs = measured_runs(Path(sys.argv[1]))
    write_runs_file(runs, SHIPPED)
    print(f"Wrote {len(runs):,} runs to {SHIPPED}")
