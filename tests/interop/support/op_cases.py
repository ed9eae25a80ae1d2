"""Makers of random uses of each op. Each takes a Cases and returns tensors to compare."""

import inspect

import numpy as np
import tensorflow as tf

FLOATS = [np.float32, np.float64]
INDICES = [np.int32, np.int64]
NUMBERS = [*FLOATS, *INDICES]
ALL = [*NUMBERS, np.bool_]
EXTREMES = [-np.inf, -1e30, -200, -2.5, -1, -0.0, 0, 1e-10, 0.5, 1.5, 6, 200, 1e30, np.inf, np.nan]

MAKERS = {}


def maker(*names):
    """Registers a function as the maker for ops. It is called with the op and a Cases."""

    def register(function):
        MAKERS.update(dict.fromkeys(names, function))
        return function

    return register


class Cases:
    """Random arguments for one op."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def flip(self):
        return self.pick([False, True])

    def sizes(self, count, least=0, most=5):
        return [int(size) for size in self.random.integers(least, most + 1, count)]

    def shape(self, ranks=(0, 1, 2, 3, 4), empty=True):
        """Sometimes empty, and sometimes long enough for vector instructions."""
        shape = self.sizes(self.pick(ranks), least=1, most=4)
        if shape and self.pick(range(3)) == 0:
            shape[self.pick(range(len(shape)))] = self.pick([0, 37] if empty else [37])
        return shape

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        kept = shape[self.pick(range(len(shape) + 1)) :] if self.flip() else shape
        return [self.pick([size, size, 1]) for size in kept]

    def axis(self, rank):
        return self.pick(range(-rank, rank))

    def axes(self, rank):
        chosen = self.random.permutation(rank)[: self.pick(range(rank + 1))]
        return [int(axis) - self.pick([0, rank]) for axis in chosen]

    def array(self, shape, dtype, spread=4):
        values = self.random.normal(0, spread, shape)
        return np.asarray(values > 0 if dtype == np.bool_ else values).astype(dtype)

    def values(self, shape, dtype, spread=4):
        return tf.constant(self.array(shape, dtype, spread))

    def index(self, values):
        return tf.constant(np.array(values, self.pick(INDICES)))

    def below(self, limit, shape, least=0):
        return self.index(self.random.integers(least, limit, shape))


def call(op, *inputs, **attrs):
    """Calls a raw op with its inputs in order."""
    function = getattr(tf.raw_ops, op)
    names = inspect.signature(function).parameters
    return function(**dict(zip(names, inputs, strict=False)), **attrs)


# ---- Element by element ----

ANY_NUMBER = "Neg Abs Sign Square Round Relu Relu6"
ANY_FLOAT = """Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Sin Cos Erf Erfc Tanh Sigmoid Floor Ceil
    IsNan IsInf IsFinite Elu Selu Softplus Softsign LeakyRelu L2Loss"""


@maker(*ANY_NUMBER.split(), *ANY_FLOAT.split())
def unary(op, case):
    dtype = case.pick(NUMBERS if op in ANY_NUMBER.split() else FLOATS)
    attrs = {"alpha": case.pick([0.2, -1.0, 3.0])} if op == "LeakyRelu" else {}
    if dtype in FLOATS and case.pick(range(4)) == 0:
        finite = op == "Erf" and dtype == np.float64  # TensorFlow gives NaN for infinity
        return call(op, np.array(EXTREMES[1:-2] if finite else EXTREMES, dtype), **attrs)
    return call(op, case.values(case.shape(), dtype), **attrs)


def pair(case, dtype):
    shape = case.shape((0, 1, 2, 3, 5))
    return case.array(case.narrowed(shape), dtype), case.array(case.narrowed(shape), dtype)


@maker("Add", "AddV2", "Sub", "Mul", "Maximum", "Minimum", "SquaredDifference")
@maker("Less", "LessEqual", "Greater", "GreaterEqual")
def binary(op, case):
    dtype = case.pick(NUMBERS)
    if case.pick(range(5)) == 0:
        limits = EXTREMES if dtype in FLOATS else [np.iinfo(dtype).min, -1, np.iinfo(dtype).max]
        return call(op, np.array(limits, dtype), np.array(limits, dtype)[:, None])
    return call(op, *pair(case, dtype))


@maker("Div", "RealDiv", "DivNoNan", "FloorDiv", "FloorMod")
def division(op, case):
    dtype = case.pick(FLOATS if op in ("RealDiv", "DivNoNan") else NUMBERS)
    x, y = pair(case, dtype)
    return call(op, x, np.where(abs(y) < 1, dtype(0 if dtype in FLOATS else -3), y))


@maker("Pow")
def power(op, case):
    dtype = case.pick(NUMBERS)
    x, y = pair(case, dtype)
    return call(op, x, abs(y) if dtype in INDICES else case.pick([y, np.round(y)]))


@maker("Equal", "NotEqual")
def equality(op, case):
    dtype = case.pick(ALL)
    if case.pick(range(5)) == 0:
        return call(op, np.ones(2, dtype), np.ones(3, dtype), incompatible_shape_error=False)
    return call(op, *(np.round(x / 4).astype(dtype) for x in pair(case, np.float32)))


@maker("LogicalAnd", "LogicalOr", "LogicalNot")
def logical(op, case):
    return call(op, *pair(case, np.bool_)[: 1 if op == "LogicalNot" else 2])


@maker("ReluGrad", "Relu6Grad", "SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad")
@maker("EluGrad", "SeluGrad", "SoftplusGrad", "LeakyReluGrad")
def activation_gradient(op, case):
    shape, dtype = case.shape(), case.pick(FLOATS)
    return call(op, case.values(shape, dtype), case.values(shape, dtype))


@maker("Cast")
def cast(op, case):
    if case.pick(range(8)) == 0:  # whose last bits show once they are taken away
        x = case.values([9], np.float64)
        return (call(op, x, DstT=np.float32, Truncate=True) - call(op, x, DstT=np.float32)) * 1e7
    return call(op, case.values(case.shape(), case.pick(ALL), 100), DstT=case.pick(ALL))


@maker("AddN")
def add_n(op, case):
    shape, dtype = case.shape(), case.pick(NUMBERS)
    return call(op, [case.values(shape, dtype) for _ in range(case.pick([1, 2, 5]))])


@maker("Select", "SelectV2")
def select(op, case):
    shape, dtype = case.shape(), case.pick(ALL)
    shapes = [case.pick([[], shape[:1], shape]), shape, shape]
    if op == "SelectV2":
        shapes = [case.narrowed(shape) for _ in range(3)]
    return call(op, *map(case.values, shapes, [np.bool_, dtype, dtype]))


@maker("BiasAdd", "BiasAddGrad")
def bias(op, case):
    shape, dtype = case.shape((2, 3, 4, 5)), case.pick(NUMBERS)
    layout, axis = case.pick([("NHWC", -1), ("NCHW", 1)][: len(shape) - 1])
    inputs = [case.values(shape, dtype), case.values([shape[axis]], dtype)]
    return call(op, *inputs[: 2 if op == "BiasAdd" else 1], data_format=layout)


# ---- Along axes ----


@maker("Sum", "Mean", "Prod", "Max", "Min", "All", "Any")
def reduction(op, case):
    shape = case.shape((0, 1, 2, 3, 5))
    values = case.values(shape, np.bool_ if op in ("All", "Any") else case.pick(NUMBERS), 1.5)
    return call(op, values, case.index(case.axes(len(shape))), keep_dims=case.flip())


@maker("ArgMax", "ArgMin")
def arg_extreme(op, case):
    shape = case.shape((1, 2, 4), empty=False)
    axis = case.index(case.axis(len(shape)))
    return call(op, case.values(shape, case.pick(ALL)), axis, output_type=case.pick(INDICES))


@maker("Cumsum")
def running_sum(op, case):
    shape = case.shape((1, 2, 4))
    values, axis = case.values(shape, case.pick(NUMBERS)), case.index(case.axis(len(shape)))
    return call(op, values, axis, exclusive=case.flip(), reverse=case.flip())


@maker("UnsortedSegmentSum")
def segment_sum(op, case):
    ids = case.shape((1, 2))
    data = case.values(ids + case.shape((0, 1, 2)), case.pick(NUMBERS))
    return call(op, data, case.below(4, ids, least=-1), case.index(case.pick([4, 6])))


@maker("Softmax", "LogSoftmax")
def softmax(op, case):
    if case.pick(range(5)) == 0:
        rows = [[-1e30, -200, -0.0, 200], [-np.inf, 0, 1, 2], [np.nan, 1, 2, 3]]
        return call(op, np.array(rows, case.pick(FLOATS)))
    return call(op, case.values(case.shape((1, 2, 4)), case.pick(FLOATS), case.pick([1, 100])))


@maker("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits")
def cross_entropy(op, case):
    rows, classes, dtype = case.pick([0, 1, 7]), case.pick([1, 3, 40]), case.pick(FLOATS)
    logits = case.values([rows, classes], dtype, case.pick([1, 100]))
    if op.startswith("Sparse"):
        return call(op, logits, case.below(classes, [rows]))
    return call(op, logits, abs(case.array([case.pick([rows, 1]), classes], dtype, 1)))


# ---- Matrices ----


@maker("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def product(op, case):
    (m, k, n), dtype = case.sizes(3, most=case.pick([2, 9, 70])), case.pick(NUMBERS)
    batch = [] if op == "MatMul" else case.sizes(case.pick([0, 1, 2]), most=3)
    batches = [case.narrowed(batch) if "V" in op else batch for _ in range(2)]
    flip_a, flip_b = case.flip(), case.flip()
    a = case.values(batches[0] + ([k, m] if flip_a else [m, k]), dtype, 2)
    b = case.values(batches[1] + ([n, k] if flip_b else [k, n]), dtype, 2)
    if op == "MatMul":
        return call(op, a, b, transpose_a=flip_a, transpose_b=flip_b)
    return call(op, a, b, adj_x=flip_a, adj_y=flip_b, **({"Tout": dtype} if "V3" in op else {}))


@maker("Einsum")
def einsum(op, case):
    sizes = dict(zip("abcde", case.shape((5,)), strict=True))
    batch, dtype = case.sizes(case.pick([0, 0, 1, 2]), 1, 3), case.pick(NUMBERS)
    terms, inputs = [], []
    for _ in range(case.pick([1, 2, 2, 2])):
        labels = [case.pick("abcde") for _ in range(case.pick(range(4)))]
        shape = [sizes[label] for label in labels]
        if batch:
            at = case.pick(range(len(labels) + 1))
            labels[at:at], shape[at:at] = ["..."], case.narrowed(batch)
        terms.append("".join(labels))
        inputs.append(case.values(shape, dtype, 1.5))
    used = sorted(set("".join(terms)) - {"."})
    output = [label for label in case.random.permutation(used) if case.flip()]
    output += output[: case.pick([0, 0, 0, 1])] + ["..."] * bool(batch)
    return call(op, inputs, equation=f"{','.join(terms)}->{''.join(output)}")


# ---- Windows ----


def padding(case, explicit=True, most=2):
    kind = case.pick(["SAME", "VALID", "EXPLICIT"][: 3 if explicit else 2])
    pads = (
        {"explicit_paddings": [0, 0, *case.sizes(4, 0, most), 0, 0]} if kind == "EXPLICIT" else {}
    )
    return {"padding": kind, **pads}


def images(case, channels, dtype):
    return case.values([case.pick([0, 1, 1, 3]), *case.sizes(2, 7, 20), channels], dtype, 2)


@maker("Conv2D")
def convolution(op, case):
    dtype, depth = case.pick([*FLOATS, np.int32]), case.pick([1, 3, 20])
    groups = 1 if dtype == np.int32 else case.pick([1, 1, 3])
    window = case.pick([[1, 1], case.sizes(2, 1, 3), case.sizes(2, 1, 3)])
    return call(
        op,
        images(case, depth * groups, dtype),
        case.values([*window, depth, groups * case.pick([1, 5, 33])], dtype, 1),
        strides=[1, *case.sizes(2, 1, case.pick([1, 3])), 1],
        dilations=[1, *case.sizes(2, 1, 3), 1],
        **padding(case),
    )


@maker("Conv2DBackpropInput", "Conv2DBackpropFilter", "DepthwiseConv2dNative")
@maker("DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter")
def convolution_kin(op, case):
    """TensorFlow's CPU kernels for these take no dilations, and depthwise ones equal strides."""
    dtype, depth = case.pick(FLOATS), case.pick([1, 3, 20])
    forward = op.split("Backprop")[0]
    strides = case.sizes(2, 1, 3) if forward == "Conv2D" else case.sizes(1, 1, 3) * 2
    attrs = {"strides": [1, *strides, 1], **padding(case)}
    x = images(case, depth, dtype)
    if op == "DepthwiseConv2dNativeBackpropFilter" and x.shape[0] == 0:
        return []  # TensorFlow leaves the result uninitialised
    kernel = case.values([*case.sizes(2, 1, 3), depth, case.pick([1, 2, 5])], dtype, 0.3)
    y = call(forward, x, kernel, **attrs)
    dy = case.values(y.shape, dtype, 0.3)
    if op.endswith("Input"):
        return call(op, x.shape.as_list(), kernel, dy, **attrs)
    return call(op, x, kernel.shape.as_list(), dy, **attrs) if op != forward else y


