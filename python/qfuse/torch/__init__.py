"""Quantized layers for PyTorch 2.11 and later."""

from ._layers import GroupedLinear, Linear
from ._loading import load_checkpoint
from ._models import convert, dequantize_model
from ._parallel import ParallelLinear
from ._weights import TorchWeight, quantize

__all__ = [
    "GroupedLinear",
    "Linear",
    "ParallelLinear",
    "TorchWeight",
    "convert",
    "dequantize_model",
    "load_checkpoint",
    "quantize",
]
