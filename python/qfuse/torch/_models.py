"""Whole models: to quantized layers, and back. Each call changes its model in place."""

import warnings
from collections import Counter
from collections.abc import Sequence

import torch
from torch import nn

from .. import _core
from . import _bitsandbytes, _experts
from ._layers import GroupedLinear, Linear
from ._modules import Model, forget_other_quantizer, install, replace, weights_of
from ._weights import as_format, quantize_finite, require_finite


def _take_over(model: nn.Module, paths: list[str]) -> None:
    layers = {path: _bitsandbytes.taken_over(path, model.get_submodule(path)) for path in paths}
    for path, layer in layers.items():
        replace(model, path, layer)
    forget_other_quantizer(model)


def _choose(
    model: nn.Module, format: _core.Format, include: Sequence[str], exclude: Sequence[str]
) -> list[str]:
    """The paths of the modules to quantize. Nothing has changed if this refuses one."""
    owners = Counter(id(p) for _, p in model.named_parameters(remove_duplicate=False))
    weights = {
        (path, f"{path}.{name}"): floats
        for path, module in model.named_modules()
        if ".lora_" not in path  # adapters are there to be trained
        for name, floats in weights_of(module).items()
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
    known = {name for _, name in weights}
    for name, shape in shapes.items():
        if len(shape) == 3 and "expert" in name and name not in known and not reasons[name]:
            unfit.append(name)
            reasons[name] = "its module is of no kind that qfuse knows"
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
    model: Model,
    format: _core.Format | str = "nf4",
    *,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    device: torch.device | str | None = None,
) -> Model:
    """Quantizes the linear layers and experts, but no embedding, router or output head.

    With `device`, each goes there first, and the rest of the model afterwards. If the model has
    4-bit layers of bitsandbytes, it takes over just those, in the format that they have.
    """
    foreign = [path for path, module in model.named_modules() if _bitsandbytes.is_4bit(module)]
    if foreign:
        _take_over(model, foreign)
    for path in [] if foreign else _choose(model, as_format(format), include, exclude):
        module = model.get_submodule(path)
        weights = [
            quantize_finite(floats.to(device), format) for floats in weights_of(module).values()
        ]
        install(model, path, weights)
    if device is not None:
        model.to(device)
    return model


def dequantize_model(model: Model) -> Model:
    """Gives every quantized layer float weights again, such as before adapters are merged."""
    for path, module in list(model.named_modules()):
        if _experts.is_experts(module) and isinstance(module.down_proj, GroupedLinear):
            _experts.uninstall(module)
        elif isinstance(module, Linear):
            layer = nn.Linear(module.in_features, module.out_features, bias=False, device="meta")
            layer.weight = nn.Parameter(module.dequantize(), requires_grad=False)
            layer.bias = module.bias
            replace(model, path, layer)
    return model
