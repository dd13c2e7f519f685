#!/usr/bin/env python3
"""Times qfuse's matmul beside each peer that is installed, one process after another."""

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
SELECTION = ("--format", "-m", "-n", "-k", "--groups")


class Peer(NamedTuple):
    module: str
    formats: tuple[str, ...]
    takes_experts: bool = False


PEERS = {
    "bitsandbytes": Peer("bitsandbytes", ("nf4", "fp4")),
    "humming": Peer("humming", ("int4", "int2", "nvfp4", "mxfp4")),
    "gemlite": Peer("gemlite", ("int4", "int2")),
    "pytorch": Peer("torch", ("int4",)),
    "pytorch-bf16": Peer(
        "torch", ("nf4", "fp4", "int4", "int2", "nvfp4", "mxfp4"), takes_experts=True
    ),
}


class Cell(NamedTuple):
    format: str
    n: int
    k: int
    m: int


Times = dict[Cell, float]


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bench", type=Path, default=HERE.parents[1] / "build/bin/qfuse-bench")
    parser.add_argument("--peer", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument(
        "--op", choices=("matmul", "grouped-matmul", "moe-top8", "moe-top1"), default="matmul"
    )
    for flag in SELECTION:
        parser.add_argument(flag, help="as for qfuse-bench")
    parser.add_argument("--jsonl", type=Path, help="write every time to this file")
    return parser.parse_args()


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def times_of(lines: list[dict[str, Any]]) -> Times:
    return {Cell(*(line[field] for field in Cell._fields)): line["median_us"] for line in lines}


def time_qfuse(flags: argparse.Namespace, results: Path) -> None:
    command = [flags.bench, "--op", flags.op]
    for flag in SELECTION:
        if value := getattr(flags, flag.lstrip("-")):
            command += [flag, value]
    if subprocess.run([*command, "--jsonl", results], stdout=subprocess.DEVNULL).returncode != 0:
        raise SystemExit("qfuse-bench failed")


def time_peer(peer: str, cells: list[dict[str, Any]], results: Path) -> bool:
    """The cells that it finished count, even if it then fails."""
    results.touch()
    worker = subprocess.run(
        [sys.executable, HERE / "worker.py", peer, results],
        input=json.dumps(cells).encode(),
        stdout=sys.stderr,
    )
    return worker.returncode == 0


def print_table(ours: Times, peers: dict[str, Times]) -> None:
    print("".join(f"{title:>13}" for title in (*Cell._fields, "qfuse", *peers)))
    for cell, time in ours.items():
        others = [f"{times[cell]:.1f}" if cell in times else "" for times in peers.values()]
        print("".join(f"{text:>13}" for text in (*cell, f"{time:.1f}", *others)))
    for peer, times in peers.items():
        for weight_format in dict.fromkeys(cell.format for cell in times):
            ratios = [times[cell] / ours[cell] for cell in times if cell.format == weight_format]
            print(
                f"{weight_format}: {statistics.geometric_mean(ratios):.2f} times the speed of "
                f"{peer}, the geometric mean of {len(ratios)} cells; the least is {min(ratios):.2f}"
            )


def main() -> None:
    flags = parse_flags()
    if not flags.bench.is_file():
        raise SystemExit(f"there is no {flags.bench}; build it, or name it with --bench")
    peers: dict[str, Times] = {}
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        time_qfuse(flags, Path(folder, "qfuse"))
        lines = [{**line, "peer": "qfuse"} for line in read_lines(Path(folder, "qfuse"))]
        all_cells = list(lines)
        for peer in flags.peer:
            if PEERS[peer].takes_experts != (flags.op != "matmul"):
                continue
            cells = [cell for cell in all_cells if cell["format"] in PEERS[peer].formats]
            if importlib.util.find_spec(PEERS[peer].module) is None:
                print(f"{peer} is not installed", file=sys.stderr)
            elif cells:
                if not time_peer(peer, cells, Path(folder, peer)):
                    failed.append(peer)
                measured = read_lines(Path(folder, peer))
                peers[peer] = times_of(measured)
                lines += measured
    print_table(times_of(all_cells), peers)
    if flags.jsonl:
        flags.jsonl.write_text("".join(f"{json.dumps(line)}\n" for line in lines), encoding="utf-8")
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
