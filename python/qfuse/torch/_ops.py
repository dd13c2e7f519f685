"""The operators that autograd and torch.compile see.

A weight is its parts, and its type as JSON. Floats [E, N, K] are one part and an empty type.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, float32
from torch._C import _is_any_autocast_enabled, _is_tracing, _len_torch_dispatch_stack
from torch.compiler import is_compiling

from .. import _core
from . import _gradients
from ._weights import dense

# What Inductor's own code allocates with. It takes a third of new_empty's time.
_empty_on_current_gpu = torch._C._dynamo.guards._empty_strided_cuda
_current_gpu = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)

_library = torch.library.Library("qfuse", "DEF")
_library.define(
    "matmul(Tensor x, Tensor[] parts, Tensor? bias, Tensor? ends, str weight_type) -> Tensor"
)
_library.define("dequantize(Tensor[] parts, str weight_type, ScalarType dtype) -> Tensor")


@functools.cache
def _shape_of(weight_type: str) -> tuple[int, ...]:
    return tuple(_core.WeightType.from_json(weight_type).shape)


@functools.cache
def _matmul(
    weight_type: str | tuple[int, ...], dtype: torch.dtype, bias_dtype: torch.dtype | None
) -> tuple[_core.Function, int]:
    """Takes x, the parts, the bias and the ends if there are any, and y. Also gives N."""
    shape = _shape_of(weight_type) if isinstance(weight_type, str) else weight_type
    fusion = _core.Fusion()
    x = fusion.input("x", dtype, ["m", shape[-1]])
    weight = (
        fusion.input("weight", _core.WeightType.from_json(weight_type))
        if isinstance(weight_type, str)
        else fusion.input("weight", dtype, shape)
    )
    bias = fusion.input("bias", bias_dtype, shape[:-1]) if bias_dtype else None
    if len(shape) == 3:
        ends = fusion.input("ends", "i32", shape[:1])
        y = _core.grouped_matmul(x, weight, ends, bias, convention="pytorch")
    elif bias is None:
        y = _core.matmul(x, weight)
    else:
        y = _core.cast(_core.matmul(x, weight, "f32") + bias, dtype)
    fusion.output("y", y)
    return _core.Function(fusion), shape[-2]


@functools.cache
def _dequantize(weight_type: str, dtype: torch.dtype) -> _core.Function:
    fusion = _core.Fusion()
    weight = fusion.input("weight", _core.WeightType.from_json(weight_type))
    fusion.output("floats", _core.dequantize(weight, dtype))
    return _core.Function(fusion)


@functools.lru_cache(4096)
def _prepared(
    weight_type: str | tuple[int, ...],
    dtype: torch.dtype,
    bias_dtype: torch.dtype | None,
    x_shape: torch.Size,
) -> tuple[_core.Function, tuple[tuple[int, ...], tuple[int, ...], torch.dtype]]:
    """The function, and the shape, strides and dtype of y."""
    function, n = _matmul(weight_type, dtype, bias_dtype)
    shape = (*x_shape[:-1], n)
    return function, (shape, tuple(math.prod(shape[i + 1 :]) for i in range(len(shape))), dtype)


def _launch(
    x: Tensor,
    parts: Iterable[Tensor],
    bias: Tensor | None,
    ends: Tensor | None,
    weight_type: str | tuple[int, ...],
) -> Tensor:
    bias_dtype = None if bias is None else bias.dtype
    function, y_type = _prepared(weight_type, x.dtype, bias_dtype, x.shape)
    on_current_gpu = x.is_cuda and x.get_device() == _current_gpu()
    y = _empty_on_current_gpu(*y_type) if on_current_gpu else x.new_empty(y_type[0])
    if bias is not None:
        parts = (*parts, dense(bias))
    if ends is not None:
        parts = (*parts, ends.contiguous())
    function(dense(x), *parts, y)
    return y


def _run_matmul(
    x: Tensor, parts: Sequence[Tensor], bias: Tensor | None, ends: Tensor | None, weight_type: str
) -> Tensor:
    return _launch(x, map(dense, parts), bias, ends, weight_type or tuple(parts[0].shape))


def _fake_matmul(
    x: Tensor, parts: Sequence[Tensor], bias: Tensor | None, ends: Tensor | None, weight_type: str
) -> Tensor:
    n = (_shape_of(weight_type) if weight_type else parts[0].shape)[-2]
    return x.new_empty((*x.shape[:-1], n))


def _fake_dequantize(parts: Sequence[Tensor], weight_type: str, dtype: torch.dtype) -> Tensor:
    return parts[0].new_empty(_shape_of(weight_type), dtype=dtype)


def _run_dequantize(parts: Sequence[Tensor], weight_type: str, dtype: torch.dtype) -> Tensor:
    floats = _fake_dequantize(parts, weight_type, dtype)
    _dequantize(weight_type, dtype)(*map(dense, parts), floats)
    return floats


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, parts, _, ends, ctx.weight_type = inputs
    ctx.save_for_backward(ends, *parts)


def _backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    ends, *parts = ctx.saved_tensors
    grad_x = grad_bias = None
    if ctx.needs_input_grad[0]:
        floats = dequantize(parts, ctx.weight_type, grad.dtype) if ctx.weight_type else parts[0]
        grad_x = _gradients.of_input(grad, floats, ends)
    if ctx.needs_input_grad[2]:
        grad_bias = _gradients.of_bias(grad, ends)
    return grad_x, [None] * len(parts), grad_bias, None, None


_library.impl("matmul", _run_matmul, "CompositeExplicitAutograd")
_library.impl("dequantize", _run_dequantize, "CompositeExplicitAutograd")
torch.library.register_fake("qfuse::matmul", _fake_matmul, lib=_library)
torch.library.register_fake("qfuse::dequantize", _fake_dequantize, lib=_library)
torch.library.register_autograd("qfuse::matmul", _backward, setup_context=_save, lib=_library)


class _EagerMatmul(torch.autograd.Function):
    """The operator and its gradient, without the dispatcher."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        y = _launch(*inputs)
        _save(ctx, inputs, y)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        grad_x, _, grad_bias, _, _ = _backward(ctx, grad)
        return grad_x, None, grad_bias, None, None


