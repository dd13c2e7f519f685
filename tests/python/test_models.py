"""Generated models, between qfuse and transformers, bitsandbytes, compressed-tensors and PEFT."""

import copy
import json
import pickle

import accelerate
import peft
import pytest
import qfuse
import qfuse.torch as qt
import torch
import transformers
from transformers import AutoModelForCausalLM

from support import FORMATS, error, logits, tiny_model

BOUND = 0.02  # two layers of bf16 activations
EXPERTS = {
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 64},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 4},
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 4, "head_dim": 32},
}


def count(model, kind=qt.Linear):
    return sum(isinstance(module, kind) for module in model.modules())


def empty_like(folder):
    with accelerate.init_empty_weights():
        return AutoModelForCausalLM.from_config(
            transformers.AutoConfig.from_pretrained(folder)
        ).eval()


@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_transformers_loads_what_qfuse_writes(format, tmp_path):
    if format.name not in ("nf4", "fp4"):
        pytest.importorskip("compressed_tensors")
    tiny_model("llama", tie_word_embeddings=True).save_pretrained(
        tmp_path / "in", max_shard_size="200KB"
    )
    report = qfuse.quantize_checkpoint(tmp_path / "in", tmp_path / "out", format, exclude=["0.mlp"])
    assert report.converted == 11
    qfuse.dequantize_checkpoint(tmp_path / "out", tmp_path / "back")
    expected = logits(AutoModelForCausalLM.from_pretrained(tmp_path / "back"))

    theirs, found = AutoModelForCausalLM.from_pretrained(tmp_path / "out", output_loading_info=True)
    assert not any(found.values())
    assert error(logits(theirs), expected) < BOUND
    ours = qt.load_checkpoint(empty_like(tmp_path / "out"), tmp_path / "out")
    assert count(ours) == 11
    assert ours.lm_head.weight is ours.model.embed_tokens.weight
    assert error(logits(ours), expected) < BOUND


def test_gpt2s_transposed_layers(tmp_path):
    model = tiny_model("gpt2")
    model.save_pretrained(tmp_path / "in")
    qfuse.quantize_checkpoint(tmp_path / "in", tmp_path / "out", qfuse.Format("nf4"))
    qfuse.dequantize_checkpoint(tmp_path / "out", tmp_path / "back")
    expected = logits(qt.convert(model))
    assert count(model) == 8
    for folder in ("out", "back"):
        assert (
            error(logits(AutoModelForCausalLM.from_pretrained(tmp_path / folder)), expected) < BOUND
        )


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize("family", EXPERTS)
def test_experts_are_converted_saved_and_loaded(device, family, stacked, tmp_path):
    model = tiny_model(family, **EXPERTS[family])
    for name, parameter in model.named_parameters():
        if "experts" in name:
            torch.nn.init.normal_(parameter, std=0.1)
    model.save_pretrained(tmp_path / "in", save_original_format=not stacked)
    qt.convert(model, "nvfp4" if family == "gpt_oss" else "nf4", device=device)
    assert (count(model), count(model, qt.GroupedLinear)) == (8, 4)
    assert error(logits(model), logits(qt.dequantize_model(copy.deepcopy(model)))) < BOUND

    qfuse.quantize_checkpoint(tmp_path / "in", tmp_path / "out", qfuse.Format("mxfp4"))
    loaded = qt.load_checkpoint(empty_like(tmp_path / "out"), tmp_path / "out").to(device)
    converted = qt.convert(
        AutoModelForCausalLM.from_pretrained(tmp_path / "in"), "mxfp4", device=device
    )
    assert error(logits(loaded), logits(converted)) < BOUND


def test_transformers_loads_a_stack_as_layers_or_refuses_it(tmp_path):
    pytest.importorskip("compressed_tensors")
    for family in ("qwen3_moe", "gpt_oss"):
        tiny_model(family, **EXPERTS[family]).save_pretrained(
            tmp_path / family, save_original_format=False
        )
        qfuse.quantize_checkpoint(
            tmp_path / family, tmp_path / f"{family} out", qfuse.Format("int4", 64, symmetric=True)
        )
    qfuse.dequantize_checkpoint(tmp_path / "qwen3_moe out", tmp_path / "back")
    found = [AutoModelForCausalLM.from_pretrained(tmp_path / f) for f in ("qwen3_moe out", "back")]
    assert error(*map(logits, found)) < 1e-3
    with pytest.raises(ValueError, match="qfuse-stacks"):
        AutoModelForCausalLM.from_pretrained(tmp_path / "gpt_oss out")


