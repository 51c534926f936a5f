"""The difficulty paper's measures done the ordinary way, to time ours against."""

import time
from itertools import combinations, islice

import numpy as np
import torch
from PIL import Image
from scipy.linalg import sqrtm
from skimage.metrics import structural_similarity
from sklearn.cluster import KMeans
from torch.utils.data import DataLoader, TensorDataset
from torchvision import transforms

from foretrain.data.dataset import Split
from foretrain.nets.spec import Named


class _Augmented(torch.utils.data.Dataset):
    def __init__(self, split: Split) -> None:
        self.images, self.labels = split.images, split.labels
        steps = [
            transforms.RandomCrop(32, padding=4),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
        ]
        self.transform = transforms.Compose([*steps, transforms.Normalize([0.5] * 3, [0.25] * 3)])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.images[row])), int(self.labels[row])


def stock_epoch_seconds(
    net: str, split: Split, *, batch: int = 32, workers: int = 0, augment: bool = True, device: str = "cpu"
) -> float:
    """The second epoch of a stock PyTorch loop with a DataLoader; the first warms it up."""
    if augment:
        rows = _Augmented(split)
    else:
        pixels = torch.tensor(split.images).permute(0, 3, 1, 2).contiguous()
        rows = TensorDataset(pixels / 255, torch.tensor(split.labels))
    loader = DataLoader(rows, batch, shuffle=True, num_workers=workers, persistent_workers=workers > 0)
    model = Named(net).build(int(split.labels.max()) + 1).to(device)
    optimizer = torch.optim.RMSprop(model.parameters(), lr=1e-4)
    for _ in range(2):
        start = time.perf_counter()
        for images, labels in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
        loss.item()
    return time.perf_counter() - start


def pairwise_ssim(images: np.ndarray, pairs: int) -> list[float]:
    return [structural_similarity(a, b, channel_axis=2) for a, b in islice(combinations(images, 2), pairs)]


def frechet_by_sqrtm(first: np.ndarray, second: np.ndarray) -> float:
    """Equation 2 for covariances that are already known, without the means."""
    return float(np.trace(first + second - 2 * sqrtm(first @ second).real))


def scikit_learn_clusters(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    means = np.stack([points[labels == label].mean(0) for label in np.unique(labels)])
    return KMeans(len(means), init=means, n_init=1, tol=1e-4, max_iter=300).fit_predict(points)
