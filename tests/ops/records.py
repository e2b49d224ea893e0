"""One record for each op: a function that draws a random case, and how to judge the result.

A file in samples/ declares records, and test_records.py and scripts/fuzz_ops.py run all of them:

    @record("Tile", differentiable=True)
    def tile(draw):
        data = draw.array(draw.shape(), draw.dtype())
        return Case(data, draw.either(draw.shape()))

    @record("Softmax", versions="v8", differentiable=True)
    def softmax(draw):
        data = draw.floats(draw.shape())
        return Case(data, axis=draw.axis(data.ndim))
"""

import importlib
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ovtorch.ir.opsets import OPSETS

FLOATS = ("float32", "float32", "float16", "float64")
INTEGERS = ("int32", "int64", "int8", "uint8")
NUMBERS = FLOATS + INTEGERS
ANY = (*NUMBERS, "bool")


@dataclass(frozen=True)
class Const:
    """An input that is stored in the model. `element_type` names one that NumPy lacks, such as "u1"."""

    value: np.ndarray
    element_type: str | None = None


def const(value, dtype=None, element_type=None):
    return Const(_as_array(value, dtype), element_type)


def _as_array(value, dtype=None):
    """Python floats become f32, and Python ints and empty lists i64."""
    array = np.asarray(value, dtype)
    if dtype is None and not hasattr(value, "dtype") and array.dtype == np.float64:
        return array.astype(np.float32 if array.size else np.int64)
    return array


class Case:
    """An op's inputs in order, and its attributes by their names in the file. An input that is None is left out.

    What isn't a `Const` is an input of the model. Ops with bodies or state pass a whole `ov.Model` as `model`, and
    its inputs. `calls` runs the model that often and compares every call. `oracle` overrides the record's.
    """

    def __init__(self, *inputs, model=None, calls=1, oracle=None, **attributes):
        self.inputs = [item if isinstance(item, Const) else _as_array(item) for item in inputs if item is not None]
        self.attributes, self.model, self.calls, self.oracle = attributes, model, calls, oracle

    @property
    def values(self):
        """Every input as an array, constants too."""
        return [item.value if isinstance(item, Const) else item for item in self.inputs]

    @property
    def feeds(self):
        return [item for item in self.inputs if not isinstance(item, Const)]

    def __repr__(self):
        lines = [
            f"  {'const' if isinstance(item, Const) else 'input'} {value.dtype}{list(value.shape)}"
            + (f" = {value.tolist()}" if value.size <= 12 else "")
            for item, value in zip(self.inputs, self.values, strict=True)
        ]
        return "\n".join([str(self.attributes), *lines])


class Draw:
    """The choices of one case, all made from one seed. Both ends of every range are included."""

    def __init__(self, op_type, version, seed, for_gradients=False):
        self.op_type, self.version = op_type, version
        self.for_gradients = for_gradients  # the case goes to gradcheck, so it should keep away from kinks and ties
        self.random = random.Random(f"{op_type} {version} {seed}")
        self.rng = np.random.default_rng(self.random.getrandbits(64))

    def int(self, low, high):
        return self.random.randint(low, high)

    def float(self, low, high):
        """Rounded, because a file keeps only six digits of the floats in a list."""
        return round(self.random.uniform(low, high), 3)

    def bool(self, chance=0.5):
        return self.random.random() < chance

    def choice(self, *options):
        return self.random.choice(options)

    def sample(self, options, count=None):
        """Distinct options in any order: `count` of them, or at least one."""
        return self.random.sample(list(options), self.int(1, len(options)) if count is None else count)

    def shape(self, min_rank=1, max_rank=4, low=1, high=4):
        return [self.int(low, high) for _ in range(self.int(min_rank, max_rank))]

    def signed(self, position, size):
        """`position`, counted from the start or from the end."""
        return position - size if self.bool() else position

    def axis(self, rank):
        return self.int(-rank, rank - 1)

    def axes(self, rank, count=None):
        """Distinct axes in any order, some of them negative."""
        return [self.signed(axis, rank) for axis in self.sample(range(rank), count)]

    def dtype(self, options=ANY):
        return np.dtype("float32" if self.for_gradients and "float32" in options else self.choice(*options))

    def index_dtype(self):
        return np.dtype(self.choice("int32", "int64"))

    def floats(self, shape, low=-2.0, high=2.0, dtype="float32"):
        return np.asarray(self.rng.uniform(low, high, shape)).astype(np.float32).astype(dtype)

    def ints(self, shape, low, high, dtype="int64"):
        return np.asarray(self.rng.integers(low, high, shape, endpoint=True)).astype(dtype)

    def array(self, shape, dtype="float32"):
        """Small values of any dtype."""
        kind = np.dtype(dtype).kind
        if kind == "f":
            return self.floats(shape, dtype=dtype)
        return self.ints(shape, -9 if kind == "i" else 0, 1 if kind == "b" else 9, dtype)

    def either(self, value, dtype=None):
        """`value` as a constant or as an input of the model."""
        return const(value, dtype) if self.bool(0.6) else _as_array(value, dtype)

    def maybe(self, value):
        """An optional last input."""
        return value if self.bool() else None


@dataclass(frozen=True)
class Record:
    op_type: str
    version: str
    sample: Callable[[Draw], Case]
    differentiable: bool | tuple[int, ...] = False  # True: in every float tensor; or the positions of the inputs
    oracle: str | Callable = "cpu"  # "cpu", "evaluate", or the spec as a function from a case to a list of arrays
    rtol: float = 1e-4
    atol: float = 1e-5
    compare: Callable | None = None  # compare(actual, expected, case) asserts on two lists of arrays instead
    dynamic: bool = True  # whether a model with dynamic input sizes must give what the static one gives

    @property
    def name(self):
        return f"{self.op_type}-{self.version}"

    def draw(self, seed, for_gradients=False):
        return self.sample(Draw(self.op_type, self.version, seed, for_gradients))


_RECORDS = {}


def record(*op_types, versions=None, **options):
    """Declare the decorated function as the sampler of these ops, in all their versions unless `versions` says."""

    def declare(sample):
        for op_type in op_types:
            for version in [versions] if isinstance(versions, str) else versions or OPSETS[op_type]:
                assert (op_type, version) not in _RECORDS, f"{op_type} {version} has two records"
                _RECORDS[op_type, version] = Record(op_type, version, sample, **options)
        return sample

    return declare


@cache
def all_records():
    """Every record, by (type, op version)."""
    for family in Path(__file__).with_name("samples").glob("*.py"):
        importlib.import_module(f"tests.ops.samples.{family.stem}")
    return dict(sorted(_RECORDS.items()))
