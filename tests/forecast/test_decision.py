import shlex

import pytest

from foretrain import InputError, Interval
from foretrain.forecast.decision import Goal, best_of, outlook, train_command, verdict_on


def made(net, value, macs, gain=0.05):
    def grown(factor):
        centre = min(0.97, value + gain * (factor - 1) ** 0.5)
        return Interval(centre, centre - 0.02, centre + 0.02)

    costs = {"macs": macs, "params": macs, "latency_ms": macs / 10, "train_seconds": 1}
    scores = {"accuracy": grown(1), "balanced_accuracy": Interval(1 - value, 0, 1)}
    return outlook(grown, net=net, method="frozen", measured=True, **scores, **costs)


OUTLOOKS = [made("small", 0.7, 10), made("middle", 0.795, 100), made("large", 0.8, 1000)]
OPTIONS = [each.option for each in OUTLOOKS]


def test_the_best_is_the_cheapest_near_the_top_within_the_limits():
    assert best_of(OPTIONS, Goal(), False).net == "middle"
    assert best_of(OPTIONS, Goal(), True).net == "small"
    for limit in (None, "99", None, None), (None, None, 50, None), (None, None, None, "0.009s"):
        assert best_of(OPTIONS, Goal.read(*limit), False).net == "small"


@pytest.mark.parametrize("latency", ["fast", "0ms", "-3", "20 kg", [20]])
def test_a_latency_that_is_no_time_is_refused(latency):
    with pytest.raises(InputError, match="not a time"):
        Goal.read(None, None, None, latency)


@pytest.mark.parametrize(
    ("target", "answer", "low", "high"),
    # The large option's interval reaches 0.9 at 3.56 times the data, and starts there at 6.76 times.
    [
        (0.7, "yes", 1000, 1000),
        (0.8, "maybe", 1000, 1200),
        (0.9, "no", 4000, 8000),
        (0.995, "no", 16000, None),
    ],
)
def test_the_images_needed_invert_the_curve(target, answer, low, high):
    verdict = verdict_on(OPTIONS[1].accuracy, OUTLOOKS, Goal(target), 1000)
    assert (verdict.reachable, verdict.images_needed.low, verdict.images_needed.high) == (answer, low, high)


@pytest.mark.parametrize("source", ["my photos; rm x", "$(id)'", "-rf"])
def test_a_path_stays_one_word_of_the_command(source):
    words = shlex.split(
        train_command(source, OPTIONS[0], {"label_column": "a b", "seed": 0, "balance": True})
    )
    assert words[2].removeprefix("./") == source and not words[2].startswith("-")
    assert words[3:] == [
        "small",
        "--method",
        "frozen",
        "--label-column",
        "a b",
        "--balance",
        "--out",
        "model",
    ]
