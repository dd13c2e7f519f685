"""SmolLM2-135M-Instruct, quantized by the command line."""

import os
import subprocess
from pathlib import Path

import peft
import pytest
import qfuse.torch as qt
import torch
import transformers
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM

from support import ROOT

pytestmark = pytest.mark.model

TEXT = Path("/usr/share/common-licenses/GPL-3")


@pytest.fixture(scope="module")
def folder():
    patterns = ["*.json", "*.txt", "model.safetensors"]
    return snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns)


def tokens_in(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer(" ".join(TEXT.read_text().split()), return_tensors="pt").input_ids[:, :1024]


def perplexity(model, tokens):
    tokens = tokens.to(model.device)
    with torch.no_grad():
        return model(tokens, labels=tokens).loss.exp().item()


def quantized_by_the_program(folder, output, *flags):
    program = os.environ.get("QFUSE_PROGRAM", ROOT / "build/bin/qfuse")
    subprocess.run([program, "quantize", folder, "-o", output, "--format", *flags], check=True)
    return AutoModelForCausalLM.from_pretrained(output)


@pytest.mark.parametrize("flags", [("nf4",), ("nf4", "--nested"), ("fp4",)], ids=" ".join)
def test_perplexity_is_that_of_bitsandbytes(folder, flags, tmp_path):
    model = quantized_by_the_program(folder, tmp_path, *flags)
    config = transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type=flags[0],
        bnb_4bit_use_double_quant=len(flags) > 1,
        bnb_4bit_compute_dtype=torch.bfloat16,
    )
    theirs = AutoModelForCausalLM.from_pretrained(folder, quantization_config=config)
    tokens = tokens_in(tmp_path)
    # In evaluation mode bitsandbytes repacks for the CPU, and rounds the scales.
    found = [perplexity(m.train(), tokens) for m in (theirs, model)]
    found.append(perplexity(qt.convert(model), tokens))
    print(flags, "by bitsandbytes, by qfuse, and on qfuse's layers:", found)
    assert found[1:] == pytest.approx([found[0]] * 2, rel=0.01)


@pytest.mark.parametrize("format", ["int4", "nvfp4", "mxfp4", "mxfp8"])
def test_compressed_tensors_gets_the_same_model(folder, format, tmp_path):
    theirs = perplexity(quantized_by_the_program(folder, tmp_path, format), tokens_in(folder))
    plain = AutoModelForCausalLM.from_pretrained(folder)
    before = perplexity(plain, tokens_in(folder))
    ours = perplexity(qt.load_checkpoint(plain, tmp_path), tokens_in(folder))
    print(format, "in bf16, on compressed-tensors, and on qfuse's layers:", before, theirs, ours)
    assert ours == pytest.approx(theirs, rel=0.01)
    assert theirs < 2 * before


def test_qlora_lowers_the_loss(folder, device):
    model = qt.convert(AutoModelForCausalLM.from_pretrained(folder), device=device)
    model = peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear"))
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-3)
    tokens, losses = tokens_in(folder)[:, :48].to(device), []
    for _ in range(5):
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    print("losses:", losses)
    assert losses[-1] < 0.8 * losses[0]