@maker("MaxPool", "MaxPoolGrad", "AvgPool", "AvgPoolGrad")
def pooling(op, case):
    if op == "MaxPool" and case.pick(range(8)) == 0:
        across = [1, 1, 1, case.pick([2, 3, 6])]
        return call(op, case.values([2, 3, 2, 6], np.float32), across, across, "VALID")
    window, dtype = case.sizes(2, 1, 4), case.pick(NUMBERS if op == "MaxPool" else FLOATS)
    attrs = {"ksize": [1, *window, 1], "strides": [1, *case.sizes(2, 1, 4), 1]}
    attrs |= padding(case, explicit=op.startswith("Max"), most=min(window) - 1)
    x = tf.round(images(case, case.pick([1, 3, 20]), dtype))  # with ties
    y = call(op.removesuffix("Grad"), x, **attrs)
    dy = case.values(y.shape, dtype)
    if op == "MaxPoolGrad":
        return call(op, x, y, dy, **attrs)
    return call(op, x.shape.as_list(), dy, **attrs) if op == "AvgPoolGrad" else y


@maker("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
@maker("FusedBatchNormGrad", "FusedBatchNormGradV3")
def batch_norm(op, case):
    layout = case.pick(["NHWC", "NCHW", "NDHWC", "NCDHW"][: 4 if "V3" in op else 2])
    shape = case.shape((len(layout),), empty=False)
    scale, offset, mean, variance = case.array([4, shape[layout.index("C")]], np.float32, 1)
    x, variance = case.values(shape, np.float32), abs(variance) + 0.1
    attrs = {"data_format": layout, "is_training": case.flip(), "epsilon": case.pick([0.01, 0.3])}
    if "Grad" in op:
        attrs["is_training"] |= layout.startswith("NC")  # TensorFlow has no kernel for the other
        spare = [np.float32(0)] * ("V3" in op)
        return call(
            op, case.values(shape, np.float32, 1), x, scale, mean, variance, *spare, **attrs
        )[:3]
    attrs["exponential_avg_factor"] = case.pick([1, 0.25])
    defined = 5 if attrs["is_training"] else 3  # TensorFlow leaves the others uninitialised
    return call(op, x, scale, offset, mean, variance, **attrs)[:defined]


# ---- Moving elements ----


@maker("Identity", "Snapshot", "StopGradient", "PreventGradient", "ZerosLike", "OnesLike", "Rank")
def whole(op, case):
    return call(op, case.values(case.shape(), case.pick(ALL)))


@maker("IdentityN", "Shape", "ShapeN", "Size")
def several(op, case):
    dtype = case.pick(ALL)
    inputs = [case.values(case.shape(), dtype) for _ in range(3)]
    if op == "IdentityN":
        return call(op, [*inputs, tf.constant(True)])
    return call(op, inputs if op == "ShapeN" else inputs[0], out_type=case.pick(INDICES))


@maker("EnsureShape", "PlaceholderWithDefault", "CheckNumerics")
def checked(op, case):
    shape = case.shape()
    declared = {"shape": [case.pick([size, None]) for size in shape]}
    attrs = {"message": "checked"} if op == "CheckNumerics" else declared
    return call(op, case.values(shape, case.pick(FLOATS)), **attrs)


@maker("Reshape")
def reshape(op, case):
    shape = case.shape((1, 3, 8))
    wanted = shape[::-1]
    wanted[case.pick(range(len(shape)))] = -1
    return call(op, case.values(shape, case.pick(ALL)), case.index(wanted))


@maker("ExpandDims")
def expand_dims(op, case):
    shape = case.shape()
    return call(op, case.values(shape, case.pick(ALL)), case.index(case.axis(len(shape) + 1)))


@maker("Squeeze")
def squeeze(op, case):
    shape = case.sizes(4, 0, 2)
    axes = [axis for axis in case.axes(4) if shape[axis] == 1]
    return call(op, case.values(shape, case.pick(ALL)), axis=axes)


@maker("Fill")
def fill(op, case):
    return call(op, case.index(case.shape()), case.values([], case.pick(ALL)))


@maker("Range")
def sequence(op, case):
    dtype = case.pick(NUMBERS)
    start, limit = case.array([2], dtype, 20)
    step = dtype(case.pick([1, 3, 7]) if dtype in INDICES else case.pick([0.3, 1, 7]))
    return call(op, start, limit, step if limit >= start else -step)


@maker("OneHot")
def one_hot(op, case):
    shape, dtype = case.shape((0, 1, 3)), case.pick(ALL)
    on, off = case.array([2], dtype)
    axis = case.pick(range(-1, len(shape) + 1))
    return call(op, case.below(6, shape, least=-1), case.pick([0, 1, 5]), on, off, axis=axis)


@maker("ConcatV2", "ConcatOffset")
def concat(op, case):
    shape, dtype = case.shape((1, 2, 4)), case.pick(ALL)
    axis = case.axis(len(shape))
    shapes = np.array([shape] * case.pick([2, 4]), np.int32)
    shapes[:, axis] = case.sizes(len(shapes))
    if op == "ConcatOffset":
        return call(op, axis, list(map(tf.constant, shapes)))
    return call(op, [case.values(each, dtype) for each in shapes], case.index(axis))


@maker("Pack")
def pack(op, case):
    shape, dtype = case.shape(), case.pick(ALL)
    inputs = [case.values(shape, dtype) for _ in range(case.pick([1, 3]))]
    return call(op, inputs, axis=case.axis(len(shape) + 1))


@maker("Unpack", "Split", "SplitV")
def split(op, case):
    shape, count = case.shape((1, 2, 4)), case.pick([1, 2, 3])
    axis, sizes = case.axis(len(shape)), case.sizes(count)
    shape[axis] = {"Unpack": count, "Split": count * sizes[0], "SplitV": sum(sizes)}[op]
    values = case.values(shape, case.pick(ALL))
    if op == "Unpack":
        return call(op, values, num=count, axis=axis)
    if op == "Split":
        return call(op, axis, values, num_split=count)
    if count > 1:
        sizes[case.pick(range(count))] = -1
    return call(op, values, case.index(sizes), axis, num_split=count)


@maker("Slice")
def box(op, case):
    shape, index = case.shape((1, 2, 4)), case.pick(INDICES)
    begin = [case.pick(range(size + 1)) for size in shape]
    sizes = [case.pick(range(-1, size - at + 1)) for size, at in zip(shape, begin, strict=True)]
    return call(op, case.values(shape, case.pick(ALL)), index(begin), index(sizes))


@maker("StridedSlice", "StridedSliceGrad")
def strided_slice(op, case):
    """Draws masks at random, bits in conflict included, until TensorFlow takes them."""
    while True:
        x, count = case.values(case.shape((1, 2, 3, 5)), case.pick(ALL)), case.pick(range(1, 5))
        index = case.pick(INDICES)
        begin, end = index(case.sizes(count, -5, 5)), index(case.sizes(count, -7, 7))
        steps = index([case.pick([1, 1, 1, 2, 3, -1, -2]) for _ in range(count)])
        masks = {
            f"{name}_mask": sum((case.random.random() < odds) << bit for bit in range(count))
            for name, odds in {
                "begin": 0.5,
                "end": 0.5,
                "new_axis": 0.2,
                "shrink_axis": 0.2,
            }.items()
        }
        masks["ellipsis_mask"] = case.pick([0, 1 << case.pick(range(count))])
        try:
            y = call("StridedSlice", x, begin, end, steps, **masks)
        except ValueError:
            continue
        if op == "StridedSlice":
            return y
        return call(op, index(x.shape.as_list()), begin, end, steps, y, **masks)


@maker("MatrixBandPart")
def band(op, case):
    shape, index = case.shape((2, 3)), case.pick(INDICES)
    widths = [index(case.pick(range(-1, size + 1))) for size in shape[-2:]]
    return call(op, case.values(shape, case.pick(ALL)), *widths)


@maker("Tile")
def tile(op, case):
    shape = case.shape()
    return call(op, case.values(shape, case.pick(ALL)), case.index(case.sizes(len(shape), 0, 3)))


@maker("Transpose", "InvertPermutation", "ReverseV2")
def reorder(op, case):
    shape = case.shape((1, 2, 3, 7))
    order = case.axes(len(shape)) if op == "ReverseV2" else case.random.permutation(len(shape))
    inputs = [case.values(shape, case.pick(ALL)), case.index(order)]
    return call(op, *inputs[op == "InvertPermutation" :])


@maker("Pad", "PadV2")
def pad(op, case):
    shape, dtype = case.shape(), case.pick(ALL)
    inputs = [case.values(shape, dtype), case.below(3, [len(shape), 2]), case.values([], dtype)]
    return call(op, *inputs[: 2 if op == "Pad" else 3])


@maker("BroadcastTo", "BroadcastArgs", "BroadcastGradientArgs")
def broadcast(op, case):
    shape, index = case.shape(), case.pick(INDICES)
    if op == "BroadcastTo":
        return call(op, case.values(case.narrowed(shape), case.pick(ALL)), index(shape))
    return call(op, index(case.narrowed(shape)), index(case.narrowed(shape)))


@maker("SpaceToBatchND", "BatchToSpaceND")
def blocks(op, case):
    shape = case.shape((3, 4))
    block = np.array(case.sizes(case.pick([1, 2]), 1, 3))
    margins = case.random.integers(0, 3, [len(block), 2])
    margins[:, 1] += -(margins.sum(1) + shape[1 : len(block) + 1]) % block
    arguments = [case.index(block), case.index(margins)]
    batched = call("SpaceToBatchND", case.values(shape, case.pick(NUMBERS)), *arguments)
    return batched if op == "SpaceToBatchND" else call(op, batched, *arguments)


@maker("Gather", "GatherV2")
def gather(op, case):
    shape = case.shape((1, 2, 4), empty=False)
    axis = 0 if op == "Gather" else case.pick(range(len(shape)))
    batch = case.pick(range(axis + 1))
    indices = case.below(shape[axis], shape[:batch] + case.shape((0, 1, 2)))
    values = case.values(shape, case.pick(ALL))
    if op == "Gather":
        return call(op, values, indices)
    return call(
        op, values, indices, case.index(axis - case.pick([0, len(shape)])), batch_dims=batch
    )


@maker("DynamicStitch")
def stitch(op, case):
    row, dtype = case.shape((0, 1, 2)), case.pick(ALL)
    indices = [np.int32(case.random.permutation(6)), np.int32(case.sizes(4)).reshape(2, 2)]
    data = [case.values([*each.shape, *row], dtype) for each in indices]
    return call(op, list(map(tf.constant, indices)), data)


@maker("RandomUniform", "RandomStandardNormal", "TruncatedNormal", "RandomUniformInt")
def seeded(op, case):
    seeds = {"seed": case.pick([1, -5, 2**40 + 3]), "seed2": case.pick([0, 7, 2**50])}
    if op == "RandomUniformInt":
        index = case.pick(INDICES)
        high = case.pick([10, np.iinfo(index).max])
        return call(op, case.index(case.shape()), index(-9), index(high), **seeds)
    return call(op, case.index(case.shape()), dtype=case.pick(FLOATS), **seeds)


@maker("StatelessRandomGetKeyCounter", "StatelessRandomUniformV2", "StatelessRandomNormalV2")
def keyed(op, case):
    seed = case.index([case.pick([0, -3, 2**31 - 1]), case.pick([1, -(2**31)])])
    key, counter = call("StatelessRandomGetKeyCounter", seed)
    op = op.replace("GetKeyCounter", "UniformV2")
    shape = case.index(case.shape())
    return call(op, shape, key, counter, case.pick([1, 3]), dtype=case.pick(FLOATS))


@maker("EmptyTensorList", "TensorListReserve", "TensorListFromTensor", "TensorListStack")
@maker("TensorListGetItem", "TensorListSetItem", "TensorListPushBack", "TensorListPopBack")
@maker("TensorListLength")
def lists(op, case):
    """Each version of the list is read after the next has been made from it."""
    dtype, shape, length = case.pick(NUMBERS), case.shape((0, 1, 2)), case.pick([1, 2, 5])
    declared = np.int32(case.pick([-1, shape, [-1] * len(shape)]))
    if op == "EmptyTensorList":
        empty = call(op, declared, -1, dtype)
        first, length = call("TensorListPushBack", empty, case.values(shape, dtype)), 1
    elif op == "TensorListReserve" or case.flip():
        first = call("TensorListReserve", declared, length, dtype)
    else:
        first = call("TensorListFromTensor", case.values([length, *shape], dtype), declared)
    grows = case.flip()
    index = case.pick(range(length + 2 * grows))
    second = call("TensorListSetItem", first, index, case.values(shape, dtype), grows)
    third, popped = call("TensorListPopBack", second, np.int32(shape), dtype)
    fourth = call("TensorListPushBack", third, case.values(shape, dtype))
    return [
        popped,
        call("TensorListLength", third),
        call("TensorListGetItem", second, case.pick(range(length)), declared, dtype),
        *(call("TensorListStack", each, np.int32(shape), dtype) for each in (first, third, fourth)),
    ]
