"""Whole graphs on the GPU, against the CPU."""

import copy
import pickle
from functools import cache

import pytest
import torch

import ovtorch
from ovtorch.graph.query import QUANTIZERS
from ovtorch.nn.introspection import blueprint_of
from tests.cuda.cases import DEVICE, GRAPHS, MODELS, calls_of, error, gradients, run

each_graph = pytest.mark.parametrize("name", GRAPHS)
needs_cuda = pytest.mark.skipif(DEVICE != "cuda", reason="there is no CUDA device")
FREE_OF_WAITS = [
    name
    for name in ("digits", "digits_int8", "text_encoder", "bert", "gpt2", "llama", "t5", "resnet", "bert-int4_sym")
    if name in GRAPHS
]


@cache
def calls(name):
    return calls_of(GRAPHS[name])


def outputs_and_gradients(name, **options):
    model = ovtorch.load(GRAPHS[name], **options)
    outputs = run(model, calls(name))
    assert all(output.device.type == options["device"] for output in outputs)
    return outputs, gradients(outputs, [p for p in model.parameters() if p.requires_grad])


def jumps(model):
    """Whether it has quantizers or picks boxes, either of which can turn a rounding error into a whole step."""
    view = blueprint_of(model).view
    return any(node.type in (*QUANTIZERS, "TopK") or view.op_class(node).selects_boxes for node in view.order)


@each_graph
def test_outputs_and_gradients_in_f64(name):
    """At this precision no quantizer and no ReLU falls to the other side."""
    ours, theirs = (
        outputs_and_gradients(name, quantized="trainable", dtype=torch.float64, device=device)
        for device in (DEVICE, "cpu")
    )
    assert max(map(error, ours, theirs)) < 1e-5


@each_graph
def test_outputs_and_gradients_in_f32(name):
    if jumps(ovtorch.load(GRAPHS[name], quantized="float")):
        pytest.skip("rounding may reorder its rows, so it is compared in f64 only")
    ours, theirs = (outputs_and_gradients(name, quantized="float", device=device) for device in (DEVICE, "cpu"))
    outputs, grads = map(error, ours, theirs)
    assert outputs < 1e-4 and grads < 1e-2


@each_graph
def test_packed_weights_give_what_trainable_ones_do(name):
    packed = ovtorch.load(GRAPHS[name])
    run(packed, calls(name))  # whatever a call leaves behind has to move too
    trainable = ovtorch.load(GRAPHS[name], quantized="trainable", device=DEVICE)
    assert error(run(packed.to(DEVICE), calls(name)), run(trainable, calls(name))) < 1e-5


@each_graph
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bf16", "fp16"])
def test_autocast_trains_every_weight(name, dtype):
    model = ovtorch.load(GRAPHS[name], quantized="trainable", device=DEVICE)
    weights = [p for p in model.parameters() if p.requires_grad]
    with torch.autocast(DEVICE, dtype):
        outputs = run(model, calls(name))
    assert all(output.isfinite().all() for output in outputs)
    assert len(gradients(outputs, weights)) == len(gradients(run(model, calls(name)), weights))


@needs_cuda  # on the CPU, integer kernels round otherwise
@each_graph
@pytest.mark.filterwarnings("error:The (kernel|optimized output)")
def test_an_optimized_copy_agrees(name):
    model = ovtorch.load(GRAPHS[name], device=DEVICE)
    fast = ovtorch.optimize(model, calls(name)[0])
    others = [[x.flip(-1) if x.is_floating_point() and x.ndim else x for x in inputs] for inputs in calls(name)]
    with torch.no_grad():
        actual, expected = (run(each, calls(name)) + run(each, others) for each in (fast, model))
    assert error(actual, expected) < 1e-4


@each_graph
def test_saving_writes_the_same_file(name, tmp_path):
    for device in (DEVICE, "cpu"):
        model = ovtorch.load(GRAPHS[name], quantized="trainable", device=device)
        ovtorch.save(model, tmp_path / f"{device}.xml")
    assert (tmp_path / f"{DEVICE}.bin").read_bytes() == (tmp_path / "cpu.bin").read_bytes()


@pytest.mark.parametrize("name", [path.stem for path in sorted(MODELS.glob("*.xml"))])
@pytest.mark.parametrize(
    "twin",
    [
        lambda model: copy.deepcopy(model),
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: copy.deepcopy(model).cpu(),
    ],
    ids=["copy", "pickle", "cpu"],
)
def test_a_copy_goes_on_from_the_same_state(name, twin):
    model, inputs = ovtorch.load(GRAPHS[name], device=DEVICE), calls(name)[0]
    with torch.no_grad():
        model(*inputs)
        actual, expected = (torch.utils._pytree.tree_leaves(each(*inputs)) for each in (twin(model), model))
    assert error(actual, expected) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["digits_int8", "text_encoder"])
@pytest.mark.parametrize(
    "trace",
    [lambda model, _: torch.compile(model, fullgraph=True), lambda model, x: ovtorch.export(model, x).module()],
    ids=["compile", "export"],
)
def test_tracing(name, trace):
    model = ovtorch.load(GRAPHS[name], quantized="trainable", device=DEVICE)
    inputs = [x.to(DEVICE) for x in calls(name)[0]]
    assert error([trace(model, inputs)(*inputs)], [model(*inputs)]) < (2e-2 if jumps(model) else 1e-4)


@needs_cuda
@pytest.mark.parametrize("name", FREE_OF_WAITS)
def test_a_step_never_waits_for_the_gpu(name):
    model = ovtorch.load(GRAPHS[name], quantized="trainable", device="cuda")
    inputs = [x.cuda() for x in calls(name)[0]]
    run(model, [inputs])
    torch.cuda.set_sync_debug_mode("error")
    try:
        run(model, [inputs])[0].sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_cuda
@pytest.mark.parametrize("name", FREE_OF_WAITS)
def test_a_cuda_graph_serves_the_examples_sizes_and_others_still_work(name):
    model, example = ovtorch.load(GRAPHS[name], device="cuda"), calls(name)[0]
    fast = ovtorch.optimize(model, example)
    assert fast._replay is not None
    for inputs in ([x.flip(0) for x in example], [torch.cat([x, x]) for x in example]):
        assert error(run(fast, [inputs]), run(model, [inputs])) < 1e-4
