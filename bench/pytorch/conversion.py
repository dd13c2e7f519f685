"""`qfuse quantize` of a generated model, against a copy of it and bitsandbytes on the CPU."""

import argparse
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3


def write_model(folder: Path, flags: argparse.Namespace) -> None:
    import torch
    from safetensors.torch import save_file

    hidden, wide = flags.hidden, flags.hidden * 7 // 2
    shapes = {f"self_attn.{name}_proj": (hidden, hidden) for name in "qo"}
    shapes |= {f"self_attn.{name}_proj": (hidden // 4, hidden) for name in "kv"}
    shapes |= {
        "mlp.gate_proj": (wide, hidden),
        "mlp.up_proj": (wide, hidden),
        "mlp.down_proj": (hidden, wide),
    }
    layer = {name: (torch.randn(shape) / 50).bfloat16() for name, shape in shapes.items()}
    tensors = {
        f"model.layers.{i}.{name}.weight": floats.clone()
        for i in range(flags.layers)
        for name, floats in layer.items()
    }
    tensors["model.embed_tokens.weight"] = layer["mlp.up_proj"]
    save_file(tensors, folder / "model.safetensors")


def bitsandbytes_seconds(folder: Path) -> float:
    """Only its quantize calls count, not reading or writing."""
    from bitsandbytes.functional import quantize_4bit
    from safetensors.torch import load_file

    weights = [t.clone() for k, t in load_file(folder / "model.safetensors").items() if "proj" in k]
    start = time.perf_counter()
    for floats in weights:
        quantize_4bit(floats, quant_type="nf4")
    return time.perf_counter() - start


def report(name: str, command: list[str], output: Path) -> None:
    times, peak = [], 0
    for _ in range(ROUNDS):
        shutil.rmtree(output, ignore_errors=True)
        os.sync()
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit(f"{name} failed")
        times.append(round(time.perf_counter() - start, 2))
        peak = max(peak, usage.ru_maxrss)
    print(
        json.dumps(
            {
                "case": name,
                "median_s": statistics.median(times),
                "all_s": times,
                "peak_mb": peak * 1024 // 10**6,
            }
        ),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the qfuse program")
    parser.add_argument("--hidden", type=int, default=4096)
    parser.add_argument("--layers", type=int, default=9)
    parser.add_argument("--cases", nargs="+", default=["cuda:nf4", "cpu:nf4", "bitsandbytes"])
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model, output = Path(scratch, "model"), Path(scratch, "output")
        model.mkdir()
        # In a child, because a program starts with its parent's peak of memory.
        writer = multiprocessing.Process(target=write_model, args=(model, flags))
        writer.start()
        writer.join()
        print(json.dumps({"bytes": (model / "model.safetensors").stat().st_size}))
        report("cp", ["cp", "-r", str(model), str(output)], output)
        report(
            "cp and sync",
            ["sh", "-c", 'cp -r "$0" "$1" && sync "$1"/*', str(model), str(output)],
            output,
        )
        for case in flags.cases:
            if case == "bitsandbytes":
                print(json.dumps({"case": case, "seconds": round(bitsandbytes_seconds(model), 2)}))
                continue
            device, format = case.split(":")
            report(
                case,
                [
                    flags.program,
                    "quantize",
                    str(model),
                    "-o",
                    str(output),
                    "--format",
                    format,
                    "--device",
                    device,
                ],
                output,
            )


if __name__ == "__main__":
    main()
