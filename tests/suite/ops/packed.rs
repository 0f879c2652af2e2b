//! Weights that stay packed: their ops, the fusions around them, and the memory that they take.

use std::process::Command;

use kernsmith::{
    DType::{self, F16, F32, I8, I32, I64, U8},
    ErrorKind, Module, Options, Target, Tensor,
};
use serde_json::json;

use crate::{
    harness::{Case, FULL, LEAST, assert_close, indices, model, random, run, tensor},
    sketch::{Sketch, nodes, with_ops},
};

#[derive(Clone, Copy)]
enum Zeros {
    Absent,
    Packed,
    Floats,
}

/// A matrix of N by K, as MatMulNBits takes it and as numbers.
struct Matrix {
    shape: [usize; 2],
    bits: usize,
    block: usize,
    bytes: Tensor,
    scales: Tensor,
    zeros: Option<Tensor>,
    weights: Vec<f64>,
}

fn bytes(shape: &[usize], seed: u64) -> Tensor {
    tensor(U8, shape, random(F32, shape, seed).to_f64().into_iter().map(|value| value * 128.0 + 128.0))
}

fn code(bytes: &[u8], bits: usize, place: usize) -> f64 {
    f64::from(bytes[place * bits / 8] >> (place * bits % 8) & u8::MAX >> (8 - bits))
}

impl Matrix {
    fn new([n, k]: [usize; 2], bits: usize, block: usize, zeros: Zeros, dtype: DType, seed: u64) -> Matrix {
        let (blocks, middle) = (k.div_ceil(block), f64::from(1 << (bits - 1)));
        let zero_bytes = (blocks * bits).div_ceil(8);
        let codes = bytes(&[n, blocks, block * bits / 8], seed);
        let scales = random(F32, &[n * blocks], seed + 1).to_f64().into_iter().map(|scale| scale / middle / 4.0);
        let scales = tensor(dtype, &[n * blocks], scales);
        let (given, offsets) = match zeros {
            Zeros::Absent => (None, vec![middle; n * blocks]),
            Zeros::Packed => {
                let packed = bytes(&[n, zero_bytes], seed + 2);
                let offset = |at: Vec<usize>| code(&packed.bytes()[at[0] * zero_bytes..], bits, at[1]);
                (Some(packed.clone()), indices(&[n, blocks]).map(offset).collect())
            }
            Zeros::Floats => {
                let floats = random(dtype, &[n, blocks], seed + 2);
                (Some(floats.clone()), floats.to_f64())
            }
        };
        let factors = scales.to_f64();
        let weight = |at: Vec<usize>| {
            let own = at[0] * blocks + at[1] / block;
            (code(codes.bytes(), bits, at[0] * blocks * block + at[1]) - offsets[own]) * factors[own]
        };
        let weights = indices(&[n, k]).map(weight).collect();
        Matrix { shape: [n, k], bits, block, bytes: codes, scales, zeros: given, weights }
    }

    fn case(&self, a: &Tensor, add: fn(Case, &Tensor) -> Case) -> Case {
        let case = Case::new("com.microsoft.MatMulNBits").attr("N", self.shape[0]).attr("K", self.shape[1]);
        let case = case.attr("bits", self.bits).attr("block_size", self.block).input(a);
        let case = add(add(case, &self.bytes), &self.scales);
        match &self.zeros {
            Some(zeros) => add(case, zeros),
            None => case.skip(),
        }
    }

    /// The node `output = x` times this matrix, whose constants go by `name`.
    fn node(&self, output: &str, x: &str, name: &str) -> String {
        let ([n, k], Matrix { bits, block, .. }) = (self.shape, self);
        let zeros = if self.zeros.is_some() { format!("{name}.zeros") } else { String::new() };
        format!(
            "{output} = com.microsoft.MatMulNBits {x} {name}.bytes {name}.scales {zeros} N={n} K={k} bits={bits} block_size={block}"
        )
    }

    fn constants(&self, name: &str) -> Vec<(String, Tensor)> {
        let parts = [("bytes", Some(&self.bytes)), ("scales", Some(&self.scales)), ("zeros", self.zeros.as_ref())];
        parts.into_iter().filter_map(|(part, value)| Some((format!("{name}.{part}"), value?.clone()))).collect()
    }

