"""Exports nets with both of PyTorch's exporters, each with its results for other sizes of input.

usage: python tools/write-onnx-models.py small tests/testthat/fixtures/onnx
       python tools/write-onnx-models.py large FOLDER [PATTERN]

It needs torch, torchvision, onnx and onnxscript. Folders are laid out as ONNX's node tests are, so
tools/onnx-node-tests.R checks them.
"""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx
import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

Inputs = dict[str, Tensor]
OLD, NEW = False, True


@dataclass
class Case:
    build: Callable[[], nn.Module]
    inputs: Callable[[int, int], Inputs]  # for a batch and a length
    exports: tuple[tuple[bool, int], ...]  # whether by the newer exporter, and the opset
    varying: tuple[int, ...] = (0,)  # the inputs' dynamic axes


def images(channels: int, side: int) -> Callable[[int, int], Inputs]:
    return lambda batch, _: {"x": torch.randn(batch, channels, side, side)}


def sequences(batch: int, length: int) -> Inputs:
    return {"x": torch.randn(batch, length, 3)}


def tokens(batch: int, length: int) -> Inputs:
    mask = torch.arange(length) < torch.linspace(2, length, batch)[:, None]
    return {"ids": torch.randint(20, (batch, length)), "mask": mask.long()}


class Encoder(nn.Module):
    def __init__(self, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(20, width), nn.Embedding(16 * heads, width)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 2 * width, 0, "gelu", batch_first=True)
            for _ in range(depth)
        )
        self.pool = nn.Linear(width, 3)

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        x = self.words(ids) + self.places(torch.arange(ids.shape[1]))
        for block in self.blocks:
            x = block(x, src_key_padding_mask=mask == 0)
        return x, self.pool(x[:, 0]).tanh()


