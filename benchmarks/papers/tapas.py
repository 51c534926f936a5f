"""The paper's three accuracy predictors: python -m benchmarks.papers.tapas

Each is a two-layer LSTM over a net's layers. They use the paper's difficulty number and not the forecast, so
their left-out predictions are kept, for `benchmarks.fitting.predictor` to draw.
"""

from math import log, log1p
from typing import get_args

import numpy as np
import torch
from torch import nn

from benchmarks.corpus import RESULTS, TABLES, read_rows
from benchmarks.fitting.predictor_data import Measured, read_measured, write_table
from foretrain.nets.architecture import Architecture
from foretrain.nets.cost import layer_cost
from foretrain.nets.layers import IMAGE_SHAPE, Layer

PREDICTIONS = RESULTS / "predictor_paper.csv"
VARIANTS = {
    "no_difficulty": "paper: no difficulty number",
    "difficulty": "paper: with it",
    "filtered": "paper: with it, on similar datasets",
}
SIMILAR = 0.05
HIDDEN = 24
STEPS = 100  # 300 overfit, and did worse


def encode(layers: Architecture) -> torch.Tensor:
    """For each layer: its type, size ratios and weights, and the running operations and memory."""
    rows, shape, macs, memory = [], IMAGE_SHAPE, 0, 0
    for layer in layers:
        cost, after = layer_cost(layer, shape)
        macs, memory = macs + cost.macs, memory + cost.activation_bytes
        kind = [isinstance(layer, record) for record in get_args(Layer)]
        ratios = [log(after[0] / shape[0]) / 2, log(after[1] / shape[1])]
        rows.append([*kind, *ratios, log1p(cost.params) / 5 - 1, log(macs) / 2 - 7.5, log(memory) / 2 - 6])
        shape = after
    return torch.tensor(rows)


def fit_and_predict(
    measured: Measured, context: np.ndarray, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """`context` holds what the net is told of each run's dataset."""
    torch.manual_seed(0)
    lstm = nn.LSTM(len(get_args(Layer)) + 5, HIDDEN, num_layers=2)
    head = nn.Sequential(nn.Linear(HIDDEN + context.shape[1], 32), nn.SiLU(), nn.Linear(32, 1), nn.Sigmoid())

    def forward_on(mask: np.ndarray):
        nets, which = np.unique(measured.nets[mask], return_inverse=True)
        sequences = [encode(measured.layers[net]) for net in nets]
        padded, ends = nn.utils.rnn.pad_sequence(sequences), np.array([len(each) - 1 for each in sequences])
        told = torch.tensor(context[mask], dtype=torch.float32)
        return lambda: head(torch.cat([lstm(padded)[0][ends[which], which], told], 1))[:, 0]

    forward, accuracy = forward_on(train), torch.tensor(measured.accuracy[train], dtype=torch.float32)
    optimizer = torch.optim.AdamW([*lstm.parameters(), *head.parameters()], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=STEPS, pct_start=0.1)
    for _ in range(STEPS):
        optimizer.zero_grad()
        nn.functional.mse_loss(forward(), accuracy).backward()
        optimizer.step()
        schedule.step()
    return forward_on(test)().detach().numpy()


def main() -> None:
    measured = read_measured()
    probes = [row for row in read_rows(TABLES / "probes.csv") if row["probe"] == "paper-deep-normalized-10ep"]
    number = {row["task"]: float(row["accuracy"]) for row in probes}
    difficulty = np.array([number[task] for task in measured.tasks])
    classes = np.log([measured.profiles[task].dataset.classes for task in measured.tasks])
    context = np.stack([classes / 2 - 1.5, 5 * (difficulty - 0.6)], axis=1)
    predicted = {variant: np.zeros(len(difficulty)) for variant in VARIANTS}
    for train, test in measured.folds():
        predicted["no_difficulty"][test] = fit_and_predict(measured, context[:, :1], train, test)
        predicted["difficulty"][test] = fit_and_predict(measured, context, train, test)
        for _, rows in measured.by_task(test):
            gaps = np.abs(difficulty - difficulty[rows[0]])
            similar = train & (gaps <= max(SIMILAR, gaps[train].min()))  # or else the nearest dataset
            predicted["filtered"][rows] = fit_and_predict(measured, context, similar, rows)
    write_table(
        [dict(zip(predicted, row, strict=True)) for row in zip(*predicted.values(), strict=True)], PREDICTIONS
    )


if __name__ == "__main__":
    main()
