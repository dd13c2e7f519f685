"""Takes over the layers of bitsandbytes, with the bytes that they have."""

import json

import torch
from torch import nn

from .. import _core
from ._layers import Linear
from ._weights import TorchWeight


def is_4bit(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear) and type(module.weight).__name__ == "Params4bit"


def taken_over(name: str, module: nn.Module) -> Linear:
    # Its state_dict undoes the other packing that it may use on a CPU.
    saved = module.state_dict()
    marker = next((key for key in saved if key.startswith("weight.quant_state.")), None)
    if marker is None:
        raise _core.Error(f"bitsandbytes has not quantized '{name}' yet; move it to its device")
    state = json.loads(bytes(saved[marker].tolist()))
    parts = {
        "packed": saved["weight"].flatten().view(torch.uint8),
        "scales": saved["weight.absmax"],
    }
    nested = "nested_offset" in state
    if nested:
        parts["nested_scales"] = saved["weight.nested_absmax"]
        parts["nested_map"] = saved["weight.nested_quant_map"].to(parts["packed"].device, copy=True)
        parts["nested_offset"] = parts["nested_scales"].new_tensor([state["nested_offset"]])
    format = _core.Format(state["quant_type"], state["blocksize"], nested=nested)
    weight_type = _core.WeightType(format, state["shape"], state["dtype"])
    layer = Linear(TorchWeight(weight_type, parts), module.bias)
    if module.compute_dtype in (torch.bfloat16, torch.float16):
        layer.dtype = module.compute_dtype
    return layer