class Attention(nn.Module):
    """Spelled out, with a finite bias for padding and a causal mask."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.mix, self.norm = nn.Embedding(20, 8), nn.Linear(8, 24), nn.LayerNorm(8)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(self.words(ids))
        batch, length, _ = x.shape
        q, k, v = (
            part.reshape(batch, length, 2, 4).transpose(1, 2) for part in self.mix(x).chunk(3, -1)
        )
        bias = torch.where(mask[:, None, None] == 1, 0.0, torch.finfo(x.dtype).min)
        padded = (q @ k.transpose(2, 3) / 2 + bias).softmax(-1) @ v
        is_ahead = torch.arange(length) > torch.arange(length)[:, None]
        causal = (q @ k.transpose(2, 3) * 0.5).masked_fill(is_ahead, -torch.inf).softmax(-1) @ v
        return functional.gelu((padded + causal).transpose(1, 2).flatten(2))


class Recurrent(nn.Module):
    def __init__(self, kind: type[nn.RNNBase], width: int) -> None:
        super().__init__()
        self.cells = kind(3, width, 2, batch_first=True, bidirectional=True)  # type: ignore
        self.head = nn.Linear(2 * width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.cells(x)[0][:, -1]).squeeze(1)


class UNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            conv = nn.Conv2d(inputs, outputs, 3, padding=1)
            return nn.Sequential(conv, nn.GroupNorm(2, outputs), nn.SiLU())

        self.first, self.second = block(3, width), block(width, 2 * width)
        self.third, self.last = block(2 * width, 2 * width), block(2 * width, 2)
        self.up = nn.ConvTranspose2d(4 * width, width, 3, 2, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.first(x)
        middle = self.second(functional.max_pool2d(fine, 2))
        coarse = self.third(functional.avg_pool2d(middle, 3, 2, 1))
        coarse = functional.interpolate(coarse, scale_factor=2, mode="bilinear")
        return self.last(torch.cat([fine, self.up(torch.cat([middle, coarse], 1))], 1))


def small_cnn() -> nn.Module:
    return nn.Sequential(
        *(
            nn.Conv2d(3, 4, 3, 2, 1),
            nn.BatchNorm2d(4),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, ceil_mode=True),
        ),
        *(nn.Conv2d(4, 4, 3, padding=1, groups=4), nn.Hardswish(), nn.Conv2d(4, 5, 1), nn.ReLU6()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.BatchNorm1d(5), nn.Linear(5, 3)),
    )


def volumes() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv3d(2, 4, (2, 3, 3), (2, 1, 1), 1, groups=2), nn.PReLU(), nn.MaxPool3d(2)),
        *(
            nn.ConvTranspose3d(4, 2, 3, 2, 1, groups=2),
            nn.Flatten(2),
            nn.Conv1d(2, 2, 3, dilation=2),
        ),
    )


BOTH = ((OLD, 17), (NEW, 20))
SMALL = {
    "cnn": Case(small_cnn, images(3, 13), ((OLD, 11), (NEW, 20))),
    "fixed": Case(small_cnn, images(3, 13), ((NEW, 20),), ()),
    "unet": Case(partial(UNet, 2), images(3, 8), ((OLD, 13), (NEW, 21))),
    "volumes": Case(volumes, lambda n, _: {"x": torch.randn(n, 2, 5, 4, 4)}, ((OLD, 17),)),
    "attention": Case(Attention, tokens, ((OLD, 11), (NEW, 20)), (0, 1)),
    "encoder": Case(partial(Encoder, 8, 2, 1), tokens, ((NEW, 20), (NEW, 23)), (0, 1)),
    "lstm": Case(partial(Recurrent, nn.LSTM, 3), sequences, ((OLD, 14),), (0, 1)),
    "gru": Case(partial(Recurrent, nn.GRU, 3), sequences, ((OLD, 11),), (0, 1)),
    "rnn": Case(partial(Recurrent, nn.RNN, 3), sequences, ((OLD, 17),), (0, 1)),
}
CLASSIFIERS = """alexnet convnext_tiny densenet121 efficientnet_b0 googlenet inception_v3 maxvit_t
mnasnet0_5 mobilenet_v2 mobilenet_v3_small regnet_y_400mf resnet18 resnet50 resnext50_32x4d
shufflenet_v2_x1_0 squeezenet1_1 swin_t vgg11 vit_b_32""".split()
BRANCHING = ("googlenet", "inception", "maxvit", "regnet", "resn", "shufflenet")
LARGE = {
    **{
        name: Case(partial(torchvision.models.get_model, name), images(3, 224), BOTH)
        for name in CLASSIFIERS
    },
    "unet": Case(partial(UNet, 32), images(3, 128), BOTH),
    "encoder": Case(partial(Encoder, 256, 4, 4), tokens, BOTH + ((NEW, 23),)),
    "lstm": Case(partial(Recurrent, nn.LSTM, 128), sequences, BOTH),
    "gru": Case(partial(Recurrent, nn.GRU, 128), sequences, BOTH),
}


def stirred(net: nn.Module, inputs: Inputs) -> nn.Module:
    """No two weights are equal, as after training, and batch norms have seen data."""
    with torch.no_grad():
        for weight in net.parameters():
            weight += torch.randn_like(weight) * (0.1 if weight.ndim == 1 else 0.01)
        norms = [m for m in net.modules() if isinstance(m, (nn.BatchNorm1d, nn.BatchNorm2d))]
        net.eval()
        for norm in norms:
            norm.momentum = 1.0
            norm.train()
        net(*inputs.values())
    for norm in norms:
        norm.momentum = 0.1
    return net.eval()


def export(net: nn.Module, case: Case, is_new: bool, opset: int, path: Path) -> None:
    example = case.inputs(2 if case.varying else 1, LENGTH)
    axes = {axis: ("batch", "length")[axis] for axis in case.varying}
    dynamic = {name: axes for name in example} if axes else None
    torch.onnx.export(
        net,
        tuple(example.values()),
        path,
        input_names=list(example),
        opset_version=opset,
        dynamo=is_new,
        dynamic_shapes=[axes] * len(example) if is_new and axes else None,
        dynamic_axes=None if is_new else dynamic,
        # onnxscript's optimizer gives two convolutions of one input the same bias.
        optimize=not path.parent.name.startswith(BRANCHING),
        verbose=False,
    )
    # Its notes hold the paths of the machine that wrote it.
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]
    path.write_bytes(model.SerializeToString())


def write_case(name: str, case: Case) -> None:
    torch.manual_seed(1)
    net = stirred(case.build(), case.inputs(4, LENGTH))
    inputs = case.inputs(3, LENGTH + 2 * (1 in case.varying))
    found = net(*inputs.values())
    sides = {"input": inputs.values(), "output": found if isinstance(found, tuple) else [found]}
    for is_new, opset in case.exports:
        folder = Path(sys.argv[2], f"{name}-{'new' if is_new else 'old'}-{opset}")
        (folder / "data").mkdir(parents=True, exist_ok=True)
        export(net, case, is_new, opset, folder / "model.onnx")
        for side, tensors in sides.items():
            for i, tensor in enumerate(tensors):
                message = onnx.numpy_helper.from_array(tensor.detach().numpy())
                onnx.save_tensor(message, folder / "data" / f"{side}_{i}.pb")


CASES, LENGTH = (SMALL, 5) if sys.argv[1] == "small" else (LARGE, 60)
for label, each in CASES.items():
    if re.search("".join(sys.argv[3:]), label):
        write_case(label, each)
