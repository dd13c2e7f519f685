"""The layers that are compared."""

import qfuse.torch
import torch
from torch import nn

KINDS = ("qfuse", "bitsandbytes", "bf16")


def converted(model: nn.Module, kind: str, format: str = "nf4") -> nn.Module:
    """Changes a bf16 model on the GPU in place. The output head stays."""
    if kind == "qfuse":
        qfuse.torch.convert(model, format)
    if kind == "bitsandbytes":
        import bitsandbytes.nn as bnb

        options = {"quant_type": "nf4", "compress_statistics": False}
        for path in [
            p for p, m in model.named_modules() if type(m) is nn.Linear and p != "lm_head"
        ]:
            floats = model.get_submodule(path).weight.data
            layer = bnb.Linear4bit(
                *floats.shape[::-1], False, torch.bfloat16, device="meta", **options
            )
            layer.weight = bnb.Params4bit(floats, False, module=layer, **options).to(floats.device)
            model.set_submodule(path, layer)
    return model.requires_grad_(False).eval()
