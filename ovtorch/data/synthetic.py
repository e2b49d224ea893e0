"""Seeded inputs that suit a model: ids within their table, padded masks, sizes and pixel ranges that it accepts."""

import math
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.data.hints import read_hints, sizes_fixed_by
from ovtorch.graph.edits.probe import size_within
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node, Value
from ovtorch.ir.types import Bounds, parse_bounds
from ovtorch.nn.dry_run import as_list, dry_run
from ovtorch.nn.introspection import blueprint_of, has_state, tapped
from ovtorch.nn.module import IRModule

_USUAL_SIZES = (8, 32, 64, 224, 28, 256, 16, 128, 384, 299, 512, 3, 1)
_STRIDES = (1, 2, 4, 8, 14, 16, 32)
_MAX_ELEMENTS = 1 << 23
_MAX_ATTEMPTS = 100
_MAX_FIXED_SIZES = 6
_FAINT = 0.04  # a first layer that varies less than this over pixels from 0 to 1 was made for 0 to 255
_MISFITS = (IRError, RuntimeError, IndexError, ValueError)  # how a model refuses its inputs
_MASK = re.compile("mask", re.IGNORECASE)
_LENGTH = re.compile(r"len(gth)?s?($|[^a-z])", re.IGNORECASE)


def example_inputs(model: IRModule, seed: int = 0) -> list[Any]:
    """One value for each input, in file order. The model has run on them without error."""
    return example_steps(model, seed, 1)[0]


def example_steps(model: IRModule, seed: int = 0, count: int = 3, partner: Graph | None = None) -> list[list[Any]]:
    """Inputs for successive calls. For a stateful model, masks and positions grow from call to call.

    `partner` is another graph that will get them too.
    """
    maker, problem, fallback = _Maker(model, seed, partner), None, None
    pending, tried = [_Recipe(maker.first_size)], set[Hashable]()
    while pending and len(tried) < _MAX_ATTEMPTS:
        recipe = pending.pop(0)
        shapes = maker.shapes(recipe)
        if (attempt := (shapes, recipe.tame)) in tried or maker.is_too_large(shapes, len(tried)):
            continue
        tried.add(attempt)
        try:
            steps = maker.steps(recipe, count)
            is_sound = _runs_without_nan(model, steps)
        except _MISFITS as error:
            problem = problem or error
            pending += _alternatives(recipe, maker.sizes_where_it_fails(recipe)) if len(tried) == 1 else ()
            continue
        if is_sound or recipe.tame:
            return maker.with_padding(recipe, count) or steps
        fallback, pending = steps, [replace(recipe, tame=True)]
    if fallback:
        return fallback
    raise IRError(
        f"found no inputs that the model accepts, so pass your own. The first attempt ended in: {problem}"
    ) from problem


def _runs_without_nan(model: IRModule, steps: list[list[Any]]) -> bool:
    with dry_run(model):
        outputs = [output for values in steps for output in as_list(model(*values))]
    return not any(isinstance(y, Tensor) and y.float().isnan().any() for y in outputs)


@dataclass(frozen=True)
class _Recipe:
    size: int  # of each dynamic axis but the batch
    batch: int = 2
    tame: bool = False  # positive floats, and integers that are safe as sizes and indices
    padding: Literal[0, 1] | None = None  # what a mask holds at padded positions; None for no padding


