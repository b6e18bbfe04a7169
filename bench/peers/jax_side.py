"""JAX's side of the benchmark. It obeys the commands that ../worker.h describes.

Each iteration is one compiled call. Where a row can be written in several ways, all are here, and
the driver times the fastest.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from protocol import CHECKED_STEPS, Arrays, Workload, serve

Forward = Callable[[Arrays, Arrays, str], Any]  # of the leaves, the other inputs and the way

SORTED = {"indices_are_sorted": True, "mode": "promise_in_bounds"}


def chain(p: Arrays, data: Arrays, way: str) -> Any:
    unroll = 100 if way == "unrolled" else 1
    return lax.fori_loop(
        0, 100, lambda _, h: jnp.tanh(h * p["w"] + p["b"]), p["h"], unroll=unroll
    ).sum()


def add(p: Arrays, data: Arrays, way: str) -> Any:
    return p["a"] + p["b"]


def multiply(p: Arrays, data: Arrays, way: str) -> Any:
    return p["a"] * p["b"]


def dense_expand(p: Arrays, data: Arrays, way: str) -> Any:
    return jnp.broadcast_to(p["x"], data["seed"].shape)


def ragged_expand(p: Arrays, data: Arrays, way: str) -> Any:
    return p["x"].at[data["owners"]].get(**SORTED)


def ragged_attention(p: Arrays, data: Arrays, way: str) -> Any:
    owners, count = data["owners"], len(p["q"])
    scores = (p["q"].at[owners].get(**SORTED) * p["k"]).sum(1)
    highest = jax.ops.segment_max(lax.stop_gradient(scores), owners, count, **SORTED)
    powers = jnp.exp(scores - highest.at[owners].get(**SORTED))
    weights = powers / jax.ops.segment_sum(powers, owners, count, **SORTED).at[owners].get(**SORTED)
    return jax.ops.segment_sum(p["k"] * weights[:, None], owners, count, **SORTED)


def block(p: Arrays, data: Arrays, way: str) -> Any:
    c = p["x"] - p["x"].mean(1, keepdims=True)
    h = c * lax.rsqrt((c * c).mean(1, keepdims=True) + 1e-5) * p["gain"] + p["bias"]
    return 0.5 * h * (1 + jnp.tanh(0.7978845608028654 * (h + 0.044715 * h * h * h)))


def heat(p: Arrays, data: Arrays, way: str) -> Any:
    def step(_: Any, u: Any) -> Any:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        change = p["k"] * (around - 4 * u[1:-1, 1:-1])
        return u + jnp.pad(change, 1) if way == "padded" else u.at[1:-1, 1:-1].add(change)

    return lax.fori_loop(0, 200, step, p["u"])


def linear(p: Arrays, name: str, x: Any) -> Any:
    return x @ p[f"{name}.weight"] + p[f"{name}.bias"]


def tiny(p: Arrays, data: Arrays, way: str) -> Any:
    return linear(p, "4", jnp.tanh(linear(p, "2", jnp.tanh(linear(p, "0", data["x"])))))


def pinn(p: Arrays, data: Arrays, way: str) -> Any:
    """The residuals, where the other networks give logits."""

    def u(x: Any) -> Any:
        return tiny(p, {"x": x}, way)

    def derivative(f: Callable[[Any], Any]) -> Callable[[Any], Any]:
        if way.startswith("jvp"):
            return lambda x: jax.jvp(f, (x,), (jnp.ones_like(x),))[1]
        return jax.grad(lambda x: f(x).sum())

    return derivative(derivative(u))(data["x"]) + u(data["x"])


def fno(p: Arrays, data: Arrays, way: str) -> Any:
    def mix(name: str, h: Any) -> Any:
        return jnp.einsum("bin,io->bon", h, p[name])

    h = mix("lift", data["x"])
    for i in "0123":
        weight = lax.complex(p[f"real{i}"], p[f"imag{i}"])
        low = jnp.einsum("bim,iom->bom", jnp.fft.rfft(h)[..., : weight.shape[2]], weight)
        h = jax.nn.gelu(jnp.fft.irfft(low, h.shape[2]) + mix(f"local{i}", h), approximate=False)
    return mix("project", h)


def one_layer(p: Arrays, data: Arrays, way: str) -> Any:
    return linear(p, "2", jnp.tanh(linear(p, "0", data["x"])))


def mlp(p: Arrays, data: Arrays, way: str) -> Any:
    return linear(p, "4", jax.nn.relu(linear(p, "2", jax.nn.relu(linear(p, "0", data["x"])))))


def cnn(p: Arrays, data: Arrays, way: str) -> Any:
    x = data["x"].transpose(0, 2, 3, 1)
    for name in "03":
        x = lax.conv_general_dilated(
            x, p[f"{name}.weight"], (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        x = jax.nn.relu(x + p[f"{name}.bias"])
        batch, height, width, channels = x.shape
        if way == "reduce_window":
            x = lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        else:
            x = x.reshape(batch, height // 2, 2, width // 2, 2, channels).max((2, 4))
    return linear(p, "7", x.transpose(0, 3, 1, 2).reshape(batch, -1))


def lstm(p: Arrays, data: Arrays, way: str) -> Any:
    def step(state: tuple[Any, Any], projected: Any) -> tuple[tuple[Any, Any], None]:
        h, c = state
        i, f, g, o = jnp.split(projected + h @ p["lstm.weight_hh_l0"], 4, 1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

    steps, batch, features = data["x"].shape
    bias = p["lstm.bias_ih_l0"] + p["lstm.bias_hh_l0"]
    projected = data["x"].reshape(-1, features) @ p["lstm.weight_ih_l0"] + bias
    zeros = jnp.zeros((batch, len(p["lstm.weight_hh_l0"])))
    (h, _), _ = lax.scan(
        step, (zeros, zeros), projected.reshape(steps, batch, -1), unroll=way == "unrolled"
    )
    return linear(p, "head", h)


def gpt(p: Arrays, data: Arrays, way: str) -> Any:
    blocks, heads = 4, 4
    batch, tokens = data["x"].shape

    def norm(name: str, x: Any) -> Any:
        return jax.nn.standardize(x, epsilon=1e-5) * p[f"{name}.weight"] + p[f"{name}.bias"]

    def attend(qkv: Any) -> Any:
        if way == "dot_product_attention":
            return jax.nn.dot_product_attention(*jnp.split(qkv, 3, 2), is_causal=True)
        q, k, v = jnp.split(qkv.transpose(0, 2, 1, 3), 3, 1)
        scores = jnp.where(np.tri(tokens, dtype=bool), q @ k.mT * q.shape[-1] ** -0.5, -np.inf)
        return (jax.nn.softmax(scores) @ v).transpose(0, 2, 1, 3)

    x = (p["tokens.weight"][data["x"]] + p["positions.weight"]).reshape(batch * tokens, -1)
    for block in (f"blocks.{i}" for i in range(blocks)):
        qkv = norm(f"{block}.norm1", x) @ p[f"{block}.self_attn.in_proj_weight"]
        qkv += p[f"{block}.self_attn.in_proj_bias"]
        mixed = attend(qkv.reshape(batch, tokens, 3 * heads, -1))
        x += linear(p, f"{block}.self_attn.out_proj", mixed.reshape(x.shape))
        hidden = linear(p, f"{block}.linear1", norm(f"{block}.norm2", x))
        x += linear(p, f"{block}.linear2", hidden * (1 + lax.erf(hidden * 0.5**0.5)) / 2)
    return linear(p, "head", norm("norm", x))


@functools.cache
def compile_gradients(forward: Forward, way: str) -> Any:
    def iteration(spent: Any, leaves: Arrays, data: Arrays) -> Arrays:
        output, pull_back = jax.vjp(lambda p: forward(p, data, way), leaves)
        (gradients,) = pull_back(data["seed"])
        # A gradient that is the seed itself would be copied if it were returned.
        needed = {f"grad.{name}": g for name, g in gradients.items() if g is not data["seed"]}
        return {"output": output, **needed}

    return jax.jit(iteration, donate_argnums=0, keep_unused=True)


class Gradients:
    """The forward pass and all the gradients, written over the last iteration's."""

    def __init__(self, forward: Forward, inputs: Arrays, way: str) -> None:
        data = {"seed": inputs.pop("seed")}
        if "lengths" in inputs:
            lengths = inputs.pop("lengths")
            data["owners"] = np.repeat(np.arange(len(lengths)), lengths)
        self.leaves, self.data = jax.device_put((inputs, data))
        self.iteration = compile_gradients(forward, way)
        self.donates = way != "fresh_buffers"
        self.outputs = self.iteration(None, self.leaves, self.data)

    def run(self) -> None:
        if not self.donates:
            self.outputs = None
        self.outputs = self.iteration(self.outputs, self.leaves, self.data)
        self.outputs["output"].block_until_ready()  # all of a call's results are ready at once

    def results(self) -> Arrays:
        self.run()
        return {f"grad.{name}": self.data["seed"] for name in self.leaves} | self.outputs


