"""Times one peer, by qfuse-bench's method. compare.py starts it.

Takes the peer's name, and the file to which it adds a JSON line for each cell. The cells come as
JSON on standard input.
"""

import itertools
import json
import math
import statistics
import sys
from collections.abc import Iterator
from typing import Any

import torch
from experts import grouped_matmul, layer_of_experts
from layers import MAKERS, Layer, bits_of

# Five times an H100's L2. qfuse-bench rotates more, which can only favour the peer.
ROTATED_BYTES = 256 << 20
REPLAYS = 7

Cell = dict[str, Any]


def median_microseconds(layers: list[Layer], x: torch.Tensor, least_calls: int) -> float:
    rounds = math.ceil(least_calls / len(layers))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for layer in layers * rounds:
            layer(x)
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
    for mark in marks:  # the first replay is a warm-up
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    milliseconds = statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(marks))
    return float(1000 * milliseconds / (rounds * len(layers)))


def check(layer: Layer, x: torch.Tensor, weight: torch.Tensor, weight_format: str) -> None:
    """Refuses a result that quantization noise does not explain."""
    exact = (x @ weight.T).float()
    error = float((layer(x).float() - exact).norm() / exact.norm())
    if not error < (0.7 if bits_of(weight_format) == 2 else 0.2):
        raise SystemExit(f"{weight_format} {tuple(weight.shape)} has a relative error of {error}")


def time_matmuls(peer: str, cells: list[Cell]) -> Iterator[tuple[Cell, float]]:
    for (weight_format, n, k), same_weight in itertools.groupby(
        cells, lambda cell: (cell["format"], cell["n"], cell["k"])
    ):
        weight = torch.randn(n, k, dtype=torch.bfloat16, device="cuda")
        packed_bytes = n * k * bits_of(weight_format) // 8
        copies = max(2, math.ceil(ROTATED_BYTES / packed_bytes))
        layers = [MAKERS[peer](weight, weight_format) for _ in range(copies)]
        for cell in same_weight:
            x = torch.randn(cell["m"], k, dtype=weight.dtype, device="cuda")
            check(layers[0], x, weight, weight_format)
            calls = 4 if cell["m"] >= 1024 else 96 if packed_bytes < 80 << 20 else 24
            yield cell, median_microseconds(layers, x, calls)


def time_experts(cell: Cell) -> float:
    rows, m, n, k = (cell[field] for field in ("group_rows", "m", "n", "k"))
    copies = math.ceil(ROTATED_BYTES / (2 * n * k * sum(count > 0 for count in rows)))
    layers = [
        grouped_matmul(rows, n, k)
        if cell["op"] == "grouped-matmul"
        else layer_of_experts(rows, m, n, k)
        for _ in range(copies)
    ]
    x = torch.randn(m, k, dtype=torch.bfloat16, device="cuda")
    for layer in layers:
        layer(x)
    return median_microseconds(layers, x, 8)


def time_cells(peer: str, cells: list[Cell], results_path: str) -> None:
    times = (
        time_matmuls(peer, cells)
        if peer in MAKERS
        else ((cell, time_experts(cell)) for cell in cells)
    )
    for cell, time in times:
        named = {field: cell[field] for field in ("op", "format", "n", "k", "m")}
        with open(results_path, "a", encoding="utf-8") as results:
            print(json.dumps({**named, "peer": peer, "median_us": time}), file=results)


if __name__ == "__main__":
    torch.manual_seed(1)
    with torch.no_grad(), torch.cuda.stream(torch.cuda.Stream()):
        time_cells(sys.argv[1], json.load(sys.stdin), sys.argv[2])
