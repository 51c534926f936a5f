import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from foretrain.core.errors import InputError
from foretrain.engine import devices
from foretrain.engine.batches import Crops, Examples, Shifts, Standardisation, draw_samples
from foretrain.engine.devices import pick_device
from foretrain.engine.loop import Training, advance_together
from foretrain.engine.optimiser import Weights, _orthogonalised
from foretrain.engine.recipes import FINE_TUNE, PAPER, STANDARD
from foretrain.nets.build import build
from foretrain.nets.layers import Conv, Dropout, Flatten, Pool

CPU = torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
SMALL = replace(STANDARD, batch=32)


def shades(size, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=size)
    return (random.integers(120, size=(size, 32, 32, 3)) + 60 * labels[:, None, None, None]).astype(
        "u1"
    ), labels


def start(device="cpu", seed=0, size=200, steps=24, recipe=SMALL, dropout=0.0):
    layers = [Conv(8, stride=2), Pool(), Dropout(dropout), Conv(8, stride=2), Flatten()]
    examples = Examples(*shades(size), pick_device(device))
    return Training(lambda: build(layers, 3), examples, recipe, steps=steps, seed=seed)


def weights(run):
    return torch.cat([parameter.detach().flatten().cpu() for parameter in run.net.parameters()])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("size", [200, 33, 7])
def test_learns_from_any_number_of_images(device, size):
    run = start(device, size=size, steps=60)
    run.advance()
    assert run.accuracy(*shades(size)) > 0.95
    assert run.curve()[-1] > run.curve()[0]


def test_a_seed_decides_the_run_and_leaves_global_state_alone():
    before = torch.get_rng_state()
    runs = [start(seed=seed, dropout=0.3) for seed in (1, 1, 2)]
    runs[0].advance()
    runs[1].advance(7)
    advance_together(runs[1:])
    assert torch.equal(weights(runs[0]), weights(runs[1]))
    assert not torch.equal(weights(runs[0]), weights(runs[2]))
    assert torch.equal(before, torch.get_rng_state())


@needs_gpu
def test_graphs_on_shared_streams_follow_the_cpu():
    gentle = replace(SMALL, learning_rate=0.02)
    on_cpu, on_gpu = start(recipe=gentle), [start("cuda", seed, recipe=gentle) for seed in (0, 1, 2)]
    initial = weights(on_cpu)
    on_cpu.advance()
    advance_together(on_gpu, [5, 9, 1])
    advance_together(on_gpu)
    assert (weights(on_gpu[0]) - weights(on_cpu)).norm() < 0.15 * (weights(on_cpu) - initial).norm()


@pytest.mark.parametrize("recipe", [STANDARD, PAPER], ids=["sgd", "rmsprop"])
def test_updates_match_pytorchs_optimizers(recipe):
    ours = build([Conv(5), Pool(), Flatten()], 3).to(memory_format=torch.channels_last)
    theirs = copy.deepcopy(ours)
    flat = Weights(ours, recipe)
    if recipe is STANDARD:
        optimizer = torch.optim.SGD(theirs.parameters(), 0.1, momentum=0.9, nesterov=True, weight_decay=0.001)
    else:
        optimizer = torch.optim.RMSprop(theirs.parameters(), 0.5e-4)
    random = torch.Generator().manual_seed(0)
    for done in range(4):
        gradients = [torch.randn(parameter.shape, generator=random) for parameter in ours.parameters()]
        flat.update(gradients, torch.tensor([0.5]), torch.tensor([done]))
        for parameter, gradient in zip(theirs.parameters(), gradients, strict=True):
            parameter.grad = gradient
        nn.utils.clip_grad_norm_(theirs.parameters(), recipe.clip or float("inf"))
        optimizer.step()
    torch.testing.assert_close(list(ours.parameters()), list(theirs.parameters()))


def test_muon_keeps_the_singular_vectors_and_evens_out_the_values():
    matrix = (
        torch.randn(16, 72, generator=torch.Generator().manual_seed(0)) * torch.linspace(1, 8, 16)[:, None]
    )
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ _orthogonalised(matrix) @ right.T
    torch.testing.assert_close(core, core.diagonal().diag(), atol=1e-4, rtol=0)
    assert core.diagonal().min() > 0.6 and core.diagonal().max() < 1.25


