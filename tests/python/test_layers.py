"""qfuse.torch's layers, against fp64 products of their dequantized weights."""

import copy
import pickle

import pytest
import qfuse
import qfuse.torch as qt
import torch

from support import FORMATS, GOLDEN, error, exact_weight, make_layer

BOUND = 0.004


def check_against(layer, reference, x, *more, run=None):
    """Compares the output and both gradients with those of reference(x, weight, bias)."""
    x = x.to(layer.packed.device, layer.dtype).requires_grad_()
    layer.bias.requires_grad_()
    wide = [t.detach().cpu().double().requires_grad_() for t in (x, layer.bias)]
    y, expected = (
        (layer if run is None else run)(x, *more),
        reference(wide[0], exact_weight(layer), wide[1]),
    )
    grad = torch.randn_like(y)
    found = torch.autograd.grad(y, (x, layer.bias), grad)
    wanted = torch.autograd.grad(expected, wide, grad.cpu().double())
    assert error(y, expected) < BOUND
    assert max(map(error, found, wanted)) < BOUND
    with torch.no_grad():
        assert torch.equal(layer(x, *more), y)


def grouped(x, weight, bias):
    return torch.cat(
        [x[:3] @ weight[0].T + bias[0], x[3:40] @ weight[2].T + bias[2], x[40:, :96] * 0]
    )


@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_linear_has_the_right_output_and_gradients(device, format):
    layer = make_layer(device, format)
    for shape in ((256,), (2, 3, 256), (70, 256)):
        check_against(layer, torch.nn.functional.linear, torch.randn(shape))


@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_grouped_linear_has_the_right_output_and_gradients(device, format):
    ends = torch.tensor([3, 3, 40], dtype=torch.int32, device=device)
    check_against(make_layer(device, format, (3, 96, 256)), grouped, torch.randn(42, 256), ends)


def test_grouped_linear_in_f16(device):
    ends = torch.tensor([3, 3, 40], dtype=torch.int32, device=device)
    layer = make_layer(device, "int4", (3, 96, 256), torch.float16)
    check_against(layer, grouped, torch.randn(42, 256), ends)


@pytest.mark.parametrize("name", ["gptqmodel_gptq", "hqq", "bitlinear", "modelopt", "autoawq"])
def test_other_tools_weights_multiply(device, name):
    checkpoint = qfuse.Checkpoint(GOLDEN / name)
    for key in checkpoint.weights():
        layer = qt.Linear(checkpoint.weight(key), torch.randn(32)).to(device)
        check_against(layer, torch.nn.functional.linear, torch.randn(5, layer.in_features))


def test_strided_misaligned_and_empty_inputs(device):
    layer = make_layer(device)
    x = torch.randn(257, 6, dtype=torch.bfloat16, device=device)
    for view in (x[1:].T, x.flatten()[1:257]):
        assert torch.equal(layer(view), layer(view.clone(memory_format=torch.contiguous_format)))
    assert layer(x.new_empty(0, 256)).shape == (0, 96)
    with pytest.raises(qfuse.Error, match="256"):
        layer(x)


def test_autocast_and_f32_inputs(device):
    layer, x = make_layer(device), torch.randn(4, 256, device=device, requires_grad=True)
    assert torch.equal(layer(x), layer(x.bfloat16()).float())
    with torch.autocast(device, torch.float16):
        y = layer(x)
    assert torch.equal(y, layer(x.half()))
    y.sum().backward()
    assert x.grad.dtype == torch.float32
    assert error(x.grad[0], exact_weight(layer).sum(0)) < BOUND


def test_compiles_as_one_graph(device):
    # Inductor needs most of a minute for its first C++ kernel, and sees the same operators.
    options = {"fullgraph": True, "backend": "aot_eager" if device == "cpu" else "inductor"}
    layer = make_layer(device, "int4")
    compiled = torch.compile(layer, **options)
    for rows in (3, 20, 50):
        check_against(layer, torch.nn.functional.linear, torch.randn(rows, 256), run=compiled)
    plain = make_layer(device, bias=False)
    x = torch.randn(3, 256, device=device, requires_grad=True)
    with torch.autocast(device, torch.bfloat16):
        outputs = [run(x) for run in (torch.compile(plain, **options), plain)]
    assert error(*(torch.autograd.grad(y.sum(), x)[0] for y in outputs)) < BOUND
    experts = make_layer(device, "nvfp4", (3, 96, 256))
    ends = torch.tensor([3, 3, 40], dtype=torch.int32, device=device)
    check_against(
        experts, grouped, torch.randn(42, 256), ends, run=torch.compile(experts, **options)
    )


def test_tracing_sees_the_operator():
    from torch.fx.experimental.proxy_tensor import make_fx

    layer, (x, other) = make_layer("cpu", bias=False), torch.randn(2, 3, 256).bfloat16()
    assert torch.equal(make_fx(layer)(x)(other), layer(other))
    assert torch.equal(torch.export.export(layer, (x,)).module()(other), layer(other))


@pytest.mark.gpu
def test_cuda_graphs_replay_with_new_inputs():
    reordered = qfuse.Checkpoint(GOLDEN / "autogptq").weight("ordered.weight")
    model = torch.nn.Sequential(make_layer("cuda", shape=(128, 256)), qt.Linear(reordered).cuda())
    x = torch.randn(4, 256, dtype=torch.bfloat16, device="cuda")
    model(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        x.normal_()
        graph.replay()
        assert torch.equal(y, model(x))
        assert torch.equal(compiled(x), y)


@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_survives_state_dict_moves_and_pickling(device, format):
    layer, other = make_layer(device, format), make_layer("cpu", format)
    x = torch.randn(3, 256, dtype=torch.bfloat16, device=device)
    other.load_state_dict(layer.state_dict())
    for twin in (other.to(device), pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)):
        assert torch.equal(twin(x), layer(x))
    other.half().cpu().to(device, torch.float32)
    assert other.dtype == other.bias.dtype == torch.float32
    assert torch.equal(other.dequantize().cpu().double(), exact_weight(layer))


def test_the_state_of_another_format_is_refused_before_it_is_copied():
    layer = make_layer("cpu", "nf4")
    before = layer.dequantize()
    with pytest.raises(qfuse.Error, match="fp4"):
        layer.load_state_dict(make_layer("cpu", "fp4").state_dict())
    assert torch.equal(layer.dequantize(), before)


def test_the_weight_reads_as_floats_and_cannot_be_written():
    layer = make_layer("cpu")
    assert (layer.weight.shape, layer.weight.dtype) == ((96, 256), torch.bfloat16)
    assert torch.equal(layer.weight * 2, layer.dequantize() * 2)
    with pytest.raises(qfuse.Error, match="dequantize_model"):
        layer.weight.data += 1
    with pytest.raises(qfuse.Error, match="dequantize_model"):
        layer.weight.data = layer.dequantize()


def test_nan_is_refused():
    with pytest.raises(qfuse.Error, match="NaN or Inf"):
        qt.quantize(torch.tensor([[1, torch.nan]]))
