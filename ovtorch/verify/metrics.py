"""How far one tensor is from another, and whether that is too far."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

_RTOL = {torch.float64: 1e-4, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 8e-2}
_CHUNK = 1 << 17  # elements; the temporaries stay in the cache
_MASK_FILL = -9e3  # attention masks shut a position out with -1e4 or less

ProblemKind = Literal["missing", "dtype", "shape", "values"]


@dataclass(frozen=True)
class Tolerance:
    """An element passes if `|ours - theirs| <= atol + rtol * |theirs|`.

    Without `rtol`, the dtype decides. Without `atol`, it is `rtol` times the reference's root mean square.
    Integers must be equal, or within `atol`.
    """

    rtol: float | None = None
    atol: float | None = None


def default_rtol(*dtypes: torch.dtype) -> float:
    return max((_RTOL.get(dtype, torch.finfo(dtype).eps) for dtype in dtypes if dtype.is_floating_point), default=0.0)


@dataclass(frozen=True)
class Difference:
    """The figures of one comparison. The errors cover the elements that are finite on both sides."""

    ok: bool
    problem: str | None = None  # what no tolerance can excuse: a wrong shape or dtype, NaN, infinities
    problem_kind: ProblemKind | None = None
    max_abs: float = 0.0
    max_rel: float = 0.0
    relative_l2: float = 0.0
    cosine: float = 1.0
    mismatched: int = 0
    size: int = 0
    rtol: float = 0.0
    atol: float = 0.0
    passing_rtol: float = 0.0  # the least that would pass, with atol as it was given
    passing_atol: float = 0.0  # the least that would pass, with rtol as it was given

    @classmethod
    def incomparable(cls, kind: ProblemKind, problem: str) -> "Difference":
        inf = math.inf
        return cls(False, problem, kind, inf, inf, inf, math.nan, passing_rtol=inf, passing_atol=inf)

    @property
    def severity(self) -> tuple[bool, float, float]:
        return not self.ok, self.passing_rtol, self.relative_l2


def as_tensor(value: Any) -> Any:
    """Numbers as a CPU tensor, and strings as an array."""
    if isinstance(value, Tensor):
        return value.detach().cpu()
    array = np.asarray(value)
    return array.astype(str) if array.dtype.kind in "OUS" else torch.from_numpy(np.array(array, order="C", copy=None))


def is_void(value: Any) -> bool:
    """Whether an output holds nothing to compare: no elements, or only NaN and infinities."""
    if isinstance(value, Tensor) and value.is_floating_point():
        return not (value if value.element_size() > 1 else value.float()).isfinite().any()
    return 0 in value.shape


def compare(ours: Any, theirs: Any, tolerance: Tolerance) -> Difference:
    ours, theirs = as_tensor(ours), as_tensor(theirs)
    if tuple(ours.shape) != tuple(theirs.shape):
        problem = f"the shape is {list(ours.shape)}, but the reference's is {list(theirs.shape)}"
        return Difference.incomparable("shape", problem)
    if not (isinstance(ours, Tensor) and isinstance(theirs, Tensor)):
        wrong = int(np.sum(np.asarray(ours).astype(str) != np.asarray(theirs).astype(str)))
        if wrong:
            return Difference.incomparable("values", f"{wrong} strings differ")
        return Difference(True, size=math.prod(ours.shape))
    exact = not (ours.is_floating_point() or theirs.is_floating_point())
    rtol = default_rtol(ours.dtype, theirs.dtype) if tolerance.rtol is None or exact else tolerance.rtol
    ours, theirs = ours.reshape(-1), theirs.reshape(-1)
    typical = 0.0 if exact or tolerance.atol is not None else _typical_size(theirs)
    fixed = tolerance.atol or 0.0
    squares, peaks, mismatched, unfit = np.zeros(3), np.zeros(4), 0, 0
    for x, y in () if _equal(ours, theirs) else zip(ours.split(_CHUNK), theirs.split(_CHUNK), strict=True):
        a, b = (x, y) if x.dtype == y.dtype == torch.float32 else (x.double(), y.double())
        error = (a - b).abs_()
        if exact:  # float64 can't tell large integers apart
            error = error.maximum(x.long() != y.long())
        elif not math.isfinite(error.sum()):
            finite = a.isfinite() & b.isfinite()
            unfit += int((~finite & (a != b) & ~(a.isnan() & b.isnan())).sum())
            a, b = a[finite].double(), b[finite].double()
            error = (a - b).abs_()
        if not error.numel():
            continue
        squares += [_sum_of_squares(values) for values in (error, a, b)]
        size = b.abs()
        needed = (error - fixed).div_(size + typical).nan_to_num_(0.0, math.inf, 0.0)
        relative = (error / size).nan_to_num_(0.0, 0.0)
        peaks = np.maximum(peaks, [float(v.max()) for v in (error, relative, needed, error.sub(size, alpha=rtol))])
        mismatched += int((needed > rtol).sum()) if peaks[2] > rtol else 0
    error_norm, our_norm, their_norm = np.sqrt(squares).tolist()
    # The cosine is derived from the three norms, since a dot product would lose its digits close to 1.
    turned = max(error_norm**2 - (our_norm - their_norm) ** 2, 0.0)
    return Difference(
        ok=not (mismatched or unfit),
        problem=f"NaN or infinities differ in {unfit} of {ours.numel()} elements" if unfit else None,
        problem_kind="values" if unfit else None,
        max_abs=float(peaks[0]),
        max_rel=float(peaks[1]),
        relative_l2=error_norm / their_norm if their_norm else math.inf if error_norm else 0.0,
        cosine=1 - turned / our_norm / their_norm / 2 if our_norm and their_norm else float(not error_norm),
        mismatched=mismatched + unfit,
        size=ours.numel(),
        rtol=rtol,
        atol=fixed + rtol * typical,
        passing_rtol=math.inf if unfit or (exact and mismatched) else _round_up(peaks[2]),
        passing_atol=math.inf if unfit else _round_up(peaks[3]),
    )


def _typical_size(values: Tensor) -> float:
    """The root mean square, leaving out the huge negative numbers of a mask, which would excuse any error."""
    if not values.numel():
        return 0.0
    values = values if values.element_size() >= 4 else values.float()
    low, high = map(float, values.aminmax())
    if not math.isfinite(high - low):
        return _typical_size(values[values.isfinite()]) if not values.isfinite().all() else max(high, -low)
    if low < _MASK_FILL and abs(high) < -low / 50:
        values = values[values >= _MASK_FILL]
    return math.sqrt(sum(map(_sum_of_squares, values.split(_CHUNK))) / max(values.numel(), 1))


def _equal(ours: Tensor, theirs: Tensor) -> bool:
    return ours.dtype == theirs.dtype and ours.element_size() > 1 and torch.equal(ours, theirs)


def _sum_of_squares(values: Tensor) -> float:
    total = float(values @ values) if values.is_floating_point() else 0.0
    return total if 1e-20 < total < math.inf else float(values.double() @ values.double())


def _round_up(number: float) -> float:
    """To two digits, so that the figure as it is printed would pass too."""
    if not 1e-300 < number < math.inf:
        return max(float(number), 0.0)
    unit = 10.0 ** (math.floor(math.log10(number)) - 1)
    return float(f"{(math.floor(number / unit * (1 + 1e-5)) + 1) * unit:.2g}")
