"""Sets the mirroring decision beside each task's `flip`: python -m benchmarks.accuracy.flips CORPUS

Where they differ, and on two tasks that must not be mirrored, a small net is trained both ways.
"""

import sys
from pathlib import Path

import foretrain
from benchmarks.corpus import RESULTS, load_task, read_tasks
from foretrain.core.tables import write_csv
from foretrain.engine.flips import flipping_helps
from foretrain.nets.layers import Conv, Flatten, Pool

NET = (Conv(16, stride=2), Conv(32), Pool(), Conv(64), Pool(), Flatten())
ALWAYS_TRAINED = ("mnist.n470", "omniglot.c20")


def main(corpus: Path) -> None:
    rows = []
    for task in read_tasks(corpus):
        data = load_task(corpus, task)
        decided = flipping_helps(data.train)
        row = {"task": task.task, "flip": task.flip, "decided": decided, "mirrored": None, "plain": None}
        if decided != task.flip or task.task in ALWAYS_TRAINED:
            for column, flip in ("mirrored", True), ("plain", False):
                result = foretrain.train(data, NET, flip=flip, forecast=False, cache=False)
                row[column] = round(result.test_accuracy, 4)
            print(row, flush=True)
        rows.append(row)
    write_csv(RESULTS / "flips.csv", {column: [row[column] for row in rows] for column in rows[0]})
    for flip in True, False:
        agreed = [row["decided"] == flip for row in rows if row["flip"] == flip]
        print(f"flip={flip}: agreed on {sum(agreed)} of {len(agreed)} tasks")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
