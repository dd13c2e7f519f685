"""Tokens a second of transformers' Llama-3-8B with random weights, compiled and in a CUDA graph.

Each case has a process. They compile at the same time, and are timed one after another.
"""

import argparse
import json
import multiprocessing
import statistics
from multiprocessing.synchronize import Barrier, Lock

import torch
import transformers
from contenders import KINDS, converted

PROMPT, STEPS, ROUNDS = 64, 25, 7
LLAMA_3_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}


def captured_step(model: torch.nn.Module, batch: int) -> tuple[torch.cuda.CUDAGraph, object]:
    """Also gives what the graph reads and writes, which must stay alive."""
    cache = transformers.StaticCache(model.config, max_cache_len=256)
    prompt = torch.randint(model.config.vocab_size, (batch, PROMPT), device="cuda")
    tokens = model(prompt, past_key_values=cache).logits[:, -1:].argmax(-1)
    positions = torch.full((1, 1), PROMPT, device="cuda")

    @torch.compile(fullgraph=True)
    def step() -> None:
        logits = model(tokens, position_ids=positions, past_key_values=cache).logits
        tokens.copy_(logits.argmax(-1))
        positions.add_(1)

    step()
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph, step


def milliseconds(graph: torch.cuda.CUDAGraph) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    for _ in range(STEPS):
        graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / STEPS


def run(kind: str, batch: int, flags: argparse.Namespace, turn: Lock, ready: Barrier) -> None:
    torch.set_grad_enabled(False)
    try:
        with turn:
            with torch.device("cuda"):
                config = transformers.LlamaConfig(**LLAMA_3_8B)
                model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
            converted(model, kind, flags.format)
            torch.cuda.empty_cache()
        graph, _alive = captured_step(model, batch)
        torch.cuda.synchronize()
    finally:
        ready.wait()
    with turn:
        step = statistics.median(milliseconds(graph) for _ in range(ROUNDS))
        cell = {"layers": kind, "batch": batch, "step_ms": round(step, 3)}
        print(json.dumps(cell | {"tokens_per_s": round(1000 * batch / step)}), flush=True)
        if flags.profile:
            with torch.profiler.profile() as profile:
                graph.replay()
                torch.cuda.synchronize()
            print(profile.key_averages().table("self_device_time_total", 20), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--batch", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--format", default="nf4", help="of qfuse's layers")
    parser.add_argument("--profile", action="store_true", help="also list each step's kernels")
    flags = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    cases = [(kind, batch) for batch in flags.batch for kind in flags.layers]
    shared = (flags, context.Lock(), context.Barrier(len(cases)))
    processes = [context.Process(target=run, args=(*case, *shared)) for case in cases]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    raise SystemExit(any(process.exitcode for process in processes))


if __name__ == "__main__":
    main()
