"""Writes checkpoints/, with each format's own library. README.md lists their versions.

Each folder is a model as that library packs it. Beside it, NAME.safetensors has the library's own
dequantized weights. The arguments name the functions to run, as no one environment suits them all.
"""

import importlib.util
import json
import runpy
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

ROOT = Path(__file__).with_name("checkpoints")
N, K = 32, 128


def save(name, layers, settings, files="config.json"):
    """`layers` maps each prefix to its tensors, and its dequantized weight."""
    folder = ROOT / name
    folder.mkdir(parents=True, exist_ok=True)
    stored = {
        f"{prefix}{key}": tensor.detach().contiguous().clone()
        for prefix, (tensors, _) in layers.items()
        for key, tensor in tensors.items()
    }
    save_file(stored, folder / "model.safetensors")
    config = {"quantization_config": settings} if files == "config.json" else settings
    (folder / files).write_text(json.dumps(config) + "\n")
    expected = {
        f"{prefix}weight" if prefix.endswith(".") else prefix.rstrip("_"): floats.contiguous()
        for prefix, (_, floats) in layers.items()
    }
    save_file(expected, ROOT / f"{name}.safetensors")


def integer_layer(bits, group, shuffled=False, least_zero=0, columns=K):
    """A linear layer that lies on a random grid, with its scales, zeros and g_idx."""
    groups = torch.arange(columns, dtype=torch.int32) // group
    groups = groups[torch.randperm(columns)] if shuffled else groups
    scales = (torch.rand(N, int(groups.max()) + 1) / 8 + 0.1).half()
    zeros = torch.randint(least_zero, 2**bits, scales.shape)
    linear = torch.nn.Linear(columns, N, bias=False, dtype=torch.half)
    codes = torch.randint(0, 2**bits, (N, columns))
    linear.weight.data = scales[:, groups] * (codes - zeros[:, groups])
    return linear, scales, zeros, groups


def gptqmodel():
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module

    cases = {"a.": (4, 64), "b.": (2, 32), "ordered.": (4, 32, True), "ordered2.": (2, 64, True)}
    cases |= {"row.": (4, 128), "wide.": (4, 256, False, 0, 512), "short.": (4, 64, False, 0, 96)}
    for version in ("gptq", "gptq_v2"):
        layers = {}
        for prefix, case in cases.items():
            linear, scales, zeros, groups = integer_layer(*case)
            packed = TorchLinear(case[0], case[1], False, True, linear.in_features, N)
            packed.pack_original(linear, scales, zeros, groups)
            packed.post_init()
            floats = packed.dequantize_weight().T
            if version == "gptq":
                convert_gptq_v2_to_v1_format_module(packed, packed)
            keys = ("qweight", "qzeros", "scales", "g_idx")
            layers[prefix] = {key: getattr(packed, key) for key in keys}, floats
        settings = {"quant_method": "gptq", "bits": 4, "checkpoint_format": version}
        save(
            f"gptqmodel_{version}", layers, settings | {"meta": {"quantizer": ["gptqmodel:7.7.0"]}}
        )


def autogptq():
    # The package as a whole does not import with transformers 5.
    package = Path(importlib.util.find_spec("auto_gptq").origin).parent
    layer_type = runpy.run_path(package / "nn_modules/qlinear/qlinear_cuda.py")["QuantLinear"]
    layers = {}
    for prefix, (bits, shuffled) in {
        "a.": (4, False),
        "b.": (2, False),
        "ordered.": (4, True),
    }.items():
        packed = layer_type(bits, 32, K, N, bias=False)
        packed.pack(*integer_layer(bits, 32, shuffled, least_zero=1))
        layers[prefix] = packed.state_dict(), packed(torch.eye(K, dtype=torch.half)).T
    save("autogptq", layers, {"bits": 4, "group_size": 32, "sym": False}, "quantize_config.json")


def autoawq():
    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.utils.packing_utils import dequantize_gemm

    linear, scales, zeros, _ = integer_layer(4, 32)
    packed = WQLinear_GEMM.from_linear(linear, 4, 32, scales=scales.T, zeros=zeros.T.half())
    floats = dequantize_gemm(packed.qweight, packed.qzeros, packed.scales, 4, 32).T
    settings = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}
    save("autoawq", {"a.": (packed.state_dict(), floats)}, settings)


