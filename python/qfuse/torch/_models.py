"""Whole models: to quantized layers, and back. Each call changes its model in place."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from .. import _core
from . import _bitsandbytes, _experts
from ._layers import GroupedLinear, Linear
from ._weights import as_format, from_host, quantize, require_finite

_Model = TypeVar("_Model", bound=nn.Module)

# Checkpoints have these for engines that quantize activations, or from older versions of a model.
_UNUSED = ("input_scale", "input_global_scale", "k_scale", "v_scale", "inv_freq", "attn.bias")


def _weights_of(module: nn.Module) -> dict[str, Tensor]:
    """The floats that a quantized layer could stand for, as [..., N, K]."""
    # A subclass may do anything in its forward.
    if type(module) is nn.Linear:
        return {"weight": module.weight}
    if type(module).__name__ == "Conv1D":
        return {"weight": module.weight.T}
    if _experts.is_experts(module) and isinstance(module.down_proj, Tensor):
        return {name: _experts.floats_of(module, name) for name in _experts.STACKS}
    return {}


def _replace(model: nn.Module, path: str, layer: nn.Module) -> None:
    if not path:
        raise _core.Error("a single layer cannot be changed in place; use qfuse.torch.Linear")
    model.set_submodule(path, layer.train(model.get_submodule(path).training))


def _forget_other_quantizer(model: nn.Module) -> None:
    # Or transformers would save the model under another tool's name.
    for module in model.modules():
        for name in ("hf_quantizer", "quantization_method"):
            vars(module).pop(name, None)
        if hasattr(getattr(module, "config", None), "quantization_config"):
            del module.config.quantization_config


def _take_over(model: nn.Module, paths: list[str]) -> None:
    layers = {path: _bitsandbytes.taken_over(path, model.get_submodule(path)) for path in paths}
    for path, layer in layers.items():
        _replace(model, path, layer)
    _forget_other_quantizer(model)


def _choose(
    model: nn.Module, format: _core.Format, include: Sequence[str], exclude: Sequence[str]
) -> list[str]:
    """The paths of the modules to quantize. Nothing has changed if this refuses one."""
    owners = Counter(id(p) for _, p in model.named_parameters(remove_duplicate=False))
    weights = {
        (path, f"{path}.{name}"): floats
        for path, module in model.named_modules()
        for name, floats in _weights_of(module).items()
    }
    shapes = {name: parameter.shape for name, parameter in model.named_parameters()}
    shapes |= {name: floats.shape for (_, name), floats in weights.items()}
    reasons = _core._select_weights(
        {k: v for k, v in shapes.items() if v}, format, include, exclude
    )
    left = {path for path, name in weights if reasons[name]}
    # A copy of a tied weight would take more memory, not less.
    left |= {p for (p, _), floats in weights.items() if owners[id(floats)] > 1 and not include}
    unfit = [name for _, name in weights if (reasons[name] or "").startswith("K ")]
    if unfit:
        warnings.warn(
            f"{len(unfit)} weights stay in floats, such as {unfit[0]}: {reasons[unfit[0]]}",
            stacklevel=3,
        )
    for (path, name), floats in weights.items():
        if path not in left:
            require_finite(name, floats)
    return list(dict.fromkeys(path for path, _ in weights if path not in left))


def convert(
    model: _Model,
    format: _core.Format | str = "nf4",
    *,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    device: torch.device | str | None = None,
) -> _Model:
    """Quantizes the linear layers and experts, but no embedding, router or output head.

    With `device`, each goes there first, and the rest of the model afterwards. If the model has
    4-bit layers of bitsandbytes, it takes over just those, in the format that they have.
    """
    foreign = [path for path, module in model.named_modules() if _bitsandbytes.is_4bit(module)]
    if foreign:
        _take_over(model, foreign)
    for path in [] if foreign else _choose(model, as_format(format), include, exclude):
        module = model.get_submodule(path)
        weights = [quantize(floats.to(device), format) for floats in _weights_of(module).values()]
        if _experts.is_experts(module):
            _experts.install(module, weights)
        else:
            _replace(model, path, Linear(weights[0], module.bias))
    if device is not None:
        model.to(device)
    return model


def load_checkpoint(model: _Model, path: str | os.PathLike[str]) -> _Model:
    """Fills a model, whose parameters may be on the meta device, from a quantized checkpoint."""
    checkpoint = _core.Checkpoint(path)
    types = checkpoint.weights()
    places: dict[str, list[str]] = {}
    for place, module in model.named_modules():
        for name, floats in _weights_of(module).items():
            key = next(
                (k for k in (f"{place}.{name}", f"{place}.{name}.weight") if k in types), None
            )
            if key is None:
                continue
            if (shape := types.pop(key).shape) != list(floats.shape):
                raise _core.Error(f"'{key}' is {shape}, but the model has {list(floats.shape)}")
            places.setdefault(place, []).append(key)

    expected = model.state_dict().keys()
    # AutoGPTQ gives every layer a bias, of zeros where the model has none.
    unknown = [
        name
        for name in checkpoint.tensors()
        if name not in expected
        and not name.endswith(_UNUSED)
        and not (name.endswith(".bias") and not from_host(checkpoint.tensor(name)).any())
    ]
    if stray := [*types, *unknown]:
        raise _core.Error(f"the model has no place for '{stray[0]}', and {len(stray) - 1} more")
    tensors = {n: from_host(checkpoint.tensor(n)) for n in checkpoint.tensors() if n in expected}
    filled = {key.removesuffix(".weight") for keys in places.values() for key in keys}
    for name, parameter in model.named_parameters():
        tied = name in getattr(model, "all_tied_weights_keys", ())
        if name not in tensors and name.removesuffix(".weight") not in filled and not tied:
            raise _core.Error(f"'{path}' has no '{name}' of the shape {list(parameter.shape)}")

    model.load_state_dict(tensors, strict=False, assign=True)
    for place, keys in places.items():
        module = model.get_submodule(place)
        if _experts.is_experts(module):
            _experts.install(module, [checkpoint.weight(key) for key in keys])
        else:
            _replace(model, place, Linear(checkpoint.weight(keys[0]), module.bias))
    for tied_name, source in getattr(model, "all_tied_weights_keys", {}).items():
        place, _, name = tied_name.rpartition(".")
        if tied_name not in tensors and place not in places:
            setattr(model.get_submodule(place), name, model.get_parameter(source))
    _forget_other_quantizer(model)
    return model


def dequantize_model(model: _Model) -> _Model:
    """Gives every quantized layer float weights again, such as before adapters are merged."""
    for path, module in list(model.named_modules()):
        if _experts.is_experts(module) and isinstance(module.down_proj, GroupedLinear):
            _experts.uninstall(module)
        elif isinstance(module, Linear):
            layer = nn.Linear(module.in_features, module.out_features, bias=False, device="meta")
            layer.weight = nn.Parameter(module.dequantize(), requires_grad=False)
            layer.bias = module.bias
            _replace(model, path, layer)
    return model
