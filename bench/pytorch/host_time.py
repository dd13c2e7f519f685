"""The host's time for an eager call of a prepared layer, in microseconds."""

import json
import statistics
import time

import torch
from contenders import KINDS, converted

CALLS = 200  # few enough that the launch queue never fills


def microseconds(layer: torch.nn.Module, x: torch.Tensor) -> float:
    layer(x)
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        layer(x)
    return (time.perf_counter() - start) / CALLS * 1e6


def main() -> None:
    options = {"dtype": torch.bfloat16, "device": "cuda"}
    for shape, n, bias in (
        ((1, 4096), 4096, False),
        ((16, 1, 4096), 4096, False),
        ((3, 5, 896), 1152, True),
        ((2, 300, 2048), 5632, False),
    ):
        x = torch.randn(shape, **options)
        floats = [
            torch.nn.Sequential(torch.nn.Linear(shape[-1], n, False, **options)) for _ in KINDS
        ]
        layers = [converted(model, kind)[0] for model, kind in zip(floats, KINDS, strict=True)]
        for layer in layers if bias else ():
            layer.bias = torch.nn.Parameter(torch.randn(n, **options), requires_grad=False)
        rounds = [[microseconds(layer, x) for layer in layers] for _ in range(31)]
        medians = [round(statistics.median(times), 2) for times in zip(*rounds, strict=True)]
        print(
            json.dumps({"x": shape, "n": n, "bias": bias} | dict(zip(KINDS, medians, strict=True)))
        )


if __name__ == "__main__":
    main()
