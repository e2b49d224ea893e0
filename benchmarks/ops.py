"""Time single ops at realistic sizes against the OpenVINO runtime, and print our time divided by its time.

Both sides get one thread and take turns. Each figure is the least CPU time of its rounds, which other programs
disturb less than wall time. Outputs are not compared here: the tests do that.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import torch
from openvino.utils.node_factory import NodeFactory

import ovtorch
from ovtorch.ir.opsets import OPSETS

BOUND = 10
RUNTIME = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_NUM_THREADS": "1"}
RANDOM = np.random.default_rng(0)
Sample = tuple[list[Any], dict[str, Any]]


def op(*inputs: Any, **attributes: Any) -> Sample:
    """Arrays become the model's inputs; numbers, lists and `weight`s become constants."""
    return list(inputs), attributes


def rand(*shape: int) -> np.ndarray:
    return RANDOM.random(shape, np.float32)


def ints(limit: int, *shape: int) -> np.ndarray:
    return RANDOM.integers(0, limit, shape, np.int32)


def weight(*shape: int) -> ov.op.Constant:
    return ov.op.Constant((rand(*shape) - 0.5) / 10)


def boxes(count: int, side: float = 800, objects: int | None = None) -> np.ndarray:
    """Boxes scattered over an image, or crowded around some objects as a detector's are."""
    shapes = np.hstack([0.15 + 0.7 * rand(objects or count, 2), 0.02 + 0.13 * rand(objects or count, 2)])
    shapes = shapes[np.arange(count) % len(shapes)]
    centres, halves = np.split(shapes + 0.4 * np.tile(shapes[:, 2:], 2) * (rand(count, 4) - 0.5), 2, 1)
    return np.hstack([centres - halves, centres + halves]) * np.float32(side)


def rotated_boxes(count: int) -> np.ndarray:
    return rand(count, 5) * np.array([800, 800, 150, 150, 3], np.float32)


def regions(side: float = 600) -> np.ndarray:
    return np.insert(boxes(300, side), 0, 0, 1)


def scores(*shape: int) -> np.ndarray:
    """Mostly near zero, as a detector's are."""
    return rand(*shape) ** 200


def maps() -> np.ndarray:
    return rand(1, 64, 112, 112)


def tokens() -> np.ndarray:
    return rand(8, 128, 768)


def recurrent(gates: int, states: int, activations: list[str]) -> Sample:
    weights = weight(1, gates * 256, 256), weight(1, gates * 256, 256), weight(1, gates * 256)
    initial = [rand(4, 1, 256) for _ in range(states)]
    return op(
        rand(4, 200, 256), *initial, [200] * 4, *weights, hidden_size=256, direction="forward", activations=activations
    )


def resize(mode: str, size: int, **attributes: Any) -> Sample:
    return op(rand(1, 32, 128, 128), [size, size], [2, 3], mode=mode, shape_calculation_mode="sizes", **attributes)


def detection_output() -> Sample:
    priors = np.stack([boxes(8732, 1).ravel(), np.full(4 * 8732, 0.1, np.float32)])[None]
    limits = {"top_k": 400, "keep_top_k": [200], "nms_threshold": 0.45, "confidence_threshold": 0.01}
    code_type = "caffe.PriorBoxParameter.CENTER_SIZE"
    return op(rand(1, 8732 * 4), scores(1, 8732 * 21), priors, normalized=True, code_type=code_type, **limits)


WINDOW = {"strides": [1, 1], "pads_begin": [1, 1], "pads_end": [1, 1], "dilations": [1, 1]}
POOL = WINDOW | {"kernel": [3, 3], "strides": [2, 2]}
ALIGN = {"pooled_h": 7, "pooled_w": 7, "sampling_ratio": 2, "spatial_scale": 1 / 16}
CROP = {"output_roi": [7, 7], "spatial_scale": 1 / 16}
POSITION = {"output_dim": 21, "group_size": 7, "spatial_scale": 1 / 16, "spatial_bins_x": 4, "spatial_bins_y": 4}
TOP = {"nms_top_k": 400, "keep_top_k": 100, "score_threshold": 0.05}

