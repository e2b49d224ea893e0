from tests.ops.records import Case, const, record


def epsilon(draw):
    return draw.choice(1e-3, 0.05, 0.5)


@record("MVN", versions="v0", differentiable=True)
def mvn_by_channels(draw):
    attributes = {"across_channels": draw.bool(), "normalize_variance": draw.bool(), "reduction_axes": []}
    return Case(draw.floats(draw.shape(3, 5, low=2)), eps=epsilon(draw), **attributes)


@record("MVN", versions="v6", differentiable=True)
def mvn(draw):
    data, mode = draw.floats(draw.shape(1, 5, low=2, high=3)), draw.choice("inside_sqrt", "outside_sqrt")
    axes = draw.choice(draw.axes(data.ndim), list(range(draw.int(0, data.ndim - 1), data.ndim)))
    return Case(data, const(axes), eps=epsilon(draw), normalize_variance=draw.bool(0.8), eps_mode=mode)


@record("GroupNormalization", differentiable=True)
def group_normalization(draw):
    groups = draw.int(1, 3)
    channels = groups * draw.int(1, 3)
    data = draw.floats([draw.int(1, 2), channels, *draw.shape(0, 3)])
    scale, bias = (draw.either(draw.floats([channels])) for _ in range(2))
    return Case(data, scale, bias, num_groups=groups, epsilon=epsilon(draw))


@record("BatchNormInference", differentiable=True)
def batch_norm(draw):
    data = draw.floats(draw.shape(2, 5))
    gamma, beta, mean, variance = (const(draw.floats(data.shape[1:2], low)) for low in (-2, -2, -2, 0.1))
    first = (gamma, beta, data) if draw.version == "v0" else (data, gamma, beta)
    return Case(*first, mean, variance, epsilon=epsilon(draw))


@record("NormalizeL2", differentiable=True)
def normalize_l2(draw):
    data = draw.floats(draw.shape())
    return Case(data, const(draw.axes(data.ndim)), eps=epsilon(draw), eps_mode=draw.choice("add", "max"))


@record("GRN", differentiable=True)
def grn(draw):
    return Case(draw.floats(draw.shape(2, 4)), bias=epsilon(draw))


@record("LRN", differentiable=True)
def lrn(draw):
    attributes = {"alpha": draw.float(0.1, 2), "beta": draw.choice(0.75, draw.float(0.1, 2))}
    attributes["bias"] = float(draw.int(1, 3))  # the plugin drops a fraction
    data = draw.floats(draw.shape(4, 4, high=6))
    return Case(data, const(draw.choice([1], [2, 3])), size=draw.int(1, 5), **attributes)
