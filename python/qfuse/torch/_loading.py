"""Fills a model from a quantized checkpoint."""

import os
from collections.abc import Iterable

from torch import Tensor, nn

from .. import _core
from ._modules import Model, forget_other_quantizer, install, weights_of
from ._weights import from_host

# Checkpoints have these for engines that quantize activations, or from older versions of a model.
_UNUSED = ("input_scale", "input_global_scale", "k_scale", "v_scale", "inv_freq", "attn.bias")

# The layers of one expert that make up its part of a stack.
_EXPERT_LAYERS: dict[str, list[tuple[str, ...]]] = {
    "gate_up_proj": [("gate_proj", "up_proj"), ("w1", "w3")],
    "down_proj": [("down_proj",), ("w2",)],
}


def _by_names_in_model(model: nn.Module, keys: Iterable[str]) -> dict[str, str]:
    """transformers has renamed parts of many models since their checkpoints were made."""
    if not hasattr(model, "base_model_prefix"):
        return {key: key for key in keys}
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightRenaming, rename_source_key

    rules = [r for r in get_model_conversion_mapping(model) if isinstance(r, WeightRenaming)]
    state, prefix = model.state_dict(), model.base_model_prefix
    return {rename_source_key(key, rules, [], prefix, state)[0]: key for key in keys}


class _Source:
    """A checkpoint, under the model's names. What has found a place is taken out."""

    def __init__(self, model: nn.Module, path: str | os.PathLike[str]) -> None:
        self.checkpoint = _core.Checkpoint(path)
        self.types = self.checkpoint.weights()
        self.weights = _by_names_in_model(model, self.types)
        self.tensors = _by_names_in_model(model, self.checkpoint.tensors())

    def take_weight(self, place: str, name: str, shape: list[int]) -> list[str]:
        """The keys of one weight, of the matrices of a stack, or none."""
        choices = [[f"{place}.{name}"], [f"{place}.{name}.weight"]]
        for layers in _EXPERT_LAYERS.get(name, []):
            choices.append([f"{place}.{e}.{it}.weight" for e in range(shape[0]) for it in layers])
        names = next((names for names in choices if all(n in self.weights for n in names)), [])
        keys = [self.weights.pop(name) for name in names]
        if len(keys) > 1:
            shape = [shape[0] * shape[1] // len(keys), shape[2]]
        for key in keys:
            if self.types[key].shape != shape:
                raise _core.Error(f"'{key}' is {self.types[key].shape}, but the model has {shape}")
        return keys

    def weight(self, keys: list[str], experts: int) -> _core.Weight:
        weights = [self.checkpoint.weight(key) for key in keys]
        return weights[0] if len(keys) == 1 else _core.stack(weights, len(keys) // experts)

    def take_tensors(self, names: Iterable[str]) -> dict[str, Tensor]:
        keys = {name: self.tensors.pop(name) for name in names if name in self.tensors}
        return {name: from_host(self.checkpoint.tensor(key)) for name, key in keys.items()}

    def refuse_leftovers(self) -> None:
        # AutoGPTQ gives every layer a bias, of zeros where the model has none.
        stray = list(self.weights.values()) + [
            key
            for key in self.tensors.values()
            if not key.endswith(_UNUSED)
            and not (key.endswith(".bias") and not from_host(self.checkpoint.tensor(key)).any())
        ]
        if stray:
            raise _core.Error(f"the model has no place for '{stray[0]}', of {len(stray)} such")


def load_checkpoint(model: Model, path: str | os.PathLike[str]) -> Model:
    """Fills a model, whose parameters may be on the meta device, from a quantized checkpoint."""
    source = _Source(model, path)
    places: dict[str, list[_core.Weight]] = {}
    filled = set()
    for place, module in model.named_modules():
        floats = weights_of(module)
        keys = {name: source.take_weight(place, name, [*t.shape]) for name, t in floats.items()}
        if keys and all(keys.values()):
            places[place] = [source.weight(keys[name], len(t)) for name, t in floats.items()]
            filled |= {f"{place}.{name}" for name in floats}
    tensors = source.take_tensors(model.state_dict())
    source.refuse_leftovers()
    tied = getattr(model, "all_tied_weights_keys", {})
    for name, _ in model.named_parameters():
        if name not in tensors and name not in filled and name not in tied:
            raise _core.Error(f"'{path}' has no '{name}' that the model can take")

    model.load_state_dict(tensors, strict=False, assign=True)
    for place in list(places):
        install(model, place, places.pop(place))
    for name, original in tied.items():
        if name not in tensors and name not in filled:
            place, _, leaf = name.rpartition(".")
            setattr(model.get_submodule(place), leaf, model.get_parameter(original))
    forget_other_quantizer(model)
    return model