    fn times(&self, rows: &[f64]) -> Vec<f64> {
        product(rows, &self.weights, self.shape[1])
    }
}

/// The rows of `left` times those of `right`, all of `k` elements.
fn product(left: &[f64], right: &[f64], k: usize) -> Vec<f64> {
    let dot = |ours: &[f64], theirs: &[f64]| ours.iter().zip(theirs).map(|(a, b)| a * b).sum();
    left.chunks(k).flat_map(|row| right.chunks(k).map(move |column| dot(row, column))).collect()
}

fn normalised(rows: &[f64], gain: &[f64], epsilon: f64) -> Vec<f64> {
    let unit = |row: &[f64]| {
        let size = (row.iter().map(|x| x * x).sum::<f64>() / row.len() as f64 + epsilon).sqrt();
        Vec::from_iter(row.iter().zip(gain).map(|(x, gain)| x / size * gain))
    };
    rows.chunks(gain.len()).flat_map(unit).collect()
}

/// The op of each dispatch.
fn dispatched(sketch: &Sketch) -> Vec<String> {
    let compiled = sketch.compile(&FULL, Options::new());
    let ops = compiled.plan().lines().filter_map(|line| line.strip_prefix("dispatch ")?.split([' ', '/']).nth(1));
    ops.map(str::to_owned).collect()
}

#[track_caller]
fn assert_gives(sketch: &Sketch, dtype: DType, want: Vec<f64>) {
    let want = tensor(dtype, &[want.len()], want);
    for compiler in [&FULL, &LEAST] {
        assert_close(&tensor(dtype, want.shape(), sketch.run(compiler, Options::new()).unwrap()), &want);
    }
}

#[test]
fn matmul_nbits_takes_every_width_block_and_kind_of_zero() {
    let cases = [
        (1, [70, 576], 4, 32, Zeros::Absent, F16),
        (1, [9, 1100], 4, 64, Zeros::Floats, F32),
        (3, [9, 75], 2, 16, Zeros::Packed, F32),
        (6, [33, 200], 8, 128, Zeros::Packed, F16),
        (37, [41, 75], 4, 16, Zeros::Packed, F16),
        (20, [33, 200], 2, 512, Zeros::Floats, F32),
    ];
    for (m, [n, k], bits, block, zeros, dtype) in cases {
        let matrix = Matrix::new([n, k], bits, block, zeros, dtype, 1);
        let (a, bias) = (random(dtype, &[1, m, k], 7), random(dtype, &[n], 8));
        let sums = matrix.times(&a.to_f64()).into_iter().zip(bias.to_f64().into_iter().cycle());
        let want = tensor(dtype, &[1, m, n], sums.map(|(sum, bias)| sum + bias));
        matrix.case(&a, Case::constant).skip().constant(&bias).check(&[want]);
    }
}

#[test]
fn matmul_nbits_takes_weights_that_come_at_run_time() {
    let (matrix, a) = (Matrix::new([9, 75], 4, 16, Zeros::Packed, F32, 1), random(F32, &[2, 75], 7));
    matrix.case(&a, Case::input).check(&[tensor(F32, &[2, 9], matrix.times(&a.to_f64()))]);
}

#[test]
fn sums_of_large_and_of_tiny_halves_keep_their_precision() {
    let matrix = Matrix::new([8, 64], 4, 32, Zeros::Absent, F16, 1);
    for (size, gain) in [(30000.0, 1e-5), (1e-4, 1e4)] {
        let a = tensor(F16, &[1, 64], random(F32, &[64], 7).to_f64().into_iter().map(|x| x * size));
        let text = format!("{}; y = ks.Scale p factor={gain:?}", matrix.node("p", "a", "w"));
        let want = matrix.times(&a.to_f64()).into_iter().map(|sum| sum * gain).collect();
        assert_gives(&with(Sketch::new(&text).input("a", a), matrix.constants("w")), F16, want);
    }
}

