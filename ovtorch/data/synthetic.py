"""Seeded inputs that suit a model: ids within their table, masks of ones, sizes and pixel ranges that it accepts."""

import math
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ovtorch.data.hints import read_hints
from ovtorch.graph.edits.probe import size_within
from ovtorch.ir.errors import IRError
from ovtorch.ir.graph import Graph, Node
from ovtorch.ir.types import Bounds, parse_bounds
from ovtorch.nn.dry_run import as_list, dry_run
from ovtorch.nn.introspection import blueprint_of, has_state, tapped
from ovtorch.nn.module import IRModule

_USUAL_SIZES = (8, 32, 64, 224, 28, 256, 16, 128, 384, 299, 512, 3, 1)
_STRIDES = (1, 2, 4, 8, 14, 16, 32)
_MAX_ELEMENTS = 1 << 23
_MAX_ATTEMPTS = 100
_FAINT = 0.04  # a first layer that varies less than this over pixels from 0 to 1 was made for 0 to 255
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
            with dry_run(model):
                outputs = [output for step in steps for output in as_list(model(*step))]
        except (IRError, RuntimeError, IndexError, ValueError) as error:
            problem = problem or error
            pending += _alternatives(recipe, error) if len(tried) == 1 else ()
            continue
        if recipe.tame or not any(isinstance(y, Tensor) and y.float().isnan().any() for y in outputs):
            return steps
        fallback, pending = steps, [replace(recipe, tame=True)]
    if fallback:
        return fallback
    raise IRError(f"found no inputs that the model accepts, so pass your own. The first attempt ended in: {problem}")


@dataclass(frozen=True)
class _Recipe:
    size: int  # of each dynamic axis but the batch
    batch: int = 2
    tame: bool = False  # positive floats, and integers that are safe as sizes and indices


def _alternatives(first: _Recipe, error: Exception) -> Iterator[_Recipe]:
    """Usual sizes, then those that a number in the error calls for: the length of a position table, say."""
    yield replace(first, batch=1)
    yield replace(first, batch=first.size)
    yield replace(first, batch=1, tame=True)
    complaint = str(error.__cause__ or error)
    numbers = sorted({int(text) for text in re.findall(r"\b\d+|(?<=x)\d+", complaint)} - {0, 1}, reverse=True)[:3]
    areas = [n - extra for n in numbers for extra in (0, 1, 2, 5)]  # less class tokens
    areas += [n // channels for n in numbers for channels in (8, 16, 32, 64, 128, 256, 512) if n % channels == 0]
    sides = [side for area in areas if area > 1 and (side := math.isqrt(area)) ** 2 == area]
    called_for = [side * stride for side in (*sides, *numbers) for stride in _STRIDES]
    yield from (_Recipe(size, batch=1) for size in (*_USUAL_SIZES, *numbers, *called_for))


class _Stop(Exception):
    """Ends a call once we have seen enough."""


class _Maker:
    def __init__(self, model: IRModule, seed: int, partner: Graph | None) -> None:
        self.model, self.seed, self.graph = model, seed, blueprint_of(model).graph
        self.hints = read_hints(self.graph, partner)
        self.axes = [parse_bounds(node.attrs["shape"]) for node in self.graph.parameters]
        self.takes_tokens = any(hints.table for hints in self.hints)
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

    def _value(
        self, index: int, shapes: tuple[tuple[int, ...], ...], recipe: _Recipe, calls: int, generator: torch.Generator
    ) -> Any:
        spec, table, shape = self.model.inputs[index], self.hints[index].table, shapes[index]
        dtype = spec.dtype or torch.float32
        if self.graph.parameters[index].outputs[0].element_type.name == "string":
            words = torch.randint(1000, shape, generator=generator).numpy()
            return np.char.add("text ", words.astype(str))
        if _MASK.search(spec.name) and not table and not (_is_image(shape) and dtype.is_floating_point):
            grows = shape and spec.shape and spec.shape[-1] is None and self.takes_tokens
            return torch.ones((*shape[:-1], shape[-1] * (calls + 1)) if grows else shape).to(dtype)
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
        if self.takes_tokens or recipe.tame:  # beside token ids, a nameless integer input is a mask
            return torch.ones(shape).to(dtype)
        return torch.randint(*((0, 2) if dtype == torch.bool else (1, 5)), shape, generator=generator).to(dtype)

    def _pixel_range(self, index: int, values: list[Any], recipe: _Recipe) -> tuple[float, float]:
        """Normalisation may be folded into the first weights, so look at what comes out of those."""
        source, spread = self.graph.parameters[index].id, math.inf

        def look(node: Node, port: int, tensor: Tensor) -> Tensor:
            nonlocal spread
            before = self.graph.upstream([node.id]) if self.graph.nodes.get(node.id) is node else set()
            if source in before and any("Convolution" in self.graph.nodes[other].type for other in before):
                spread = float(tensor.float().flatten(2).std(-1, correction=0).mean()) if tensor.ndim > 2 else spread
                raise _Stop
            return tensor

        with suppress(_Stop), dry_run(self.model), tapped(self.model, look):
            self.model(*values)
        if spread < _FAINT:
            return 0.0, 255.0
        return (0.0, 1.0) if self.hints[index].centred or recipe.tame else (-2.0, 2.0)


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
