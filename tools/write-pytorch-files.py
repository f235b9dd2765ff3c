"""Writes the tests' safetensors files with the safetensors library and PyTorch.

usage: python tools/write-pytorch-files.py tests/testthat/fixtures
"""

import sys
from collections import OrderedDict
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

FOLDER = Path(sys.argv[1])
torch.manual_seed(1)


class States(nn.LSTM):
    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(x)[0]


def save_model(name: str, model: nn.Module, x: Tensor) -> dict[str, Tensor]:
    for values in model.state_dict().values():
        if values.dim() == 1:
            values.uniform_(0.5, 1.5)
    save_file(model.state_dict(), FOLDER / f"pytorch-{name}.safetensors")
    return {f"{name}.x": x, f"{name}.y": model.eval()(x).detach().contiguous()}


# Past ten modules, the order of the names as text is not the model's.
cnn = nn.Sequential(
    *(nn.Conv2d(2, 4, (2, 3)), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
    *(nn.Conv2d(4, 2, 1, groups=2, bias=False), nn.Flatten(), nn.Linear(12, 5), nn.Tanh()),
    *(nn.Linear(5, 5), nn.Dropout(), nn.Linear(5, 5), nn.BatchNorm1d(5, affine=False)),
)
named = OrderedDict(
    tokens=nn.Embedding(7, 4), norm=nn.LayerNorm(4), memory=States(4, 3, batch_first=True),
    second=nn.Linear(3, 3), last=nn.Linear(3, 3),
)
cases = save_model("cnn", cnn, torch.randn(3, 2, 5, 8))
cases |= save_model("text", nn.Sequential(named), torch.randint(7, (2, 5)))
# Without the note, its first bytes would look like an executable to R CMD check.
save_file(cases, FOLDER / "pytorch-cases.safetensors", {"made by": "PyTorch"})

grid = torch.tensor([[0, 1, 2], [4, 8, 96]])
arrays = {
    str(dtype).removeprefix("torch."): (grid if "uint" in str(dtype) else -grid).to(dtype)
    for dtype in (
        *(torch.uint8, torch.uint16, torch.uint32, torch.uint64, torch.int8, torch.int16),
        *(torch.int32, torch.int64, torch.float8_e4m3fn, torch.float8_e5m2, torch.float16),
        *(torch.bfloat16, torch.float32, torch.float64),
    )
}
arrays |= {
    "bool": grid > 1,
    "scalar": torch.tensor(2.5),
    "empty": torch.zeros(0, 3),
    "cube": torch.arange(24.0).reshape(2, 3, 4),
    "edges": torch.tensor([2**-24, 65504, -torch.inf, torch.nan], dtype=torch.float16),
    "large": torch.tensor([-(2**40) - 1, 2**52]),
}
save_file(arrays, FOLDER / "dtypes.safetensors", {"made by": "safetensors"})

# What ag_write_safetensors() can write, for a comparison byte by byte.
writable = ("bool", "int32", "float16", "bfloat16", "float32", "float64", "cube", "empty")
chosen = {name: arrays[name] for name in writable} | {'a "b" \\ \u00e9': arrays["int32"].clone()}
save_file(chosen, FOLDER / "writable.safetensors", {"made by": "both"})
