"""Quantized weights whose parts are PyTorch's tensors."""

import functools
from typing import NamedTuple

import torch

from .. import _core

DTYPES = {
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "f32": torch.float32,
    "i32": torch.int32,
    "u8": torch.uint8,
}


class TorchWeight(NamedTuple):
    """Like qfuse.Weight, on any device."""

    type: _core.WeightType
    parts: dict[str, torch.Tensor]


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor as kernels need it: row-major, and aligned to 16 bytes."""
    if tensor.is_contiguous() and not tensor.data_ptr() % 16:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def as_format(format: _core.Format | str) -> _core.Format:
    return _core.Format(format) if isinstance(format, str) else format


def from_host(tensor: _core.HostTensor) -> torch.Tensor:
    # A copy, because memory from DLPack cannot be resized or shared between processes.
    return torch.from_dlpack(tensor).clone()


def on_torch(weight: _core.Weight | TorchWeight) -> TorchWeight:
    if isinstance(weight, TorchWeight):
        return weight
    return TorchWeight(weight.type, {name: from_host(part) for name, part in weight.parts.items()})


@functools.cache
def _quantizer(weight_type: _core.WeightType) -> _core.Function:
    fusion = _core.Fusion()
    floats = fusion.input("input", weight_type.dtype, weight_type.shape)
    fusion.output("", _core.quantize(floats, weight_type.format))
    return _core.Function(fusion)


def require_finite(name: str, floats: torch.Tensor) -> None:
    if floats.is_meta:
        raise _core.Error(f"'{name}' is on the meta device, so it has no values")
    if not torch.stack(floats.detach().aminmax()).isfinite().all():
        raise _core.Error(f"'{name}' holds NaN or Inf")


def quantize(floats: torch.Tensor, format: _core.Format | str = "nf4") -> TorchWeight:
    """Quantizes [N, K] or [E, N, K] on the device where it is."""
    require_finite("weight", floats)
    return quantize_finite(floats, format)


def quantize_finite(floats: torch.Tensor, format: _core.Format | str) -> TorchWeight:
    """For floats that require_finite has seen."""
    weight_type = _core.WeightType(as_format(format), floats.shape, floats.dtype)
    function = _quantizer(weight_type)
    parts = {
        part.name: floats.new_empty(part.shape, dtype=DTYPES[part.dtype])
        for part in function.outputs()
    }
    function(dense(floats.detach()), *parts.values())
    if floats.dim() == 3 and "global_scale" in parts:
        parts["global_scale"] = parts["global_scale"].repeat(len(floats))
    return TorchWeight(weight_type, parts)