def _alternatives(first: _Recipe, numbers: list[int]) -> Iterator[_Recipe]:
    """Usual sizes, then those that would give one of these numbers, as 224 pixels give a position table's 197 rows."""
    yield replace(first, batch=1)
    yield replace(first, batch=first.size)
    yield replace(first, batch=1, tame=True)
    areas = [n - extra for n in numbers for extra in (0, 1, 2, 5)]  # the table may have rows for class tokens
    areas += [n // channels for n in numbers for channels in (8, 16, 32, 64, 128, 256, 512) if n % channels == 0]
    sides = [side for area in areas if area > 1 and (side := math.isqrt(area)) ** 2 == area]
    called_for = [side * stride for side in sides for stride in _STRIDES]
    called_for += [number * stride for stride in _STRIDES for number in numbers]
    yield from (_Recipe(size, batch=1) for size in (*_USUAL_SIZES, *called_for))


class _Stop(Exception):
    """Ends a call once we have seen enough."""


class _Maker:
    """Makes one model's inputs from a recipe."""

    def __init__(self, model: IRModule, seed: int, partner: Graph | None) -> None:
        self.model, self.seed, self.view = model, seed, blueprint_of(model).view
        self.graph, self.hints = self.view.graph, read_hints(self.view, partner)
        self.axes = [parse_bounds(node.attrs["shape"]) for node in self.graph.parameters]
        self.takes_tokens = any(hints.table for hints in self.hints)
        self.takes_text = self.takes_tokens or any("embeds" in spec.name for spec in model.inputs)
        self.takes_past = any("past" in spec.name and None in (spec.shape or ())[1:] for spec in model.inputs)
        self.first_size = 8 if self.takes_tokens else 32

    def shapes(self, recipe: _Recipe) -> tuple[tuple[int, ...], ...]:
        shapes = []
        for axes, hints, spec in zip(self.axes, self.hints, self.model.inputs, strict=True):
            axes = (Bounds(), Bounds()) if axes is None else axes
            # Text stays short, whatever size the images or sounds beside it need.
            is_text = self.takes_tokens and spec.dtype is not None and not spec.dtype.is_floating_point
            wish = min(recipe.size, self.first_size) if is_text else recipe.size
            wishes = [hints.sizes.get(axis, wish if axis else recipe.batch) for axis in range(len(axes))]
            shapes.append(tuple(map(size_within, axes, wishes)))
        return tuple(shapes)

    @staticmethod
    def is_too_large(shapes: tuple[tuple[int, ...], ...], attempts: int) -> bool:
        return attempts > 0 and sum(map(math.prod, shapes)) > _MAX_ELEMENTS

    def steps(self, recipe: _Recipe, count: int) -> list[list[Any]]:
        generator, shapes = torch.Generator().manual_seed(self.seed), self.shapes(recipe)
        steps = []
        for step in range(count):
            calls_before = step if has_state(self.model) else int(self.takes_past)
            with torch.device("cpu"):
                steps.append([self._value(i, shapes, recipe, calls_before, generator) for i in range(len(shapes))])
        for index, shape in enumerate(shapes):
            if _is_image(shape) and steps[0][index].dtype.is_floating_point:
                low, high = self.hints[index].span or self._pixel_range(index, steps[0], recipe)
                for values in steps:
                    values[index] = low + values[index] * (high - low)
        return steps

    def sizes_where_it_fails(self, recipe: _Recipe) -> list[int]:
        """The sizes that the graph's constants fix at the first layers that these inputs don't get through."""
        view, computed = self.view, {node.id for node in self.graph.parameters}

        def note(node: Node, port: int, tensor: Tensor) -> Tensor:
            if self.graph.nodes.get(node.id) is node:
                computed.add(node.id)
            return tensor

        with suppress(*_MISFITS), dry_run(self.model), tapped(self.model, note):
            self.model(*self.steps(recipe, 1)[0])
        remaining = view.activations - self.graph.upstream(computed)
        failing = (node for node in view.order if node.id in remaining)
        sizes = (size for node in failing for size in sorted(sizes_fixed_by(view, node), reverse=True))
        return list(dict.fromkeys(sizes))[:_MAX_FIXED_SIZES]

    def with_padding(self, recipe: _Recipe, count: int) -> list[list[Any]] | None:
        """The steps with some positions masked out, so that a model which ignores its mask shows it.

        Most masks have 0 for padding, and PyTorch's `key_padding_mask` has 1. None if the model can take neither.
        """
        shapes = self.shapes(recipe)
        for padding in (0, 1) if any(self._is_mask(index, shapes) for index in range(len(shapes))) else ():
            with suppress(*_MISFITS):
                if self._attends_in_every_row(steps := self.steps(replace(recipe, padding=padding), count)):
                    return steps
        return None

    def _attends_in_every_row(self, steps: list[list[Any]]) -> bool:
        """Whether the outputs are well defined. They aren't if a query may see no key: programs differ on that."""
        view, ports = self.view, {"Softmax": 0, "ScaledDotProductAttention": 3}
        masked = [
            value for node in self.graph for port, value in enumerate(node.inputs) if ports.get(node.type) == port
        ]
        watched = {Value(node.id) for value in masked for node in view.trace_back(value, view.is_float_cast)}
        hidden = [
            _hides_a_row(value)
            for values in steps
            for node, value in zip(self.graph.parameters, values, strict=True)
            if Value(node.id) in watched
        ]

        def look(node: Node, port: int, tensor: Tensor) -> Tensor:
            if Value(node.id, port) in watched and self.graph.nodes[node.id] is node:
                hidden.append(_hides_a_row(tensor))
            return tensor

        with tapped(self.model, look):
            return _runs_without_nan(self.model, steps) and not any(hidden)

    def _is_mask(self, index: int, shapes: tuple[tuple[int, ...], ...]) -> bool:
        spec, shape = self.model.inputs[index], shapes[index]
        if self.hints[index].table or spec.dtype is None:
            return False
        if _MASK.search(spec.name):
            return not (_is_image(shape) and spec.dtype.is_floating_point)
        # Converters may drop the names. An integer input in the shape of the token ids is then their mask.
        is_like_ids = any(hints.table and shape == other for hints, other in zip(self.hints, shapes, strict=True))
        return is_like_ids and len(shape) > 1 and not spec.dtype.is_floating_point and "position" not in spec.name

    def _mask(self, index: int, shape: tuple[int, ...], recipe: _Recipe, calls: int) -> Tensor:
        """The last sample's first call is padded on the right, so that even a decoder's queries all have a key."""
        spec = self.model.inputs[index]
        covers_cache = (
            shape and spec.shape and spec.shape[-1] is None and self.takes_text and "encoder" not in spec.name
        )
        mask = torch.ones((*shape[:-1], shape[-1] * (calls + 1)) if covers_cache else shape)
        if recipe.padding is None or not shape:
            return mask
        if shape[-1] > 1 and mask.numel():
            sample = mask[-1] if mask.ndim > 1 else mask
            sample[..., shape[-1] - math.ceil(shape[-1] / 4) : shape[-1]] = 0
        return 1 - mask if recipe.padding else mask

    def _value(
        self, index: int, shapes: tuple[tuple[int, ...], ...], recipe: _Recipe, calls: int, generator: torch.Generator
    ) -> Any:
        spec, table, shape = self.model.inputs[index], self.hints[index].table, shapes[index]
        dtype = spec.dtype or torch.float32
        if self.graph.parameters[index].outputs[0].element_type.name == "string":
            words = torch.randint(1000, shape, generator=generator).numpy()
            return np.char.add("text ", words.astype(str))
        if self._is_mask(index, shapes):
            return self._mask(index, shape, recipe, calls).to(dtype)
        if _is_image(shape) and (dtype.is_floating_point or dtype == torch.uint8):
            picture = _picture(shape, generator)
            return (picture * 255 if dtype == torch.uint8 else picture).to(dtype)
        if "position" in spec.name and shape and not dtype.is_floating_point:
            return (torch.arange(shape[-1]) + calls * shape[-1]).expand(shape).remainder(table or 1 << 30).to(dtype)
        if "beam" in spec.name and len(shape) == 1:
            return torch.arange(shape[0]).to(dtype)
        if table:
            rows = max(table // 2, 1) if recipe.tame else table
            return torch.randint(rows, shape, generator=generator).to(dtype)
        if dtype.is_floating_point:
            noise = torch.randn(shape, generator=generator)
            if span := self.hints[index].span:
                return (span[0] + noise.sigmoid() * (span[1] - span[0])).to(dtype)
            return (noise.sigmoid() if recipe.tame else noise).to(dtype)
        if _LENGTH.search(spec.name) and len(shape) <= 1 and not recipe.tame:
            return torch.full(shape, min((other[1] for other in shapes if len(other) > 1), default=1)).to(dtype)
        if self.takes_tokens or recipe.tame:
            return torch.ones(shape).to(dtype)
        return torch.randint(*((0, 2) if dtype == torch.bool else (1, 5)), shape, generator=generator).to(dtype)

    def _pixel_range(self, index: int, values: list[Any], recipe: _Recipe) -> tuple[float, float]:
        """Normalisation may be folded into the first weights, so look at what comes out of those."""
        reached, spread = self.view.downstream(self.graph.parameters[index].values), math.inf
        convolutions = [node for node in self.graph if node.id in reached and "Convolution" in node.type]
        after = self.view.downstream(Value(node.id) for node in convolutions) | {node.id for node in convolutions}

        def look(node: Node, port: int, tensor: Tensor) -> Tensor:
            nonlocal spread
            if node.id in after and self.graph.nodes[node.id] is node:
                spread = float(tensor.float().flatten(2).std(-1, correction=0).mean()) if tensor.ndim > 2 else spread
                raise _Stop
            return tensor

        with suppress(_Stop), dry_run(self.model), tapped(self.model, look):
            self.model(*values)
        if spread < _FAINT:
            return 0.0, 255.0
        return (0.0, 1.0) if self.hints[index].centred or recipe.tame else (-2.0, 2.0)


def _hides_a_row(mask: Tensor) -> bool:
    """Whether an attention mask, or scores with one added, shut out a whole row."""
    if mask.ndim == 0 or not mask.numel():
        return False
    if mask.dtype == torch.bool:
        return not mask.any(-1).all()
    # A fill near the least float swallows the scores, and all agree on even weights. One of -1e4 only blurs them.
    best = mask.amax(-1)
    return bool((best.isneginf() | ((best < -1e3) & (best > -1e30))).any())


def _is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and any(
        channels in (1, 3, 4) and min(sides) >= 8 for channels, sides in ((shape[1], shape[2:]), (shape[3], shape[1:3]))
    )


def _picture(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Blobs with grain, from 0 to 1. Pure noise would average out to grey within a few layers."""
    channels_last = shape[1] > 4
    batch, channels, *sides = (shape[0], shape[3], *shape[1:3]) if channels_last else shape
    blobs = F.interpolate(torch.rand(batch, channels, 6, 6, generator=generator), sides, mode="bilinear")
    picture = blobs.lerp(torch.rand(blobs.shape, generator=generator), 0.3)
    return picture.permute(0, 2, 3, 1).contiguous() if channels_last else picture
