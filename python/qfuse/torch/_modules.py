"""Which modules a quantized layer can stand for, and how it takes their place."""

from collections.abc import Sequence
from typing import TypeVar

from torch import Tensor, nn

from .. import _core
from . import _experts
from ._layers import Linear
from ._weights import TorchWeight

Model = TypeVar("Model", bound=nn.Module)


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    """The floats that a quantized layer could stand for, as [..., N, K]."""
    # Another forward may do anything.
    is_plain = isinstance(module, nn.Linear) and type(module).forward is nn.Linear.forward
    if is_plain or type(module).__name__ == "FalconLinear":
        return {"weight": module.weight}
    if type(module).__name__ == "Conv1D":
        return {"weight": module.weight.T}
    if _experts.is_experts(module) and isinstance(module.down_proj, Tensor):
        return {name: _experts.floats_of(module, name) for name in _experts.STACKS}
    return {}


def replace(model: nn.Module, path: str, layer: nn.Module) -> None:
    if not path:
        raise _core.Error("a single layer cannot be changed in place; use qfuse.torch.Linear")
    model.set_submodule(path, layer.train(model.get_submodule(path).training))


def forget_other_quantizer(model: nn.Module) -> None:
    # Or transformers would save the model under another tool's name.
    for module in model.modules():
        for name in ("hf_quantizer", "quantization_method"):
            vars(module).pop(name, None)
        if hasattr(getattr(module, "config", None), "quantization_config"):
            del module.config.quantization_config


def install(model: nn.Module, path: str, weights: Sequence[_core.Weight | TorchWeight]) -> None:
    """With one weight for each of weights_of."""
    module = model.get_submodule(path)
    if _experts.is_experts(module):
        _experts.install(module, weights)
    else:
        replace(model, path, Linear(weights[0], module.bias))