def own_axes(name: str, rank: int) -> tuple[int, ...]:
    """From PyTorch's layout of a parameter to the one that is usual in JAX."""
    if name in ("tokens.weight", "positions.weight"):
        return (0, 1)
    return {1: (0,), 2: (1, 0), 3: (0, 1, 2), 4: (2, 3, 1, 0)}[rank]


def loss(outputs: Any, data: Arrays) -> Any:
    if "labels" not in data:
        return (outputs**2).mean()
    chosen = jnp.take_along_axis(outputs, data["labels"][..., None], -1)
    return jax.nn.logsumexp(outputs, -1).mean() - chosen.mean()


class Samples:
    """The gradient of each sample, written over the last iteration's."""

    def __init__(self, forward: Forward, inputs: Arrays, way: str) -> None:
        self.data = jax.device_put({name: inputs.pop(name) for name in ("x", "labels")})
        self.parameters = jax.device_put({name: x.T.copy() for name, x in inputs.items()})
        each = jax.vmap(jax.grad(lambda p, data: loss(forward(p, data, way), data)), (None, 0))
        self.iteration = jax.jit(
            lambda spent, p, data: each(p, data), donate_argnums=0, keep_unused=True
        )
        self.donates = way != "fresh_buffers"
        self.outputs = self.iteration(None, self.parameters, self.data)

    def run(self) -> None:
        if not self.donates:
            self.outputs = None
        self.outputs = self.iteration(self.outputs, self.parameters, self.data)
        self.outputs["0.bias"].block_until_ready()

    def results(self) -> Arrays:
        self.run()
        return {f"grad.{name}": np.swapaxes(x, 1, -1) for name, x in self.outputs.items()}


