import subprocess
import sys

import pytest
import torch

from foretrain import InputError
from foretrain.nets.blocks import ChannelShuffle
from foretrain.nets.build import params_and_macs
from foretrain.nets.catalogue import CORPUS_NETS, NAMES, PAPER_NETS, listed_name, named_layers
from foretrain.nets.cost import cost
from foretrain.nets.spec import Named

# The paper's Table 6, for 10 and 100 classes.
PROBE_PARAMETERS = {
    "regular": (11_218, 57_388),
    "narrow": (1_732, 13_342),
    "wide": (113_962, 298_372),
    "shallow": (20_722, 205_132),
    "shallow normalized": (5_188, 51_358),
    "deep": (99_922, 111_532),
    "deep normalized": (1_574_698, 1_620_868),
    "mlp": (2_905_770, 3_104_356),
    "kernel-depth scaled": (5_834, 383_004),
    "length scaled": (117_262, 336_584),
}
# The sizes that these nets are known by on CIFAR-10.
REFERENCE_PARAMETERS = {
    "lenet": 62_006,
    "resnet18": 11_173_962,
    "resnet20": 272_474,
    "resnet50": 23_520_842,
    "preact-resnet18": 11_171_146,
    "densenet121": 6_956_298,
    "resnext29-2x64d": 9_128_778,
    "dpn92": 34_236_634,
    "pnasnet-a": 130_646,
    "pnasnet-b": 451_626,
    "senet18": 11_260_354,
    "mobilenet-v1": 3_217_226,
    "mobilenet-v2": 2_296_922,
    "shufflenet-g2": 887_582,
}


def parameters(name, classes):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in Named(name).build(classes).parameters())


@pytest.mark.parametrize("name", PROBE_PARAMETERS)
def test_probes_have_the_papers_parameter_counts(name):
    assert (parameters(name, 10), parameters(name, 100)) == PROBE_PARAMETERS[name]


@pytest.mark.parametrize("name", REFERENCE_PARAMETERS)
def test_reference_nets_have_their_known_sizes(name):
    assert parameters(name, 10) == REFERENCE_PARAMETERS[name]


def test_the_papers_34_nets_and_the_corpus_share_two():
    assert len(set(PAPER_NETS)) == 34
    assert set(PAPER_NETS) & set(CORPUS_NETS) == {"resnet18", "vgg13"}


@pytest.mark.parametrize("name", NAMES)
def test_every_net_maps_images_to_classes(name):
    with torch.device("meta"):
        assert Named(name).build(2).eval()(torch.empty(3, 3, 32, 32)).shape == (3, 2)


@pytest.mark.parametrize("name", ["resnet20", "mobilenet-v1", "length-scaled"])
def test_counting_a_module_agrees_with_its_records(name):
    expected = cost(named_layers(name, 7), 7)
    assert params_and_macs(Named(name).build(7)) == (expected.params, expected.macs)


def test_channel_shuffle_is_torchs():
    maps = torch.arange(2 * 12 * 4.0).view(2, 12, 2, 2)
    assert torch.equal(ChannelShuffle(3)(maps), torch.nn.ChannelShuffle(3)(maps))


@pytest.mark.parametrize(
    ("typed", "name"),
    [("ResNeXt29_2x64d", "resnext29-2x64d"), ("PNASNetA", "pnasnet-a"), ("MobileNet", "mobilenet-v1")],
)
def test_names_are_found_as_the_paper_spells_them(typed, name):
    assert listed_name(typed) == name


def test_an_unknown_name_lists_the_known():
    with pytest.raises(InputError, match=r"resnet19.*resnet18"):
        listed_name("resnet19")


def test_records_need_no_torch():
    script = (
        "import sys; from foretrain.nets.catalogue import named_layers as layers;"
        "assert layers('vgg13', 10) and layers('dpn26', 10) is None and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