#[test]
fn what_does_not_fit_or_is_not_implemented_is_refused() {
    let (matrix, a) = (Matrix::new([8, 64], 4, 32, Zeros::Packed, F32, 1), random(F32, &[1, 64], 7));
    let case = || matrix.case(&a, Case::constant);
    let shuffled = tensor(I32, &[64], (0..64).map(|k| f64::from(k % 2)));
    let refusals = [
        (case().attr("N", 9), "need u8[9, 2, 16]"),
        (case().attr("K", 32), "K is 32"),
        (case().attr("bits", 8), "need u8[8, 2, 32]"),
        (case().attr("bits", 3), "`bits`"),
        (case().attr("block_size", 24), "not a power of two"),
        (case().attr("weight_prepacked", 1), "`weight_prepacked`"),
        (case().constant(&shuffled), "`g_idx` reorders"),
        (case().skip().constant(&a), "`bias` is f32[1,64]"),
        (
            Matrix { scales: random(F32, &[15], 1), ..Matrix::new([8, 64], 4, 32, Zeros::Absent, F32, 1) }
                .case(&a, Case::constant),
            "`scales` is f32[15]",
        ),
    ];
    for (case, words) in refusals {
        let error = case.run(&FULL, Options::new(), 1).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    let in_order = tensor(I32, &[64], (0..64).map(|k| f64::from(k / 32)));
    case().constant(&in_order).check(&[tensor(F32, &[1, 8], matrix.times(&a.to_f64()))]);
}

#[test]
fn gather_block_quantized_wraps_negative_indices_and_gives_zeros_outside() {
    let matrix = Matrix::new([6, 48], 4, 16, Zeros::Packed, F32, 1);
    let picks = tensor(I64, &[2, 2], [1.0, -1.0, 3.0, -4.0]);
    // As six rows, and as three pairs of rows.
    for (outer, rows) in [(vec![6], [Some(1), Some(5), Some(3), Some(2)]), (vec![3, 2], [Some(1), Some(2), None, None])]
    {
        let shaped = |x: &Tensor, last: usize| tensor(x.dtype(), &[&outer[..], &[last]].concat(), x.to_f64());
        let width = 6 * 48 / outer[0];
        let row =
            |row: Option<usize>| row.map_or(vec![0.0; width], |row| matrix.weights[row * width..][..width].to_vec());
        let want = tensor(F32, &[&[2, 2], &outer[1..], &[48]].concat(), rows.into_iter().flat_map(row));
        let case = Case::new("com.microsoft.GatherBlockQuantized").attr("block_size", 16).attr("quantize_axis", -1);
        let case = case.constant(&shaped(&matrix.bytes, 24)).input(&picks).constant(&shaped(&matrix.scales, 3));
        case.constant(&shaped(matrix.zeros.as_ref().unwrap(), 2)).check(&[want]);
    }
}

fn with(sketch: Sketch, constants: Vec<(String, Tensor)>) -> Sketch {
    constants.into_iter().fold(sketch, |sketch, (name, value)| sketch.constant(&name, value))
}

/// The nodes that make `w`, a matrix of 75 by 9, from int4 codes in blocks of 16 along `axis`; and its elements.
fn int4_weights(axis: usize, rest: &str) -> (Sketch, Vec<f64>) {
    let blocks = if axis == 0 { [5, 9] } else { [75, 1] };
    let (codes, zeros) = (bytes(&[338], 1), bytes(&[usize::div_ceil(blocks[0] * blocks[1], 2)], 2));
    let scales = random(F32, &blocks, 3);
    let signed = |bytes: &Tensor, place: usize| (code(bytes.bytes(), 4, place) + 8.0) % 16.0 - 8.0;
    let weight = |at: Vec<usize>| {
        let block = if axis == 0 { at[0] / 16 * 9 + at[1] } else { at[0] };
        (signed(&codes, at[0] * 9 + at[1]) - signed(&zeros, block)) * scales.to_f64()[block]
    };
    let weights = indices(&[75, 9]).map(weight).collect();
    let text = format!(
        "q = ks.Widen codes levels bits=4 shape=[75,9]; z = ks.Widen zeros levels bits=4 shape=[{},{}];
        w = DequantizeLinear q scales z axis={axis} block_size=16; {rest}",
        blocks[0], blocks[1]
    );
    let levels = tensor(I8, &[16], (0..8).chain(-8..0).map(f64::from));
    let sketch = Sketch::new(&text).constant("codes", codes).constant("zeros", zeros);
    (sketch.constant("scales", scales).constant("levels", levels), weights)
}

#[test]
fn dequantised_weights_stay_packed_where_their_blocks_lie_along_the_sums() {
    let a = random(F32, &[11, 75], 4);
    for (axis, op) in [(0, "ks.PackedMatMul"), (1, "ks.MatMul")] {
        let (sketch, weights) = int4_weights(axis, "y = MatMul a w");
        let columns = Vec::from_iter(indices(&[9, 75]).map(|at| weights[at[1] * 9 + at[0]]));
        let sketch = sketch.input("a", a.clone());
        let ops = dispatched(&sketch);
        assert!(ops.contains(&op.to_owned()) && ops.contains(&"ks.Widen".to_owned()) == (axis == 1), "{ops:?}");
        assert_gives(&sketch, F32, product(&a.to_f64(), &columns, 75));
    }
}

#[test]
fn a_dequantised_table_stays_packed_and_still_refuses_a_stray_index() {
    let (sketch, weights) = int4_weights(1, "y = Gather w i");
    let picking = |index: f64| sketch.clone().input("i", tensor(I64, &[1], [index]));
    assert_eq!(dispatched(&picking(0.0)), ["ks.GatherPacked"]);
    assert_gives(&picking(-2.0), F32, weights[73 * 9..][..9].to_vec());
    let error = picking(75.0).run(&FULL, Options::new()).unwrap_err();
    assert!(error.to_string().contains("an index is out of range"), "{error}");
}

#[test]
fn a_narrow_type_is_not_taken_for_the_one_that_holds_it() {
    let constants =
        json!({ "codes": { "type": "u8[1]", "values": 3 }, "levels": { "type": "u8[16]", "values": 3 }, "s": 1.0 });
    let graph = |rest: &str| {
        let nodes = nodes(&format!("z = ks.Widen codes levels bits=4 shape=[1]; {rest}"));
        model(&json!({ "inputs": { "x": "f32[4]" }, "constants": constants, "nodes": nodes, "outputs": ["y"] }))
    };
    let error = FULL.compile(&graph("y = QuantizeLinear x s z"), &Options::new()).err().unwrap();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("4-bit"), "{error}");
    FULL.compile(&graph("byte = Cast z to=2; y = QuantizeLinear x s byte"), &Options::new()).unwrap();
}

