"""`predict` and `search`, with and without the forecast cached."""

import subprocess
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import foretrain
from benchmarks.speed.cases import Case, command, timed
from foretrain.nets.architecture import write_architecture
from foretrain.netsearch.space import sample_architectures

_NETS = 10_000


def cases(shared: Path, scratch: Path) -> Iterator[Case]:
    nets = sample_architectures(_NETS, seed=1)
    write_architecture(nets[0], one := scratch / "net.json")
    for name, data in {"photos": shared / "photos", "cifar10": shared / "corpus/datasets/cifar10"}.items():
        foretrain.predict(data, one)
        yield Case("`predict`, forecast cached", f"one net, {name}", command("predict", data, one))
        words = "search", data, "--max-macs", "5M"
        yield Case("`search`", f"20,000 candidates, {name}", command(*words, "--no-cache"))
        subprocess.run(command(*words), check=True, capture_output=True)
        yield Case("`search`, cached", f"20,000 candidates, {name}", command(*words))
    yield Case(
        "`predict()`, forecast cached",
        f"{_NETS:,} nets, cifar10",
        timed(lambda: foretrain.predict(data, nets), repeats=3),
    )
    limits = count(5_000_001)  # a new one each time, so that the search itself is not cached
    yield Case(
        "`search()`, forecast cached",
        "20,000 candidates, cifar10",
        timed(lambda: foretrain.search(data, max_macs=next(limits)), repeats=3),
    )
