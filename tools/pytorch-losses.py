"""Prints PyTorch's losses, in f64, for ten steps of the nets in helper-pytorch-nets.R.

usage: python tools/pytorch-losses.py > tests/testthat/fixtures/pytorch-losses.csv

A row-major tensor with its extents reversed has the memory of R's array, so a matrix here is the
transpose of R's, and images and sequences need no change.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

torch.set_default_dtype(torch.float64)

Shapes = list[tuple[int, ...]]
Net = Callable[[list[Tensor]], Tensor]


def wave(extents: tuple[int, ...], phase: float) -> Tensor:
    positions = torch.arange(1.0, math.prod(extents) + 1)
    return torch.sin(positions**2 * 0.37 + phase).reshape(extents[::-1])


def wave_ids(extents: tuple[int, ...], phase: float, count: int) -> Tensor:
    return ((wave(extents, phase) + 1) / 2 * count).long()


def cnn(p: list[Tensor]) -> Tensor:
    x = F.conv2d(wave((11, 9, 2, 5), 0.5), p[0], padding=1)
    x = F.max_pool2d(F.batch_norm(x, None, None, p[1], p[2], training=True).relu(), 2)
    x = F.conv2d(x, p[3], p[4], stride=2, padding=1, groups=2).tanh()
    return F.avg_pool2d(x, 2, 1).flatten(1) @ p[5] + p[6]


def block(x: Tensor, p: list[Tensor]) -> Tensor:
    normed = F.layer_norm(x, (12,), p[0], p[1])
    q, k, v = ((normed @ w).unflatten(2, (3, 4)).transpose(1, 2) for w in p[2:5])
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = x + mixed.transpose(1, 2).flatten(2) @ p[5] + p[6]
    return x + F.gelu(F.layer_norm(x, (12,), p[7], p[8]) @ p[9] + p[10]) @ p[11] + p[12]


def gpt(p: list[Tensor]) -> Tensor:
    x = F.embedding(wave_ids((7, 3), 0.5, 11), p[0]) + p[1]
    x = block(block(x, p[2:15]), p[15:28])
    return F.layer_norm(x, (12,), p[28], p[29]) @ p[30] + p[31]


def recurrent(layer: torch.nn.Module, x: Tensor, p: list[Tensor]) -> Tensor:
    names = [name for name, _ in layer.named_parameters()]
    weights = dict(zip(names, (w.t() for w in p)))
    return torch.func.functional_call(layer, weights, (x,))[0]


def lstm(p: list[Tensor]) -> Tensor:
    x = recurrent(torch.nn.LSTM(3, 5, batch_first=True), wave((3, 6, 4), 0.5), p[0:4])
    return recurrent(torch.nn.GRU(5, 4, batch_first=True), x, p[4:8]) @ p[8] + p[9]


def losses(net: Net, shapes: Shapes, targets: Tensor) -> list[float]:
    parameters = [(0.4 * wave(shape, i + 1)).requires_grad_() for i, shape in enumerate(shapes)]
    adam = torch.optim.Adam(parameters, lr=0.01, eps=1e-4)
    found = []
    for _ in range(10):
        adam.zero_grad()
        loss = F.cross_entropy(net(parameters).flatten(0, -2), targets.flatten())
        loss.backward()
        adam.step()
        found.append(loss.item())
    return found


NORM: Shapes = [(12,), (12,)]
BLOCK: Shapes = [*NORM, *[(12, 12)] * 4, (12,), *NORM, (20, 12), (20,), (12, 20), (12,)]
CNN: Shapes = [(3, 3, 2, 4), (4,), (4,), (3, 3, 2, 6), (6,), (3, 12), (3,)]
GPT: Shapes = [(12, 11), (12, 7), *BLOCK, *BLOCK, *NORM, (11, 12), (11,)]
LSTM: Shapes = [(20, 3), (20, 5), (20,), (20,), (12, 5), (12, 4), (12,), (12,), (3, 4), (3,)]

print("cnn,gpt,lstm")
for row in zip(
    losses(cnn, CNN, wave_ids((5,), 0.7, 3)),
    losses(gpt, GPT, wave_ids((7, 3), 0.7, 11)),
    losses(lstm, LSTM, wave_ids((6, 4), 0.7, 3)),
):
    print(",".join(f"{loss:.13f}" for loss in row))
