"""Language models, against ONNX Runtime."""

import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.testing import assert_allclose

import kernsmith

WORDS = 40
MODEL = """
    <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
    decoder (int64[batch,new] input_ids, int64[batch,all] attention_mask,
             float[batch,1,old,16] past_key, float[batch,1,old,16] past_value)
        => (float[batch,new,40] logits, float[batch,1,all,16] present_key, float[batch,1,all,16] present_value)
        <int64 one = {1}, int64[1] axes = {1}> {
        length = ReduceSum<keepdims = 0>(attention_mask, axes)
        wide_last = Sub(length, one)
        last = Cast<to = 6>(wide_last)
        shape = Shape(attention_mask)
        wide_total = Gather(shape, one)
        total = Cast<to = 6>(wide_total)
        packed = Gather(table, input_ids)
        heads, present_key, present_value = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1, do_rotary = 1>(
            packed, "", "", past_key, past_value, last, total, cos, sin)
        logits = MatMul(heads, head)
    }"""


class Decoding(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        model, random = onnx.parser.parse_model(MODEL), np.random.default_rng(0)
        for name, shape in {"table": (WORDS, 64), "cos": (16, 8), "sin": (16, 8), "head": (32, WORDS)}.items():
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name)
            )
        self.path = Path(folder.name, "model.onnx")
        onnx.save(model, self.path)
        self.decoder = kernsmith.Decoder(self.path.parent, context=12, target="vulkan1.1")

    def test_logits_and_greedy_tokens_are_onnx_runtimes(self) -> None:
        first = self.decoder.feed(np.array([[3, 1, 4, 1, 5]]))
        tokens = self.decoder.generate(9, temperature=0)
        generated = [next(tokens) for _ in range(4)]
        last = self.decoder.feed([9])
        ids, empty = np.array([self.decoder.tokens]), np.zeros((1, 1, 0, 16), np.float32)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "past_key": empty, "past_value": empty}
        want = onnxruntime.InferenceSession(self.path).run(["logits"], feed)[0][0]
        assert_allclose([first, last], want[[4, 9]], atol=1e-4)
        self.assertEqual(generated, want[4:8].argmax(1).tolist())

        self.decoder.rewind(5)
        self.assertEqual(list(self.decoder.generate(4, temperature=0, stop=generated[0])), generated[:1])

    def test_bad_input_is_a_value_error(self) -> None:
        for token in (-1, WORDS, 2**70):
            with self.assertRaisesRegex(ValueError, f"{token} is outside the vocabulary of {WORDS}"):
                self.decoder.feed([0, token])
        with self.assertRaisesRegex(ValueError, "context of 12 tokens"):
            self.decoder.feed(range(13))
        with self.assertRaisesRegex(ValueError, "position is from 0"):
            self.decoder.rewind(-1)
        with self.assertRaises(TypeError):
            self.decoder.feed([1.5])  # type: ignore[list-item]
        self.assertEqual(self.decoder.tokens, [])
