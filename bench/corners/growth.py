"""How time and memory grow with the ops of a fusion, a checkpoint's tensors, and a file's size."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import qfuse

T = TypeVar("T")
FORMATS = ("nf4", "fp4", "nvfp4", "mxfp4", "mxfp8", "int4", "int2")


def timed(case: str, work: Callable[[], T]) -> T:
    start = time.perf_counter()
    result = work()
    print(json.dumps({"case": case, "seconds": round(time.perf_counter() - start, 4)}), flush=True)
    return result


def command(case: str, *words: object) -> None:
    start = time.perf_counter()
    child = subprocess.Popen([str(word) for word in words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{case} failed")
    seconds = round(time.perf_counter() - start, 2)
    print(
        json.dumps({"case": case, "seconds": seconds, "peak_mb": usage.ru_maxrss // 1000}),
        flush=True,
    )


def write_tensors(path: Path, shapes: dict[str, tuple[int, int]]) -> None:
    """Piece by piece, because a child starts with its parent's peak of memory."""
    header, end = [], 0
    for name, (rows, columns) in shapes.items():
        span = [end, end := end + 2 * rows * columns]
        header.append(
            f'"{name}":{{"dtype":"BF16","shape":[{rows},{columns}],"data_offsets":{span}}}'
        )
    text = ("{" + ",".join(header) + "}").encode()
    text += b" " * (-len(text) % 8)
    piece = b"".join(random.randbytes(1) + random.choice((b"\x3e", b"\xbf")) for _ in range(99991))
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for done in range(0, end, len(piece)):
            file.write(piece[: end - done])


def chain(ops: int) -> qfuse.Fusion:
    """Layers of 16 ops that take three kernels."""
    f = qfuse.Fusion()
    x, norm = f.input("x", "bf16", ["m", 1024]), f.input("norm", "bf16", [1024])
    weight = f.input("w", qfuse.Format("nf4"), [1024, 1024])
    for _ in range(ops // 16):
        rounded = qfuse.quantize(qfuse.rms_norm(x, norm), qfuse.Format("mxfp8"))
        x = x + qfuse.silu(qfuse.matmul(qfuse.dequantize(rounded, "bf16"), weight) * 0.03)
    f.output("y", x)
    return f


def long_fusions(program: str, folder: Path, ops: int) -> None:
    fusion = timed(f"{ops} ops: build", lambda: chain(ops))
    (folder / "chain.json").write_text(fusion.to_json())
    command(f"{ops} ops: qfuse dump", program, "dump", folder / "chain.json", "--arch", "sm_90a")
    if qfuse.why_no_gpu():
        return
    sizes = {"m": 16}
    compiled = timed(f"{ops} ops: plan", lambda: qfuse.compile(fusion))
    timed(f"{ops} ops: first prepare", lambda: compiled.prepare(sizes))
    timed(f"{ops} ops: second prepare", lambda: qfuse.compile(fusion).prepare(sizes))
    print(json.dumps({"case": f"{ops} ops", "workspace_bytes": compiled.workspace_bytes(sizes)}))


def many_tensors(program: str, folder: Path, count: int, devices: list[str]) -> None:
    floats, packed, back = (folder / f"{name}.safetensors" for name in ("floats", "packed", "back"))
    write_tensors(floats, {f"layers.{i}.up.weight": (16, 128) for i in range(count)})
    for device in devices:
        case, flags = (
            f"{count} tensors, {device}",
            [] if device == "default" else ["--device", device],
        )
        command(
            f"{case}: quantize", program, "quantize", floats, "-o", packed, "--format=nf4", *flags
        )
        command(f"{case}: dequantize", program, "dequantize", packed, "-o", back, *flags)
    command(f"{count} tensors: qfuse info", program, "info", packed)


def runs(program: str, folder: Path, rows: int, columns: int) -> None:
    inputs, outputs = folder / "inputs.safetensors", folder / "outputs.safetensors"
    for builtin, shapes in (
        ("quantize", {"input": (rows, columns)}),
        ("matmul", {"x": (8, columns), "weight": (rows, columns)}),
    ):
        write_tensors(inputs, shapes)
        for format in FORMATS:
            command(
                f"run {builtin} {format} {rows}x{columns}",
                program,
                "run",
                builtin,
                "--format",
                format,
                "--inputs",
                inputs,
                "-o",
                outputs,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the qfuse program")
    parser.add_argument("--ops", type=int, nargs="*", default=[100, 1000])
    parser.add_argument("--tensors", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--shapes", nargs="*", default=["1x128", "81920x5120"])
    parser.add_argument("--devices", nargs="+", default=["default", "cuda"])
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["QFUSE_CACHE_DIR"] = str(folder / "cache")
        for shape in flags.shapes:
            runs(flags.program, folder, *map(int, shape.split("x")))
        for count in flags.tensors:
            many_tensors(flags.program, folder, count, flags.devices)
        for ops in flags.ops:
            long_fusions(flags.program, folder, ops)


if __name__ == "__main__":
    main()
