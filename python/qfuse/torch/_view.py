"""What a quantized layer shows as its `weight`."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .. import _core

_READ_ONLY = "a quantized weight cannot be written; call qfuse.torch.dequantize_model first"


class WeightView(torch.Tensor):
    """Has the floats' shape, dtype and device, and no memory. An op on it dequantizes."""

    read: Callable[[], torch.Tensor]
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def over(
        read: Callable[[], torch.Tensor], shape: list[int], dtype: torch.dtype, device: torch.device
    ) -> "WeightView":
        view: WeightView = torch.Tensor._make_wrapper_subclass(
            WeightView, shape, dtype=dtype, device=device
        )
        view.read = read
        return view

    @classmethod
    def __torch_dispatch__(
        cls, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        arguments = op._schema.arguments
        given = dict(zip((argument.name for argument in arguments), args, strict=False)) | (
            kwargs or {}
        )
        for argument in arguments:
            written = argument.alias_info is not None and argument.alias_info.is_write
            if written and isinstance(given.get(argument.name), cls):
                raise _core.Error(_READ_ONLY)
        args, kwargs = tree_map_only(cls, lambda view: view.read(), (args, kwargs or {}))
        return op(*args, **kwargs)

    @property
    def data(self) -> torch.Tensor:
        return self

    @data.setter
    def data(self, _: torch.Tensor) -> None:
        raise _core.Error(_READ_ONLY)

    def __repr__(self) -> str:
        return f"WeightView({self.read()})"
