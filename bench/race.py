"""The recipe of inst/examples/race.R, with each step in a CUDA graph.

Prints rows of run,what,number.
Later runs reuse the graph and all that was compiled. Images start as f32 in the host's memory.

usage: python race.py gpu THREADS eager|compile FOLDER RUNS EPOCHS BATCH RATE DECAY WARMUP
"""

import gzip
import math
import sys
import time
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

MODE, FOLDER = sys.argv[3:5]
RUNS, EPOCHS, BATCH = map(int, sys.argv[5:8])
RATE, DECAY, WARMUP = map(float, sys.argv[8:11])


def read(part: str) -> tuple[Tensor, Tensor]:
    def numbers(name: str, header: int) -> Tensor:
        data = gzip.decompress(Path(FOLDER, f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(data[header:]), dtype=torch.uint8)

    return numbers("images-idx3", 16).view(-1, 28, 28) / 255, numbers("labels-idx1", 8).long()


def normed_conv(inputs: int, outputs: int, pools: bool = False) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return [conv, *([nn.MaxPool2d(2)] if pools else []), nn.BatchNorm2d(outputs), nn.ReLU()]


def new_model() -> nn.Module:
    return nn.Sequential(
        *normed_conv(1, 32),
        *normed_conv(32, 64, pools=True),
        *normed_conv(64, 64),
        *normed_conv(64, 128, pools=True),
        *normed_conv(128, 128),
        *normed_conv(128, 256, pools=True),
        nn.Flatten(),
        nn.Linear(3 * 3 * 256, 10),
    ).to("cuda", memory_format=torch.channels_last)


def rate_at(step: int, steps: int) -> float:
    peak = max(1, round(WARMUP * steps))
    if step <= peak:
        return RATE * step / peak
    return RATE * (1 + math.cos(math.pi * (step - peak) / (steps - peak + 1))) / 2


class Trainer:
    def __init__(self, count: int) -> None:
        self.model = new_model()
        self.images = torch.zeros(count, 28, 28, device="cuda").bfloat16()
        self.labels = torch.zeros(count, dtype=torch.long, device="cuda")
        self.picked = torch.zeros(BATCH, dtype=torch.long, device="cuda")
        self.rate = torch.zeros((), device="cuda")
        self.adam = torch.optim.AdamW(
            self.model.parameters(),
            self.rate,
            (0.9, 0.99),
            1e-8,
            DECAY,
            fused=True,
            capturable=True,
        )
        loss = torch.compile(self.loss) if MODE == "compile" else self.loss
        self.graph = torch.cuda.CUDAGraph()
        for _ in range(2):
            loss().backward()
            self.adam.step()
            self.adam.zero_grad()
        with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream()):
            loss().backward()
            self.adam.step()

    def scores(self, images: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            return self.model(images[..., None].permute(0, 3, 1, 2))

    def loss(self) -> Tensor:
        images = self.images[self.picked]
        is_flipped = torch.rand(BATCH, 1, 1, device="cuda") < 0.5
        scores = self.scores(torch.where(is_flipped, images.flip(2), images))
        return functional.cross_entropy(scores, self.labels[self.picked], label_smoothing=0.1)

    def start_again(self) -> None:
        for layer in self.model.modules():
            if isinstance(layer, (nn.Conv2d, nn.BatchNorm2d, nn.Linear)):
                layer.reset_parameters()
        for state in self.adam.state.values():
            for value in state.values():
                value.zero_()

    def race(self, train: tuple[Tensor, Tensor], test: tuple[Tensor, Tensor]) -> float:
        self.start_again()
        self.images.copy_(train[0].cuda())
        self.labels.copy_(train[1])
        batches = len(self.labels) // BATCH
        for epoch in range(EPOCHS):
            order = torch.randperm(len(self.labels), device="cuda")
            for i in range(batches):
                self.picked.copy_(order.narrow(0, i * BATCH, BATCH))
                self.rate.fill_(rate_at(epoch * batches + i + 1, EPOCHS * batches))
                self.graph.replay()
        self.model.eval()
        with torch.no_grad():
            found = torch.cat([self.scores(part).argmax(1) for part in test[0].cuda().split(2000)])
        return (found.cpu() == test[1]).double().mean().item()


def main() -> None:
    train, test = read("train"), read("t10k")
    torch.backends.cudnn.benchmark = True
    torch.cuda.set_stream(torch.cuda.Stream())
    began = time.perf_counter()
    trainer = Trainer(len(train[1]))
    for run in range(RUNS):
        accuracy = trainer.race(train, test)
        print(f"{run},seconds,{time.perf_counter() - began}\n{run},accuracy,{accuracy:.4f}")
        began = time.perf_counter()


main()
