"""The built C++, and the mirrors of its structs."""

import ctypes
from ctypes import c_double, c_int, c_int64, c_void_p
from typing import Any

from ovtorch.kernels.compiler import Source

BLOCK = 96  # the most rows of a task
OTHER, SAVED = 1, 2  # `Source` in epilogue.h
BORDERS = ("constant", "reflect", "replicate")
FOLDS = ("weigh", "maximum", "sum", "mean_inside", "weigh_codes")
NORMS = ("standardize", "root_mean_square", "softmax")

native_library = Source(
    "native.cpp",
    ("-O2", "-fno-strict-aliasing"),
    {"run": (c_void_p, c_void_p, c_int), "detect": (*[c_void_p] * 4, c_int, c_void_p)},
    "Optimized models take up to twice as long without them, and int8 and int4 ones three times or more.",
).library


def _struct(name: str, fields: str, **types: Any) -> Any:
    """Fields that `types` doesn't name are integers or addresses."""
    members = [(field, types.get(field, c_int64)) for field in fields.split()]
    return type(name, (ctypes.Structure,), {"_fields_": members})


Operand = _struct("Operand", "buffer offset stride repeat advance type")
Step = _struct("Step", "function parameters is_parallel")
Loop = _struct("Loop", "steps count iterations")
Plan = _struct("Plan", "steps places step_count buffer_count")

Constant = _struct("Constant", "values step")
Stage = _struct("Stage", "op source constant low other", constant=Constant, low=Constant, other=Operand)
Epilogue = _struct(
    "Epilogue",
    "from_integers scale bias stages count reports_nan to_levels first_level y",
    y=Operand,
    **dict.fromkeys(("scale", "bias", "to_levels", "first_level"), Constant),
)
Tiling = _struct("Tiling", "rows groups channels vectors most_rows unit by_panel")
Window = _struct("Window", "x d h w border width padding", x=Operand, **dict.fromkeys("dhw", c_int64 * 6))
Sampling = _struct("Sampling", "input output taps indices weights")
Dimension: Any = c_int64 * 3

_PARTS = {"x": Operand, "window": Window, "tiling": Tiling, "epilogue": Epilogue, "eps": c_double}
Pointwise = _struct("Pointwise", "x tiling epilogue", **_PARTS)
Dense = _struct("Dense", "window tiling epilogue weights start words group_bytes", **_PARTS)
Batched = _struct("Batched", "x matrices tiling epilogue rows depth", **_PARTS, matrices=Operand)
Winograd = _struct("Winograd", "patches height width", patches=Dense)
Packed = _struct("Packed", "x tiling epilogue codes grids bias inputs bits grid_size", **_PARTS)
Channelwise = _struct("Channelwise", "window tiling epilogue fold weights start", **_PARTS)
Resize = _struct("Resize", "x tiling epilogue h w", **_PARTS, h=Sampling, w=Sampling)
RowNorm = _struct("RowNorm", "x tiling epilogue norm eps", **_PARTS)
Moments = _struct(
    "Moments",
    "x partial mean factor images pixels channels chunk group_size has_variance eps",
    **_PARTS | dict.fromkeys(("partial", "mean", "factor"), Operand),
)
Copy = _struct(
    "Copy", "x y bytes across down outer outer_count", x=Operand, y=Operand, across=Dimension, down=Dimension
)
Clear = _struct("Clear", "y bytes value", y=Operand)
Detector = _struct(
    "Detector",
    "priors classes background top_k keep_top_k center_size has_variances clips_before clips_after score overlap",
    score=c_double,
    overlap=c_double,
)
Heads = _struct("Heads", "x batch head", x=Operand)
Attention = _struct(
    "Attention",
    "query key value mask y batch heads queries keys depth width has_mask is_causal scale",
    scale=c_double,
    **dict.fromkeys(("query", "key", "value", "mask", "y"), Heads),
)