def adam(value: Any, mean: Any, square: Any, gradient: Any, count: Any) -> tuple[Any, Any, Any]:
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * square + 0.001 * gradient**2
    rate, scale = 1e-3 / (1 - 0.9**count), lax.rsqrt(1 - 0.999**count)
    return value - rate * mean / (jnp.sqrt(square) * scale + 1e-8), mean, square


class Training:
    """A whole step, with the parameters and Adam's state updated in place."""

    compiled: ClassVar[dict[tuple[Forward, str], Any]] = {}

    def __init__(self, forward: Forward, inputs: Arrays, way: str) -> None:
        self.data = jax.device_put({n: inputs.pop(n) for n in ("x", "labels") if n in inputs})
        names = list(inputs)
        values = [jnp.array(x.transpose(own_axes(name, x.ndim))) for name, x in inputs.items()]
        unravel = None
        if way.endswith("one_buffer"):  # each buffer adds to the cost of a call
            flat, unravel = ravel_pytree(values)
            values = [flat]
        self.by_name = by_name = lambda own: dict(zip(names, unravel(*own) if unravel else own))

        def loss_of(own: list[Any], data: Arrays) -> Any:
            return loss(forward(by_name(own), data, way), data)

        def step(state: Any, data: Arrays) -> Any:
            own, means, squares, count, _ = state
            value, gradients = jax.value_and_grad(loss_of)(own, data)
            updated = (adam(*each, count + 1) for each in zip(own, means, squares, gradients))
            return *map(list, zip(*updated)), count + 1, value

        self.step = self.compiled.setdefault(
            (forward, way), jax.jit(step, donate_argnums=0, keep_unused=True)
        )
        means, squares = ([jnp.zeros_like(x) for x in values] for _ in range(2))
        self.state = values, means, squares, jnp.zeros(()), jnp.zeros(())

    def run(self) -> None:
        self.state = self.step(self.state, self.data)
        self.state[-1].block_until_ready()

    def results(self) -> Arrays:
        results, losses = {}, []
        for _ in range(CHECKED_STEPS):
            self.run()
            losses.append(float(self.state[-1]))
            if len(losses) == 1:  # Adam's mean is now a tenth of the gradient
                for name, mean in self.by_name(self.state[1]).items():
                    axes = np.argsort(own_axes(name, mean.ndim))
                    results[f"grad.{name}"] = 10 * np.array(mean).transpose(axes)
        return results | {"losses": np.array(losses, np.float32)}


