"""Times PyTorch's kernels. Prints rows of workload,mode,microseconds.

usage: python kernels.py cpu|gpu THREADS WORKLOAD...
"""

import sys
from collections.abc import Iterator

import torch
from timing import Job, idle, microseconds
from torch import nn

ON_GPU = sys.argv[1] == "gpu"
DEVICE = "cuda" if ON_GPU else "cpu"
WAIT: Job = torch.cuda.synchronize if ON_GPU else idle
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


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
    side = 4096 if ON_GPU else 1024
    a, b = torch.randn(2, side, side, device=DEVICE, dtype=DTYPES[workload.split("-")[1]])
    # Row-major A @ B is column-major B A, so the forms are named as R sees the same memory.
    yield "NN", lambda: a @ b
    yield "NT", lambda: a.T @ b
    yield "TN", lambda: a @ b.T
    yield "TT", lambda: a.T @ b.T


torch.set_num_threads(int(sys.argv[2]))
torch.set_float32_matmul_precision("highest")
for workload in sys.argv[3:]:
    for mode, job in jobs(workload):
        print(f"{workload},{mode},{microseconds(job, WAIT):.1f}", flush=True)
