"""Writes a model with cases of every operator that we read, and one of onnxruntime's results.

usage: python tools/write-onnx-operators.py tests/testthat/fixtures
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto as Type
from onnx import helper, numpy_helper

random = np.random.default_rng(1)
nodes: list[onnx.NodeProto] = []
initializers: list[onnx.TensorProto] = []
shown: list[str] = []


def stored(array: np.ndarray) -> str:
    initializers.append(numpy_helper.from_array(array, f"w{len(initializers)}"))
    return initializers[-1].name


def normal(*shape: int) -> str:
    return stored(random.normal(size=shape).astype(np.float32))


def within(low: float, high: float, *shape: int) -> str:
    return stored(random.uniform(low, high, shape).astype(np.float32))


def name_of(given: Any) -> str:
    if isinstance(given, str):
        return given
    array = np.array(given)
    return stored(array.astype(np.float32) if array.dtype == np.float64 else array)


def node(op: str, *inputs: Any, count: int = 1, **attributes: Any) -> list[str]:
    names = [name_of(given) for given in inputs]
    outputs = [f"{op}_{len(nodes)}_{i}" for i in range(count)]
    nodes.append(helper.make_node(op, names, outputs, **attributes))
    return outputs


def case(op: str, *inputs: Any, count: int = 1, **attributes: Any) -> str:
    shown.extend(node(op, *inputs, count=count, **attributes))
    return shown[-count]


x, y, row = normal(2, 3, 5), normal(2, 1, 5), normal(5)
unit, large = within(-0.9, 0.9, 3, 5), within(1.1, 3, 2, 3, 5)
image, volume, line = normal(2, 4, 5, 6), normal(1, 2, 4, 3, 5), normal(2, 4, 7)
whole = case("Cast", within(-9, 9, 2, 3, 5), to=Type.INT64)
small = case("Cast", within(1, 4, 5), to=Type.INT64)
octets = case("Cast", within(100, 250, 7), to=Type.UINT8)
flags, others = case("Greater", x, y), case("Less", x, 0.3)


def elementwise() -> None:
    for op in """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
    IsInf IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus
    Softsign Swish Tanh ThresholdedRelu Dropout""".split():
        case(op, x)
    for op in "Acos Asin Atanh Tan".split():
        case(op, unit)
    for op in "Acosh Log Reciprocal Sqrt".split():
        case(op, large)
    for op in "Add Sub Mul Div Max Min Sum Mean PRelu GreaterOrEqual LessOrEqual".split():
        case(op, x, y)
    for op in "Div Mod Pow Equal".split():
        case(op, whole, small)
    for op in "And Or Xor".split():
        case(op, flags, others)
    case("Gelu", x, approximate="tanh")
    case("Identity", case("Not", flags))
    case("Pow", large, row)
    case("Mod", x, large, fmod=1)
    case("Add", octets, octets)
    case("BitShift", octets, np.uint8(3), direction="LEFT")
    case("Where", flags, row, y)
    case("Clip", x, -0.5, 0.7)
    case("CastLike", whole, x)
    case(
        "Cast",
        case("Cast", node("Constant", value_floats=[0.1, 1000.3])[0], to=Type.FLOAT16),
        to=Type.FLOAT,
    )
    case("Less", node("Log", [-1.0, 0.5])[0], 0.0)
    steps = case("QuantizeLinear", x, [0.01, 0.1, 0.05], np.int8([3, 0, -9]))
    case("DequantizeLinear", steps, [0.01, 0.1, 0.05], np.int8([3, 0, -9]))
    case("DynamicQuantizeLinear", [3.0, -1.0, 77.0, 254.0], count=3)
    case("MatMulInteger", np.uint8([[1, 2, 3]]), np.uint8([[4], [5], [9]]), np.uint8(2))


def along_axes() -> None:
    for op in "Sum Mean Max Min Prod L1 L2 SumSquare LogSum LogSumExp".split():
        case(f"Reduce{op}", large, [0, -1], keepdims=0)
    case("ReduceMean", x)
    case("ArgMax", x, axis=1)
    case("ArgMin", case("Round", x), axis=2, keepdims=0, select_last_index=1)
    for op in "Softmax LogSoftmax Hardmax".split():
        case(op, x, axis=1)
    case("CumSum", x, 1, exclusive=1, reverse=1)
    case("TopK", x, [2], count=2)
    targets = [[0, 1, 2, 2, 1], [2, 2, 0, 1, 0]]
    case("NegativeLogLikelihoodLoss", x, targets, [0.5, 1.0, 2.0], ignore_index=1)
    case("SoftmaxCrossEntropyLoss", x, targets, reduction="none", count=2)
    case("MatMul", x, normal(5, 4))
    case("MatMul", row, normal(3, 1, 5, 2))
    case("MatMul", x, row)
    case("Gemm", unit, normal(7, 5), normal(7), transB=1)
    case("Gemm", unit, normal(3, 2), normal(5, 1), transA=1, alpha=0.5, beta=2.0)
    case("Einsum", x, unit, equation="...ij,kj->k...i")
    case("Det", normal(2, 3, 3))


def shapes_and_indices() -> None:
    case("Constant", value_floats=[1.5, 2.5])
    case("Expand", y, case("Shape", x))
    case("Range", 3, case("Size", x), 7)
    case("ConstantOfShape", [2, 3], value=numpy_helper.from_array(np.float32([1.5])))
    case("EyeLike", unit, k=1)
    case("Trilu", x, 1)
    case("Reshape", x, [0, -1])
    case("Flatten", image, axis=-1)
    case("Squeeze", case("Unsqueeze", y, [0, -1]), [2])
    case("Transpose", image, perm=[2, 0, 3, 1])
    case("Tile", y, [1, 3, 2])
    case("DepthToSpace", image, blocksize=2, mode="CRD")
    case("SpaceToDepth", case("DepthToSpace", image, blocksize=2), blocksize=2)
    case("Concat", x, y, axis=-2)
    case("Slice", image, [-1, 1], [-(2**63), 2**63 - 1], [3, 1], [-2, 1])
    case("Split", line, count=3, axis=2, num_outputs=3)
    case("SequenceAt", node("SplitToSequence", line, 3, axis=2)[0], -1)
    for mode in "constant reflect edge wrap".split():
        case("Pad", x, [0, 1, 2, 0, 0, 1], 0.5, mode=mode)
    case("Pad", x, [-1, 2], "", [2])
    case("CenterCropPad", x, [6, 2], axes=[1, 2])
    case("Gather", x, [[-1, 0], [1, 1]], axis=1)
    case("Gather", x, case("Neg", small), axis=2)
    case("GatherElements", x, case("Mod", whole, 3), axis=1)
    case("GatherND", x, [[[2], [0]], [[1], [-1]]], batch_dims=1)
    case("ScatterElements", unit, [[4, 0], [1, -2]], normal(2, 2), axis=1)
    for reduction in "add mul max".split():
        case("ScatterND", x, [[0, 1], [1, 2], [0, 1]], normal(3, 5), reduction=reduction)
    case("OneHot", small, 5, [2.0, 7.0], axis=0)
    case("Compress", x, [True, False, True], axis=1)
    case("NonZero", [[0, 1, 2], [3, 0, 0]])
    case("ReverseSequence", x, [2, 1, 2])
    branches = {
        f"{side}_branch": helper.make_graph(
            [helper.make_node(op, [x], [side])],
            side,
            [],
            [helper.make_empty_tensor_value_info(side)],
        )
        for side, op in (("then", "Exp"), ("else", "Tanh"))
    }
    case("If", False, **branches)
    turn = helper.make_tensor_value_info("turn", Type.INT64, [])
    going = helper.make_tensor_value_info("going", Type.BOOL, [])
    before, after = (helper.make_tensor_value_info(name, Type.FLOAT, None) for name in "ab")
    steps = [
        helper.make_node("Mul", ["a", row], ["b"]),
        helper.make_node("Less", ["turn", name_of(2)], ["goes_on"]),
        helper.make_node("Sin", ["b"], ["seen"]),
    ]
    given = [helper.make_empty_tensor_value_info(name) for name in ("goes_on", "seen")]
    body = helper.make_graph(steps, "body", [turn, going, before], [given[0], after, given[1]])
    case("Loop", 9, True, y, count=2, body=body)
    items = node("SequenceInsert", node("SequenceConstruct", x, large)[0], x, -1)[0]
    case("ConcatFromSequence", items, axis=-1, new_axis=1)
    case("SequenceLength", node("SequenceEmpty")[0])


def windows() -> None:
    case("Conv", image, normal(6, 2, 2, 3), normal(6), group=2, pads=[0, 2, 1, 0], strides=[1, 2])
    case("Relu", node("Conv", image, normal(3, 4, 2, 2), normal(3), auto_pad="SAME_LOWER")[0])
    case("Conv", line, normal(3, 4, 2), dilations=[3])
    case("Conv", volume, normal(2, 1, 3, 2, 2), group=2, pads=[1, 0, 1, 2, 0, 0], strides=[2, 1, 1])
    case(
        "ConvTranspose", image, normal(4, 1, 3, 2), normal(2), group=2, strides=[2, 1], pads=[1] * 4
    )
    case("ConvTranspose", line, normal(4, 2, 3), strides=[3], output_padding=[2])
    case("ConvTranspose", volume, normal(2, 1, 3, 2, 2), strides=[2, 1, 1], auto_pad="SAME_UPPER")
    for op in "MaxPool AveragePool LpPool".split():
        case(op, image, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1], ceil_mode=1)
        case(op, volume, kernel_shape=[2, 1, 2], dilations=[2, 1, 3])
    case("AveragePool", line, kernel_shape=[4], pads=[3, 1], strides=[2], count_include_pad=1)
    case("GlobalAveragePool", volume)
    case("GlobalMaxPool", image)
    case("Resize", y, "", [1.0, 1.0, 1.7])
    for mode in "nearest linear cubic".split():
        case("Resize", unit, "", "", [4, 3], mode=mode)
    case("Resize", image, "", "", [2, 4, 2, 9], mode="linear", antialias=1)
    case(
        "Resize",
        unit,
        "",
        "",
        [7, 9],
        mode="linear",
        coordinate_transformation_mode="align_corners",
    )


def norms_and_sequences() -> None:
    case("BatchNormalization", image, normal(4), normal(4), normal(4), within(1, 2, 4))
    case("InstanceNormalization", line, normal(4), normal(4))
    case("GroupNormalization", image, normal(4), normal(4), num_groups=2)
    case("LayerNormalization", x, row, normal(5))
    case("LayerNormalization", x, unit, axis=1, count=3)
    case("RMSNormalization", x, row)
    case("MeanVarianceNormalization", image)
    case("LRN", image, size=3, alpha=0.5)
    heads = normal(2, 4, 3, 2), normal(2, 2, 5, 2), normal(2, 2, 5, 3)
    case("Attention", *heads, is_causal=1)
    case("Attention", *heads, case("Less", unit, 0.6))
    case("Attention", *heads, unit, scale=0.3)
    angles = within(-1, 1, 7, 1), within(-1, 1, 7, 1)
    case("RotaryEmbedding", normal(1, 2, 3, 4), *angles, [[0, 6, 2]], rotary_embedding_dim=2)
    lengths = np.int32([2, 1, 2])
    for op, gates, states in (("LSTM", 4, 2), ("GRU", 3, 1), ("RNN", 1, 1)):
        given = [x, normal(2, 2 * gates, 5), normal(2, 2 * gates, 2), normal(2, 4 * gates), lengths]
        given += [normal(2, 3, 2) for _ in range(states)]
        shared: dict[str, Any] = {
            "count": 1 + states,
            "hidden_size": 2,
            "direction": "bidirectional",
        }
        case(op, *given, **shared)
        if op == "LSTM":
            case(op, *given, normal(2, 6), **shared)
        if op == "GRU":
            case(op, *given, linear_before_reset=1, **shared)


def model_of(
    parts: list[onnx.NodeProto], weights: list[onnx.TensorProto], types: dict[str, int]
) -> bytes:
    outputs = [helper.make_tensor_value_info(name, types.get(name, 0), None) for name in shown]
    for output in outputs if not types else ():
        output.ClearField("type")
    graph = helper.make_graph(parts, "operators", [], outputs, weights)
    opsets = [helper.make_opsetid("", 24)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString())


elementwise()
along_axes()
shapes_and_indices()
windows()
norms_and_sequences()
session = onnxruntime.InferenceSession(model_of(nodes, initializers, {}))
results = dict(zip(shown, (numpy_helper.from_array(found) for found in session.run(shown, {}))))
result_types = {name: found.data_type for name, found in results.items()}
constants = [
    helper.make_node("Constant", [], [name], value=found) for name, found in results.items()
]
Path(sys.argv[1], "operators.onnx").write_bytes(model_of(nodes, initializers, result_types))
Path(sys.argv[1], "operators-results.onnx").write_bytes(model_of(constants, [], result_types))
