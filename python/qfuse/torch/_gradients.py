"""The gradients of y = x W^T + bias, for one matrix or, with `ends`, for a stack of experts."""

import torch
from torch import Tensor


def _suits_torchs_kernel(floats: Tensor) -> bool:
    return (
        floats.is_cuda
        and floats.dtype is torch.bfloat16
        and torch.cuda.get_device_capability(floats.device)[0] in (9, 10)
        and len(floats) < 1024
        and floats.shape[1] % 8 == floats.shape[2] % 8 == 0
    )


def of_input(grad: Tensor, floats: Tensor, ends: Tensor | None) -> Tensor:
    if ends is None:
        return grad @ floats
    # qfuse's kernel needs a transposed copy, which takes several times as long as the product.
    if not _suits_torchs_kernel(floats):
        return torch.ops.qfuse.matmul(grad, [floats.mT], None, ends, "")
    in_no_group = torch.arange(grad.shape[0], device=grad.device) >= ends[-1]
    return torch._grouped_mm(grad.contiguous(), floats, ends.contiguous()).masked_fill_(
        in_no_group[:, None], 0
    )


def of_bias(grad: Tensor, ends: Tensor | None) -> Tensor:
    rows = grad.reshape(-1, grad.shape[-1]).float()
    if ends is None:
        return rows.sum(0)
    # Rows after the last end get the expert E, which is dropped.
    experts = torch.bucketize(torch.arange(rows.shape[0], device=ends.device), ends, right=True)
    return rows.new_zeros(len(ends) + 1, rows.shape[1]).index_add(0, experts, rows)[:-1]
