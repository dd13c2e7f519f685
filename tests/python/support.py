from pathlib import Path

import qfuse
import qfuse.torch as qt
import torch

ROOT = Path(__file__).parents[2]
GOLDEN = ROOT / "tests/golden/checkpoints"
FORMATS = [
    *map(qfuse.Format, ("nf4", "nvfp4", "mxfp4", "mxfp8", "int4")),
    qfuse.Format("fp4", nested=True),
    qfuse.Format("int2", 32, symmetric=True),
]


def error(actual, expected):
    """The relative RMS error."""
    assert actual.shape == expected.shape
    expected = expected.double().cpu()
    return ((actual.double().cpu() - expected).norm() / expected.norm()).item()


def make_layer(device, format="nf4", shape=(96, 256), dtype=torch.bfloat16, bias=True):
    weight = qt.quantize(torch.randn(shape, dtype=dtype).to(device), format)
    kind = qt.Linear if len(shape) == 2 else qt.GroupedLinear
    return kind(weight, torch.randn(shape[:-1], dtype=dtype).to(device) if bias else None)


def exact_weight(layer):
    """By the CPU reference, wherever the layer is."""
    return torch.from_dlpack(layer.host_weight().dequantize("f32")).double()


def tiny_model(family, **sizes):
    import transformers

    config = transformers.AutoConfig.for_model(
        family,
        **{
            "hidden_size": 128,
            "intermediate_size": 256,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "vocab_size": 200,
            "bos_token_id": 0,
            "eos_token_id": 0,
            "pad_token_id": 0,
        }
        | sizes,
    )
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def logits(model):
    tokens = torch.arange(1, 25).view(2, 12).to(model.device)
    with torch.no_grad():
        return model(tokens).logits
