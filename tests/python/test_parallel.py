"""Two processes with slices of a layer, against one with all of it."""

import qfuse.torch as qt
import torch
import torch.distributed as dist

from support import FORMATS, error, make_layer


def compare(parallel, whole, device):
    x = torch.randn(2, 3, 256).to(device).requires_grad_()
    y, expected = parallel(x), whole(x)
    grad = torch.randn(y.shape).to(device)
    assert error(y, expected) < 1e-5
    assert error(*(torch.autograd.grad(out, x, grad)[0] for out in (y, expected))) < 1e-5


def work(rank, store, device):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(1)
    for format in FORMATS:
        up, down = (make_layer(device, format, s, torch.float32) for s in ((128, 256), (64, 128)))
        pair = [qt.ParallelLinear(up, "n", sliced=True), qt.ParallelLinear(down, "k", sliced=True)]
        assert pair[1].layer.in_features == 64
        cases = [(qt.ParallelLinear(up, axis), up) for axis in "nk"]
        cases.append((torch.nn.Sequential(*pair), torch.nn.Sequential(up, down)))
        for parallel, whole in cases:
            compare(parallel, whole, device)
    # On a GPU, what the compiler makes of a gather needs NCCL, and so a GPU for each process.
    for parallel, whole in cases if device == "cpu" else ():
        compare(torch.compile(parallel, fullgraph=True, backend="aot_eager"), whole, device)
    dist.destroy_process_group()


def test_slices_give_the_unsliced_result(device, tmp_path):
    torch.multiprocessing.spawn(work, (tmp_path / "store", device), nprocs=2)
