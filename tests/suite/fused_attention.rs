//! Attention in one kernel, over several blocks of keys, against sums in f64.

use kernsmith::{
    Compiler,
    DType::{self, Bool, F16, F32, I64},
    Options, Precision, Tensor,
};
use serde_json::{Map, Value, json};

use crate::harness::{
    Case, FULL, LEAST, assert_close, assert_matrix_kernels_pass, flat, indices, model, random, run, tensor,
};

/// Queries, keys and values, `[batch, head, token, channel]`.
struct Factors([Tensor; 3]);

impl Factors {
    fn new(dtype: DType, [batch, heads, key_heads]: [usize; 3], [queries, keys]: [usize; 2], depth: usize) -> Factors {
        let shape = |heads: usize, tokens: usize| [batch, heads, tokens, depth];
        let shapes = [shape(heads, queries), shape(key_heads, keys), shape(key_heads, keys)];
        Factors([0, 1, 2].map(|at| random(dtype, &shapes[at], at as u64 + 1)))
    }

    /// Makes the keys and the values NaN where `is_junk(batch, key)`.
    fn with_junk(mut self, is_junk: impl Fn(usize, usize) -> bool) -> Factors {
        for x in &mut self.0[1..] {
            let values = indices(x.shape()).zip(x.to_f64());
            let values = values.map(|(at, value)| if is_junk(at[0], at[2]) { f64::NAN } else { value });
            *x = tensor(x.dtype(), x.shape(), values);
        }
        self
    }

    fn named(&self) -> Vec<(&'static str, Tensor)> {
        ["q", "k", "v"].into_iter().zip(self.0.clone()).collect()
    }

    /// `score([batch, query, key], product)` is `None` for a hidden key. A query that sees none gives `blind`.
    fn attended(&self, blind: f64, score: impl Fn([usize; 3], f64) -> Option<f64>) -> Tensor {
        let ([q, k, v], [q_shape, k_shape, _]) =
            (self.0.each_ref().map(Tensor::to_f64), self.0.each_ref().map(Tensor::shape));
        let (sharers, depth, mut y) = (q_shape[1] / k_shape[1], q_shape[3], Vec::new());
        for row in indices(&q_shape[..3]) {
            let query = &q[flat(&q_shape[..3], &row) * depth..][..depth];
            let start_of = |key: usize| flat(k_shape, &[row[0], row[1] / sharers, key, 0]);
            let mut seen = Vec::new();
            for key in 0..k_shape[2] {
                let product = query.iter().zip(&k[start_of(key)..]).map(|(a, b)| a * b).sum();
                seen.extend(score([row[0], row[2], key], product).map(|score| (start_of(key), score)));
            }
            let peak = seen.iter().map(|&(_, score)| score).fold(f64::MIN, f64::max);
            let total: f64 = seen.iter().map(|(_, score)| (score - peak).exp()).sum();
            for channel in 0..depth {
                let sum: f64 = seen.iter().map(|(start, score)| (score - peak).exp() * v[start + channel]).sum();
                y.push(if seen.is_empty() { blind } else { sum / total });
            }
        }
        tensor(self.0[0].dtype(), q_shape, y)
    }

    fn case(&self) -> Case {
        self.0.iter().fold(Case::new("Attention"), Case::input)
    }
}

/// Runs `nodes`, each written as its op, its inputs and its output. Gives `y`, and the op of each dispatch.
fn run_nodes(
    compiler: &Compiler,
    options: Options,
    inputs: &[(&str, Tensor)],
    constants: Value,
    nodes: &[&str],
) -> (Tensor, Vec<String>) {
    let node = |line: &&str| {
        let words: Vec<&str> = line.split(' ').collect();
        let attrs = if words[0] == "Transpose" { json!({ "perm": [0, 1, 3, 2] }) } else { json!({}) };
        json!({ "op": words[0], "inputs": words[1..words.len() - 1], "outputs": [words.last()], "attrs": attrs })
    };
    let types: Map<_, _> = inputs.iter().map(|(name, x)| (name.to_string(), x.ty().to_string().into())).collect();
    let nodes = Vec::from_iter(nodes.iter().map(node));
    let graph = json!({ "inputs": types, "constants": constants, "nodes": nodes, "outputs": ["y"] });
    let compiled = compiler.compile(&model(&graph), &options.keep_sources()).unwrap();
    let ops = compiled.plan().lines().filter_map(|line| line.strip_prefix("dispatch ")?.split([' ', '/']).nth(1));
    (run(compiled.module(), inputs).unwrap()["y"].clone(), ops.map(str::to_owned).collect())
}

