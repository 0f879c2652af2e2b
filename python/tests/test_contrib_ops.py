"""The ops that ONNX Runtime's optimiser and quantisers write, against its CPU provider."""

import unittest
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.testing import assert_allclose

import kernsmith

RANDOM = np.random.default_rng(0)


def floats(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32)


def codes(*shape: int, dtype: Any = np.uint8) -> Any:
    """Of 7 bits, since some CPUs saturate products of whole bytes."""
    return RANDOM.integers(*((0, 128) if dtype == np.uint8 else (-64, 64)), shape, dtype)


def quantised(*shape: int, scale: float = 0.03, zero: int = 60) -> list[Any]:
    return [codes(*shape), np.float32(scale), np.uint8(zero)]


def one_node(op: str, inputs: list[Any], outputs: list[str], attrs: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """The first input is fed, with a free first axis, and the others are weights."""
    names = ["" if value is None else f"x{position}" for position, value in enumerate(inputs)]
    fed = onnx.helper.make_tensor_value_info(
        "x0", onnx.helper.np_dtype_to_tensor_dtype(inputs[0].dtype), ["n", *inputs[0].shape[1:]][: inputs[0].ndim]
    )
    weights = [onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in zip(names[1:], inputs[1:]) if name]
    node = onnx.helper.make_node(op, names, outputs, domain="com.microsoft", **attrs)
    results = [onnx.helper.make_empty_tensor_value_info(name) for name in outputs if name]
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
    graph = onnx.helper.make_graph([node], op, [fed], results, weights)
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9)
    return model.SerializeToString(), {"x0": np.asarray(inputs[0])}


def run(op: str, *inputs: Any, outputs: str = "y", **attrs: Any) -> list[Any]:
    model, feed = one_node(op, list(inputs), outputs.split(","), attrs)
    return kernsmith.InferenceSession(model).run(None, feed)


class Case(unittest.TestCase):
    def check(self, op: str, inputs: list[Any], outputs: str = "y", error: float = 2e-5, **attrs: Any) -> None:
        """Integers may be off by one, where a float lies near a half."""
        model, feed = one_node(op, inputs, outputs.split(","), attrs)
        with self.subTest(op, **attrs):
            expected = onnxruntime.InferenceSession(model).run(None, feed)
            for got, want in zip(kernsmith.InferenceSession(model).run(None, feed), expected, strict=True):
                self.assertEqual((got.dtype, got.shape), (want.dtype, want.shape))
                if want.dtype.itemsize == 1:
                    assert_allclose(got.astype(int), want, atol=1)
                    self.assertGreater(np.mean(got == want), 0.9)
                    self.assertGreater(len(np.unique(want)), 3)
                else:
                    assert_allclose(got, want, atol=error * np.abs(want).max())


class Transformers(Case):
    def test_attention_with_each_form_of_mask(self) -> None:
        layer = [floats(2, 5, 12), floats(12, 48) / 3, floats(48)]
        flags = RANDOM.integers(0, 2, (2, 5, 5), np.int32) | np.eye(5, dtype=np.int32)
        for mask in (np.array([5, 2], np.int32), np.array([5, 4, 2, 1], np.int32), flags[:, 0], flags):
            self.check("Attention", [*layer, mask], num_heads=2)
        self.check("Attention", [*layer, np.array([0, 2], np.int32)], num_heads=2, mask_filter_value=-3.0, scale=0.2)

    def test_attention_with_a_past_a_bias_and_narrow_values(self) -> None:
        layer = [floats(2, 3, 12), floats(12, 48) / 3, floats(48)]
        self.check("Attention", [*layer, None, floats(2, 2, 2, 4, 8)], "y,present", num_heads=2, unidirectional=1)
        narrow = [layer[0], floats(12, 40) / 3, floats(40), np.array([3, 2], np.int32), None, floats(1, 2, 3, 3)]
        self.check("Attention", narrow, num_heads=2, qkv_hidden_sizes=[16, 16, 8])

    def test_quantised_attention(self) -> None:
        inputs = [codes(2, 5, 12), codes(12, 48, dtype=np.int8), floats(48), np.float32(0.02), abs(floats(48)) / 99]
        self.check(
            "QAttention", [*inputs, np.array([5, 2], np.int32), np.uint8(60), np.zeros(48, np.int8)], num_heads=2
        )

    def test_skip_layer_norm(self) -> None:
        self.check("SkipLayerNormalization", [floats(2, 5, 12), floats(5, 12), floats(12)])
        whole = [floats(2, 5, 12), floats(2, 5, 12), floats(12), floats(12), floats(12)]
        self.check("SkipLayerNormalization", whole, "y,,,sum", epsilon=0.1)

    def test_embed_layer_norm(self) -> None:
        ids, mask = RANDOM.integers(0, 9, (2, 3), np.int32), np.array([[1, 1, 0], [0, 1, 0]], np.int32)
        tables = [floats(9, 12), floats(9, 12), floats(2, 12), floats(12), floats(12)]
        self.check("EmbedLayerNormalization", [ids, ids % 2, *tables, mask], "y,lengths,sum")
        self.check("EmbedLayerNormalization", [ids, None, *tables[:2], None, *tables[3:], None, ids[:1]], "y,lengths")
        scales, zeros = np.array([0.1, 0.2, 0.3, 0.01, 0.02], np.float32), np.array([60, 50, 70, 0, 64], np.uint8)
        tables = [codes(*table.shape) for table in tables]
        self.check("QEmbedLayerNormalization", [ids, ids % 2, *tables, mask, *scales, *zeros], "y,lengths", epsilon=0.1)

    def test_gelus(self) -> None:
        x, bias = 3 * floats(2, 3, 8), floats(8)
        for op, inputs in [("Gelu", [x]), ("BiasGelu", [x, bias]), ("FastGelu", [x, bias]), ("QuickGelu", [x])]:
            self.check(op, inputs)


