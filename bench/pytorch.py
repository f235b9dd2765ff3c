"""Times PyTorch on the benchmark's workloads. Prints rows of workload,mode,microseconds.
For peak-NET, the number is the bytes that a step on the GPU needs.

usage: python pytorch.py cpu|gpu THREADS WORKLOAD...
"""

import contextlib
import gc
import statistics
import sys
import time
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

Job = Callable[[], object]

DEVICE = torch.device("cuda" if sys.argv[1] == "gpu" else "cpu")
ON_GPU = DEVICE.type == "cuda"
NO_CONTEXT = contextlib.nullcontext()
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def seconds_per_call(job: Job, calls: int) -> float:
    began = time.perf_counter()
    for _ in range(calls):
        job()
    if ON_GPU:
        torch.cuda.synchronize()
    return (time.perf_counter() - began) / calls


def microseconds(job: Job) -> float:
    """The same method as time_job() in workloads.R."""
    seconds_per_call(job, 3)
    warm = time.perf_counter() + 0.2
    while time.perf_counter() < warm:
        seconds_per_call(job, 3)
    calls = max(1, round(0.1 / seconds_per_call(job, 3)))
    return 1e6 * statistics.median(seconds_per_call(job, calls) for _ in range(7))


def dense_layers(*widths: int) -> list[nn.Module]:
    layers: list[nn.Module] = [nn.Linear(widths[0], widths[1])]
    for i in range(1, len(widths) - 1):
        layers += [nn.ReLU(), nn.Linear(widths[i], widths[i + 1])]
    return layers


def image_stage(before: int, after: int) -> list[nn.Module]:
    return [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class CausalHeads(nn.Module):
    """Takes the queries, keys and values of four heads, side by side."""

    def forward(self, joined: Tensor) -> Tensor:
        parts = joined.unflatten(2, (3, 4, 64)).permute(2, 0, 3, 1, 4).unbind()
        mixed = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
        return mixed.transpose(1, 2).flatten(2)


class PlacedTokens(nn.Embedding):
    def __init__(self) -> None:
        super().__init__(96, 256)
        self.positions = nn.Parameter(torch.zeros(256, 256))

    def forward(self, ids: Tensor) -> Tensor:
        return super().forward(ids) + self.positions


def transformer_layers() -> Iterator[nn.Module]:
    yield PlacedTokens()
    for _ in range(4):
        joined = nn.Linear(256, 768, bias=False)
        yield Residual(nn.LayerNorm(256), joined, CausalHeads(), nn.Linear(256, 256))
        yield Residual(nn.LayerNorm(256), nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))
    yield from (nn.LayerNorm(256), nn.Linear(256, 96), nn.Flatten(0, 1))


def make_net(name: str) -> tuple[list[nn.Module], Tensor, Tensor]:
    """The layers, the inputs and the targets."""
    if name == "tabular":
        return dense_layers(32, 64, 64, 1), torch.randn(64, 32), torch.randn(64, 1)
    if name.startswith("square-"):
        width = int(name.removeprefix("square-"))
        return dense_layers(width, width, width, 1), torch.randn(128, width), torch.randn(128, 1)
    if name == "gpt":
        ids = torch.randint(96, (2, 32 if ON_GPU else 4, 256))
        return list(transformer_layers()), ids[0], ids[1].flatten()
    classes = torch.randint(10, (128,))
    if name == "mlp":
        return dense_layers(784, 256, 128, 10), torch.randn(128, 784), classes
    layers = [*image_stage(1, 32), *image_stage(32, 64), nn.Flatten(), *dense_layers(3136, 128, 10)]
    return layers, torch.randn(128, 1, 28, 28), classes


def training_step(name: str, **adam_options: bool) -> Job:
    layers, inputs, targets = make_net(name)
    net, inputs, targets = nn.Sequential(*layers).to(DEVICE), inputs.to(DEVICE), targets.to(DEVICE)
    criterion = nn.functional.mse_loss if targets.ndim == 2 else nn.functional.cross_entropy
    adam = torch.optim.Adam(net.parameters(), **adam_options)
    in_bf16 = ON_GPU and name in ("cnn", "gpt")

    def step() -> None:
        adam.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False) if in_bf16 else NO_CONTEXT:
            loss = criterion(net(inputs), targets)
        loss.backward()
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


def peak_bytes(name: str) -> int:
    step = training_step(name, fused=True)
    step()
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    seconds_per_call(step, 3)
    return torch.cuda.max_memory_allocated()


def serving(name: str, count: int) -> Job:
    """From a NumPy array of f32 to another."""
    layers, inputs, _ = make_net(name)
    net = nn.Sequential(*layers).to(DEVICE).eval()
    samples = torch.randn(count, *inputs.shape[1:]).numpy()

    def serve() -> object:
        with torch.inference_mode():
            return net(torch.from_numpy(samples).to(DEVICE)).cpu().numpy()

    return serve


def jobs(workload: str) -> Iterator[tuple[str, Job]]:
    if workload == "attention":
        q, k, v = torch.randn(3, 4, 16, 4096, 64, device=DEVICE, dtype=torch.float16)
        yield "forward", lambda: nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return
    if workload == "memory":
        side = 8192 if ON_GPU else 2048
        x, y = torch.rand(2, side, side, device=DEVICE)
        yield from {"add": lambda: x + y, "softmax": lambda: x.softmax(1), "sum": x.sum}.items()
        return
    if workload.startswith("serve-"):
        for count in (1, 4096):
            yield f"batch-{count}", serving(workload.removeprefix("serve-"), count)
        return
    if not workload.startswith("product-"):
        yield "eager", training_step(workload)
        yield "eager-fused", training_step(workload, fused=True)
        if ON_GPU:
            yield "graph", captured(training_step(workload, fused=True, capturable=True))
        return
    side = 4096 if ON_GPU else 1024
    a, b = torch.randn(2, side, side, device=DEVICE, dtype=DTYPES[workload.split("-")[1]])
    # Row-major A @ B is column-major B A, so the forms are named as R sees the same memory.
    yield "NN", lambda: a @ b
    yield "NT", lambda: a.T @ b
    yield "TN", lambda: a @ b.T
    yield "TT", lambda: a.T @ b.T


torch.set_num_threads(int(sys.argv[2]))
torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False
torch.set_float32_matmul_precision("highest")
for workload in sys.argv[3:]:
    if workload.startswith("peak-"):
        print(f"{workload},peak,{peak_bytes(workload.removeprefix('peak-'))}")
        continue
    for mode, job in jobs(workload):
        print(f"{workload},{mode},{microseconds(job):.1f}", flush=True)