#[test]
fn gguf_blocks_stay_packed() {
    // Q8_0: a scale in f16, here a half, and 32 signed bytes.
    let codes = random(I8, &[10, 32], 1);
    let blocks = codes.bytes().chunks(32).flat_map(|block| [&[0x00, 0x38], block].concat());
    let blocks = Tensor::new([340], &Vec::from_iter(blocks)).unwrap();
    let weights = Vec::from_iter(codes.to_f64().into_iter().map(|code| code / 2.0));
    let table = |rest: &str| {
        Sketch::new(&format!("w = DequantizePacked x format=\"gguf:q8_0\" shape=[5,64]; {rest}"))
            .constant("x", blocks.clone())
    };
    for m in [1, 19] {
        let a = random(F32, &[m, 64], 2);
        let sketch = table("y = Gemm a w transB=1").input("a", a.clone());
        assert_eq!(dispatched(&sketch), ["ks.BlockMatMul"]);
        assert_gives(&sketch, F32, product(&a.to_f64(), &weights, 64));
    }
    assert_gives(&table("y = Gather w i").input("i", tensor(I64, &[1], [3.0])), F32, weights[192..256].to_vec());
}

#[test]
fn skip_simplified_layer_norm_also_gives_the_sum() {
    let [x, skip, gain, bias] =
        [(&[2, 3, 40][..], 1), (&[3, 40], 2), (&[40], 3), (&[40], 4)].map(|(shape, seed)| random(F32, shape, seed));
    let terms = x.to_f64().into_iter().zip(skip.to_f64().into_iter().cycle()).zip(bias.to_f64().into_iter().cycle());
    let sum = Vec::from_iter(terms.map(|((x, skip), bias)| x + skip + bias));
    let inverses = sum.chunks(40).map(|row| (row.iter().map(|x| x * x).sum::<f64>() / 40.0).powf(-0.5));
    let want = [
        tensor(F32, &[2, 3, 40], normalised(&sum, &gain.to_f64(), 1e-12)),
        tensor(F32, &[2, 3, 1], [0.0; 6]),
        tensor(F32, &[2, 3, 1], inverses),
        tensor(F32, &[2, 3, 40], sum.clone()),
    ];
    let case = Case::new("com.microsoft.SkipSimplifiedLayerNormalization");
    case.input(&x).input(&skip).constant(&gain).constant(&bias).check(&want);
}