class WithNoKernelInTheCpuProvider(unittest.TestCase):
    def test_sums_and_gelus(self) -> None:
        x, bias, skip, weights = floats(2, 3, 8), floats(8), floats(2, 3, 8), floats(8, 8)
        assert_allclose(run("BiasAdd", x, bias, skip)[0], x + bias + skip, atol=1e-6)
        value, gate = np.split(x + bias, 2, -1)
        assert_allclose(run("BiasSplitGelu", x, bias)[0], value * run("Gelu", gate)[0], atol=1e-6)
        assert_allclose(run("GemmFastGelu", x, weights, bias), run("FastGelu", x @ weights + bias), atol=1e-5)
        assert_allclose(run("GemmFastGelu", x, weights), run("FastGelu", x @ weights), atol=1e-5)

    def test_conv(self) -> None:
        image, filters = floats(1, 3, 4, 2), floats(5, 1, 2, 2)
        want = image[:, :, :3] @ filters[:, 0, 0].T + image[:, :, 1:] @ filters[:, 0, 1].T
        assert_allclose(run("NhwcConv", image, filters)[0], want, atol=1e-5)

    def test_group_norms(self) -> None:
        x, gamma, beta, skip, bias = floats(2, 3, 5, 6), floats(6), floats(6), floats(2, 6), floats(6)

        def normalized(x: Any) -> Any:
            groups = x.astype(np.float32).reshape(2, 15, 2, 3)
            mean, variance = groups.mean((1, 3), keepdims=True), groups.var((1, 3), keepdims=True)
            return ((groups - mean) / np.sqrt(variance + 1e-5)).reshape(x.shape) * gamma + beta

        halves = x.astype(np.float16)
        (y,) = run("GroupNorm", halves.transpose(0, 3, 1, 2), gamma, beta, groups=2, activation=0, channels_last=0)
        self.assertEqual(y.dtype, np.float16)
        assert_allclose(y.transpose(0, 2, 3, 1), normalized(halves), rtol=1e-3, atol=1e-5)
        total = x + skip[:, None, None] + bias
        want = normalized(total) / (1 + np.exp(-normalized(total)))
        got = run("SkipGroupNorm", x, gamma, beta, skip, bias, outputs="y,sum", groups=2, activation=1)
        assert_allclose(got, [want, total], atol=1e-5)

    def test_relative_position_bias(self) -> None:
        """With T5's sizes. Each of a head's buckets is given by the first distance that it holds."""
        by_head, length = floats(3, 32), np.int64(140)
        offsets = np.arange(length) - np.arange(length)[:, None]
        one_way = [*range(17), 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113]
        both_ways = [*range(9), 12, 16, 23, 32, 46, 64, 91]
        for is_bidirectional, buckets in [
            (0, np.digitize(np.maximum(-offsets, 0), one_way) - 1),
            (1, np.digitize(abs(offsets), both_ways) - 1 + 16 * (offsets > 0)),
        ]:
            attrs: dict[str, Any] = {"max_distance": 128, "is_bidirectional": is_bidirectional}
            (bias,) = run("RelativePositionBias", by_head.reshape(32, 3), length, length, **attrs)
            assert_allclose(bias, by_head[None, :, buckets])


class Fusions(Case):
    def test_matmul(self) -> None:
        self.check("FusedMatMul", [floats(2, 5, 7), floats(2, 4, 5)], alpha=0.5, transA=1, transB=1)
        self.check("FusedMatMul", [floats(7, 2, 3, 5), floats(4, 2, 3, 5)], transBatchA=1, transBatchB=1, transB=1)

    def test_gemm(self) -> None:
        inputs = [floats(3, 5), floats(4, 5), floats(4)]
        self.check("FusedGemm", inputs, transB=1, beta=0.5, activation="LeakyRelu", activation_alpha=0.3)

    def test_conv(self) -> None:
        inputs = [floats(1, 3, 6, 5), floats(4, 3, 3, 3), floats(4)]
        self.check("FusedConv", inputs, activation="HardSigmoid", activation_params=[0.1, 0.4], strides=[2, 1])
        self.check("FusedConv", [*inputs, floats(1, 4, 4, 3)], activation="Clip", activation_params=[-1.0, 2.0])

    def test_max_pool(self) -> None:
        self.check("NhwcMaxPool", [codes(1, 6, 5, 3)], kernel_shape=[2, 3], strides=[2, 1])