const MASKED: &[&str] = &["Transpose k t", "MatMul q t s", "Add s mask m", "Softmax m p", "MatMul p v y"];

/// Scores this far apart raise a row's peak again and again.
#[test]
fn grouped_heads_of_an_odd_size_see_a_window() {
    let factors = Factors::new(F16, [1, 3, 1], [45, 83], 13);
    let want = factors.attended(0.0, |[_, query, key], product| {
        (key <= query + 30 && key + 9 >= query).then(|| 40.0 * (product / 8.0).tanh())
    });
    let case = factors.case().attr("scale", 5.0).attr("softcap", 40.0);
    case.attr("left_window_size", 9).attr("right_window_size", 30).check(&[want]);
}

#[test]
fn what_a_cache_holds_past_its_length_does_not_matter() {
    let lengths = [70, 5, 0];
    let factors = Factors::new(F16, [3, 2, 1], [9, 75], 8).with_junk(|batch, key| key >= lengths[batch]);
    let want =
        factors.attended(0.0, |[batch, query, key], product| (key + 9 <= query + lengths[batch]).then_some(product));
    let lengths = tensor(I64, &[3], lengths.map(|length| length as f64));
    factors.case().skip().skip().skip().input(&lengths).attr("is_causal", 1).attr("scale", 1.0).check(&[want]);
}

#[test]
fn the_widest_heads_fit_the_least_device() {
    let factors = Factors::new(F32, [1, 1, 1], [9, 70], 256);
    let got = factors.case().run(&LEAST, Options::new(), 1).unwrap();
    assert_close(&got[0], &factors.attended(0.0, |_, product| Some(product / 16.0)));
}

/// The last keys are NaN, so their blocks must be skipped, and not only given no weight.
#[test]
fn blocks_that_a_mask_hides_are_skipped() {
    let is_seen = |query: usize, key: usize| (query..=query + 90).contains(&key);
    let factors = Factors::new(F16, [1, 4, 4], [20, 400], 8).with_junk(|_, key| key >= 256);
    let want = factors.attended(0.0, |[_, query, key], product| is_seen(query, key).then_some(product));
    for (compiler, low) in [(&FULL, -65504.0), (&LEAST, f64::NEG_INFINITY)] {
        let mask = indices(&[20, 400]).map(|at| if is_seen(at[0], at[1]) { 0.0 } else { low });
        let inputs = [factors.named(), vec![("mask", tensor(F16, &[20, 400], mask))]].concat();
        let (y, ops) = run_nodes(compiler, Options::new(), &inputs, json!({}), MASKED);
        assert_eq!(ops, ["ks.MaskExtents", "ks.Attention", "Copy"]);
        assert_close(&y, &want);
    }
}

/// The lowest float swallows the scores, so a query that has it for every key weighs them alike. Half of it is still
/// told from it.
#[test]
fn masks_of_the_lowest_float_stay_f32_and_keep_their_order() {
    let (factors, lowest) = (Factors::new(F32, [1, 4, 4], [9, 260], 8), f64::from(f32::MIN));
    let bias = |query: usize, key: usize| match query {
        0 => lowest,
        1 if key % 7 == 3 => lowest / 2.0,
        _ if query == 1 || key < 100 => lowest,
        _ => 0.0,
    };
    let want = factors.attended(0.0, |[_, query, key], product| Some(product + bias(query, key)));
    let mask = tensor(F32, &[9, 260], indices(&[9, 260]).map(|at| bias(at[0], at[1])));
    let inputs = [factors.named(), vec![("mask", mask)]].concat();
    assert_close(&run_nodes(&LEAST, Options::new(), &inputs, json!({}), MASKED).0, &want);

    let (y, ops) = run_nodes(&FULL, Options::new().precision(Precision::F16), &inputs, json!({}), MASKED);
    assert!(ops.contains(&"ks.Attention".to_owned()), "{ops:?}");
    let [y, want] = [y, want].map(|x| tensor(F16, x.shape(), x.to_f64()));
    assert_close(&y, &want);
}

