"""Builds PyTorch's net from a description; see draw.R."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Row = list[Any]


class Members(nn.Module):
    def __init__(self, members: int, before: int, after: int, activation: str) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, before, after) / before**0.5)
        self.bias = nn.Parameter(torch.randn(members, 1, after) / before**0.5)
        self.has_relu = activation == "relu"

    def forward(self, x: Tensor) -> Tensor:
        x = torch.baddbmm(self.bias, x.expand(len(self.weight), -1, -1), self.weight)
        return x.relu() if self.has_relu else x


class Tables(nn.ModuleList):
    def forward(self, ids: Tensor) -> Tensor:
        return torch.cat([table(ids[:, i]) for i, table in enumerate(self)], 1)


class Tokens(nn.Embedding):
    def __init__(self, words: int, width: int, count: int) -> None:
        super().__init__(words, width)
        self.places = nn.Parameter(torch.zeros(count, width))

    def forward(self, ids: Tensor) -> Tensor:
        return super().forward(ids) + self.places


class Block(nn.Module):
    def __init__(self, width: int, heads: int, mask: str) -> None:
        super().__init__()
        self.heads, self.is_causal = heads, mask == "causal"
        self.split = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.merge = nn.Linear(width, width)
        self.rest = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        q, k, v = self.split(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mask = None if self.is_causal else (ids > 0)[:, None, None, :]
        mixed = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=self.is_causal)
        x = x + self.merge(mixed.transpose(1, 2).flatten(2))
        return x + self.rest(x)


class Plain(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def linear(before: int, after: int, activation: str) -> nn.Module:
    return nn.Sequential(nn.Linear(before, after), *[nn.ReLU()] * (activation == "relu"))


def recurrent(kind: type[nn.RNNBase]) -> Callable[..., nn.Module]:
    return lambda *sizes: nn.Sequential(kind(*sizes, batch_first=True), Plain(lambda out: out[0]))


def temporal(before: int, after: int, size: int, dilation: int) -> nn.Module:
    """Time stays fastest from one such layer to the next, since the transposes are views."""
    reach = (size - 1) * dilation
    return nn.Sequential(
        Plain(lambda x: functional.pad(x.transpose(1, 2), (reach, 0))),
        nn.Conv1d(before, after, size, dilation=dilation),
        Plain(lambda x: x.relu().transpose(1, 2)),
    )


def conv(before: int, after: int, size: int, stride: int, groups: int, bias: str) -> nn.Module:
    return nn.Conv2d(before, after, size, stride, size // 2, groups=groups, bias=bias == "bias")


def makers(has_images: bool) -> dict[str, Callable[..., nn.Module]]:
    return {
        "linear": linear,
        "members": Members,
        "tables": lambda *sizes: Tables(map(nn.Embedding, sizes[::2], sizes[1::2])),
        "relu": nn.ReLU,
        "silu": nn.SiLU,
        "gelu": nn.GELU,
        "dropout": nn.Dropout,
        "batch_norm": nn.BatchNorm2d if has_images else nn.BatchNorm1d,
        "layer_norm": nn.LayerNorm,
        "group_norm": nn.GroupNorm,
        "lstm": recurrent(nn.LSTM),
        "gru": recurrent(nn.GRU),
        "last": lambda: Plain(lambda x: x[:, -1]),
        "temporal": temporal,
        "conv": conv,
        "up": lambda before, after: nn.ConvTranspose2d(before, after, 2, 2),
        "max_pool": lambda: nn.MaxPool2d(2),
        "mean_pool": lambda: Plain(lambda x: x.mean((2, 3))),
        "flatten": nn.Flatten,
        "tokens": Tokens,
        "block": Block,
    }


class Described(nn.Module):
    def __init__(self, rows: list[Row]) -> None:
        super().__init__()
        self.kinds = [row[0] for row in rows]
        known = makers("conv" in self.kinds)
        self.layers = nn.ModuleList(known.get(row[0], nn.Identity)(*row[1:]) for row in rows)

    def forward(self, given: Tensor) -> Tensor:
        x, kept = given, []
        for kind, layer in zip(self.kinds, self.layers):
            if kind == "keep":
                kept.append(x)
            elif kind == "swap":
                x, kept[-1] = kept[-1], x
            elif kind == "add":
                x = x + kept.pop()
            elif kind == "join":
                x = torch.cat([x, kept.pop()], 1)
            else:
                x = layer(x, given) if kind == "block" else layer(x)
        return x


def random_batch(row: Row, batch: int) -> Tensor:
    kind, *sizes = row
    if kind == "values":
        return torch.randn(batch, *reversed(sizes))
    if kind == "members":
        return torch.randn(sizes[0], batch, 1)
    if kind == "classes":
        return torch.randint(sizes[0], (batch * sizes[1],))
    if kind == "ids":
        return torch.stack([torch.randint(rows, (batch,)) for rows in sizes], 1)
    lengths = sizes[1] * torch.empty(batch, 1).uniform_(0.5, 1)
    return torch.randint(1, sizes[0], (batch, sizes[1])) * (torch.arange(sizes[1]) < lengths)


def words_of(text: str) -> list[Row]:
    def typed(word: str) -> object:
        return int(word) if word.isdigit() else float(word) if word[0].isdigit() else word

    return [[typed(word) for word in line.split()] for line in text.splitlines()]
