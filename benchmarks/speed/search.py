"""`predict` and `search`, with the forecast already cached. TAPAS's published figures are on a GPU."""

from collections.abc import Iterator
from pathlib import Path

import foretrain
from benchmarks.speed.cases import Case, command, timed
from foretrain.nets.architecture import write_architecture
from foretrain.netsearch.space import sample_architectures

_TAPAS = "TAPAS, as published"
_TAPAS_SEARCH_SECONDS = 400.0
_TAPAS_PREDICTIONS_A_SECOND = 100
_NETS = 10_000


def cases(shared: Path, scratch: Path) -> Iterator[Case]:
    nets = sample_architectures(_NETS, seed=1)
    write_architecture(nets[0], one := scratch / "net.json")
    for name, data in {"photos": shared / "photos", "cifar10": shared / "corpus/datasets/cifar10"}.items():
        foretrain.predict(data, one)
        yield Case("`predict`, forecast cached", f"one net, {name}", command("predict", data, one))
        yield Case(
            "`search`, forecast cached",
            f"20,000 candidates, {name}",
            command("search", data, "--max-macs", "5M"),
            _TAPAS,
            lambda: _TAPAS_SEARCH_SECONDS,
        )
    yield Case(
        "`predict()`, forecast cached",
        f"{_NETS:,} nets, cifar10",
        timed(lambda: foretrain.predict(data, nets), repeats=3),
        _TAPAS,
        lambda: _NETS / _TAPAS_PREDICTIONS_A_SECOND,
    )
    yield Case(
        "`search()`, forecast cached",
        "20,000 candidates, cifar10",
        timed(lambda: foretrain.search(data, max_macs="5M"), repeats=3),
        _TAPAS,
        lambda: _TAPAS_SEARCH_SECONDS,
    )