@pytest.mark.parametrize(("edges", "mode"), [("reflect", "reflect"), ("black", "constant")])
def test_variants_are_the_crops_of_the_padded_image_and_their_mirrors(edges, mode):
    image = shades(1)[0][0]
    augment = Shifts(replace(STANDARD, edges=edges), CPU)
    found = augment(torch.from_numpy(image).repeat(len(augment), 1, 1, 1), torch.arange(len(augment)))
    padded = np.pad(image, ((4, 4), (4, 4), (0, 0)), mode)
    crops = [padded[y : y + 32, x : x + 32] for y in range(9) for x in range(9)]
    np.testing.assert_array_equal(found, crops + [crop[:, ::-1] for crop in crops])


@pytest.mark.parametrize("size", [7, 1000, 70_000])
def test_each_epoch_sees_each_row_once_wherever_drawing_starts(size):
    whole = draw_samples(3, size, 9, 0, 3 * 70_000)
    for epoch in whole[0].reshape(-1, size)[-3:]:
        np.testing.assert_array_equal(np.sort(epoch), np.arange(size))
    np.testing.assert_array_equal(draw_samples(3, size, 9, 65_000, 141_000), whole[:, 65_000:141_000])


def test_standardisation_matches_numpy_and_survives_blank_images():
    images = shades(100)[0]
    found = Standardisation.of(images)
    np.testing.assert_allclose([found.mean, found.deviation], [images.mean((0, 1, 2)), images.std((0, 1, 2))])
    assert Standardisation.of(images * 0).deviation == (1, 1, 1)


def test_an_absent_device_is_refused():
    with pytest.raises(InputError, match="Choose from: cpu"):
        pick_device("cuda:99")


def test_a_card_that_torch_has_no_kernels_for_is_passed_over(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    for name, value in ("is_available", True), ("device_count", 1), ("current_device", 0):
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(devices, "_has_kernels", devices._has_kernels.__wrapped__)
    assert pick_device() == CPU
    with pytest.raises(InputError, match="cannot run on cuda:0"):
        pick_device("cuda")


def test_vectors_follow_pytorchs_adam_and_matrices_move_by_their_own_size():
    ours = nn.Sequential(nn.Linear(12, 6), nn.LayerNorm(6))
    theirs, flat = copy.deepcopy(ours), Weights(ours, FINE_TUNE)
    vectors = [parameter for parameter in theirs.parameters() if parameter.ndim == 1]
    optimizer, random = torch.optim.Adam(vectors, 3e-3, (0.9, 0.99)), torch.Generator().manual_seed(0)
    for done in range(4):
        before = ours[0].weight.detach().clone()
        gradients = [torch.randn(parameter.shape, generator=random) for parameter in flat.parameters]
        flat.update(gradients, torch.ones(1), torch.tensor([done]))
        for parameter, gradient in zip(vectors, gradients, strict=False):
            parameter.grad = gradient
        optimizer.step()
        assert 0.007 < (ours[0].weight - before).norm() / before.norm() < 0.012
    torch.testing.assert_close(flat.parameters[:3], vectors)


def test_crops_are_pillows_crops_enlarged():
    image = np.random.default_rng(0).integers(256, size=(48, 48, 3), dtype="u1")
    corners = {0: (0, 0, 48, 48), 0xFF: (0, 0, 36, 36), 0xFFFF: (12, 0, 48, 36), 0x1FF00FF: (0, 12, 36, 48)}
    found = Crops(FINE_TUNE, CPU, 48)(torch.from_numpy(image).repeat(4, 1, 1, 1), torch.tensor(list(corners)))
    crops = [
        np.asarray(Image.fromarray(image).resize((48, 48), Image.BILINEAR, box)) for box in corners.values()
    ]
    np.testing.assert_allclose(found, [*crops[:3], crops[3][:, ::-1]], atol=1.01)
