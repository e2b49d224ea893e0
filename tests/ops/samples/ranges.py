from tests.ops.records import Case, const, record


@record("Range")
def range_(draw):
    dtype = draw.dtype(("float32", "int32", "int64"))
    unit = 0.25 if dtype.kind == "f" else 1
    bounds = (draw.int(-9, 9), draw.int(-9, 9), draw.choice(1, 2, 3, -1, -2))
    start, stop, step = (dtype.type(bound * unit) for bound in bounds)
    types = ("f32", "f16") if dtype.kind == "f" else ("f32", "i32", "i64")
    attributes = {"output_type": draw.choice(*types)} if draw.version == "v4" else {}
    oracle = "cpu" if (stop - start) * step > 0 else "evaluate"  # the plugin counts even when it steps away from stop
    return Case(draw.either(start), stop, draw.either(step), oracle=oracle, **attributes)


@record("Eye")
def eye(draw):
    dtype, batch = draw.index_dtype(), draw.maybe(const(draw.shape(1, 2)))
    rows, columns, diagonal = ([draw.int(low, 4)] for low in (1, 1, -4))
    inputs = draw.either(rows, dtype), draw.either(columns, dtype), dtype.type(diagonal[0]), batch
    return Case(*inputs, output_type=draw.choice("f32", "f16", "i32", "i64", "u8", "boolean"))


@record("OneHot", differentiable=True)
def one_hot(draw):
    depth, dtype = draw.int(1, 5), draw.dtype()
    indices = draw.ints(draw.shape(0, 3), -depth, depth, draw.index_dtype())
    attributes = {"negative_indices_mode": draw.choice("ignore_negative", "normalize")} if draw.version == "v16" else {}
    on, off = (const(draw.array([], dtype)) for _ in "ab")
    return Case(indices, const(depth), on, off, axis=draw.axis(indices.ndim + 1), **attributes)
