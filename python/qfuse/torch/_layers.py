"""Layers with a frozen, quantized weight."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from .. import _core
from . import _ops
from ._view import WeightView
from ._weights import DTYPES, TorchWeight, dense, on_torch

_TYPE_KEY = "qfuse_weight_type"
_Layer = TypeVar("_Layer", bound="QuantizedLayer")


class QuantizedLayer(nn.Module):
    """The weight's parts are its buffers. `dtype` is what it narrows f32 inputs to."""

    _dimensions: int

    def __init__(self, weight: _core.Weight | TorchWeight, bias: Tensor | None = None) -> None:
        nn.Module.__init__(self)
        weight_type, parts = on_torch(weight)
        if len(weight_type.shape) != self._dimensions:
            raise _core.Error(
                f"this layer's weight needs {self._dimensions} dimensions, not {weight_type.shape}"
            )
        self._type = weight_type.to_json()
        self.out_features, self.in_features = weight_type.shape[-2:]
        self.dtype = DTYPES[weight_type.dtype]
        for part in weight_type.parts():
            self.register_buffer(part.name, dense(parts[part.name]))
        if bias is not None and not isinstance(bias, nn.Parameter):
            bias = nn.Parameter(bias.detach(), requires_grad=False)
        self.register_parameter("bias", bias)

    @property
    def weight_type(self) -> _core.WeightType:
        return _core.WeightType.from_json(self._type)

    @property
    def weight(self) -> Tensor:
        """A read-only stand-in for the floats."""
        if torch.compiler.is_compiling():
            return self.dequantize()
        return WeightView.over(
            self.dequantize, self.weight_type.shape, self.dtype, self.packed.device
        )

    @weight.setter
    def weight(self, weight: Tensor) -> None:
        # PEFT gives a layer its own weight back when it takes an adapter off.
        if not (isinstance(weight, WeightView) and weight.read == self.dequantize):
            self.weight.data = weight

    def dequantize(self, dtype: torch.dtype | None = None) -> Tensor:
        return _ops.dequantize([*self._buffers.values()], self._type, dtype or self.dtype)

    def host_weight(self) -> _core.Weight:
        return _core.Weight(
            self.weight_type, {name: part.cpu() for name, part in self._buffers.items()}
        )

    def slice(self: _Layer, axis: Literal["n", "k"], begin: int, end: int) -> _Layer:
        """The layer of these outputs (n) or inputs (k). Along k, the first slice has the bias."""
        bias = self.bias if axis == "n" or begin == 0 else None
        if bias is not None:
            values = bias[..., begin:end] if axis == "n" else bias
            bias = nn.Parameter(values.detach().clone(), bias.requires_grad)
        layer = type(self)(self.host_weight().slice(axis, begin, end), bias)
        layer.dtype = self.dtype
        layer.to(self.packed.device)
        return layer

    def _apply(self: _Layer, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> _Layer:
        # Casting the scales would change the weight, so the parts only move.
        parts = dict(self._buffers)
        self.dtype = fn(self.packed.new_empty(0, dtype=self.dtype)).dtype
        super()._apply(fn, recurse)
        for name, part in parts.items():
            if self._buffers[name].dtype != part.dtype:
                self._buffers[name] = part.to(self._buffers[name].device)
        return self

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[prefix + _TYPE_KEY] = torch.tensor(
            list(self._type.encode()), dtype=torch.uint8, device="cpu"
        )

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # NF4 and FP4, for one, have parts of the same shapes.
        if prefix + _TYPE_KEY in state:
            saved = _core.WeightType.from_json(
                bytes(state.pop(prefix + _TYPE_KEY).tolist()).decode()
            )
            if saved != self.weight_type:
                raise _core.Error(f"'{prefix}weight' was saved as {saved}, but is {self._type}")
        super()._load_from_state_dict(state, prefix, *rest)

    def extra_repr(self) -> str:
        return f"{self.weight_type.format}{self.weight_type.shape}, bias={self.bias is not None}"


class Linear(QuantizedLayer, nn.Linear):
    """y = x W^T + bias. It is an nn.Linear, so that PEFT and others treat it as one."""

    _dimensions = 2

    def forward(self, x: Tensor) -> Tensor:
        # self.bias alone would take a tenth of the call.
        try:
            bias = self._parameters["bias"]
        except KeyError:  # FSDP and parametrizations move it
            bias = self.bias
        return _ops.matmul(x, self._buffers.values(), bias, None, self._type, self.dtype)

    def reset_parameters(self) -> None:
        """A quantized weight stays as it is."""


class GroupedLinear(QuantizedLayer):
    """Experts [E, N, K], with a bias [E, N] or none."""

    _dimensions = 3

    def forward(self, x: Tensor, ends: Tensor, bias: Tensor | None = None) -> Tensor:
        """x [M, K] is sorted by expert, and int32 `ends` [E] has the row at which each ends."""
        bias = self.bias if bias is None else bias
        return _ops.matmul(x, self._buffers.values(), bias, ends, self._type, self.dtype)
