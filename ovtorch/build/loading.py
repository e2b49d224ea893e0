"""Interim op-by-op interpreter; the graph builder replaces it."""

import numpy as np
import torch

from ovtorch.ir.files import read_graph
from ovtorch.ir.packing import decode_strings
from ovtorch.ops.base import signature, to_host
from ovtorch.ops.registry import Registry


class Interpreter(torch.nn.Module):
    def __init__(self, graph, registry):
        super().__init__()
        graph.prune()
        registry.require(graph)
        self.graph, self.order = graph, graph.in_order()
        self.ops = {n.id: registry.create(n) for n in graph if n.type not in ("Parameter", "Result", "Constant")}
        for n in graph:
            if n.bodies:
                self.ops[n.id].attach(n.bodies, {t: Interpreter(b.graph, registry).run for t, b in n.bodies.items()})

    def run(self, *args):
        env = {(n.id, 0): a for n, a in zip(self.graph.parameters, args, strict=True)}
        for n in self.order:
            if c := n.constant:
                env[n.id, 0] = decode_strings(c.raw(), c.shape) if c.element_type.name == "string" else c.values()
            elif op := self.ops.get(n.id):
                s, given = signature(type(op)), [env[v] for v in n.inputs]
                wide = (torch.uint16, torch.uint32, torch.uint64)
                given = [v.long() if v.dtype in wide else v for v in given] if not n.bodies else given
                out = op(*[to_host(v, s.host(i)) if s.host(i) else v for i, v in enumerate(given)])
                for i, (port, v) in enumerate(zip(n.outputs, out if s.returns_tuple else [out], strict=False)):
                    env[n.id, i] = v.to(port.element_type.dtype) if port.element_type.dtype in wide else v
        return tuple(env[n.inputs[0]] for n in self.graph.results)

    def forward(self, *args):
        kinds = [n.outputs[0].element_type for n in self.graph.parameters]
        args = [
            a
            if t.name == "string"
            else torch.as_tensor(a).to(t.compute_dtype)
            if getattr(a, "dtype", 0) != torch.float64
            else a
            for a, t in zip(args, kinds, strict=True)
        ]
        kinds = [self.graph.port(n.inputs[0]).element_type for n in self.graph.results]
        out = [
            v if isinstance(v, np.ndarray) or v.dtype != torch.float32 or not t.is_float else v.to(t.dtype)
            for v, t in zip(self.run(*args), kinds, strict=True)
        ]
        return out[0] if len(out) == 1 else tuple(out)


def load(path, *, ops=None):
    return Interpreter(read_graph(path), Registry(ops or ()))
