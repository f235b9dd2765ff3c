"""Writes what PyTorch's optimizers do to a small net, for test-optim-pytorch.R.

usage: python tools/write-optimizer-fixture.py
"""

import json
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, optim
from torch.optim import lr_scheduler as schedules

torch.set_default_dtype(torch.float64)


def wave(rows: int, columns: int, phase: float) -> Tensor:
    numbers = torch.arange(1, rows * columns + 1, dtype=torch.float64)
    return torch.sin(phase * numbers**2).reshape(columns, rows).T.contiguous()


def problem() -> tuple[list[Tensor], Callable[[], Tensor]]:
    p = [wave(*made).requires_grad_() for made in [(5, 3, 0.3), (5, 1, 0.5), (2, 5, 0.7)]]
    x, y = wave(3, 11, 1.1), wave(2, 11, 1.3)
    return p, lambda: ((p[2] @ torch.tanh(p[0] @ x + p[1]) - y) ** 2).mean()


def trained(make: Callable[[list[Tensor]], Any], steps: int = 6) -> list[float]:
    p, loss = problem()
    made = make(p)
    optimizers = made if isinstance(made, list) else [made]

    def closure() -> Tensor:
        for tensor in p:
            tensor.grad = None
        value = loss()
        value.backward()
        return value

    for _ in range(steps):
        optimizers[0].step(closure)
        for other in optimizers[1:]:
            other.step()
    return torch.cat([tensor.detach().T.flatten() for tensor in p]).tolist()


def groups(p: list[Tensor], **first: Any) -> list[dict[str, Any]]:
    return [
        dict(params=p[:2], lr=0.003, weight_decay=0.2, **first),
        dict(params=p[2:]),
    ]


def muon(p: list[Tensor], **more: Any) -> list[optim.Optimizer]:
    return [optim.Muon([p[0], p[2]], 0.02, **more), optim.AdamW([p[1]], 0.02, weight_decay=0.1)]


def plateau(**settings: Any) -> list[float]:
    optimizer = optim.SGD(groups(problem()[0]), 0.1)
    scheduler = schedules.ReduceLROnPlateau(optimizer, **settings)
    rates: list[float] = []
    for value in wave(24, 1, 0.9).flatten().tolist():
        scheduler.step(value)
        rates += scheduler.get_last_lr()
    return rates


wolfe = dict(line_search_fn="strong_wolfe")
found = dict(
    sgd=trained(lambda p: optim.SGD(groups(p, momentum=0), 0.1, momentum=0.9)),
    adam=trained(lambda p: optim.Adam(groups(p, betas=(0.5, 0.999)), 0.05)),
    adamw=trained(lambda p: optim.AdamW(groups(p), 0.05)),
    rmsprop=trained(optim.RMSprop),
    centered=trained(lambda p: optim.RMSprop(groups(p), 0.02, 0.9, momentum=0.5, centered=True)),
    muon=trained(muon),
    matched=trained(lambda p: muon(p, nesterov=False, adjust_lr_fn="match_rms_adamw")),
    lbfgs=trained(lambda p: optim.LBFGS(p, 0.5, max_iter=4, history_size=3), 3),
    wolfe=trained(lambda p: optim.LBFGS(p, **wolfe), 2),
    too_long=trained(lambda p: optim.LBFGS(p, 40, max_iter=8, **wolfe), 3),
    too_short=trained(lambda p: optim.LBFGS(p, 0.001, max_iter=8, **wolfe), 3),
    falling=plateau(factor=0.5, patience=1, cooldown=2, min_lr=0.001),
    rising=plateau(mode="max", patience=2, threshold=0.3, threshold_mode="abs"),
)
with open("tests/testthat/fixtures/pytorch-optimizers.json", "w") as file:
    json.dump({name: [float(f"{x:.10g}") for x in xs] for name, xs in found.items()}, file)
    file.write("\n")