def _is_watched(tensor: Tensor) -> bool:
    """If not, a call goes round the dispatcher, which takes longer than the launch."""
    return (
        is_compiling()
        or type(tensor) is not Tensor
        or tensor.is_meta
        or _len_torch_dispatch_stack()
        or _is_tracing()
    )


def dequantize(parts: Sequence[Tensor], weight_type: str, dtype: torch.dtype) -> Tensor:
    run = torch.ops.qfuse.dequantize if _is_watched(parts[0]) else _run_dequantize
    return run(parts, weight_type, dtype)


def matmul(
    x: Tensor,
    parts: Iterable[Tensor],
    bias: Tensor | None,
    ends: Tensor | None,
    weight_type: str,
    narrow_dtype: torch.dtype,
) -> Tensor:
    """Without autocast, an f32 x is multiplied as `narrow_dtype`."""
    if _is_any_autocast_enabled() and torch.is_autocast_enabled(x.device.type):
        x = x.to(torch.get_autocast_dtype(x.device.type))
    elif narrow_dtype is not float32 and x.dtype is float32:
        return matmul(x.to(narrow_dtype), parts, bias, ends, weight_type, narrow_dtype).float()
    if _is_watched(x):
        return torch.ops.qfuse.matmul(x, list(parts), bias, ends, weight_type)
    if (x.requires_grad or (bias is not None and bias.requires_grad)) and torch.is_grad_enabled():
        return _EagerMatmul.apply(x, parts, bias, ends, weight_type)
    return _launch(x, parts, bias, ends, weight_type)
