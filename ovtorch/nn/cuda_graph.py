"""CUDA graphs: a forward pass recorded once, and launched in one piece."""

import threading
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_WARM_UP_CALLS = 3  # cuDNN and cuBLAS choose kernels and take their workspaces before the recording


class Replay:
    """`run` for inputs of one shape. It raises RuntimeError if `run` reads a tensor on the host."""

    def __init__(self, run: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor]) -> None:
        self.device, self.lock = inputs[0].device, threading.Lock()
        self.inputs = [value.detach().clone(memory_format=torch.contiguous_format) for value in inputs]
        with torch.cuda.device(self.device):
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            mode = torch.cuda.get_sync_debug_mode()
            try:
                with torch.cuda.stream(side):
                    for _ in range(_WARM_UP_CALLS):
                        run(*self.inputs)
                    # A recording that fails is hard to recover from, so any wait for the device is found first.
                    torch.cuda.set_sync_debug_mode("error")
                    run(*self.inputs)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
                torch.cuda.current_stream().wait_stream(side)
            self.graph, self.done = torch.cuda.CUDAGraph(), torch.cuda.Event()
            with torch.cuda.graph(self.graph, stream=side):
                self.outputs = run(*self.inputs)

    def fits(self, inputs: Sequence[Tensor]) -> bool:
        return all((a.shape, a.dtype) == (b.shape, b.dtype) for a, b in zip(inputs, self.inputs, strict=True))

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        with self.lock, torch.cuda.device(self.device):
            self.done.wait()  # the last call may have come from another stream
            for place, value in zip(self.inputs, inputs, strict=True):
                place.copy_(value)
            self.graph.replay()
            outputs = [output.clone() for output in self.outputs]
            self.done.record()
        return outputs
