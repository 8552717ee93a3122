"""Turns MediaPipe's hand models from TFLite into ONNX graphs with a dynamic batch, without TensorFlow.

Image tensors are channels-first throughout, the input included. Only the operators of those models are known.
"""

from typing import Any

import numpy as np
import onnx
import tflite
from onnx import helper, numpy_helper

from handid.arrays import Array

OPERATOR_NAMES = {code: name for name, code in vars(tflite.BuiltinOperator).items() if name.isupper()}
ELEMENT_TYPES = {tflite.TensorType.FLOAT32: "<f4", tflite.TensorType.FLOAT16: "<f2", tflite.TensorType.INT32: "<i4"}


def convert(flatbuffer: bytes) -> bytes:
    return _Converter(flatbuffer).convert()


def _options(operator: Any, kind: Any) -> Any:
    options, table = kind(), operator.BuiltinOptions()
    options.Init(table.Bytes, table.Pos)
    return options


def _window(options: Any) -> dict[str, Any]:
    padding = "SAME_UPPER" if options.Padding() == tflite.Padding.SAME else "VALID"
    return {"strides": [options.StrideH(), options.StrideW()], "auto_pad": padding}


class _Converter:
    def __init__(self, flatbuffer: bytes) -> None:
        self.model = tflite.Model.GetRootAs(flatbuffer)
        self.graph = self.model.Subgraphs(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.names = {self.graph.Inputs(0): "image"}
        self.half_precision_source: dict[int, int] = {}

    def convert(self) -> bytes:
        for operator in map(self.graph.Operators, range(self.graph.OperatorsLength())):
            kind = OPERATOR_NAMES[self.model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()]
            if kind == "DEQUANTIZE":
                self.half_precision_source[operator.Outputs(0)] = operator.Inputs(0)
            else:
                self.names[operator.Outputs(0)] = self.translate(kind, operator)

        def described(index: int, shape: list[int]) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(self.names[index], onnx.TensorProto.FLOAT, ["batch", *shape])

        _, height, width, channels = self.shape(self.graph.Inputs(0))
        inputs = [described(self.graph.Inputs(0), [channels, height, width])]
        outputs = [described(index, self.shape(index)[1:]) for index in self.graph.OutputsAsNumpy()]
        graph = helper.make_graph(self.nodes, "mediapipe", inputs, outputs, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return bytes(model.SerializeToString())

    def translate(self, kind: str, operator: Any) -> str:
        first, *rest = operator.InputsAsNumpy()
        x, shape = self.names[first], self.shape(operator.Outputs(0))
        match kind:
            case "CONV_2D":
                options = _options(operator, tflite.Conv2DOptions)
                kernel, bias = map(self.value, rest)
                y = self.node("Conv", x, kernel.transpose(0, 3, 1, 2), bias, **_window(options))
                return self.activated(y, options)
            case "DEPTHWISE_CONV_2D":
                options = _options(operator, tflite.DepthwiseConv2DOptions)
                kernel, bias = map(self.value, rest)
                y = self.node("Conv", x, kernel.transpose(3, 0, 1, 2), bias, group=shape[3], **_window(options))
                return self.activated(y, options)
            case "FULLY_CONNECTED":
                y = self.node("Gemm", x, *map(self.value, rest), transB=1)
                return self.activated(y, _options(operator, tflite.FullyConnectedOptions))
            case "ADD":
                return self.activated(self.node("Add", x, self.names[rest[0]]), _options(operator, tflite.AddOptions))
            case "MAX_POOL_2D":
                options = _options(operator, tflite.Pool2DOptions)
                size = [options.FilterHeight(), options.FilterWidth()]
                return self.node("MaxPool", x, kernel_shape=size, **_window(options))
            case "PRELU":
                # As convolutions, this and PAD stay in ONNX Runtime's blocked layout, which saves a reorder each way.
                slope = self.value(rest[0]).reshape(-1, 1, 1, 1)
                positive = self.node("Conv", self.node("Relu", x), 1 - slope, group=shape[3])
                return self.node("Add", self.node("Conv", x, slope, group=shape[3]), positive)
            case "PAD":
                return self.node("Conv", x, np.eye(shape[3], self.shape(first)[3], dtype=np.float32)[..., None, None])
            case "RESIZE_BILINEAR":
                factor = shape[1] / self.shape(first)[1]
                return self.node("Resize", x, "", np.array([1, 1, factor, factor], np.float32), mode="linear")
            case "RESHAPE":
                channels_last = self.node("Transpose", x, perm=[0, 2, 3, 1])
                return self.node("Reshape", channels_last, np.array([-1, *shape[1:]], np.int64))
            case "CONCATENATION":
                return self.node("Concat", x, *(self.names[index] for index in rest), axis=1)
            case "MEAN":
                return self.node("Flatten", self.node("GlobalAveragePool", x))
            case "LOGISTIC":
                return self.node("Sigmoid", x)
        raise NotImplementedError(f"TFLite operator {kind}")

    def activated(self, x: str, options: Any) -> str:
        match options.FusedActivationFunction():
            case tflite.ActivationFunctionType.NONE:
                return x
            case tflite.ActivationFunctionType.RELU6:
                return self.node("Clip", x, np.array(0, np.float32), np.array(6, np.float32))
            case other:
                raise NotImplementedError(f"TFLite activation {other}")

    def node(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        names = []
        for given in inputs:
            if not isinstance(given, str):
                self.weights.append(numpy_helper.from_array(given, f"weight{len(self.weights)}"))
                given = self.weights[-1].name
            names.append(given)
        output = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def shape(self, index: int) -> list[int]:
        return [int(size) for size in self.graph.Tensors(index).ShapeAsNumpy()]

    def value(self, index: int) -> Array:
        tensor = self.graph.Tensors(self.half_precision_source.get(index, index))
        data = self.model.Buffers(tensor.Buffer()).DataAsNumpy()
        return np.frombuffer(data, ELEMENT_TYPES[tensor.Type()]).reshape(self.shape(index)).astype(np.float32)
