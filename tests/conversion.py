"""PyTorch models converted as users convert them, in a disk cache that all test processes share."""

import hashlib
import inspect
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import torch
from filelock import FileLock

CACHE = Path(tempfile.gettempdir()) / "ovtorch-tests"
REVISION = 1  # raise it when a change to the code changes the weights or the graphs


def cached_ir(name, recipe, make_ov_model):
    """The f32 IR of `make_ov_model()`, made once for each name, recipe and set of library versions."""
    versions = [version(library) for library in ("torch", "transformers", "openvino")]
    digest = hashlib.sha256(repr((recipe, versions, REVISION)).encode()).hexdigest()[:12]
    folder = CACHE / f"{name}-{digest}"
    CACHE.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            import openvino as ov

            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                draft = Path(scratch) / "draft"
                draft.mkdir()
                ov.save_model(make_ov_model(), draft / f"{name}.xml", compress_to_fp16=False)
                draft.rename(folder)
    return folder / f"{name}.xml"


def with_forward(model, input_names, forward):
    """`model` with another forward. A wrapper module would do too, but would put its prefix on every name."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    forward.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in ("self", *input_names)])
    model.__class__ = type(type(model).__name__, (type(model),), {"forward": forward})
    return model


def positional(model, input_names, output_names):
    """A transformers model that takes these inputs by position and returns these outputs as a tuple."""
    stock_forward = type(model).forward
    options = {"use_cache": False} if "use_cache" in inspect.signature(stock_forward).parameters else {}

    def forward(self, *values):
        outputs = stock_forward(self, **dict(zip(input_names, values, strict=True)), **options)
        return tuple(outputs[name] for name in output_names)

    return with_forward(model, input_names, forward)


def convert(model, examples, shapes, output_names):
    """An ov.Model traced on `examples`. `shapes` maps the input names, in order, to their declared shapes."""
    import openvino as ov

    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer warns of every size that the model compares
        converted = ov.convert_model(
            model, example_input=tuple(examples), input=[ov.PartialShape(shape) for shape in shapes.values()]
        )
    for port, name in zip([*converted.inputs, *converted.outputs], [*shapes, *output_names], strict=True):
        port.get_tensor().set_names({name})
    return converted