#[test]
fn several_masks_become_one() {
    let factors = Factors::new(F32, [2, 3, 3], [9, 13], 8);
    let (by_query, by_batch) = (random(F32, &[9, 13], 5), random(F32, &[2, 1, 1, 13], 6));
    let is_hidden = |query: usize, key: usize| (query + key).is_multiple_of(3);
    let hidden = tensor(Bool, &[9, 13], indices(&[9, 13]).map(|at| f64::from(is_hidden(at[0], at[1]))));
    let (first, second) = (by_query.to_f64(), by_batch.to_f64());
    let inputs = [factors.named(), vec![("by_query", by_query), ("by_batch", by_batch), ("hidden", hidden)]].concat();
    let nodes = [
        "Transpose k t",
        "MatMul q t s",
        "Add s by_query a",
        "Where hidden fill a b",
        "Add by_batch b m",
        "Softmax m p",
        "MatMul p v y",
    ];
    let constants = json!({ "fill": { "type": "f32[]", "values": "-inf" } });
    let (y, ops) = run_nodes(&LEAST, Options::new(), &inputs, constants, &nodes);
    assert!(ops.iter().any(|op| op == "ks.Attention") && !ops.iter().any(|op| op == "ks.Softmax"), "{ops:?}");
    let score = |[batch, query, key]: [usize; 3], product: f64| {
        let biases = first[query * 13 + key] + second[batch * 13 + key];
        (!is_hidden(query, key)).then_some(product + biases)
    };
    assert_close(&y, &factors.attended(f64::NAN, score));
}

#[test]
fn exports_that_repeat_heads_cap_scores_and_fill_them_become_one_kernel() {
    let factors = Factors::new(F32, [2, 6, 2], [11, 21], 8);
    let is_hidden = |query: usize, key: usize| query == 0 || (query + key).is_multiple_of(3);
    let hidden = tensor(Bool, &[11, 21], indices(&[11, 21]).map(|at| f64::from(is_hidden(at[0], at[1]))));
    let inputs = [factors.named(), vec![("hidden", hidden)]].concat();
    let nodes = [
        "Unsqueeze k axis k1",
        "Expand k1 grouped k2",
        "Reshape k2 by_head k3",
        "Unsqueeze v axis v1",
        "Expand v1 grouped v2",
        "Reshape v2 by_head v3",
        "Transpose k3 t",
        "MatMul q t s",
        "Div s cap d",
        "Tanh d b",
        "Mul b cap c",
        "Where hidden fill c m",
        "Softmax m p",
        "MatMul p v3 y",
    ];
    for (fill, low) in [(json!("-inf"), None), (json!(-1e38), Some(-1e38))] {
        let constants = json!({
            "axis": [2], "grouped": [2, 2, 3, 21, 8], "by_head": [2, 6, 21, 8], "cap": 1.5,
            "fill": { "type": "f32[]", "values": fill },
        });
        let (y, ops) = run_nodes(&LEAST, Options::new(), &inputs, constants, &nodes);
        // The first makes the mask.
        assert_eq!(ops[..2], ["ks.Pad", "ks.Attention"]);
        let capped = |product: f64| Some(1.5 * (product / 1.5).tanh());
        let score = |[_, query, key]: [usize; 3], product| if is_hidden(query, key) { low } else { capped(product) };
        assert_close(&y, &factors.attended(f64::NAN, score));
    }
}

#[test]
fn one_query_against_many_keys_is_split_over_the_keys() {
    let factors = Factors::new(F32, [1, 4, 2], [1, 300], 8);
    let (y, ops) = run_nodes(&LEAST, Options::new(), &factors.named(), json!({}), &["Attention q k v y"]);
    assert_eq!(ops, ["ks.Attention"; 2]);
    assert_close(&y, &factors.attended(0.0, |_, product| Some(product / 8f64.sqrt())));
}

/// Only a device with more units than tiles chooses this. In the last span, one layer has no keys.
#[test]
fn layers_of_subgroups_share_the_keys() {
    let shapes = "--shape q=2,3,19,24 --shape k=2,3,101,24";
    let few_others = "--set SPAN=64 --set PROBE=0 --set BM=16 --set TM=2 --set ACROSS=8 --set BK=16 --set BV=4";
    assert_matrix_kernels_pass(&format!("ks.Attention {shapes} --set DEEP=4 {few_others}"), &["DEEP=4"]);
}