# The first word is the op's type, which is built in its newest version.
SAMPLES: dict[str, Callable[[], Sample]] = {
    "NonMaxSuppression 10,000 crowded": lambda: op(boxes(10000, objects=100)[None], rand(1, 1, 10000), 10000, 0.5, 0.0),
    "NonMaxSuppression 10,000 scattered": lambda: op(boxes(10000)[None], rand(1, 1, 10000), 10000, 0.5, 0.0),
    "NonMaxSuppression 80 classes": lambda: op(boxes(8400, objects=100)[None], scores(1, 80, 8400), 100, 0.5, 0.25),
    "NonMaxSuppression soft": lambda: op(boxes(10000, objects=100)[None], rand(1, 1, 10000), 100, 0.5, 0.05, 0.5),
    "NMSRotated": lambda: op(rotated_boxes(2000)[None], rand(1, 1, 2000), 2000, 0.3, 0.0),
    "MatrixNms": lambda: op(boxes(8400)[None], scores(1, 80, 8400), **TOP),
    "MulticlassNms": lambda: op(boxes(8400)[None], scores(1, 80, 8400), iou_threshold=0.5, **TOP),
    "DetectionOutput": detection_output,
    "Proposal": lambda: op(
        rand(1, 18, 25, 25), rand(1, 36, 25, 25) - 0.5, [400.0, 400.0, 1.0], base_size=16, feat_stride=16, min_size=16,
        pre_nms_topn=6000, post_nms_topn=300, nms_thresh=0.7, ratio=[0.5, 1.0, 2.0], scale=[2.0, 4.0, 8.0],
    ),
    "GenerateProposals": lambda: op(
        [[800.0, 800.0, 1.0]], boxes(37500).reshape(50, 50, 15, 4), rand(1, 60, 50, 50) - 0.5, rand(1, 15, 50, 50),
        min_size=0.0, nms_threshold=0.7, pre_nms_count=6000, post_nms_count=1000,
    ),
    "ROIAlign avg": lambda: op(rand(1, 256, 50, 50), boxes(300), ints(1, 300), mode="avg", **ALIGN),
    "ROIAlign max": lambda: op(rand(1, 256, 50, 50), boxes(300), ints(1, 300), mode="max", **ALIGN),
    "ROIAlignRotated": lambda: op(rand(1, 64, 50, 50), rand(300, 5) * 400, ints(1, 300), clockwise_mode=True, **ALIGN),
    "ROIPooling max": lambda: op(rand(1, 512, 38, 50), regions(), method="max", **CROP),
    "ROIPooling bilinear": lambda: op(rand(1, 512, 38, 50), regions(1), method="bilinear", **CROP),
    "PSROIPooling": lambda: op(rand(1, 1029, 38, 50), regions(), mode="average", **POSITION),
    "DeformablePSROIPooling": lambda: op(
        rand(1, 1029, 38, 50), regions(), rand(300, 2, 7, 7), part_size=7, trans_std=0.1, **POSITION
    ),
    "RegionYolo": lambda: op(rand(8, 425, 13, 13), coords=4, classes=80, num=5, do_softmax=True, axis=1, end_axis=3),
    "LSTMSequence": lambda: recurrent(4, 2, ["sigmoid", "tanh", "tanh"]),
    "GRUSequence": lambda: recurrent(3, 1, ["sigmoid", "tanh"]),
    "RNNSequence": lambda: recurrent(1, 1, ["tanh"]),
    "Convolution": lambda: op(maps(), weight(64, 64, 3, 3), **WINDOW),
    "GroupConvolution": lambda: op(maps(), weight(64, 1, 1, 3, 3), **WINDOW),
    "ConvolutionBackpropData": lambda: op(rand(1, 64, 56, 56), weight(64, 32, 4, 4), **WINDOW | {"strides": [2, 2]}),
    "DeformableConvolution": lambda: op(
        rand(1, 64, 56, 56), rand(1, 18, 56, 56), weight(64, 64, 3, 3), group=1, deformable_group=1, **WINDOW
    ),
    "MaxPool": lambda: op(maps(), **POOL),
    "AvgPool": lambda: op(maps(), **POOL, **{"exclude-pad": True}),
    "AdaptiveAvgPool": lambda: op(maps(), [6, 6]),
    "GridSample bilinear": lambda: op(maps(), rand(1, 112, 112, 2) * 2 - 1, mode="bilinear"),
    "GridSample bicubic": lambda: op(maps(), rand(1, 112, 112, 2) * 2 - 1, mode="bicubic"),
    "Interpolate nearest": lambda: resize("nearest", 256),
    "Interpolate linear": lambda: resize("linear", 200),
    "Interpolate linear_onnx": lambda: resize("linear_onnx", 256),
    "Interpolate cubic": lambda: resize("cubic", 200),
    "Interpolate bilinear_pillow": lambda: resize("bilinear_pillow", 50),
    "CTCLoss": lambda: op(rand(16, 200, 64), [200] * 16, ints(63, 16, 200), [40] * 16),
    "CTCGreedyDecoderSeqLen": lambda: op(rand(16, 200, 1000), [200] * 16),
    "Gather": lambda: op(rand(10000, 768), ints(10000, 8, 128), 0),
    "GatherElements": lambda: op(tokens(), ints(768, 8, 128, 768), axis=2),
    "GatherND": lambda: op(tokens(), ints(8, 2000, 2)),
    "ScatterNDUpdate": lambda: op(tokens(), ints(8, 500, 2), rand(500, 768)),
    "ScatterElementsUpdate": lambda: op(tokens(), ints(768, 8, 128, 256), rand(8, 128, 256), 2, reduction="sum"),
    "Pad reflect": lambda: op(maps(), [0, 0, 3, 3], [0, 0, 3, 3], pad_mode="reflect"),
    "TopK": lambda: op(rand(16, 32000), 50, axis=1, mode="max", sort="value"),
    "Unique": lambda: op(ints(300, 5000), sorted=True),
    "NonZero": lambda: op(ints(2, 512, 512)),
    "CumSum": lambda: op(tokens(), 1),
    "DFT": lambda: op(rand(8, 128, 128, 2), [1, 2]),
    "RDFT": lambda: op(rand(256, 1024), [1]),
    "STFT": lambda: op(rand(4, 16000), rand(512), 512, 160, transpose_frames=False),
    "EmbeddingBagOffsets": lambda: op(rand(50000, 128), ints(50000, 20480), list(range(0, 20480, 20))),
    "EmbeddingBagPacked": lambda: op(rand(50000, 128), ints(50000, 1024, 20)),
    "EmbeddingSegmentsSum": lambda: op(rand(50000, 128), ints(50000, 5000), np.sort(ints(256, 5000)), np.int32(256)),
    "MatMul": lambda: op(tokens(), weight(768, 768)),
    "Einsum": lambda: op(rand(12, 256, 64), rand(12, 256, 64), equation="hqd,hkd->hqk"),
    "ScaledDotProductAttention": lambda: op(*(rand(1, 12, 256, 64) for _ in range(3)), causal=True),
    "Softmax": lambda: op(tokens(), axis=2),
    "Gelu": lambda: op(tokens(), approximation_mode="erf"),
    "MVN": lambda: op(tokens(), [2], normalize_variance=True, eps=1e-5, eps_mode="inside_sqrt"),
    "NormalizeL2": lambda: op(maps(), [1], eps=1e-6, eps_mode="add"),
    "LRN": lambda: op(maps(), [1], alpha=1e-4, beta=0.75, bias=1.0, size=5),
    "ReduceMean": lambda: op(maps(), [2, 3], keep_dims=True),
    "FakeQuantize": lambda: op(maps(), 0.0, 0.9, 0.0, 0.9, levels=256),
    "NV12toRGB": lambda: op(rand(1, 720, 640, 1) * 255),
}  # fmt: skip


