"""Rebuilds the runs that ship in the experiment database: python -m benchmarks.fitting.experiments [CORPUS]

Each task's characterisation is its forecast with its own family left out, as a user's new dataset would get.
The digests of the tasks need their images, so without CORPUS they stay as they are.
"""

import sys
from pathlib import Path

from benchmarks.corpus import RESULTS, load_task, read_rows, read_tasks
from benchmarks.fitting.predictor_data import read_measurements
from foretrain.engine.recipes import STANDARD
from foretrain.nets.architecture import parse_architecture
from foretrain.nets.spec import Layers
from foretrain.runs.database import SHIPPED, shipped_runs
from foretrain.runs.experiments import write_runs_file
from foretrain.runs.run import Run


def measured_runs(corpus: Path | None) -> list[Run]:
    measurements = read_measurements()
    forecasts = {row["task"]: row for row in read_rows(RESULTS / "forecast.csv")}
    tasks = {task.task: task for task in read_tasks()}
    measured = {measurement["task"] for measurement in measurements}
    digests = {run.dataset: run.digest for run in shipped_runs()}
    digests |= {name: load_task(corpus, tasks[name]).digest for name in measured if corpus}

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


def main(corpus: Path | None = None) -> None:
    write_runs_file(measured_runs(corpus), SHIPPED)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
