"""Times each described net in every way that the peers have; see draw.R.

Prints rows of file,mode,number: microseconds, or for `parameters` and `peak` a count and bytes.
The nets compile side by side, each in a process of its own, and are then timed one at a time.

usage: python peers.py cpu|gpu THREADS steps|serving FILE...
"""

import importlib.util
import multiprocessing
import os
import sys
from collections.abc import Callable
from multiprocessing.synchronize import Barrier, Lock
from pathlib import Path

import torch
from build import Described, Row, random_batch, words_of
from timing import Job, Jobs, idle, microseconds
from torch import Tensor
from torch.nn import functional

ON_GPU = sys.argv[1] == "gpu"
DEVICE = "cuda" if ON_GPU else "cpu"
WAIT: Job = torch.cuda.synchronize if ON_GPU else idle
CHUNKS = (512, 4096) if ON_GPU else (64, 256, 1024, 4096)  # as in ours.R
JAX_LAYERS = {"linear", "members", "dropout", "relu", "silu", "gelu", "batch_norm", "layer_norm"}


def placed(x: Tensor) -> Tensor:
    return x.to(DEVICE, memory_format=torch.channels_last) if x.ndim == 4 else x.to(DEVICE)


def placed_net(rows: list[Row]) -> Described:
    return Described(rows[3:]).to(DEVICE, memory_format=torch.channels_last)


def in_dtype(rows: list[Row]) -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, rows[0][0] == "bf16", cache_enabled=False)


def training_step(rows: list[Row], compiles: bool) -> Job:
    x, y = (placed(random_batch(row, rows[0][1])) for row in rows[1:3])
    net = placed_net(rows)
    adam = torch.optim.Adam(net.parameters(), fused=True, capturable=ON_GPU)

    def loss(x: Tensor, y: Tensor) -> Tensor:
        with in_dtype(rows):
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


def suits_jax(rows: list[Row]) -> bool:
    is_dense = all(row[0] in JAX_LAYERS for row in rows[3:])
    return is_dense and importlib.util.find_spec("optax") is not None


def step_jobs(rows: list[Row], eager: Job) -> Jobs:
    jobs = {"eager": (eager, 1, WAIT), "compile": (training_step(rows, compiles=True), 1, WAIT)}
    if suits_jax(rows):
        from with_jax import jax_steps

        jobs |= jax_steps(rows)
    for job, _, wait in jobs.values():
        job(), job(), wait()
    for mode in ("eager", "compile") if ON_GPU else ():
        jobs[f"{mode}-graph"] = (captured(jobs[mode][0]), 1, WAIT)
    return jobs


def serving(run: Callable[[Tensor], Tensor], samples: Tensor, chunk: int, as_graph: bool) -> Job:
    """From the host's memory to the host's memory."""
    given = placed(samples[:chunk]).clone()
    held = [run(given), run(given)]
    replay: Job = captured(lambda: held.append(run(given))) if as_graph else idle

    def answer(part: Tensor) -> Tensor:
        if not as_graph:
            return run(placed(part)).float().cpu()
        given.copy_(part)
        replay()
        return held[-1].float().cpu()

    if chunk == len(samples):
        return lambda: answer(samples).numpy()
    return lambda: torch.cat([answer(part) for part in samples.split(chunk)]).numpy()


def served_net(rows: list[Row]) -> Callable[[Tensor], Tensor]:
    net = placed_net(rows).eval().to(torch.bfloat16 if rows[0][0] == "bf16" else torch.float32)
    dtype = next(net.parameters()).dtype
    return lambda x: net(x.to(dtype) if x.is_floating_point() else x)


def each_chunk(rows: list[Row]) -> Job:
    """Shows cuDNN every shape that will be served."""
    if not ON_GPU:
        return idle
    forward = torch.inference_mode()(served_net(rows))
    batches = [placed(random_batch(rows[1], min(size, rows[0][2]))) for size in (1, *CHUNKS)]
    return lambda: [forward(batch).sum().item() for batch in batches]


def serving_jobs(rows: list[Row]) -> Jobs:
    forward = served_net(rows)
    runs = {"eager": forward, "compile": torch.compile(forward, dynamic=False)}
    jobs: Jobs = {}
    for size, count in {"one": 1, "many": rows[0][2]}.items():
        samples = random_batch(rows[1], count)
        for chunk in sorted({min(chunk, count) for chunk in CHUNKS}):
            for mode, run in runs.items():
                for graph in ("", "-graph") if ON_GPU else ("",):
                    job = serving(run, samples, chunk, bool(graph))
                    jobs[f"{size} {mode}{graph}-{chunk}"] = (job, 1, WAIT)
            if suits_jax(rows):
                from with_jax import jax_serving

                job = jax_serving(rows, samples.numpy(), chunk)
                job()
                jobs[f"{size} jax-{chunk}"] = (job, 1, WAIT)
    return jobs


def measure(path: str, all_are_ready: Barrier, turn: Lock) -> None:
    rows, serves = words_of(Path(path).read_text()), sys.argv[3] == "serving"
    torch.set_num_threads(int(sys.argv[2]))
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    if ON_GPU:
        torch.cuda.set_stream(torch.cuda.Stream())
    numbers: dict[str, float] = {
        "parameters": sum(p.numel() for p in Described(rows[3:]).parameters())
    }
    eager: Job = each_chunk(rows) if serves else training_step(rows, compiles=False)
    # cuDNN chooses its kernels by timing them, so it needs the device to itself.
    with turn:
        eager()
        if ON_GPU and not serves:
            torch.cuda.reset_peak_memory_stats()
            eager()
            numbers["peak"] = torch.cuda.max_memory_allocated()
    all_are_ready.wait()
    with torch.inference_mode(serves):
        jobs = serving_jobs(rows) if serves else step_jobs(rows, eager)
        all_are_ready.wait()
        with turn:
            for mode, (job, steps, wait) in jobs.items():
                numbers[mode] = microseconds(job, wait, 0.05, 5) / steps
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
    # Freezing folds norms into their neighbours, and lays the weights out once.
    is_frozen = str(int(sys.argv[3] == "serving"))
    # The nets with the most C++ to compile take the cores that the others have left.
    builders = str(1 if ON_GPU else max(1, int(sys.argv[2]) // 4))
    os.environ |= {"TORCHINDUCTOR_COMPILE_THREADS": builders, "TORCHINDUCTOR_FREEZING": is_frozen}
    # Asked any other way, PyTorch starts CUDA, which a forked process then cannot use.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    # These take longer to import than a small net to compile, so all processes share one import.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._inductor.compile_fx", "torch._dynamo", "optax"])
    paths = sys.argv[4:]
    shared = context.Barrier(len(paths)), context.Lock()
    workers = [context.Process(target=measure_or_stop_all, args=(path, *shared)) for path in paths]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
