"""Each peer's quantized linear layer, with its default settings, made from bf16 weights."""

import functools
import json
from collections.abc import Callable

import torch

Layer = Callable[[torch.Tensor], torch.Tensor]

INTEGER_GROUP = 128


def bits_of(weight_format: str) -> int:
    return 2 if weight_format == "int2" else 4


def quantize_groups(
    weight: torch.Tensor, bits: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Gives codes [N, K], and scales and zero points [N, groups]."""
    groups = weight.float().unflatten(1, (-1, INTEGER_GROUP))
    least, most = groups.aminmax(dim=2, keepdim=True)
    scales = (most - least) / (2**bits - 1)
    codes = ((groups - least) / scales).round().to(torch.uint8).flatten(1)
    return codes, scales.squeeze(2).to(weight.dtype), (-least / scales).squeeze(2).to(weight.dtype)


def bitsandbytes_layer(weight: torch.Tensor, weight_format: str) -> Layer:
    import bitsandbytes

    packed, state = bitsandbytes.functional.quantize_4bit(weight, quant_type=weight_format)
    return lambda x: bitsandbytes.matmul_4bit(x, packed.t(), state)


def humming_layer(weight: torch.Tensor, weight_format: str) -> Layer:
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    e2m1 = {"dtype": "float4e2m1"}
    config = {
        "nvfp4": {**e2m1, "group_size": 16, "scale_dtype": "float8e4m3", "scale_2_type": "tensor"},
        "mxfp4": {**e2m1, "group_size": 32, "scale_dtype": "float8e8m0"},
    }.get(
        weight_format, {"dtype": weight_format, "group_size": INTEGER_GROUP, "has_zero_point": True}
    )
    layer = HummingLayer(*weight.shape, weight_config=config, torch_dtype=weight.dtype).cuda()
    layer.load_from_unquantized(weight)
    layer.transform()

    # Its own choice for each M. By default it would first compile those for every M.
    @functools.cache
    def tuning_for(tokens: int) -> str:
        return json.dumps(get_heuristics_config(layer.humming_config, tokens))

    return lambda x: layer(x, tuning_config=tuning_for(len(x)))


def gemlite_layer(weight: torch.Tensor, weight_format: str) -> Layer:
    from gemlite.helper import A16Wn

    bits = bits_of(weight_format)
    codes, scales, zero_points = quantize_groups(weight, bits)
    layer = A16Wn().from_weights(
        codes, scales.view(-1, 1), zero_points.view(-1, 1), bits, INTEGER_GROUP
    )
    return lambda x: layer(x)


def pytorch_layer(weight: torch.Tensor, weight_format: str) -> Layer:
    inner_k_tiles = 8
    codes, scales, zero_points = quantize_groups(weight, bits_of(weight_format))
    packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], inner_k_tiles)
    # Its element is (code - 8) * scale + offset.
    affine = torch.stack([scales, (8 - zero_points) * scales], dim=2).transpose(0, 1).contiguous()
    return lambda x: torch._weight_int4pack_mm(x, packed, INTEGER_GROUP, affine)


MAKERS: dict[str, Callable[[torch.Tensor, str], Layer]] = {
    "bitsandbytes": bitsandbytes_layer,
    "humming": humming_layer,
    "gemlite": gemlite_layer,
    "pytorch": pytorch_layer,
}
