"""Tensor parallelism: each process holds one slice of a layer."""

from typing import Any, Literal

import torch
import torch.distributed as dist
from torch import Tensor, nn

from .. import _core
from ._layers import Linear


def _summed(x: Tensor, group: Any) -> Tensor:
    total = x.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total, group=group)
    return total


def _joined(x: Tensor, group: Any) -> Tensor:
    parts = [x.new_empty(x.shape) for _ in range(dist.get_world_size(group))]
    dist.all_gather(parts, x.contiguous(), group=group)
    return torch.cat(parts, -1)


def _own_part(x: Tensor, group: Any) -> Tensor:
    return x.chunk(dist.get_world_size(group), -1)[dist.get_rank(group)]


def _same(x: Tensor, group: Any) -> Tensor:
    return x


class _Exchange(torch.autograd.Function):
    """One step on the way forward, and its counterpart for the gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, group: Any, forward: Any, backward: Any) -> Tensor:
        ctx.group, ctx.step = group, backward
        # Dynamo in PyTorch 2.11 gives a gradient of zero if the result is an earlier tensor again.
        y = forward(x, group)
        return y.clone() if torch.compiler.is_compiling() else y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.step(grad, ctx.group), None, None, None


class ParallelLinear(nn.Module):
    """This process's share of `layer`, along its outputs (n) or its inputs (k).

    With `sliced`, the output of an n layer, or the input of a k layer, is only this process's part.
    A pair of those needs one exchange.
    """

    def __init__(
        self,
        layer: Linear,
        axis: Literal["n", "k"],
        group: dist.ProcessGroup | None = None,
        sliced: bool = False,
    ) -> None:
        super().__init__()
        size = layer.out_features if axis == "n" else layer.in_features
        processes, rank = dist.get_world_size(group), dist.get_rank(group)
        if size % processes:
            raise _core.Error(f"{axis} = {size} cannot be shared evenly by {processes} processes")
        share = size // processes
        self.layer = layer.slice(axis, rank * share, (rank + 1) * share)
        self.axis, self.group, self.sliced = axis, group, sliced
        # After the sum, so that all processes have the same parameters.
        self.bias = layer.bias if axis == "k" else None
        if axis == "k":
            self.layer.bias = None

    def forward(self, x: Tensor) -> Tensor:
        group = dist.group.WORLD if self.group is None else self.group
        if self.axis == "n":
            y = self.layer(_Exchange.apply(x, group, _same, _summed))
            return y if self.sliced else _Exchange.apply(y, group, _joined, _own_part)
        if not self.sliced:
            x = _Exchange.apply(x, group, _own_part, _joined)
        y = _Exchange.apply(self.layer(x), group, _summed, _same)
        return y if self.bias is None else y + self.bias.to(y.dtype)