@pytest.mark.parametrize("nested", [False, True])
def test_takes_over_bitsandbytes_and_saves_the_result(device, nested, tmp_path):
    tiny_model("llama").save_pretrained(tmp_path / "in")
    config = transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=nested,
        bnb_4bit_compute_dtype=torch.bfloat16,
        bnb_4bit_quant_storage=torch.bfloat16 if nested else torch.uint8,
    )
    model = AutoModelForCausalLM.from_pretrained(
        tmp_path / "in", quantization_config=config, device_map=device
    )
    expected = logits(model.train())
    qt.convert(model.eval())
    assert count(model) == 14
    assert error(logits(model), expected) < BOUND

    model.save_pretrained(tmp_path / "out")
    assert "quantization_config" not in json.loads((tmp_path / "out/config.json").read_text())
    loaded = qt.load_checkpoint(empty_like(tmp_path / "out"), tmp_path / "out").to(device)
    assert torch.equal(logits(loaded), logits(model))
    assert torch.equal(logits(pickle.loads(pickle.dumps(loaded))), logits(model))


def test_convert_chooses_layers_and_changes_nothing_if_it_refuses():
    assert count(qt.convert(tiny_model("llama"), include=["lm_head"], exclude=["*_proj"])) == 1
    assert count(qt.convert(peft.get_peft_model(tiny_model("llama"), peft.LoraConfig()))) == 14
    model = tiny_model("llama", intermediate_size=96)
    with pytest.raises(qfuse.Error, match="matches no tensor"):
        qt.convert(model, exclude=["typo"])
    model.model.layers[1].mlp.up_proj.weight.data[0, 0] = torch.inf
    with pytest.raises(qfuse.Error, match=r"layers\.1\.mlp\.up_proj"):
        qt.convert(model)
    assert count(model) == 0
    with pytest.warns(UserWarning, match="multiple of 128"):
        assert count(qt.convert(model, "int4", exclude=["up_proj"])) == 10


def test_a_checkpoint_of_another_model_is_refused(tmp_path):
    qt.convert(tiny_model("llama")).save_pretrained(tmp_path)
    for sizes, cause in (
        ({"num_hidden_layers": 1}, "no place for 'model.layers.1"),
        ({"num_hidden_layers": 3}, "has no 'model.layers.2"),
        ({"intermediate_size": 128}, "but the model has"),
    ):
        with pytest.raises(qfuse.Error, match=cause):
            qt.load_checkpoint(tiny_model("llama", **sizes), tmp_path)


def test_lora_has_the_gradients_of_the_dequantized_model_and_merges(device):
    config = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    model = peft.get_peft_model(qt.convert(tiny_model("llama"), device=device), config)
    model.gradient_checkpointing_enable({"use_reentrant": False})
    plain = qt.dequantize_model(copy.deepcopy(model))
    tokens = torch.randint(200, (2, 40), device=device)
    gradients = []
    for each in (model, plain):
        each.train()(tokens, labels=tokens).loss.backward()
        gradients.append(
            torch.cat([p.grad.flatten() for p in each.parameters() if p.requires_grad])
        )
    assert error(*gradients) < 2 * BOUND

    expected = logits(model.eval())
    with pytest.raises(qfuse.Error, match="dequantize_model"):
        copy.deepcopy(model).merge_and_unload()
    assert error(logits(plain.merge_and_unload().eval()), expected) < BOUND
    assert count(model.unload()) == 14


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["llama", "qwen3_moe"])
def test_a_compiled_model_gives_the_same_logits(family):
    model = qt.convert(tiny_model(family, **EXPERTS.get(family, {})), device="cuda")
    assert error(logits(torch.compile(model, fullgraph=True)), logits(model)) < BOUND
