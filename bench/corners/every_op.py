"""Every op and format from Python, at a tiny size, at other models' shapes and at a huge size."""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

import qfuse

FORMATS = {name: qfuse.Format(name) for name in ("nf4", "fp4", "nvfp4", "mxfp4", "mxfp8")}
FORMATS |= {name: qfuse.Format(name, 64) for name in ("int4", "int2")}
FORMATS["nested"] = qfuse.Format("nf4", nested=True)
GROUPED_FORMATS = ("nvfp4", "mxfp4", "mxfp8")
UNARY = ("abs", "relu", "exp", "tanh", "sqrt", "rsqrt", "sigmoid", "silu", "gelu", "gelu_tanh")
REDUCTIONS = ("row_sum", "row_mean", "row_max", "row_min")
DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32, "i32": torch.int32, "u8": torch.uint8}
EXPERTS = 32
TOKENS = 8
BYTES_PER_MICROSECOND = 3.0e6  # what a plain copy reaches on an H100

Result = qfuse.Value | qfuse.Quantized


def recipes(f: qfuse.Fusion, m: int, k: int) -> Iterator[tuple[str, Callable[[], Result]]]:
    """Ops on [m, k]. In a matmul, that is the shape of all its weights together."""

    def x(name: str = "x", rows: int = m, columns: int = k) -> qfuse.Value:
        return f.input(name, "bf16", [rows, columns])

    def integers(name: str, count: int) -> qfuse.Value:
        return f.input(name, "i32", [count])

    def scale() -> qfuse.Value | None:
        return f.constant(1) if format.name == "nvfp4" else None

    def offsets() -> qfuse.Value:
        return integers("offsets", EXPERTS)

    def weight(*shape: int) -> qfuse.Quantized:
        return f.input("w", format, shape, scale())

    for op in UNARY + REDUCTIONS:
        yield op, lambda: getattr(qfuse, op)(x())
    yield "add", lambda: x() + x("z")
    yield "div", lambda: x() / x("z")
    yield "maximum", lambda: qfuse.maximum(x(), x("z"))
    yield "mul by row", lambda: x() * x("z", columns=1)
    yield "mul by column", lambda: x() * x("z", rows=1)
    yield "cast", lambda: qfuse.cast(x(), "f32")
    yield "rms_norm", lambda: qfuse.rms_norm(x(), x("z", rows=1))
    yield "slice", lambda: qfuse.slice(x(), 8, k)
    yield "odd slice", lambda: qfuse.slice(x(), 1, k)
    yield "gather", lambda: qfuse.gather(x(), integers("order", m))
    yield "gather_columns", lambda: qfuse.gather_columns(x(), integers("order", k))
    yield (
        "group scales",
        lambda: qfuse.preprocess_grouped_scales(f.input("s", "u8", [m, k // 16]), offsets()),
    )
    for name, format in FORMATS.items():
        yield f"quantize {name}", lambda: qfuse.quantize(x(), format, scale())
        yield f"dequantize {name}", lambda: qfuse.dequantize(weight(m, k), "bf16")
        yield f"matmul {name}", lambda: qfuse.matmul(x(rows=TOKENS), weight(m, k))
        yield (
            f"grouped_matmul {name}",
            lambda: qfuse.grouped_matmul(
                x(rows=TOKENS * EXPERTS), weight(EXPERTS, max(m // EXPERTS, 1), k), offsets()
            ),
        )
        if name in GROUPED_FORMATS:
            yield (
                f"grouped quantize {name}",
                lambda: qfuse.grouped_block_quantize(x(), format, offsets(), scale()),
            )


def program_of(name: str, m: int, k: int) -> qfuse.Program:
    f = qfuse.Fusion()
    f.output("y", next(recipe() for each, recipe in recipes(f, m, k) if each == name))
    program = qfuse.compile(f)
    program.prepare()
    return program


def sample(spec: qfuse.TensorSpec, rows: int) -> torch.Tensor:
    options = {"dtype": DTYPES[spec.dtype], "device": "cuda"}
    if spec.name == "offsets":
        return torch.arange(EXPERTS, **options) * (rows // EXPERTS)
    if spec.name == "order":
        return torch.randperm(spec.shape[0], **options)
    if spec.dtype == "u8":
        return torch.randint(127, spec.shape, **options)
    return torch.rand(spec.shape, **options) + 0.5


def measure(program: qfuse.Program) -> dict[str, float]:
    rows = program.inputs()[0].shape[0]
    ports = (program.inputs(), program.outputs())
    size = sum(sample(spec, rows).nbytes for specs in ports for spec in specs)
    # Enough copies that none is still in L2 at its next turn.
    copies = [
        [{spec.name: sample(spec, rows) for spec in specs} for specs in ports]
        for _ in range(min(max(400_000_000 // size, 2), 48))
    ]

    def run_all() -> None:
        for inputs, outputs in copies:
            program.run(inputs, outputs)

    def microseconds(work: Callable[[], None]) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(4):
            work()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / (4 * len(copies)) * 1e6

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        run_all()
        graph.capture_end()
    times = {
        way: round(statistics.median(microseconds(work) for _ in range(3)), 1)
        for way, work in (("graph_us", graph.replay), ("eager_us", run_all))
    }
    program.check()
    return times | {"share": round(size / BYTES_PER_MICROSECOND / times["graph_us"], 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shapes", nargs="+", default=["1x64", "17920x2880", "21504x5376", "81920x5120"]
    )
    parser.add_argument("--ops", nargs="+", default=[""], help="beginnings of their names")
    flags = parser.parse_args()
    cells = [
        (name, *map(int, shape.split("x")))
        for name, _ in recipes(qfuse.Fusion(), 1, 1)
        if name.startswith(tuple(flags.ops))
        for shape in flags.shapes
    ]
    with ThreadPoolExecutor() as pool:
        programs = list(pool.map(lambda cell: program_of(*cell), cells))
    for (name, m, k), program in zip(cells, programs, strict=True):
        print(json.dumps({"op": name, "m": m, "k": k} | measure(program)), flush=True)


if __name__ == "__main__":
    main()
