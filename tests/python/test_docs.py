"""Runs the Python in the documentation. The blocks of a page follow one another."""

import re

import pytest
from huggingface_hub import snapshot_download

from support import ROOT


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_examples_run(page, tmp_path, monkeypatch):
    try:
        snapshot_download(
            "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
        )
    except OSError as error:
        pytest.skip(f"the model could not be fetched: {error}")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert any("assert" in block or "print" in block for block in blocks)
    names = {}
    for block in blocks:
        exec(block, names)
