"""The stacked experts of transformers 5, on grouped matmuls."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .. import _core
from ._layers import GroupedLinear
from ._weights import TorchWeight

STACKS = ("gate_up_proj", "down_proj")


def is_experts(module: nn.Module) -> bool:
    return hasattr(module, "_apply_gate") and all(hasattr(module, name) for name in STACKS)


def floats_of(module: nn.Module, name: str) -> Tensor:
    """As [E, N, K]."""
    stack = getattr(module, name)
    return stack.mT if module.is_transposed else stack


def _forward(
    module: nn.Module, hidden: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    experts, order = top_k_index.flatten().sort()
    numbers = torch.arange(module.num_experts, device=experts.device)
    ends = torch.searchsorted(experts, numbers, right=True, out_int32=True)
    x = hidden[order // top_k_index.shape[-1]]
    x = module._apply_gate(module.gate_up_proj(x, ends, getattr(module, "gate_up_proj_bias", None)))
    y = module.down_proj(x, ends, getattr(module, "down_proj_bias", None))
    y = y[order.argsort()].unflatten(0, top_k_index.shape) * top_k_weights[..., None]
    return y.sum(1).to(hidden.dtype)


def install(module: nn.Module, weights: Sequence[_core.Weight | TorchWeight]) -> None:
    for name, weight in zip(STACKS, weights, strict=True):
        delattr(module, name)
        setattr(module, name, GroupedLinear(weight))
    module.forward = functools.partial(_forward, module)


def uninstall(module: nn.Module) -> None:
    for name in STACKS:
        floats = getattr(module, name).dequantize()
        delattr(module, name)
        setattr(
            module,
            name,
            nn.Parameter((floats.mT if module.is_transposed else floats).contiguous(), False),
        )
    del module.forward
