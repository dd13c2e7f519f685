"""The binding of the IR."""

import json

import numpy as np
import pytest
import qfuse
import torch

from support import GOLDEN, error


def gated(k=64):
    f = qfuse.Fusion()
    gate, up = qfuse.split(f.input("x", torch.bfloat16, ["m", 2 * k]), 2)
    f.output("y", 1 - qfuse.maximum(qfuse.silu(gate) * up, 0.5) / 2)
    return f


def gated_in_torch(x):
    gate, up = x.chunk(2, -1)
    return 1 - (torch.nn.functional.silu(gate) * up).clamp(min=0.5) / 2


def test_a_fusion_survives_json_and_plans_without_a_gpu():
    f = qfuse.Fusion.from_json(gated().to_json())
    assert str(f) == str(gated())
    program = qfuse.compile(f, arch="sm_103a")
    assert len(json.loads(program.plan({"m": 8}))["kernels"]) == 1
    assert [(t.name, t.dtype, t.shape) for t in program.outputs({"m": 8})] == [
        ("y", "bf16", [8, 64])
    ]
    assert program.cubin({"m": 8}).startswith(b"\x7fELF")


def test_evaluate_takes_and_gives_numpy():
    f = qfuse.Fusion()
    x = f.input("x", np.float32, [2, 64])
    f.output("q", qfuse.quantize(x, qfuse.Format("nf4")))
    f.output("sum", qfuse.row_sum(x))
    values = np.repeat(np.float32([[1], [-3]]), 64, 1)
    values.flags.writeable = False
    outputs = {k: np.from_dlpack(v) for k, v in qfuse.evaluate(f, {"x": values}).items()}
    assert outputs["q.scales"].tolist() == [1, 3]
    assert outputs["q.packed"].tolist() == [255] * 32 + [0] * 32
    assert outputs["sum"].tolist() == [[64], [-192]]


@pytest.mark.parametrize("shape", [(5,), (2, 3), (), (0,)])
def test_a_function_runs_where_its_arrays_are(device, shape):
    x = torch.randn(*shape, 128, dtype=torch.bfloat16, device=device)
    y = x.new_full((*shape, 64), torch.nan)
    qfuse.Function(gated())(x, y)
    torch.testing.assert_close(y, gated_in_torch(x))


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (torch.zeros(2, 128), "it must be bf16"),
        (torch.zeros(2, 128, dtype=torch.float64), "64 bits"),
        (torch.zeros(4, 128, dtype=torch.bfloat16)[::2], "strides"),
        ([1, 2], "not an array"),
    ],
)
def test_bad_arrays_are_refused(x, cause):
    with pytest.raises(qfuse.Error, match=cause):
        qfuse.evaluate(gated(), {"x": x})


def test_bad_descriptions_are_refused():
    with pytest.raises(qfuse.Error, match="allowed: nf4"):
        qfuse.Format("nf5")
    with pytest.raises(qfuse.Error, match="unknown dtype"):
        qfuse.Fusion().input("x", torch.int64, [1])
    with pytest.raises(qfuse.Error, match="got 1 arrays"):
        qfuse.Function(gated())(torch.zeros(1))


def test_a_checkpoint_gives_weights_for_a_fusion():
    weight = qfuse.Checkpoint(GOLDEN / "autogptq").weight("ordered.weight")
    f = qfuse.Fusion()
    f.output("y", qfuse.matmul(f.input("x", "f16", ["m", 128]), f.input("w", weight.type)))
    y = qfuse.evaluate(f, {"x": np.eye(128, dtype=np.float16), **weight.named("w")})["y"]
    expected = qfuse.Checkpoint(GOLDEN / "autogptq.safetensors").tensor("ordered.weight")
    assert np.array_equal(np.from_dlpack(y).T, np.from_dlpack(expected))


@pytest.mark.gpu
def test_a_program_runs_on_torchs_current_stream():
    program, stream = qfuse.compile(gated()), torch.cuda.Stream()
    program.prepare({"m": 4})
    wide = torch.zeros(4, 256, dtype=torch.bfloat16, device="cuda")
    x, y = wide[:, :128], wide.new_zeros(4, 64)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        wide.normal_()
        program.run({"x": x}, {"y": y})
    torch.cuda.synchronize()
    assert error(y, gated_in_torch(x)) < 0.004
    with pytest.raises(qfuse.Error, match="'y' is on cpu"):
        program.run({"x": x}, {"y": y.cpu()})


@pytest.mark.gpu
def test_a_program_runs_on_cupys_current_stream():
    cupy = pytest.importorskip("cupy")
    f = qfuse.Fusion()
    f.output("y", f.input("x", "f32", [8]) * 2)
    program = qfuse.compile(f)
    program.prepare()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, y = cupy.zeros(8, "f"), cupy.zeros(8, "f")
        stream.begin_capture()
        program.run({"x": x}, {"y": y})
        graph = stream.end_capture()
        x += 3
        graph.launch(stream)
        assert y.tolist() == [6] * 8