/// A decoder's feed-forward layer between two residual sums.
struct Layer {
    matrices: [Matrix; 3],
    gain: Tensor,
}

impl Layer {
    fn new([width, inner]: [usize; 2], zeros: Zeros, dtype: DType) -> Layer {
        let shapes = [([inner, width], 10), ([inner, width], 20), ([width, inner], 30)];
        let matrices = shapes.map(|(shape, seed)| Matrix::new(shape, 4, 32, zeros, dtype, seed));
        Layer { matrices, gain: random(dtype, &[width], 40) }
    }

    /// `activation` makes `open` of `gate`, and the result is `sum`.
    fn nodes(&self, activation: &str) -> String {
        let [up, gate, down] = &self.matrices;
        let (up, gate, down) =
            (up.node("up", "unit", "u"), gate.node("gate", "unit", "g"), down.node("down", "inner", "d"));
        format!(
            "unit = SimplifiedLayerNormalization x gain; {up}; {gate}; {activation}; inner = Mul open up; {down}; sum = Add x down"
        )
    }

    fn constants(&self) -> Vec<(String, Tensor)> {
        let weights = self.matrices.iter().zip(["u", "g", "d"]).flat_map(|(matrix, name)| matrix.constants(name));
        weights.chain([("gain".to_owned(), self.gain.clone())]).collect()
    }

    fn of(&self, x: &[f64], activation: fn(f64) -> f64) -> Vec<f64> {
        let ([up, gate, down], unit) = (&self.matrices, normalised(x, &self.gain.to_f64(), 1e-5));
        let inner =
            Vec::from_iter(gate.times(&unit).into_iter().zip(up.times(&unit)).map(|(gate, up)| activation(gate) * up));
        down.times(&inner).into_iter().zip(x).map(|(change, x)| x + change).collect()
    }
}

const SILU: &str = "share = Sigmoid gate; open = Mul gate share";

fn silu(x: f64) -> f64 {
    x / (1.0 + (-x).exp())
}

