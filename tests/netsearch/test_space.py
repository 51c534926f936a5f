import random

from foretrain.nets.architecture import parse_architecture
from foretrain.nets.catalogue import named_layers
from foretrain.nets.cost import cost
from foretrain.netsearch.space import SMALLEST, in_space, mutate, sample_architectures
from foretrain.runs.database import shipped_runs


def test_the_space_holds_every_measured_net_and_not_the_large_references():
    assert all(in_space(run.layers) for run in shipped_runs())
    assert not any(in_space(named_layers(name, 10)) for name in ("resnet9", "resnet18", "mlp"))


def test_samples_are_seeded_different_valid_and_within_the_limit():
    nets = sample_architectures(200, seed=5, max_macs=2_000_000)
    assert len(set(nets)) == 200
    assert nets[:50] == sample_architectures(50, seed=5, max_macs=2_000_000)
    assert nets[:50] != sample_architectures(50, seed=6, max_macs=2_000_000)
    assert all(parse_architecture(net) == net and cost(net, 10).macs <= 2_000_000 for net in nets)
    assert sample_architectures(3, seed=0, max_macs=10) == []


def test_mutants_are_valid_and_none_undercuts_the_smallest():
    rng, least = random.Random(0), cost(SMALLEST, 10)
    for layers in [SMALLEST] * 100 + sample_architectures(50, seed=0):
        for _ in range(20):
            parent, layers = layers, mutate(layers, rng)
            assert parse_architecture(layers) != parent
            assert cost(layers, 10).macs >= least.macs
            assert cost(layers, 10).params >= least.params
