"""PyTorch's grouped matmul, and a layer of experts on it, with bf16 weights."""

import torch
from layers import Layer

# Each layer compiles for its own sizes.
torch._dynamo.config.recompile_limit = 1000


def grouped_matmul(group_rows: list[int], n: int, k: int) -> Layer:
    weights = torch.randn(len(group_rows), n, k, dtype=torch.bfloat16, device="cuda")
    ends = torch.tensor(group_rows, device="cuda").cumsum(0).int()
    return lambda x: torch._grouped_mm(x, weights.transpose(1, 2), offs=ends)


def layer_of_experts(group_rows: list[int], tokens: int, n: int, k: int) -> Layer:
    """Gate and up are one matmul, and the pointwise steps are compiled."""
    gate_and_up = grouped_matmul(group_rows, 2 * n, k)
    down = grouped_matmul(group_rows, k, n)
    rows_of_token = torch.randperm(sum(group_rows), device="cuda").view(tokens, -1)
    token_of_row = rows_of_token.flatten().argsort() // rows_of_token.shape[1]
    shares = torch.rand(*rows_of_token.shape, 1, device="cuda")
    swiglu = torch.compile(lambda x: torch.nn.functional.silu(x[:, :n]) * x[:, n:], dynamic=False)
    combine = torch.compile(lambda x: (x[rows_of_token] * shares).sum(1).to(x.dtype), dynamic=False)
    return lambda x: combine(down(swiglu(gate_and_up(x.index_select(0, token_of_row)))))