fn gelu_tanh(x: f64) -> f64 {
    0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

#[test]
fn a_feed_forward_layer_of_few_rows_is_two_dispatches() {
    let cases = [
        (1, Zeros::Absent, F16, SILU, silu as fn(f64) -> f64),
        (3, Zeros::Packed, F32, "open = Swish gate", silu),
        (5, Zeros::Absent, F32, "open = Gelu gate approximate=\"tanh\"", gelu_tanh),
    ];
    for (rows, zeros, dtype, nodes, activation) in cases {
        let (layer, x) = (Layer::new([200, 72], zeros, dtype), random(dtype, &[1, rows, 200], 1));
        let sketch = Sketch::new(&format!("{}; y = Identity sum", layer.nodes(nodes))).input("x", x.clone());
        let sketch = with(sketch, layer.constants());
        assert_eq!(dispatched(&sketch), ["ks.PackedMatVec"; 2]);
        assert_gives(&sketch, dtype, layer.of(&x.to_f64(), activation));
    }
}

#[test]
fn a_norm_of_other_rows_or_with_a_gain_by_row_is_not_taken_in() {
    let (matrix, x) = (Matrix::new([8, 64], 4, 32, Zeros::Absent, F32, 1), random(F32, &[2, 64], 2));
    let (ones, by_row) = (tensor(F32, &[32], [1.0; 32]), random(F32, &[2, 64], 3));
    let halves = "h = Reshape x four; n = RMSNormalization h gain; a = Reshape n two";
    let cases = [
        (halves, ones, normalised(&x.to_f64(), &[1.0; 32], 1e-5)),
        ("a = RMSNormalization x gain", by_row.clone(), {
            let unit = normalised(&x.to_f64(), &[1.0; 64], 1e-5);
            unit.into_iter().zip(by_row.to_f64()).map(|(x, gain)| x * gain).collect()
        }),
    ];
    for (norm, gain, a) in cases {
        let sketch = Sketch::new(&format!("{norm}; {}", matrix.node("y", "a", "w")))
            .input("x", x.clone())
            .constant("gain", gain);
        let sketch =
            sketch.constant("four", tensor(I64, &[2], [4.0, 32.0])).constant("two", tensor(I64, &[2], [2.0, 64.0]));
        assert_gives(&with(sketch, matrix.constants("w")), F32, matrix.times(&a));
    }
}

fn weight_bytes(module: &Module) -> usize {
    let file = tempfile::NamedTempFile::new().unwrap();
    module.save(file.path()).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_kernsmith")).args(["inspect", "--json"]).arg(file.path()).output();
    let report: serde_json::Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    report["weight_bytes"].as_u64().unwrap() as usize
}

#[test]
fn all_lengths_and_a_tied_head_share_one_copy_of_each_weight() {
    let (layer, table) =
        (Layer::new([256, 512], Zeros::Absent, F32), Matrix::new([600, 256], 4, 32, Zeros::Absent, F32, 50));
    let text = format!(
        "rows = Reshape t.bytes flat; x = com.microsoft.GatherBlockQuantized rows ids t.scales block_size=32; {};
        last = SimplifiedLayerNormalization sum gain; {}",
        layer.nodes(SILU),
        table.node("y", "last", "t")
    );
    let constants = [layer.constants(), table.constants("t")].concat();
    let mut types = serde_json::Map::from_iter([("ids".to_owned(), json!("i64[n]"))]);
    types.extend(constants.iter().map(|(name, value)| (name.clone(), json!(value.ty().to_string()))));
    let graph = model(
        &json!({ "inputs": types, "constants": { "flat": [600, 128] }, "nodes": nodes(&text), "outputs": ["y"] }),
    );
    let stored: usize = constants.iter().map(|(_, value)| value.bytes().len()).sum();
    let options = constants.into_iter().fold(Options::new(), |options, (name, value)| options.constant(&name, value));

    for compiler in [&FULL, &LEAST] {
        let module = compiler.compile(&graph, &options.clone().dim_range("n", 1..=24)).unwrap().into_module();
        let held = weight_bytes(&module);
        assert!((stored..stored + 4096).contains(&held), "{held} bytes for {stored}");
        for n in [1, 2, 23] {
            let ids = Vec::from_iter((0..n).map(|place| place * 26));
            let x = Vec::from_iter(ids.iter().flat_map(|id| table.weights[id * 256..][..256].to_vec()));
            let want = table.times(&normalised(&layer.of(&x, silu), &layer.gain.to_f64(), 1e-5));
            let got = run(&module, &[("ids", tensor(I64, &[n], ids.iter().map(|&id| id as f64)))]).unwrap();
            assert_close(&got["y"], &tensor(F32, &[n, 600], want));
        }
    }
}

#[test]
fn an_entry_may_give_both_factors_of_a_batch_of_matmuls() {
    let entry = r#"
        ["acme.Gram"]
        sizes = { BATCH = "x.shape[0]", M = "x.shape[1]", N = "x.shape[1]", K = "x.shape[2]" }
        outputs.y = { shape = "[BATCH, M, N]", type = "x.type" }
        kernels_from = "ks.MatMul"
        hooks = { left = { template = "left.glsl" }, right = { template = "right.glsl" }, type = "x.type" }"#;
    let hook = |name: &str, run: &str, gain: &str| {
        format!(
            "#define {run} uint\n{run} fetch_{name}(uint line, uint k) {{ return (batch * M + line) * K + k; }}
            float {name}_element({run} at, uint j) {{ return {gain} * load_x(min(at + j, x_LEN - 1u)); }}"
        )
    };
    let (left, right) = (hook("left", "LeftRun", "2.0"), hook("right", "RightRun", "-1.0"));
    let files = [("ops.def", entry), ("left.glsl", &left), ("right.glsl", &right)];
    for target in [FULL.target(), &Target::minimum()] {
        let compiler = with_ops(target, &files);
        for (dtype, [m, k]) in [(F16, [37, 75]), (F32, [3, 131]), (F32, [5, 9])] {
            let x = random(dtype, &[2, m, k], 1);
            let values = x.to_f64();
            let want = values.chunks(m * k).flat_map(|rows| product(rows, rows, k)).map(|sum| -2.0 * sum);
            let got = Sketch::new("y = acme.Gram x").input("x", x).run(&compiler, Options::new()).unwrap();
            assert_close(&tensor(dtype, &[2, m, m], got), &tensor(dtype, &[2, m, m], want));
        }
    }
}
