import numpy as np

from tests.ops.records import FLOATS, Case, const, record

EQUATIONS = (
    "ab,bc->ac", "ab,cb", "a,a->", "ab->ba", "aa->a", "aab->b", "bA", "abc,acd,d->ba", "ab,b->a",
    "...ab,...bc->...ac", "a...,a...->...", "...a->...", "a,b->ab",
)  # fmt: skip


@record("MatMul", differentiable=True)
def matmul(draw):
    batch, inner, dtype = draw.shape(0, 2, high=3), draw.int(1, 5), draw.dtype((*FLOATS, "int32"))
    transpose_a, transpose_b = draw.bool(), draw.bool()

    def operand(inner_last):
        own_batch = [draw.choice(size, 1) for size in batch[draw.int(0, len(batch)) :]]
        matrix = [draw.int(1, 4), inner][:: 1 if inner_last else -1]
        return draw.array([inner] if draw.bool(0.2) else own_batch + matrix, dtype)

    a, b = operand(not transpose_a), operand(transpose_b)
    return Case(a, draw.either(b), transpose_a=transpose_a, transpose_b=transpose_b)


@record("Einsum", differentiable=True)
def einsum(draw):
    equation, dtype = draw.choice(*EQUATIONS), draw.dtype(("float32", "float32", "int32"))
    sizes = {label: [draw.int(1, 4)] for label in "abcdA"} | {"*": draw.shape(1, 2)}
    terms = equation.replace(" ", "").replace("...", "*").split("->")[0].split(",")
    shapes = [[size for label in term for size in sizes[label]] for term in terms]
    return Case(*(draw.array(shape, dtype) for shape in shapes), equation=equation)


@record("GroupedMatMul", differentiable=True)
def grouped_matmul(draw):
    groups, rows, inner = draw.int(1, 4), draw.int(1, 6), draw.int(1, 5)
    matrices = const(draw.floats([groups, draw.int(1, 4), inner]))
    if draw.bool(0.3):
        return Case(draw.floats([groups, rows, inner]), matrices)
    ends = np.append(np.sort(draw.ints([groups - 1], 0, rows)), rows).astype(draw.index_dtype())
    return Case(draw.floats([rows, inner]), matrices, ends)


@record("Inverse", differentiable=True)
def inverse(draw):
    size = draw.int(1, 5)
    well_conditioned = draw.floats([*draw.shape(0, 2), size, size], -1, 1) + (size + 1) * np.eye(size, dtype="float32")
    return Case(well_conditioned[..., draw.rng.permutation(size), :].copy(), adjoint=draw.bool())