class Quantised(Case):
    RESULT = (np.float32(0.05), np.uint8(100))

    def test_products_to_floats(self) -> None:
        weights, scales, zeros = codes(20, 6, dtype=np.int8), abs(floats(6)), codes(6, dtype=np.int8)
        self.check("DynamicQuantizeMatMul", [floats(2, 3, 20), weights, scales, zeros, floats(6)])
        self.check("DynamicQuantizeMatMul", [floats(3, 20), codes(20, 6), np.array([0.1], np.float32)])
        self.check(
            "MatMulIntegerToFloat",
            [codes(3, 20), weights, np.array([0.1], np.float32), scales, np.array([9], np.uint8), zeros],
        )

    def test_bnb4_with_blocks_that_cross_rows(self) -> None:
        weights = [RANDOM.integers(0, 256, 74, np.uint8), abs(floats(10))]
        for kind in (0, 1):
            self.check("MatMulBnb4", [floats(2, 3, 21), *weights], K=21, N=7, block_size=16, quant_type=kind)

    def test_gemm(self) -> None:
        inputs = [*quantised(3, 20), codes(6, 20, dtype=np.int8), abs(floats(6)) / 50, np.zeros(6, np.int8)]
        bias = RANDOM.integers(-999, 999, 6, np.int32)
        self.check("QGemm", [*inputs, bias], transB=1, alpha=0.5)
        self.check("QGemm", [*inputs, bias, *self.RESULT], transB=1)

    def test_conv(self) -> None:
        inputs = [*quantised(1, 6, 5, 3), *quantised(4, 3, 3, 3, scale=0.01), *self.RESULT]
        self.check("QLinearConv", inputs, channels_last=1, pads=[1, 0, 1, 0])

    def test_lstm(self) -> None:
        """ONNX Runtime also rounds the state to bytes at each step, which one step from zeros does not show."""
        weights = [codes(2, 5, 16, dtype=np.int8), codes(2, 4, 16, dtype=np.int8), floats(2, 32), *[None] * 4]
        scales = [
            abs(floats(2, 16)) / 99,
            np.zeros((2, 16), np.int8),
            np.array([0.01, 0.02], np.float32),
            np.array([1, -2], np.int8),
        ]
        for steps, error in [(1, 2e-5), (4, 1e-2)]:
            inputs = [floats(steps, 3, 5), *weights, *scales]
            self.check("DynamicQuantizeLSTM", inputs, "y,h,c", error, hidden_size=4, direction="bidirectional")

    def test_elementwise_ops(self) -> None:
        x, other = quantised(3, 20), quantised(20, scale=0.02, zero=9)
        self.check("QLinearAdd", [*x, *other, *self.RESULT])
        self.check("QLinearMul", [*x, *other, np.float32(0.02), np.uint8(128)])
        self.check("QLinearWhere", [floats(3, 20) > 0, *x, *other, *self.RESULT])
        self.check("QLinearLeakyRelu", [*x, *self.RESULT], alpha=0.3)
        self.check("QLinearSigmoid", [*x, np.float32(1 / 256), np.uint8(0)])
        self.check(
            "QuantizeLinear", [floats(3, 20), abs(floats(3)) / 99, np.array([1, 2, 3], np.int16)], error=0, axis=0
        )
        self.check("DequantizeLinear", [codes(3, 20), np.float32(0.1)])

    def test_ops_along_axes(self) -> None:
        x = quantised(2, 4, 5, 6)
        for opset in (11, 13):
            self.check("QLinearSoftmax", [*x, np.float32(1 / 256), np.uint8(0)], axis=2, opset=opset)
        fine = (np.float32(0.007), np.uint8(128))
        self.check("QLinearGlobalAveragePool", [*x, *fine], channels_last=1)
        self.check("QLinearAveragePool", [*x, *fine], kernel_shape=[3, 3], pads=[1, 1, 1, 1])
        self.check("QLinearConcat", [*self.RESULT, *x, *quantised(2, 3, 5, 6, scale=0.07)], axis=1)

    def test_mean(self) -> None:
        x, scale, zero = quantised(3, 4, 7)
        (mean,) = run("QLinearReduceMean", x, scale, zero, scale, zero, axes=[-1], keepdims=0)
        assert_allclose(mean, x.mean(-1).round())
