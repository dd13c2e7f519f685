"""Every op and format from Python, at a tiny size, at other models' shapes and at a huge size."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import qfuse
import torch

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


class Recipes:
    """Ops on [m, k]. In a matmul, that is the shape of all its weights together."""

    def __init__(self, m: int, k: int) -> None:
        self.fusion, self.m, self.k = qfuse.Fusion(), m, k

    def floats(self, name: str = "x", rows: int = 0, columns: int = 0) -> qfuse.Value:
        return self.fusion.input(name, "bf16", [rows or self.m, columns or self.k])

    def integers(self, name: str = "offsets", count: int = EXPERTS) -> qfuse.Value:
        return self.fusion.input(name, "i32", [count])

    def applied(self, op: str) -> Result:
        result: Result = getattr(qfuse, op)(self.floats())
        return result

    def plain(self) -> dict[str, Callable[[], Result]]:
        x, m, k = self.floats, self.m, self.k
        return {op: partial(self.applied, op) for op in UNARY + REDUCTIONS} | {
            "add": lambda: x() + x("z"),
            "div": lambda: x() / x("z"),
            "maximum": lambda: qfuse.maximum(x(), x("z")),
            "mul by row": lambda: x() * x("z", columns=1),
            "mul by column": lambda: x() * x("z", rows=1),
            "cast": lambda: qfuse.cast(x(), "f32"),
            "rms_norm": lambda: qfuse.rms_norm(x(), x("z", rows=1)),
            "slice": lambda: qfuse.slice(x(), 8, k),
            "odd slice": lambda: qfuse.slice(x(), 1, k),
            "gather": lambda: qfuse.gather(x(), self.integers("order", m)),
            "gather_columns": lambda: qfuse.gather_columns(x(), self.integers("order", k)),
            "group scales": lambda: qfuse.preprocess_grouped_scales(
                self.fusion.input("s", "u8", [m, k // 16]), self.integers()
            ),
        }

    def in_format(self, name: str) -> dict[str, Callable[[], Result]]:
        x, m, k, format = self.floats, self.m, self.k, FORMATS[name]

        def scale() -> qfuse.Value | None:
            return self.fusion.constant(1) if name == "nvfp4" else None

        def weight(*shape: int) -> qfuse.Quantized:
            return self.fusion.input("w", format, shape, scale())

        ops: dict[str, Callable[[], Result]] = {
            "quantize": lambda: qfuse.quantize(x(), format, scale()),
            "dequantize": lambda: qfuse.dequantize(weight(m, k), "bf16"),
            "matmul": lambda: qfuse.matmul(x(rows=TOKENS), weight(m, k)),
            "grouped_matmul": lambda: qfuse.grouped_matmul(
                x(rows=TOKENS * EXPERTS), weight(EXPERTS, max(m // EXPERTS, 1), k), self.integers()
            ),
        }
        if name in GROUPED_FORMATS:
            ops["grouped quantize"] = lambda: qfuse.grouped_block_quantize(
                x(), format, self.integers(), scale()
            )
        return {f"{op} {name}": recipe for op, recipe in ops.items()}

    def all(self) -> dict[str, Callable[[], Result]]:
        return self.plain() | {
            op: make for name in FORMATS for op, make in self.in_format(name).items()
        }


def program_of(op: str, m: int, k: int) -> qfuse.Program:
    recipes = Recipes(m, k)
    recipes.fusion.output("y", recipes.all()[op]())
    program = qfuse.compile(recipes.fusion)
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
        for name in Recipes(1, 1).all()
        if name.startswith(tuple(flags.ops))
        for shape in flags.shapes
    ]
    with ThreadPoolExecutor() as pool:
        programs = list(pool.map(lambda cell: program_of(*cell), cells))
    for (name, m, k), program in zip(cells, programs, strict=True):
        print(json.dumps({"op": name, "m": m, "k": k} | measure(program)), flush=True)


if __name__ == "__main__":
    main()
