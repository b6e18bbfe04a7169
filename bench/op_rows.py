"""PyTorch's side of op_rows.cpp."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, distributions
from torch.nn import functional

Shape = tuple[int, ...]
TABLE, IMAGES = (256, 512), (16, 16, 32, 32)


def op(call: Callable[..., Tensor], *shapes: Shape) -> Callable[[], object]:
    variables = [torch.empty(shape).uniform_(0.05, 0.95).requires_grad_() for shape in shapes]
    if not variables:
        return call
    seed = torch.randn_like(call(*variables))
    return lambda: torch.autograd.grad(call(*variables), variables, seed)


def put(x: Tensor, places: Tensor | tuple[slice, ...], values: Tensor | float) -> Tensor:
    y = x.clone()
    y[places] = values
    return y


def segment_softmax(x: Tensor, ids: Tensor, count: int) -> Tensor:
    empty, spread = x.new_zeros(count, x.size(1)), ids[:, None].expand_as(x)
    peaks = empty.scatter_reduce(0, spread, x.detach(), "amax", include_self=False)
    weights = (x - peaks.index_select(0, ids)).exp()
    return weights / empty.index_add(0, ids, weights).index_select(0, ids)


def used(p: distributions.Distribution) -> Tensor:
    total: Tensor = p.log_prob(p.rsample() if p.has_rsample else p.sample()) + p.entropy()
    return total


def op_rows() -> dict[str, Callable[[], object]]:
    rows, pairs, few = (torch.randint(256, (count,)) for count in (256, 4096, 64))
    numbers, bits = torch.randint(1000, TABLE), torch.randint(2, TABLE)
    many, counts = torch.randint(1000, (100_000,)), torch.randint(5, (256,))
    labels, segments = torch.randint(1, 30, (32, 20)), torch.randint(2000, (20_000,))
    resized = functional.interpolate
    formulas = ("log2", "log10", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "atanh")
    return {
        "x[mask]": op(lambda x: x[x > 0.5], TABLE),
        "x[ids]": op(lambda x: x[rows], TABLE),
        "x[ids,ids]": op(lambda x: x[pairs, pairs], TABLE),
        "put_mask": op(lambda x: put(x, x > 0.5, 0), TABLE),
        "put_ids": op(lambda x: put(x, few, x[0]), TABLE),
        "put_slice": op(lambda x, v: put(x, (slice(None), slice(128)), v), TABLE, (256, 128)),
        "floor_divide": op(lambda: numbers // 7),
        "remainder": op(torch.remainder, TABLE, TABLE),
        "clamp_min": op(torch.clamp_min, TABLE, TABLE),
        "lerp": op(lambda a, b: a.lerp(b, 0.3), TABLE, TABLE),
        "logaddexp": op(torch.logaddexp, TABLE, TABLE),
        "xlogy": op(torch.xlogy, TABLE, TABLE),
        "prelu": op(torch.prelu, IMAGES, (16,)),
        "nan_to_num": op(torch.nan_to_num, TABLE),
        **{name: op(getattr(torch, name), TABLE) for name in formulas},
        "acosh": op(lambda x: torch.acosh(1 + x), TABLE),
        "log_sigmoid": op(functional.logsigmoid, TABLE),
        "gelu_tanh": op(partial(functional.gelu, approximate="tanh"), TABLE),
        "hardsigmoid": op(functional.hardsigmoid, TABLE),
        "hardswish": op(functional.hardswish, TABLE),
        "cumprod": op(lambda x: x.cumprod(1), (4096, 32)),
        "roll": op(lambda x: x.roll(3, 1), TABLE),
        "diag": op(torch.diag, (256,)),
        "outer": op(torch.outer, (256,), (512,)),
        "repeat_interleave": op(lambda x: x.repeat_interleave(3, 0), TABLE),
        "repeat_counts": op(lambda x: x.repeat_interleave(counts, 0), TABLE),
        "nonzero": op(bits.nonzero),
        "bincount": op(many.bincount),
        "unique": op(lambda: many.unique(return_inverse=True, return_counts=True)[0]),
        "searchsorted": op(lambda: torch.searchsorted(torch.arange(1000), numbers)),
        "quantile": op(lambda x: x.quantile(0.3, 1), TABLE),
        "p_norm": op(lambda x: x.norm(3, 1), TABLE),
        "normalize": op(functional.normalize, TABLE),
        "cosine_similarity": op(functional.cosine_similarity, TABLE, TABLE),
        "cdist": op(torch.cdist, (256, 64), (512, 64)),
        "svd": op(lambda x: torch.linalg.svd(x, full_matrices=False).S, (64, 64)),
        "qr": op(lambda x: torch.linalg.qr(x).Q, (64, 64)),
        "eigh": op(lambda x: torch.linalg.eigh(x).eigenvalues, (64, 64)),
        **{
            mode: op(partial(resized, size=64, mode=mode), IMAGES)
            for mode in ("nearest", "bilinear", "bicubic")
        },
        "antialias": op(partial(resized, size=12, mode="bilinear", antialias=True), IMAGES),
        "pad_reflect": op(lambda x: functional.pad(x, (2, 2, 0, 0), mode="reflect"), IMAGES),
        "grid_sample": op(
            partial(functional.grid_sample, align_corners=False), IMAGES, (16, 32, 32, 2)
        ),
        "pixel_shuffle": op(lambda x: functional.pixel_shuffle(x, 2), IMAGES),
        "dropout2d": op(functional.dropout2d, IMAGES),
        "conv_transpose1d": op(
            partial(functional.conv_transpose1d, stride=2), (16, 32, 128), (32, 32, 4)
        ),
        "binary_cross_entropy": op(functional.binary_cross_entropy, TABLE, TABLE),
        "smooth_l1_loss": op(functional.smooth_l1_loss, TABLE, TABLE),
        "ctc_loss": op(
            lambda x: functional.ctc_loss(x.log_softmax(2), labels, [100] * 32, [20] * 32),
            (100, 32, 30),
        ),
        "segment_softmax": op(lambda x: segment_softmax(x, segments, 2000), (20_000, 4)),
        "categorical": op(lambda x: used(distributions.Categorical(logits=x)), (256, 16)),
        "bernoulli": op(lambda x: used(distributions.Bernoulli(logits=x)), (256, 16)),
        "normal": op(lambda m, s: used(distributions.Normal(m, s)), (256, 16), (256, 16)),
    }