def source(value: Any) -> ov.Node:
    if isinstance(value, ov.Node):
        return value
    if isinstance(value, np.ndarray):
        return ov.op.Parameter(ov.Type(value.dtype), ov.Shape(value.shape))
    array = np.asarray(value)
    return ov.op.Constant(array.astype(np.float32 if array.dtype.kind == "f" else np.int32))


def save_model(op_type: str, sample: Sample, path: Path) -> None:
    sources = [source(value) for value in sample[0]]
    opset = max(opsets[0] for opsets in OPSETS[op_type].values())
    node = NodeFactory(f"opset{opset}").create(op_type, sources, sample[1])
    parameters = [item for item in sources if isinstance(item, ov.op.Parameter)]
    # Files seldom use the positions of a pool's maxima.
    outputs = node.outputs()[:1] if op_type == "MaxPool" else node.outputs()
    ov.save_model(ov.Model(outputs, parameters), path, compress_to_fp16=False)


def least_times(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    least = [math.inf] * len(calls)
    for _ in range(rounds):
        for index, call in enumerate(calls):
            start = time.process_time()
            call()
            least[index] = min(least[index], time.process_time() - start)
    return least


def measure(name: str, folder: Path, rounds: int) -> list[float]:
    """Our seconds and the runtime's."""
    sample, path = SAMPLES[name](), folder / "op.xml"
    save_model(name.split()[0], sample, path)
    arrays = [value for value in sample[0] if isinstance(value, np.ndarray)]
    model, tensors = ovtorch.load(path), [torch.from_numpy(array) for array in arrays]
    request = ov.Core().compile_model(path, "CPU", RUNTIME).create_infer_request()
    with torch.no_grad():
        return least_times(
            [lambda: model(*tensors), lambda: request.infer(arrays, share_inputs=True, share_outputs=True)], rounds
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", nargs="+", default=[""], metavar="TEXT", help="only ops whose name has such a text")
    parser.add_argument("--rounds", type=int, default=7, help="how often each side runs")
    options = parser.parse_args()
    names = [name for name in SAMPLES if any(text.lower() in name.lower() for text in options.ops)]
    if not names or options.rounds < 1:
        parser.error(f"choose at least one round, and ops among: {', '.join(SAMPLES)}")
    torch.set_num_threads(1)
    print(f"{'op':42}{'ovtorch ms':>12}{'runtime ms':>12}{'ratio':>8}")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = measure(name, Path(folder), options.rounds)
        remark = f"  over {BOUND}" if ours > BOUND * theirs else ""
        print(f"{name:42}{ours * 1e3:12.2f}{theirs * 1e3:12.2f}{ours / theirs:8.1f}{remark}", flush=True)


if __name__ == "__main__":
    main()
