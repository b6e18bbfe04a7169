"""PyTorch's side of the `train` rows: torch_side.py DEVICE (eager | compiled)

`compiled` is torch.compile, with the whole step, Adam included, replayed as one CUDA graph.
"""

import sys
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from protocol import CHECKED_STEPS, Arrays, serve
from torch import Tensor, nn
from torch.nn.functional import cross_entropy


def perceptron(sizes: list[int], activation: type[nn.Module]) -> nn.Module:
    first, second, third = (nn.Linear(a, b) for a, b in pairwise(sizes))
    return nn.Sequential(first, activation(), second, activation(), third)


def cnn() -> nn.Module:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]

    return nn.Sequential(*stage(1, 16), *stage(16, 32), nn.Flatten(), nn.Linear(32 * 7 * 7, 10))


class LstmClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(64, 128), nn.Linear(128, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0][-1])


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(256, 128), nn.Embedding(64, 128)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(128, 4, 512, 0, "gelu", batch_first=True, norm_first=True)
            for _ in range(4)
        )
        self.norm, self.head = nn.LayerNorm(128), nn.Linear(128, 256)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(64), False)

    def forward(self, text: Tensor) -> Tensor:
        x = self.tokens(text) + self.positions.weight
        for block in self.blocks:
            x = block(x, self.mask, is_causal=True)
        return self.head(self.norm(x).flatten(0, 1))


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "train/tiny": lambda: perceptron([2, 16, 16, 2], nn.Tanh),
    "train/pinn": lambda: perceptron([1, 32, 32, 1], nn.Tanh),
    "train/mlp": lambda: perceptron([784, 256, 128, 10], nn.ReLU),
    "train/cnn": cnn,
    "train/lstm": LstmClassifier,
    "train/gpt": Gpt,
}


def mean_square_residual(net: nn.Module, x: Tensor) -> Tensor:
    """In torch.func, since torch.compile has no backward pass of a backward pass."""
    slope = torch.func.grad(lambda x: net(x).sum())
    return (torch.func.grad(lambda x: slope(x).sum())(x) + net(x)).square().mean()


class Training:
    def __init__(self, row: str, inputs: Arrays, way: str) -> None:
        tensors = {name: torch.from_numpy(x).to(DEVICE) for name, x in inputs.items()}
        x, labels = tensors.pop("x"), tensors.pop("labels", None)
        self.net = net = NETWORKS[row]().to(DEVICE)
        net.load_state_dict(tensors)
        self.captures = way == "compiled" and DEVICE.type == "cuda"
        self.graph: torch.cuda.CUDAGraph | None = None
        self.adam = torch.optim.Adam(net.parameters(), fused=True, capturable=self.captures)
        self.loss: Callable[[], Tensor] = lambda: (
            mean_square_residual(net, x) if labels is None else cross_entropy(net(x), labels)
        )
        if way == "compiled":
            torch.compiler.reset()
            self.loss = torch.compile(self.loss, dynamic=False)

    def step(self) -> Tensor:
        self.adam.zero_grad()
        loss = self.loss()
        loss.backward()
        self.adam.step()
        return loss.detach()

    def capture(self) -> torch.cuda.CUDAGraph:
        # The steps before a capture have to run on a stream other than the default one.
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                self.step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.step()
        return graph

    def run(self) -> None:
        if self.captures:
            self.graph = self.graph or self.capture()
            self.graph.replay()
        else:
            self.step()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()

    def results(self) -> Arrays:
        losses = [self.step().item()]
        results = {f"grad.{n}": p.grad.cpu().numpy().copy() for n, p in self.net.named_parameters()}
        losses += [self.step().item() for _ in range(CHECKED_STEPS - 1)]
        return results | {"losses": np.array(losses)}


if __name__ == "__main__":
    DEVICE = torch.device(sys.argv[1])
    torch.backends.cudnn.allow_tf32 = False  # float32, as on the other sides
    torch.backends.cudnn.benchmark = True
    place = torch.cuda.get_device_name(DEVICE) if DEVICE.type == "cuda" else "the CPU"
    serve(f"PyTorch {torch.__version__} on {place}", lambda _: [sys.argv[2]], Training)
