"""The child process in which the OpenVINO runtime lives. It runs as a script, and imports neither torch nor ovtorch.

It reads pickled (method, arguments) from stdin, and answers each with (status, result) on stdout.
"""

import os
import pickle
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13 as ops

IDLE_SECONDS = 20
_VIRTUAL_DEVICES = {"AUTO", "HETERO", "MULTI", "BATCH"}
_CARRIERS = {
    **dict.fromkeys(("bf16", "f8e4m3", "f8e5m2", "f8e8m0", "f4e2m1", "nf4"), ov.Type.f32),
    **dict.fromkeys(("u1", "u2", "u3", "u4", "u6"), ov.Type.u8),
    "i4": ov.Type.i8,
}
"""The types that NumPy lacks, and those in which their values travel."""


class Worker:
    def __init__(self) -> None:
        self.core = ov.Core()
        self.release()

    def release(self) -> None:
        self.model: Any = None
        self.compiled: Any = None
        self.places: list[int] = []  # for each exposed tensor, the output that holds it

    def idle(self) -> None:
        """The check is over. `serve` ends the process unless another one starts soon."""
        self.release()

    def devices_if_unknown(self, device: str) -> list[str]:
        """The devices to choose from, or an empty list if `device` is one of them."""
        wanted = set(re.split("[:,]", re.sub(r"\(\d+\)", "", device))) - _VIRTUAL_DEVICES - {"CPU"}
        available = self.core.available_devices if wanted else []  # asking loads every plugin
        known = {*available, *(name.split(".")[0] for name in available), *(f"{name}.0" for name in available)}
        return [] if wanted <= known else available

    def read(self, xml: str, weights: str, exposed: list[str]) -> list[list[tuple[list[str], str]]]:
        """The names and type of each input and output. The tensors named in `exposed` become further outputs."""
        self.release()
        self.core.get_versions("CPU")  # the plugin teaches the reader its own ops
        model = self.core.read_model(xml, weights)
        ports = [[(sorted(port.names), _type(port)) for port in side] for side in (model.inputs, model.outputs)]
        named = (
            {name: port for op in model.get_ops() for port in op.outputs() for name in port.names} if exposed else {}
        )
        present = {
            name: index for index, result in enumerate(model.get_results()) for name in result.input_value(0).names
        }
        for name in exposed:
            port = named[name]
            self.places.append(present.get(name, model.get_output_size()))
            if name not in present:
                # The plugin computes f16 tensors in f32, but would round one that is an output.
                model.add_results([ops.result(ops.convert(port, ov.Type.f32) if _type(port) == "f16" else port)])
        if any(_type(port) in _CARRIERS for port in (*model.inputs, *model.outputs)):
            steps = ov.preprocess.PrePostProcessor(model)
            for select, side in ((steps.input, model.inputs), (steps.output, model.outputs)):
                for index, port in enumerate(side):
                    if _type(port) in _CARRIERS:
                        select(index).tensor().set_element_type(_CARRIERS[_type(port)])
            model = steps.build()
        self.model = model
        return ports

    def compile(self, device: str, config: dict[str, Any], optional: list[str], example: list[np.ndarray]) -> None:
        """The settings in `optional` are left out if the device refuses them."""
        self.compiled = None
        for port, value in zip(self.model.inputs, example, strict=True):
            if port.partial_shape.rank.is_dynamic:  # the plugins refuse unknown ranks
                port.node.set_partial_shape(ov.PartialShape.dynamic(value.ndim))
                self.model.validate_nodes_and_infer_types()
        try:
            self.compiled = self.core.compile_model(self.model, device, config)
        except RuntimeError:
            accepted = {k: v for k, v in config.items() if k not in optional or self._accepts(device, {k: v})}
            if accepted == config:
                raise
            self.compiled = self.core.compile_model(self.model, device, accepted)

    def _accepts(self, device: str, config: dict[str, Any]) -> bool:
        """A device doesn't list all the settings that it takes, so they are tried on a model of one layer."""
        x = ops.parameter([1, 8], np.float32)
        try:
            self.core.compile_model(ov.Model([ops.relu(x)], [x]), device, config)
        except RuntimeError:
            return False
        return True

    def run(self, steps: list[list[np.ndarray]], kept: int, spool: str | None) -> list[list[Any]]:
        """The outputs of each call. After the first `kept` come the offsets of the exposed tensors in `spool`."""
        request = self.compiled.create_infer_request()
        results: list[list[Any]] = []
        for values in steps:
            request.infer(values, share_outputs=True)
            arrays = [t.str_data if t.element_type == ov.Type.string else t.data for t in request.output_tensors]
            results.append([np.array(array) for array in arrays[:kept]])
            if spool:
                with open(spool, "ab") as file:  # noqa: PTH123
                    for place in self.places:
                        results[-1].append(file.tell())
                        np.save(file, arrays[place])
        return results

    def durations(self, values: list[np.ndarray], seconds: float) -> list[float]:
        """Those of the calls that fill so many seconds, after one call to warm up."""
        request, found = self.compiled.create_infer_request(), list[float]()
        request.infer(values)
        end = time.perf_counter() + seconds
        while time.perf_counter() < end or not found:
            request.reset_state()
            start = time.perf_counter()
            request.infer(share_outputs=True)
            found.append(time.perf_counter() - start)
        return found

    def quantize(self, spool: str, count: int, target: str, spared: list[str], is_transformer: bool) -> None:
        """Save the model in int8. `spool` holds the pickled inputs of `count` calls; `spared` layers stay float."""
        import nncf

        # OpenVINO 2026.5 miscomputes a SmoothQuant scale behind a Gather, which is where a transformer's head is.
        smoothing = nncf.AdvancedSmoothQuantParameters(matmul=-1)
        quantized = nncf.quantize(
            self.model,
            nncf.Dataset(_Spooled(spool, count)),
            preset=nncf.QuantizationPreset.MIXED,  # activations other than ReLU's aren't symmetric
            subset_size=count,
            model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
            ignored_scope=nncf.IgnoredScope(names=spared, validate=False),
            advanced_parameters=nncf.AdvancedQuantizationParameters(smooth_quant_alphas=smoothing),
        )
        ov.save_model(quantized, target, compress_to_fp16=False)


class _Spooled:
    """Pickles in a file, which can be gone through more than once."""

    def __init__(self, path: str, count: int) -> None:
        self.path, self.count = path, count

    def __iter__(self) -> Iterator[Any]:
        with open(self.path, "rb") as file:  # noqa: PTH123
            yield from (pickle.load(file) for _ in range(self.count))


def _type(port: Any) -> str:
    return port.element_type.to_string()


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the runtime prints stays out of the replies
    worker, method = Worker(), ""
    while True:
        idle_timer = threading.Timer(IDLE_SECONDS, os._exit, [0])
        if method == "idle":  # at any other time the parent may be busy for long, as with loading a large model
            idle_timer.start()
        try:
            method, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        idle_timer.cancel()
        try:
            reply = True, getattr(worker, method)(*arguments)
        except Exception as error:
            reply = False, str(error)
        pickle.dump(reply, replies)
        replies.flush()
        del reply, arguments


if __name__ == "__main__":
    serve()
