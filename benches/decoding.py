"""Tokens a second of a Llama-shaped model with random 4-bit weights: python benches/decoding.py FOLDER 1b

It writes the model into FOLDER, unless it is there. If `llama-bench` is on the path, it times that too, on a GGUF file
of the same sizes. The speed of neither depends on the weights' values.
"""

import argparse
import json
import math
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

import kernsmith


class Sizes(NamedTuple):
    layers: int
    width: int
    inner: int
    heads: int = 32
    key_heads: int = 8
    words: int = 128256

    @property
    def depth(self) -> int:
        return self.width // self.heads

    def matrices(self) -> Iterator[tuple[str, int, int]]:
        """Each packed weight, as GGUF names it, with its rows and its columns."""
        shared = self.key_heads * self.depth
        rows = {"attn_q": self.width, "attn_k": shared, "attn_v": shared, "attn_output": self.width}
        for layer in range(self.layers):
            for name, count in (rows | {"ffn_gate": self.inner, "ffn_up": self.inner}).items():
                yield f"blk.{layer}.{name}", count, self.width
            yield f"blk.{layer}.ffn_down", self.width, self.inner
        yield "output", self.words, self.width

    def norms(self) -> list[str]:
        return [f"blk.{layer}.{part}_norm" for layer in range(self.layers) for part in ("attn", "ffn")] + [
            "output_norm"
        ]

    def bytes_read(self, position: float) -> float:
        """By one step: 18 for each block of 32 weights, and the cache so far."""
        cache = 4 * self.layers * self.key_heads * self.depth * position
        return sum(rows * columns for _, rows, columns in self.matrices()) * 18 / 32 + cache


class Test(NamedTuple):
    after: int
    prompt: int
    generated: int


SIZES = {"tiny": Sizes(2, 256, 512, 4, 2, 1000), "1b": Sizes(16, 2048, 8192), "8b": Sizes(32, 4096, 14336)}
TESTS = {"prompt of 512": Test(0, 512, 0), "generate 128": Test(0, 0, 128), "generate 64 after 4096": Test(4096, 0, 64)}
CONTEXT, RUNS, WARM_RUNS = 8192, 9, 2
random = np.random.default_rng(0)


