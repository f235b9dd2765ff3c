"""Writes PyTorch's weights, results and gradients for the layers that ag_load_pytorch() takes.

usage: python tools/write-pytorch-layers.py tests/testthat/fixtures

A tensor is named CASE/GROUP/NAME. The gradients are those of the sum of the outputs' sines.
"""

import sys
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

Run = Callable[..., Tensor | Sequence[Tensor]]

torch.manual_seed(1)
tensors: dict[str, Tensor] = {}


def add(name: str, model: nn.Module, run: Run | None = None, /, **inputs: Tensor) -> None:
    """Keeps a case. Those with a function of their own also get gradients."""
    for key, values in model.state_dict().items():
        if values.is_floating_point():
            is_scale = values.dim() == 1 and key.endswith(("weight", "running_var"))
            values.uniform_(*((0.5, 1.5) if is_scale else (-0.8, 0.8)))
    floats = {key: x.requires_grad_() for key, x in inputs.items() if x.is_floating_point()}
    result = (run or model.eval())(*inputs.values())
    outputs = [result] if isinstance(result, Tensor) else list(result)
    groups = {
        "state": model.state_dict(),
        "input": inputs,
        "output": {str(i): y for i, y in enumerate(outputs)},
    }
    if run:
        for group, leaves in (("slope", dict(model.named_parameters())), ("input_slope", floats)):
            total = torch.stack([y.sin().sum() for y in outputs]).sum()
            slopes = torch.autograd.grad(total, list(leaves.values()), retain_graph=True)
            groups[group] = dict(zip(leaves, slopes))
    for group, members in groups.items():
        for key, values in members.items():
            tensors[f"{name}/{group}/{key}"] = values.detach().clone().contiguous()


def padding(lengths: list[int], time: int) -> Tensor:
    return torch.arange(time) >= torch.tensor(lengths)[:, None]


def later(time: int) -> Tensor:
    return torch.ones(time, time, dtype=torch.bool).triu(1)


def add_attention() -> None:
    own = nn.MultiheadAttention(6, 2, batch_first=True)
    add(
        "attention",
        own,
        lambda x, bias: own(x, x, x, attn_mask=bias.repeat(3, 1, 1))[0],
        x=torch.randn(3, 5, 6),
        bias=torch.randn(2, 5, 5),
    )
    other = nn.MultiheadAttention(3, 3, bias=False, kdim=5, vdim=2, batch_first=True)
    add(
        "cross",
        other,
        lambda q, k, v: other(q, k, v, key_padding_mask=padding([7, 2], 7))[0],
        q=torch.randn(2, 1, 3),
        k=torch.randn(2, 7, 5),
        v=torch.randn(2, 7, 2),
    )


def add_transformers() -> None:
    layer = nn.TransformerEncoderLayer(6, 3, 5, 0, "gelu", 1e-2, batch_first=True, norm_first=True)
    add("encoder", layer, lambda x: layer(x, later(7)), x=torch.randn(2, 7, 6))
    bare = nn.TransformerDecoderLayer(3, 1, 2, 0, batch_first=True, norm_first=True, bias=False)
    add("decoder", bare, bare, x=torch.randn(2, 1, 3), memory=torch.randn(2, 4, 3))
    # Time comes first here, which is PyTorch's default.
    whole = nn.Transformer(4, 2, 2, 2, 3, 0.0)
    hidden = padding([5, 3, 1], 5)
    add(
        "transformer",
        whole,
        lambda source, target: whole(source, target, None, later(2), None, hidden, None, hidden),
        source=torch.randn(5, 3, 4),
        target=torch.randn(2, 3, 4),
    )


def add_recurrent() -> None:
    def packed(model: nn.RNNBase) -> Run:
        def run(x: Tensor, *start: Tensor) -> list[Tensor]:
            sequences = pack_padded_sequence(x, torch.tensor([2, 5, 1]), True, False)
            out, end = model(sequences, start if len(start) > 1 else start[0])
            padded = pad_packed_sequence(out, True, total_length=6)[0]
            return [padded, *([end] if isinstance(end, Tensor) else end)]

        return run

    lstm = nn.LSTM(2, 3, 2, bidirectional=True, batch_first=True)
    h, c = torch.randn(2, 4, 3, 3)
    add("lstm", lstm, packed(lstm), x=torch.randn(3, 6, 2), h=h, c=c)
    gru = nn.GRU(5, 2, 3, bidirectional=True, batch_first=True)
    add("gru", gru, packed(gru), x=torch.randn(3, 6, 5), h=torch.randn(6, 3, 2))
    plain = nn.GRU(1, 3, 2, bias=False, batch_first=True)
    add("plain_gru", plain, plain, x=torch.randn(1, 4, 1))


class Placed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(5, 3, padding_idx=0)
        self.places = nn.Parameter(torch.zeros(1, 3, 3))
        self.norm = nn.RMSNorm(3, 1e-3)
        self.head = nn.Linear(3, 3, bias=False)
        self.bag = nn.EmbeddingBag(5, 3)

    def forward(self, ids: Tensor) -> list[Tensor]:
        return [self.head(self.norm(self.tokens(ids) + self.places)), self.bag(ids)]


def add_others() -> None:
    images = nn.Sequential(
        nn.ConvTranspose2d(2, 6, (2, 3), (2, 1), (0, 1), (1, 0), groups=2),
        nn.GroupNorm(3, 6),
        nn.PReLU(6),
        nn.Conv2d(6, 3, 1, bias=False),
        nn.InstanceNorm2d(3),
        nn.ConvTranspose2d(3, 3, 2, bias=False),
        nn.InstanceNorm2d(3, affine=True),
        nn.PReLU(),
    )
    add("images", images, x=torch.randn(2, 2, 2, 3))
    # The order of these names is not that of the layers.
    series = OrderedDict(
        stem=nn.Conv1d(2, 4, 3, 2, 2, 2, groups=2),
        norm=nn.GroupNorm(2, 4),
        act=nn.PReLU(4),
        bn=nn.BatchNorm1d(4),
        mix=nn.Conv1d(4, 3, 1, bias=False),
        grow=nn.ConvTranspose1d(3, 3, 3, 2, 1, 1),
    )
    add("series", nn.Sequential(series), x=torch.randn(3, 2, 7))
    add("placed", Placed(), ids=torch.tensor([[0, 4, 2], [1, 1, 3]]))


add_attention()
add_transformers()
add_recurrent()
add_others()
save_file(tensors, Path(sys.argv[1]) / "pytorch-layers.safetensors", {"made by": "PyTorch"})
