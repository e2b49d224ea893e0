"""Tasks that take images at their own size. They train on patches, and are scored and run on tiles."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from ovtorch.data.image_format import ImageFormat, image_input, is_upscaled
from ovtorch.data.images import load_image
from ovtorch.data.placement import Size
from ovtorch.graph.edits.batch.file_shapes import with_file_shapes
from ovtorch.graph.edits.input_shapes import set_input_shapes
from ovtorch.ir.errors import IRError
from ovtorch.nn.dry_run import dry_run
from ovtorch.nn.introspection import blueprint_of
from ovtorch.nn.module import IRModule
from ovtorch.nn.rebuild import rebuild
from ovtorch.nn.snapshot import snapshot, unwrap
from ovtorch.tasks.base import Task, Trial
from ovtorch.train.feeding.batches import Batch
from ovtorch.train.feeding.examples import Examples, read_example
from ovtorch.train.feeding.inference import device_of
from ovtorch.train.feeding.network import Network
from ovtorch.train.reporting import Note

_LARGEST_PATCH = 256  # in pixels of the output; a batch of whole frames would take tens of gigabytes
_MOST_PATCHES = 16  # of one image in an epoch


def settled(
    model: IRModule, task: Task, image: ImageFormat | None, examples: Iterable[tuple[Sequence[Any], Any]]
) -> tuple[Task, ImageFormat | None]:
    """The task once it has tried the model on these sources and values, and the format in which it wants images."""

    def run(task: Task, inputs: Sequence[Tensor]) -> Tensor:
        specs = [image_input(model)] if image else model.inputs
        batch = Batch(tuple(x[None].to(spec.dtype) for x, spec in zip(inputs, specs, strict=False)), {}, None)
        with dry_run(model):
            return Network(model, tasks=[task])(batch.to(device_of(model))).logits[0]

    read = partial(read_example, specs=model.inputs, image=image)
    task = task.settled(Trial(image, examples, lambda sources: read(sources)[0], run, len(model.outputs) == 1))
    if image and task.tiling:
        image = replace(image, size=None, edges=None, sources=image.sources | {"size": "assumed"})
    return task, image


def measured(examples: Examples) -> Examples:
    """With the sizes of its images. Each target is read too, so that a faulty one is found before training."""
    assert examples.image is not None
    sizes = []
    for source, value in zip(examples.sources[0], examples.values[0], strict=True):
        sizes.append(load_image(source).shape[:2])
        examples.tasks[0].target(value, examples.image.placement(*sizes[-1]))
    return replace(examples, image_sizes=np.array(sizes))


def on_patches(model: IRModule, examples: Examples, note: Note) -> tuple[IRModule, Examples]:
    """Examples that are random patches, several of a large image, and the model at their size."""
    tiling, image = examples.tasks[0].tiling, examples.image
    assert tiling and image and examples.image_sizes is not None
    sizes = examples.image_sizes[examples.rows]
    available = np.minimum(sizes.min(0), tiling.largest)
    height, width = np.minimum(available, _LARGEST_PATCH // tiling.scale).tolist()
    try:
        shapes = shapes_at_size(model, image.layout, (height, width))
        model = _with_shapes(model, shapes) if shapes else model
    except IRError:  # it is bound to its size
        height, width = available.tolist()
    if (sizes != (height, width)).any():
        note("patches", f"random ones of {height}x{width}; whole images are scored")
    repeats = (sizes.prod(1) // (height * width)).clip(1, _MOST_PATCHES)
    return model, replace(examples, rows=examples.rows.repeat(repeats), patch=(height, width))


def with_shapes_of(original: IRModule, trained: nn.Module) -> IRModule:
    """The way back from `on_patches`."""
    return _with_shapes(unwrap(trained), {spec.name: list(spec.shape or ()) for spec in original.inputs})


def shapes_at_size(model: IRModule, layout: str, size: Size) -> dict[str, list[int | None]]:
    """The inputs whose fixed shapes change for images of this size. An upscaled copy of the image keeps its factor."""
    spec, sizes = image_input(model), dict(zip("HW", size, strict=True))
    old = spec.shape or ()
    new = [side and sizes.get(axis, side) for axis, side in zip(layout, old, strict=True)]
    if tuple(new) == old:
        return {}
    return {
        other.name: [c and a and b and a * b // c for a, b, c in zip(other.shape or (), new, old, strict=True)]
        for other in model.inputs
        if other == spec or is_upscaled(other, spec)
    }


def _with_shapes(model: IRModule, shapes: dict[str, list[int | None]]) -> IRModule:
    return rebuild(
        model, set_input_shapes(with_file_shapes(snapshot(model)), blueprint_of(model).view.registry, shapes)
    )