def hqq():
    from hqq.core.quantize import BaseQuantizeConfig, HQQLinear

    layers = {}
    for prefix, bits, group, as_float in (
        ("a.", 4, 64, False),
        ("b.", 2, 32, True),
        ("c.", 1.58, 128, False),
    ):
        config = BaseQuantizeConfig(bits, group, view_as_float=as_float)
        packed = HQQLinear(torch.nn.Linear(K, N, bias=False), config, device="cpu")
        layers[prefix] = packed.state_dict(), packed.dequantize()
    save("hqq", layers, {"quant_method": "hqq"})


def bitnet():
    from transformers.integrations.bitnet import pack_weights, unpack_weights

    for name, apply in (("bitlinear", torch.div), ("autobitlinear", torch.mul)):
        packed, scale = pack_weights(torch.randint(-1, 2, (N, K))), torch.tensor([1.3]).bfloat16()
        floats = apply(unpack_weights(packed, torch.bfloat16), scale)
        layers = {"a.": ({"weight": packed, "weight_scale": scale}, floats)}
        save(name, layers, {"quant_method": "bitnet", "linear_class": name})


def modelopt():
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    packed, scales, small = NVFP4QTensor.quantize(torch.randn(N, K).bfloat16(), 16)
    floats = packed.dequantize(
        torch.float32, scale=scales, double_scale=small, block_sizes={-1: 16}
    )
    tensors = {"weight": packed._quantized_data, "weight_scale": scales, "weight_scale_2": small}
    settings = {"quantization": {"quant_algo": "NVFP4", "group_size": 16}}
    save("modelopt", {"a.": (tensors, floats)}, settings, "hf_quant_config.json")


def gpt_oss():
    """Neither library packs on a CPU, but any bytes are valid."""
    from gpt_oss.torch.weights import Checkpoint
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    blocks = torch.randint(0, 256, (3, 8, 2, 16), dtype=torch.uint8)
    tensors = {"blocks": blocks, "scales": torch.randint(118, 130, (3, 8, 2), dtype=torch.uint8)}
    floats = convert_moe_packed_tensors(*tensors.values())
    save("gpt_oss", {"experts.down_proj_": (tensors, floats)}, {"quant_method": "mxfp4"})
    save("gpt_oss_original", {"mlp2_weight.": (tensors, floats)}, {}, "dtypes.json")
    reader = Checkpoint(str(ROOT / "gpt_oss_original"), torch.device("cpu"))
    floats = reader._get_mxfp4_tensor("mlp2_weight.blocks", "mlp2_weight.scales")
    save_file({"mlp2_weight": floats}, ROOT / "gpt_oss_original.safetensors")


def compressed_tensors():
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.compressors.format import infer_module_format
    from compressed_tensors.quantization import preset_name_to_scheme
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    layers = {}
    for preset in ("W4A16", "W4A16_ASYM", "NVFP4A16", "MXFP4A16", "MXFP8A16"):
        scheme, weight = preset_name_to_scheme(preset, ["Linear"]), torch.randn(20, 256).bfloat16()
        groups, state = weight.unflatten(1, (-1, scheme.weights.group_size)), {"weight": weight}
        if preset == "NVFP4A16":
            state["weight_global_scale"] = generate_gparam(
                weight.min().float(), weight.max().float()
            )
        state["weight_scale"], state["weight_zero_point"] = calculate_qparams(
            groups.amin(-1), groups.amax(-1), scheme.weights, state.get("weight_global_scale")
        )
        compressor = BaseCompressor.get_value_from_registry(
            infer_module_format(torch.nn.Linear, scheme).value
        )
        packed = compressor.compress(state, scheme)
        layers[f"{preset}."] = packed, compressor.decompress(packed, scheme)["weight"]
    save("compressed_tensors", layers, {"quant_method": "compressed-tensors"})


def bitsandbytes():
    import bitsandbytes as bnb

    layers = {}
    for number, storage in enumerate((torch.uint8, torch.half, torch.bfloat16, torch.float)):
        options = {"compress_statistics": number % 2, "quant_type": ("nf4", "fp4")[number // 2]}
        layer = bnb.nn.Linear4bit(K, N, bias=False, quant_storage=storage, **options).to("cpu")
        floats = bnb.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
        layers[f"{number}."] = layer.state_dict(), floats
    save("bitsandbytes", layers, {"quant_method": "bitsandbytes"})


if __name__ == "__main__":
    for library in sys.argv[1:]:
        torch.manual_seed(1)
        globals()[library]()
