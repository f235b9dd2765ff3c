"""Times a training step of each described net in every way that the peers have.

Prints rows of file,mode,number: microseconds, or for `parameters` and `peak` a count and bytes.
The nets compile side by side, each in a process of its own, and are then timed one at a time.

usage: python peers.py cpu|gpu THREADS FILE...
"""

import importlib.util
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.synchronize import Barrier, Lock
from pathlib import Path

import torch
from build import Described, Row, random_batch, words_of
from torch import Tensor
from torch.nn import functional

Job = Callable[[], object]

ON_GPU = sys.argv[1] == "gpu"
DEVICE = "cuda" if ON_GPU else "cpu"
WAIT: Job = torch.cuda.synchronize if ON_GPU else int


def microseconds(job: Job, wait: Job) -> float:
    """The same method as time_job() in ../workloads.R, with the zoo's settings."""

    def seconds_per_call(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            job()
        wait()
        return (time.perf_counter() - began) / calls

    warm = time.perf_counter() + 0.1
    while time.perf_counter() < warm:
        seconds_per_call(1)
    calls = max(1, round(0.05 / seconds_per_call(3)))
    return 1e6 * statistics.median(seconds_per_call(calls) for _ in range(5))


def training_step(rows: list[Row], compiles: bool) -> Job:
    x, y = (random_batch(row, rows[0][1]).to(DEVICE) for row in rows[1:3])
    net = Described(rows[3:]).to(DEVICE)
    if x.ndim == 4:
        net = net.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        x, y = (z.to(memory_format=torch.channels_last) if z.ndim == 4 else z for z in (x, y))
    adam = torch.optim.Adam(net.parameters(), fused=True, capturable=ON_GPU)

    def loss(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, rows[0][0] == "bf16", cache_enabled=False):
            out = net(x)
            if y.is_floating_point():
                return functional.mse_loss(out, y)
            return functional.cross_entropy(out.flatten(0, -2), y)

    run = torch.compile(loss) if compiles else loss

    def step() -> None:
        adam.zero_grad()
        run(x, y).backward()
        adam.step()

    return step


def captured(step: Job) -> Job:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        step()
    return graph.replay


def measure(path: str, all_are_ready: Barrier, turn: Lock) -> None:
    rows = words_of(Path(path).read_text())
    torch.set_num_threads(int(sys.argv[2]))
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    if ON_GPU:
        torch.cuda.set_stream(torch.cuda.Stream())
    numbers: dict[str, float] = {
        "parameters": sum(p.numel() for p in Described(rows[3:]).parameters())
    }
    eager = training_step(rows, compiles=False)
    # cuDNN chooses its kernels by timing them, so it needs the device to itself.
    with turn:
        eager()
        if ON_GPU:
            torch.cuda.reset_peak_memory_stats()
            eager()
            numbers["peak"] = torch.cuda.max_memory_allocated()
    all_are_ready.wait()
    jobs = {"eager": (eager, 1, WAIT), "compile": (training_step(rows, compiles=True), 1, WAIT)}
    if importlib.util.find_spec("optax"):
        from with_jax import jax_steps

        jobs |= jax_steps(rows)
    for job, _, wait in jobs.values():
        job(), job(), wait()
    for mode in ("eager", "compile") if ON_GPU else ():
        jobs[f"{mode}-graph"] = (captured(jobs[mode][0]), 1, WAIT)
    all_are_ready.wait()
    with turn:
        for mode, (job, steps, wait) in jobs.items():
            numbers[mode] = microseconds(job, wait) / steps
        for mode, number in numbers.items():
            print(f"{path},{mode},{number:.1f}", flush=True)
    all_are_ready.wait()


def measure_or_stop_all(path: str, all_are_ready: Barrier, turn: Lock) -> None:
    try:
        measure(path, all_are_ready, turn)
    except Exception:
        all_are_ready.abort()
        raise


if __name__ == "__main__":
    os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_PLATFORMS": DEVICE}
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    shared = context.Barrier(len(sys.argv) - 3), context.Lock()
    workers = [context.Process(target=measure_or_stop_all, args=(path, *shared)) for path in sys.argv[3:]]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
