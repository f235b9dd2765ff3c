"""Writes PyTorch's values and gradients, in f64, for the cases of helper-layer-cases.R.

usage: python tools/pytorch-layers.py > tests/testthat/fixtures/pytorch-layers.csv

Both sides make the inputs from one formula. Shapes are written in R's order. A row has a result's
extents and, for it and each input's gradient, three sums with unlike weights on the elements.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

torch.set_default_dtype(torch.float64)

Shape = tuple[int, ...]


def wave(extents: Shape, phase: float) -> Tensor:
    positions = torch.arange(1.0, math.prod(extents) + 1)
    return torch.sin(positions**2 * 0.37 + phase).reshape(extents[::-1])


def case(name: str, fn: Callable[..., Tensor], *shapes: Shape) -> None:
    inputs = [wave(shape, i + 1).requires_grad_() for i, shape in enumerate(shapes)]
    out = fn(*inputs)
    gradients = torch.autograd.grad((out.flatten() * wave((out.numel(),), 0.5)).sum(), inputs)
    found = [x.flatten() for x in (out, *gradients)]
    sums = [x @ wave((len(x),), k / 7) ** k for x in found for k in (1, 2, 3)]
    extents = " ".join(str(n) for n in out.shape[::-1] if n != 1)
    print(f"{name},{extents}," + " ".join(f"{total.item():.11g}" for total in sums))


def given(fn: Callable[..., Tensor], **settings: Any) -> Callable[..., Tensor]:
    return lambda *inputs: fn(*inputs, **settings)


def in_time(fn: Callable[..., Tensor], *first: Any, **settings: Any) -> Callable[..., Tensor]:
    return lambda x, *others: fn(x.mT, *first, *others, **settings).mT


def causal(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return F.conv1d(F.pad(x, (9, 0)), w, b, stride=2, dilation=3).tanh()


def rotary(x: Tensor) -> Tensor:
    angles = torch.arange(5.0)[:, None] * 50 ** (-torch.arange(3.0) / 3)
    turned = torch.complex(x[..., :3], x[..., 3:]) * torch.exp(1j * angles)
    return torch.cat([turned.real, turned.imag], -1)


def focal(x: Tensor, t: Tensor, alpha: float, gamma: float) -> Tensor:
    right = x.sigmoid() * t + (1 - x.sigmoid()) * (1 - t)
    entropy = F.binary_cross_entropy_with_logits(x, t, reduction="none")
    return (alpha * t + (1 - alpha) * (1 - t)) * entropy * (1 - right) ** gamma


def focal_logs(x: Tensor, gamma: float) -> Tensor:
    return (1 - x.softmax(1)) ** gamma * x.log_softmax(1)


def pinball(p: Tensor, t: Tensor) -> Tensor:
    levels = torch.tensor([0.1, 0.5, 0.95])
    return torch.maximum(levels * (t - p), (levels - 1) * (t - p))


IMAGES = (7, 5, 4, 2)
SERIES = (4, 11, 3)
TABLE = (5, 7)
IDS = torch.tensor([0, 4, 2, 2, 1, 3, 4])
WEIGHTS = torch.tensor([0.5, 2, 1, 3, 0.25])
BAGS = torch.tensor([3, 1, 3, 0, 6, 2, 2, 5, 4, 1, 6, 2])
STARTS = torch.tensor([0, 3, 3, 4, 11])
CORNERS = torch.tensor([-30, -6, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 30])
CEILING = dict(stride=(3, 2), padding=1, ceil_mode=True)

print("name,extents,sums")
case("conv same", given(F.conv2d, padding="same", dilation=(1, 3)), IMAGES, (4, 2, 4, 3), (3,))
case("time", in_time(F.conv1d, stride=2, padding=3, groups=2), SERIES, (5, 2, 6), (6,))
case("time same", in_time(F.conv1d, padding="same"), (4, 11), (4, 4, 3))
case("time causal", in_time(causal), SERIES, (4, 4, 3), (3,))
case(
    "time transposed",
    in_time(F.conv_transpose1d, stride=3, padding=2, output_padding=1, groups=2),
    SERIES,
    (4, 3, 4),
    (6,),
)
case(
    "transposed",
    given(F.conv_transpose2d, stride=(2, 3), padding=(0, 1), output_padding=(1, 2), groups=2),
    IMAGES,
    (3, 2, 3, 4),
    (6,),
)
case(
    "transposed dilated",
    given(F.conv_transpose2d, padding=3, output_padding=(1, 2), dilation=3),
    IMAGES,
    (2, 3, 1, 4),
)
case(
    "transposed same",
    lambda x, w: F.elu(F.conv_transpose2d(x, w, stride=2, output_padding=(1, 0))[..., :14]),
    IMAGES,
    (3, 1, 2, 4),
)
case("time max pool", in_time(F.max_pool1d, 3, 2, 1), SERIES)
case("time avg pool", in_time(F.avg_pool1d, 4, 3, 2), (4, 11))
case("time max ceiling", in_time(F.max_pool1d, 4, 3, ceil_mode=True), SERIES)
case("avg ceiling", given(F.avg_pool2d, kernel_size=(3, 4), **CEILING), IMAGES)
case("max ceiling", given(F.max_pool2d, kernel_size=(2, 4), **CEILING), IMAGES)
case("reflected", lambda x, w: F.conv2d(F.pad(x, (1, 2, 0, 1), "reflect"), w), IMAGES, (4, 2, 4, 3))
case(
    "time circular",
    in_time(lambda x, w: F.conv1d(F.pad(x, (2, 2), "circular"), w, stride=2)),
    SERIES,
    (3, 4, 2),
)
case("rotary", rotary, (6, 5, 2, 3))
case("time adaptive avg", in_time(F.adaptive_avg_pool1d, 4), SERIES)
case("time adaptive max", in_time(F.adaptive_max_pool1d, 13), SERIES)
case("time global", lambda x: x.amax(1), SERIES)
case("adaptive avg", given(F.adaptive_avg_pool2d, output_size=(7, 4)), IMAGES)
case("adaptive max", given(F.adaptive_max_pool2d, output_size=3), IMAGES)
case("global", lambda x: x.mean((2, 3)), IMAGES)
case("bilinear", given(F.interpolate, size=(9, 4), mode="bilinear"), IMAGES)
case("bilinear factor", given(F.interpolate, scale_factor=1.7, mode="bilinear"), IMAGES)
case("corners", given(F.interpolate, size=(1, 12), mode="bilinear", align_corners=True), IMAGES)
case("nearest", given(F.interpolate, scale_factor=(0.7, 2.3)), IMAGES)
case("time linear", in_time(F.interpolate, 17, mode="linear"), SERIES)

case("group norm", lambda x, g, b: F.group_norm(x, 2, g, b), IMAGES, (4,), (4,))
case("time group norm", in_time(F.group_norm, 2), SERIES, (4,))
case("instance norm", F.instance_norm, IMAGES)
case("time batch norm", in_time(F.batch_norm, None, None, training=True), SERIES, (4,))
case("plain batch norm", lambda x: F.batch_norm(x, None, None, training=True), IMAGES)
case("layer norm", lambda x, g: F.layer_norm(x, (4,), g), SERIES, (4,))
case("rms norm", lambda x, g: F.rms_norm(x, (4,), g, 1e-3), SERIES, (4,))
case("linear", lambda x, w: (x @ w).tanh(), SERIES, (3, 4))
case("prelu", F.prelu, IMAGES, (4,))
case("glu", given(F.glu, dim=1), IMAGES)

ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "elu": given(F.elu, alpha=0.7),
    "celu": given(F.celu, alpha=1.5),
    "selu": F.selu,
    "mish": F.mish,
    "hardtanh": given(F.hardtanh, min_val=-0.5, max_val=3),
    "relu6": F.relu6,
    "hardsigmoid": F.hardsigmoid,
    "hardswish": F.hardswish,
    "log_sigmoid": F.logsigmoid,
    "softsign": F.softsign,
    "tanhshrink": F.tanhshrink,
    "hardshrink": F.hardshrink,
    "softshrink": given(F.softshrink, lambd=1),
}
for label, activation in ACTIVATIONS.items():
    case(label, lambda x: activation(8 * x), TABLE)
    case(f"{label} corners", lambda x: activation(x - x.detach() + CORNERS), (11,))

case("padding id", lambda w: F.embedding(BAGS, w * (torch.arange(7) != 2)[:, None], 2), (3, 7))
for mode in ("sum", "mean", "max"):
    bag = given(F.embedding_bag, offsets=STARTS, mode=mode, padding_idx=2)
    case(f"bag {mode}", lambda w: bag(BAGS, w), (3, 7))
case(
    "bag weights",
    lambda w, s: F.embedding_bag(BAGS.view(3, 4), w, mode="sum", per_sample_weights=s),
    (3, 7),
    (4, 3),
)

case("smoothing", lambda x: F.cross_entropy(x, IDS, label_smoothing=0.2, reduction="none"), TABLE)
case(
    "smoothing weights",
    lambda x: F.cross_entropy(x, IDS, WEIGHTS, ignore_index=2, label_smoothing=0.2),
    TABLE,
)
case(
    "smoothing soft",
    lambda x, t: F.cross_entropy(x, t.softmax(1), WEIGHTS, label_smoothing=0.3),
    TABLE,
    TABLE,
)
case("nll", lambda x: F.nll_loss(x, IDS, WEIGHTS, ignore_index=2), TABLE)
case("bce", lambda p, t: F.binary_cross_entropy(p.sigmoid(), t.sigmoid()), TABLE, TABLE)
case(
    "pos weight",
    lambda x, t: F.binary_cross_entropy_with_logits(4 * x, t.sigmoid(), pos_weight=WEIGHTS),
    TABLE,
    TABLE,
)
case("focal", lambda x, t: focal(4 * x, t.sigmoid(), 0.25, 1.5), TABLE, TABLE)
case("softmax focal", lambda x: F.nll_loss(focal_logs(x, 2), IDS, WEIGHTS, ignore_index=2), TABLE)
case("soft focal", lambda x, t: -(t.softmax(1) * focal_logs(x, 0.5)).sum(), TABLE, TABLE)
case("kl", lambda x, t: F.kl_div(x, t.softmax(1), reduction="batchmean"), TABLE, TABLE)
case("kl of logs", given(F.kl_div, log_target=True, reduction="none"), TABLE, TABLE)
case(
    "cosine",
    lambda a, b: F.cosine_embedding_loss(a, b, IDS % 2 * 2 - 1, -0.2, reduction="none"),
    TABLE,
    TABLE,
)
case("similarity", given(F.cosine_similarity, dim=0), TABLE, (1, 7))
case("normalize", F.normalize, TABLE)
case("quantile", pinball, (3, 7), (1, 7))
case(
    "gaussian",
    lambda p, t, v: F.gaussian_nll_loss(p, t, v.exp(), full=True, reduction="none"),
    TABLE,
    TABLE,
    (1, 7),
)
case("poisson", lambda p, t: F.poisson_nll_loss(p, t.exp(), full=True), TABLE, TABLE)
case("poisson rate", lambda p, t: F.poisson_nll_loss(p.exp(), t.exp(), False), TABLE, TABLE)