class Transforms:
    def __init__(self, inputs: Arrays) -> None:
        def both(signals: Arrays, seeds: Arrays) -> Arrays:
            results = {}
            for name, x in signals.items():
                results[name], pull = jax.vjp(jnp.fft.rfft, x)
                results[f"grad.{name}"] = pull(seeds[name])[0]
            return results

        # JAX's cotangent is the conjugate.
        seeds = {name: inputs[f"{name}.real"] - 1j * inputs[f"{name}.imag"] for name in "ab"}
        self.arguments = jax.device_put(({name: inputs[name] for name in "ab"}, seeds))
        self.step = jax.jit(both)

    def run(self) -> None:
        jax.block_until_ready(self.step(*self.arguments))

    def results(self) -> Arrays:
        results = {name: np.array(x) for name, x in self.step(*self.arguments).items()}
        for name in "ab":
            z = results.pop(name)
            results |= {f"{name}.real": z.real.copy(), f"{name}.imag": z.imag.copy()}
        return results


def pair_loss(centres: Any, contexts: Any) -> Any:
    return jax.nn.softplus(-np.array([1, -1, -1, -1, -1, -1]) * (centres * contexts).sum(-1)).sum()


@functools.partial(jax.jit, donate_argnums=0)
def table_step(tables: list[Any], ids: list[Any]) -> tuple[list[Any], Any]:
    rows = [table[own] for table, own in zip(tables, ids)]
    value, gradients = jax.value_and_grad(pair_loss, (0, 1))(*rows)
    return [t.at[own].add(-0.025 * g) for t, own, g in zip(tables, ids, gradients)], value


class Table:
    """A step of word2vec. JAX has no sparse gradients, so the rows are stepped by hand."""

    def __init__(self, inputs: Arrays) -> None:
        self.tables = [jnp.array(inputs[name]) for name in ("centres", "contexts")]
        self.ids = jax.device_put([inputs["x"], inputs["labels"]])

    def run(self) -> None:
        self.tables, self.loss = table_step(self.tables, self.ids)
        self.loss.block_until_ready()

    def results(self) -> Arrays:
        losses = []
        for _ in range(CHECKED_STEPS):
            self.run()
            losses.append(float(self.loss))
        return {"losses": np.array(losses, np.float32), "rows": self.tables[0][self.ids[0]]}


BUFFERS = ["donated", "fresh_buffers"]
ROWS: dict[str, tuple[Forward, list[str]]] = {
    "tape/chain": (chain, ["loop", "unrolled"]),
    "bcast/bias": (add, BUFFERS),
    "bcast/column": (multiply, BUFFERS),
    "bcast/channel": (multiply, BUFFERS),
    "bcast/outer": (multiply, BUFFERS),
    "bcast/narrow": (multiply, BUFFERS),
    "bcast/interleaved": (multiply, BUFFERS),
    "bcast/expand": (dense_expand, BUFFERS),
    "seq/expand": (ragged_expand, BUFFERS),
    "seq/attention": (ragged_attention, BUFFERS),
    "fuse/block": (block, BUFFERS),
    "grad/samples": (one_layer, BUFFERS),
    "train/heat": (heat, ["in_place", "padded"]),
    "train/tiny": (tiny, ["plain", "one_buffer"]),
    "train/pinn": (pinn, ["grad", "grad_one_buffer", "jvp", "jvp_one_buffer"]),
    "train/fno": (fno, ["plain"]),
    "train/mlp": (mlp, ["plain"]),
    "train/cnn": (cnn, ["reduce_window", "reshaped_max"]),
    "train/lstm": (lstm, ["scan", "unrolled"]),
    "train/gpt": (gpt, ["dot_product_attention", "plain"]),
}


def load(row: str, inputs: Arrays, way: str) -> Workload:
    if row == "train/table":
        return Table(inputs)
    if row == "fft/batch":
        return Transforms(inputs)
    forward = ROWS[row][0]
    if row.startswith("grad/"):
        return Samples(forward, inputs, way)
    return (Gradients if "seed" in inputs else Training)(forward, inputs, way)


if __name__ == "__main__":
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # the caller waits in any case
    jax.config.update("jax_default_matmul_precision", "highest")  # float32, on a GPU too
    device = jax.devices()[0]
    place = "" if device.platform == "cpu" else f" on {device.device_kind}"
    serve(
        f"JAX {jax.__version__}{place}",
        lambda row: ROWS[row][1] if row in ROWS else ["plain"],
        load,
    )
