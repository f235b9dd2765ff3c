"""Times PyTorch on the benchmark's workloads. Prints rows of workload,mode,microseconds.

usage: python pytorch.py cpu|gpu THREADS WORKLOAD...
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator

import torch
from torch import nn

Job = Callable[[], object]

DEVICE = torch.device("cuda" if sys.argv[1] == "gpu" else "cpu")
NETS = {"tabular": ((32, 64, 64, 1), 64), "mlp": ((784, 256, 128, 10), 128)}


def seconds_per_call(job: Job, calls: int) -> float:
    began = time.perf_counter()
    for _ in range(calls):
        job()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - began) / calls


def microseconds(job: Job) -> float:
    """The same method as time_job() in workloads.R."""
    seconds_per_call(job, 5)
    calls = max(3, round(0.2 / seconds_per_call(job, 10)))
    return 1e6 * statistics.median(seconds_per_call(job, calls) for _ in range(7))


def training_step(name: str, **adam_options: bool) -> Job:
    widths, batch = NETS[name]
    net = nn.Sequential(nn.Linear(widths[0], widths[1]))
    for i in range(1, len(widths) - 1):
        net.extend([nn.ReLU(), nn.Linear(widths[i], widths[i + 1])])
    net.to(DEVICE)
    inputs = torch.randn(batch, widths[0], device=DEVICE)
    if widths[-1] == 1:
        criterion, targets = nn.functional.mse_loss, torch.randn(batch, 1, device=DEVICE)
    else:
        criterion = nn.functional.cross_entropy
        targets = torch.randint(widths[-1], (batch,), device=DEVICE)
    adam = torch.optim.Adam(net.parameters(), **adam_options)

    def step() -> None:
        adam.zero_grad()
        criterion(net(inputs), targets).backward()
        adam.step()

    return step


def captured(step: Job) -> Job:
    with torch.cuda.stream(torch.cuda.Stream()):
        seconds_per_call(step, 10)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    # The graph holds addresses only, so the closure must keep the net alive.
    return lambda: (graph.replay(), step)


def jobs(workload: str) -> Iterator[tuple[str, Job]]:
    if workload in NETS:
        yield "eager", training_step(workload)
        yield "eager-fused", training_step(workload, fused=True)
        if DEVICE.type == "cuda":
            yield "graph", captured(training_step(workload, fused=True, capturable=True))
        return
    side = 4096 if DEVICE.type == "cuda" else 1024
    a, b = torch.randn(2, side, side, device=DEVICE)
    # Row-major A @ B is column-major B A, so the forms are named as R sees the same memory.
    yield "NN", lambda: a @ b
    yield "NT", lambda: a.T @ b
    yield "TN", lambda: a @ b.T
    yield "TT", lambda: a.T @ b.T


torch.set_num_threads(int(sys.argv[2]))
torch.set_float32_matmul_precision("highest")
for workload in sys.argv[3:]:
    for mode, job in jobs(workload):
        print(f"{workload},{mode},{microseconds(job):.1f}", flush=True)
