"""Fine-tuning as a tutorial would write it: python -m benchmarks.accuracy.stock TASK [SEED]

It trains MobileNetV3-large at 128 px for 10 epochs of AdamW with a one-cycle rate, and prints the accuracy.
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageOps
from torch.nn import functional

from benchmarks.accuracy.fullsize import SOURCES

NET, SIDE = "mobilenetv3_large_100.ra_in1k", 128

_READ_SIDE, _EPOCHS, _BATCH = 160, 10, 32
_MEAN, _DEVIATION = (
    255 * torch.tensor(values).view(3, 1, 1) for values in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
)


def read(split, classes):
    def square(file):
        image = Image.open(file)
        image.draft("RGB", (_READ_SIDE, _READ_SIDE))
        return np.asarray(ImageOps.fit(image.convert("RGB"), (_READ_SIDE, _READ_SIDE), Image.BICUBIC))

    files = sorted(split.glob("*/*"), key=lambda path: path.name)
    images = torch.from_numpy(np.stack([square(file) for file in files])).permute(0, 3, 1, 2)
    return images, torch.tensor([classes.index(file.parent.name) for file in files])


@torch.inference_mode()
def outputs(net, images):
    views = (
        functional.interpolate((part - _MEAN) / _DEVIATION, SIDE, mode="bilinear", antialias=True)
        for part in images.split(64)
    )
    return torch.cat([net.eval()(view.contiguous(memory_format=torch.channels_last)) for view in views])


def fine_tune(images, labels, test_images, classes, mirror):
    net = timm.create_model(NET, pretrained=True, num_classes=classes).to(memory_format=torch.channels_last)
    torch.nn.init.normal_(net.classifier.weight, std=0.01)
    batches = len(labels) // _BATCH
    optimizer = torch.optim.AdamW(net.parameters(), 1e-3, weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 1e-3, total_steps=_EPOCHS * batches, pct_start=0.25
    )
    for _ in range(_EPOCHS):
        for rows in torch.randperm(len(labels))[: batches * _BATCH].split(_BATCH):
            zoom, theta = torch.empty(_BATCH).uniform_(0.75, 1), torch.zeros(_BATCH, 2, 3)
            theta[:, 0, 0], theta[:, 1, 1] = (
                zoom * (torch.randint(2, (_BATCH,)) * 2 - 1 if mirror else 1),
                zoom,
            )
            theta[:, :, 2] = (1 - zoom)[:, None] * torch.empty(_BATCH, 2).uniform_(-1, 1)
            grid = functional.affine_grid(theta, (_BATCH, 3, SIDE, SIDE), False)
            batch = functional.grid_sample((images[rows] - _MEAN) / _DEVIATION, grid, align_corners=False)
            optimizer.zero_grad()
            logits = net(batch.contiguous(memory_format=torch.channels_last))
            functional.cross_entropy(logits, labels[rows], label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
    return outputs(net, test_images).argmax(1).numpy()


def main(task, seed=0):
    folder = Path(task)
    classes = sorted({path.name for path in folder.glob("t*/*")})
    train, (test_images, test_labels) = read(folder / "train", classes), read(folder / "test", classes)
    torch.manual_seed(int(seed))
    predictions = fine_tune(*train, test_images, len(classes), SOURCES[folder.stem].mirror)
    print(np.mean(predictions == test_labels.numpy()))


if __name__ == "__main__":
    main(*sys.argv[1:])