def codes(rows: int, columns: int) -> np.ndarray:
    return np.frombuffer(random.bytes(rows * columns // 2), np.uint8).reshape(rows, columns // 32, 16)


def scales(rows: int, columns: int) -> np.ndarray:
    """Their signs cancel the codes' mean, and their size keeps activations near 1."""
    return np.asarray(random.choice([-0.2, 0.2], (rows, columns // 32)) / math.sqrt(columns), np.float16)


def table(sizes: Sizes) -> np.ndarray:
    return random.standard_normal((sizes.words, sizes.width), np.float32).astype(np.float16)


def onnx_text(sizes: Sizes) -> str:
    shapes = {name: f"K = {columns}, N = {rows}" for name, rows, columns in sizes.matrices()}
    lines, norms, cache = [], iter(sizes.norms()), f"float16[batch, {sizes.key_heads}, ?, {sizes.depth}]"

    def linear(result: str, x: str, name: str) -> None:
        operands = f'{x}, "{name}.codes", "{name}.scales"'
        lines.append(f"{result} = com.microsoft.MatMulNBits<{shapes[name]}, block_size = 32>({operands})")

    def norm(result: str, x: str) -> None:
        lines.append(f'{result} = SimplifiedLayerNormalization({x}, "{next(norms)}")')

    for n in range(sizes.layers):
        norm(f"first{n}", f"x{n}")
        for part in "qkv":
            linear(f"{part}{n}", f"first{n}", f"blk.{n}.attn_{part}")
        attrs = f"num_heads = {sizes.heads}, kv_num_heads = {sizes.key_heads}, do_rotary = 1, rotary_interleaved = 1"
        operands = f"q{n}, k{n}, v{n}, past{n}k, past{n}v, last, total, cos, sin"
        lines.append(f"heads{n}, present{n}k, present{n}v = com.microsoft.GroupQueryAttention<{attrs}>({operands})")
        linear(f"attended{n}", f"heads{n}", f"blk.{n}.attn_output")
        lines.append(f"middle{n} = Add(x{n}, attended{n})")
        norm(f"second{n}", f"middle{n}")
        for part in ("gate", "up"):
            linear(f"{part}{n}", f"second{n}", f"blk.{n}.ffn_{part}")
        lines.append(f"open{n} = Sigmoid(gate{n}) silu{n} = Mul(gate{n}, open{n}) gated{n} = Mul(silu{n}, up{n})")
        linear(f"down{n}", f"gated{n}", f"blk.{n}.ffn_down")
        lines.append(f"x{n + 1} = Add(middle{n}, down{n})")
    norm("final", f"x{sizes.layers}")
    linear("logits", "final", "output")
    pasts, presents = (
        ", ".join(f"{cache} {when}{n}{part}" for n in range(sizes.layers) for part in "kv")
        for when in ("past", "present")
    )
    return f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        decoder (int64[batch, ?] input_ids, int64[batch, ?] attention_mask, {pasts})
        => (float16[batch, ?, {sizes.words}] logits, {presents}) <int64[1] one = {{1}}> {{
            length = ReduceSum<keepdims = 0>(attention_mask, one) before = Sub(length, one) last = Cast<to = 6>(before)
            all = Shape<start = 1>(attention_mask) total = Cast<to = 6>(all)
            x0 = Gather(table, input_ids) {" ".join(lines)}
        }}"""


def write_onnx(path: Path, sizes: Sizes) -> None:
    model, data = onnx.parser.parse_model(onnx_text(sizes)), path.with_suffix(".data")
    with data.open("wb") as file:

        def add(name: str, values: np.ndarray) -> None:
            dtype, place = onnx.helper.np_dtype_to_tensor_dtype(values.dtype), onnx.TensorProto.EXTERNAL
            tensor = model.graph.initializer.add(name=name, dims=values.shape, data_type=dtype, data_location=place)
            for key, value in [("location", data.name), ("offset", file.tell()), ("length", values.nbytes)]:
                tensor.external_data.add(key=key, value=str(value))
            values.tofile(file)

        add("table", table(sizes))
        angles = np.arange(CONTEXT)[:, None] * 5e5 ** -np.linspace(0, 1, sizes.depth // 2, endpoint=False)
        add("cos", np.cos(angles).astype(np.float16))
        add("sin", np.sin(angles).astype(np.float16))
        for name in sizes.norms():
            add(name, random.uniform(0.9, 1.1, sizes.width).astype(np.float16))
        for name, rows, columns in sizes.matrices():
            add(f"{name}.codes", codes(rows, columns))
            add(f"{name}.scales", scales(rows, columns))
    path.write_bytes(model.SerializeToString())


def write_gguf(path: Path, sizes: Sizes) -> None:
    import gguf

    out = gguf.GGUFWriter(path, "llama")
    out.add_string("tokenizer.ggml.model", "none")
    out.add_float32("llama.attention.layer_norm_rms_epsilon", 1e-5)
    counts = {
        "vocab_size": sizes.words,
        "context_length": CONTEXT,
        "block_count": sizes.layers,
        "embedding_length": sizes.width,
        "feed_forward_length": sizes.inner,
        "attention.head_count": sizes.heads,
        "attention.head_count_kv": sizes.key_heads,
    }
    for key, count in counts.items():
        out.add_uint32(f"llama.{key}", count)
    out.add_tensor("token_embd.weight", table(sizes))
    for name in sizes.norms():
        out.add_tensor(f"{name}.weight", np.ones(sizes.width, np.float32))
    for name, rows, columns in sizes.matrices():
        blocks = np.concatenate([scales(rows, columns)[..., None].view(np.uint8), codes(rows, columns)], axis=2)
        out.add_tensor(f"{name}.weight", blocks.reshape(rows, -1), raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    for step in (out.write_header_to_file, out.write_kv_data_to_file, out.write_tensors_to_file, out.close):
        step()


def own_rate(decoder: kernsmith.Decoder, test: Test) -> float:
    # Generating needs a token to follow.
    held = max(test.after, 0 if test.prompt else 1)
    ids, times = random.integers(decoder.vocabulary, size=held + test.prompt).tolist(), []
    decoder.reset()
    if held:
        decoder.feed(ids[:held])
    for _ in range(RUNS):
        decoder.rewind(held)
        start = time.perf_counter()
        if test.prompt:
            decoder.feed(ids[held:])
        list(decoder.generate(test.generated, temperature=0))
        times.append(time.perf_counter() - start)
    return (test.prompt + test.generated) / statistics.median(times[WARM_RUNS:])


def llama_rate(path: Path, test: Test) -> float:
    options = f"-ngl 99 -fa 1 -o json -r {RUNS} -d {test.after} -p {test.prompt} -n {test.generated}"
    (result,) = json.loads(
        subprocess.check_output(["llama-bench", "-m", path, *options.split()], stderr=subprocess.DEVNULL)
    )
    return float(statistics.median(result["samples_ts"][WARM_RUNS:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("--target", help="a preset or a target file, in place of the device's own")
    parser.add_argument("--alone", action="store_true", help="leaves llama.cpp out")
    options = parser.parse_args()
    sizes, has_peer = SIZES[options.size], not options.alone and shutil.which("llama-bench")
    model, peer = (options.folder / f"{options.size}.{suffix}" for suffix in ("onnx", "gguf"))
    options.folder.mkdir(parents=True, exist_ok=True)
    if not model.exists():
        write_onnx(model, sizes)
    if has_peer and not peer.exists():
        write_gguf(peer, sizes)

    start = time.perf_counter()
    decoder = kernsmith.Decoder(model, context=CONTEXT, target=options.target)
    if not np.isfinite(decoder.feed(range(20))).all():
        raise RuntimeError("the logits are not finite")
    print(f"first logits after {time.perf_counter() - start:.1f} s")
    for name, test in TESTS.items():
        rate = own_rate(decoder, test)
        line = f"{name:24} {rate:8.0f} tokens a second"
        if test.generated:
            line += f", {rate * sizes.bytes_read(test.after + test.generated / 2) / 1e9:5.0f} GB/s"
        if has_peer:
            theirs = llama_rate(peer, test)
            line += f"; llama.cpp {theirs:.0f}; ratio {rate / theirs:.2f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
