"""Draws the README's chart from the JSON lines of qfuse-bench: chart.py FILE.jsonl FILE.svg"""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt


def speedups(lines: list[str]) -> dict[str, dict[int, list[float]]]:
    """For each format and M, cuBLAS' time over qfuse's, for each layer shape."""
    found: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for cell in map(json.loads, lines):
        if cell["op"] == "matmul" and cell["dtype"] == "bf16" and cell["cublas_us"]:
            found[cell["format"]][cell["m"]].append(cell["cublas_us"] / cell["median_us"])
    return found


def main(source: str, target: str) -> None:
    lines = Path(source).read_text().splitlines()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "qfuse"})
    figure, axes = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
    for format, by_tokens in speedups(lines).items():
        tokens = sorted(by_tokens)
        means = [statistics.geometric_mean(by_tokens[m]) for m in tokens]
        axes.plot(tokens, means, marker="o", label=format.upper())
    axes.axhline(1, color="gray", linestyle="--", label="cuBLAS, bf16 weights")
    axes.set_xscale("log", base=2)
    axes.set_xticks(tokens, [str(m) for m in tokens])
    axes.set(xlabel="tokens (M)", ylabel="speed, times cuBLAS", ylim=(0, None))
    axes.set_title(f"Matmul on an {json.loads(lines[0])['gpu']}, mean of eight layer shapes")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(target, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
