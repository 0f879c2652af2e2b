//! The graph passes that are there for speed: each must fire, and change no number.

use kernsmith::{
    DType::{F16, F32},
    Options, Tensor,
};
use serde_json::{Value, json};

use crate::{
    harness::{FULL, LEAST, assert_close, flat, indices, model, random, run, tensor},
    sketch::{Sketch, with_ops},
};

/// A graph of `nodes`, each written as its op, its inputs and its output, with `y` for its result.
fn graph(inputs: &[(&str, Tensor)], constants: Value, nodes: &[&str]) -> Value {
    let node = |line: &&str| {
        let words: Vec<&str> = line.split(' ').collect();
        let attrs = if words[0] == "Transpose" { json!({ "perm": [0, 1, 3, 2] }) } else { json!({}) };
        json!({ "op": words[0], "inputs": words[1..words.len() - 1], "outputs": [words.last()], "attrs": attrs })
    };
    let types: serde_json::Map<_, _> =
        inputs.iter().map(|(name, x)| (name.to_string(), x.ty().to_string().into())).collect();
    json!({ "inputs": types, "constants": constants, "nodes": Vec::from_iter(nodes.iter().map(node)), "outputs": ["y"] })
}

fn dispatches(plan: &str) -> Vec<&str> {
    plan.lines().filter_map(|line| line.strip_prefix("dispatch ")?.split([' ', '/']).nth(1)).collect()
}

#[test]
fn attention_becomes_one_kernel() {
    let (queries, keys, depth) = (11, 21, 8);
    let shapes = [[2, 2, queries, depth], [2, 2, keys, depth], [2, 1, queries, keys]];
    // The first query of each batch sees no key, and the second none in the first block.
    let is_hidden = |at: &[usize]| at[2] == 0 || at[2] == 1 && at[3] < 17 || (at[0] + at[2] + at[3]).is_multiple_of(5);
    let mask = indices(&shapes[2]).map(|at| if is_hidden(&at) { f64::NEG_INFINITY } else { at[3] as f64 / 16.0 });
    let inputs = [
        ("q", random(F16, &shapes[0], 1)),
        ("k", random(F16, &shapes[1], 2)),
        ("v", random(F16, &shapes[1], 3)),
        ("mask", tensor(F16, &shapes[2], mask)),
    ];
    let [q, k, v, mask] = inputs.each_ref().map(|(_, x)| x.to_f64());
    let attended = |at: Vec<usize>| {
        let element =
            |x: &[f64], shape: usize, row: usize, column: usize| x[flat(&shapes[shape], &[at[0], at[1], row, column])];
        let score = |key| (0..depth).map(|c| element(&q, 0, at[2], c) * element(&k, 1, key, c)).sum::<f64>();
        let weight = |key| (4.0 * score(key) + element(&mask, 2, at[2], key)).exp();
        (0..keys).map(|key| weight(key) * element(&v, 1, key, at[3])).sum::<f64>() / (0..keys).map(weight).sum::<f64>()
    };
    let want: Vec<f64> = indices(&shapes[0]).map(attended).collect();
    let scalar = |value: f64| json!({ "type": "f16[]", "values": value });
    let constants = json!({ "two": scalar(2.0), "quarter": scalar(0.25), "zero": scalar(0.0) });

    let plain = ["Transpose k t", "MatMul q t s", "Div s quarter d", "Add mask d m", "Softmax m p", "MatMul p v y"];
    let guarded = [
        "Transpose k t",
        "Mul q two a",
        "Mul two t b",
        "MatMul a b s",
        "Add s mask m",
        "Softmax m p",
        "IsNaN p n",
        "Where n zero p g",
        "MatMul g v y",
    ];
    for (nodes, unseen, options) in
        [(&plain[..], f64::NAN, Options::new()), (&guarded, 0.0, Options::new().pushed_sizes())]
    {
        let compiled =
            FULL.compile(&model(&graph(&inputs, constants.clone(), nodes)), &options.keep_sources()).unwrap();
        // The mask's rows are aligned first.
        assert_eq!(dispatches(compiled.plan()), ["ks.Pad", "ks.Attention", "Copy"]);
        assert!(compiled.plan().contains(r#""s" (MatMul), "#) && compiled.plan().contains(r#""p" (Softmax), "#));
        let want = want.iter().map(|&value| if value.is_nan() { unseen } else { value });
        assert_close(&run(compiled.module(), &inputs).unwrap()["y"], &tensor(F16, &shapes[0], want));
    }

    // Weights that something else reads must still be made.
    let mut shown = graph(&inputs, constants, &plain);
    shown["outputs"] = json!(["y", "p"]);
    assert!(!FULL.compile(&model(&shown), &Options::new().keep_sources()).unwrap().plan().contains("ks.Attention"));
}

#[test]
fn products_merged_in_each_turn_of_a_loop_name_their_nodes_once() {
    let node = |op: &str, inputs: &[&str], output: &str| json!({ "op": op, "inputs": inputs, "outputs": [output] });
    let nodes =
        [node("MatMul", &["h", "u"], "p"), node("MatMul", &["h", "v"], "q"), node("MatMul", &["p", "q"], "next")];
    let body = json!({ "inputs": ["turn", "go", "h"], "nodes": nodes, "outputs": ["go", "next"] });
    let mut repeat = node("Loop", &["turns", "", "x"], "y");
    repeat["attrs"] = json!({ "body": { "graph": body } });
    let [u, v] = [1, 2].map(|seed| json!({ "type": "f32[8,8]", "random": seed }));
    let constants = json!({ "turns": 40, "u": u, "v": v });
    let graph = json!({ "inputs": { "x": "f32[8,8]" }, "constants": constants, "nodes": [repeat], "outputs": ["y"] });
    let compiled = LEAST.compile(&model(&graph), &Options::new().keep_sources()).unwrap();
    assert_eq!(dispatches(compiled.plan()), ["ks.MatMul"; 80]);
    assert_eq!(compiled.plan().matches("nodes: \"y\" (Loop)\n").count(), 80);
}

#[test]
fn products_of_one_input_become_one() {
    let inputs = [("x", random(F32, &[3, 4], 1))];
    let parts = [("u", [4, 8]), ("v", [4, 16]), ("c", [1, 8]), ("d", [1, 16])];
    let values = std::array::from_fn::<_, 4, _>(|at| random(F32, &parts[at].1, at as u64).to_f64());
    let constant = |((name, shape), values): (&(&str, [usize; 2]), _)| {
        (name.to_string(), json!({ "type": format!("f32[{},{}]", shape[0], shape[1]), "values": values }))
    };
    let nodes = ["MatMul x u p", "MatMul x v q", "Add d q z", "Add p c y"];
    let mut both =
        graph(&inputs, parts.iter().zip(&values).map(constant).collect::<serde_json::Map<_, _>>().into(), &nodes);
    both["outputs"] = json!(["y", "z"]);

    let compiled = LEAST.compile(&model(&both), &Options::new().keep_sources()).unwrap();
    assert_eq!(dispatches(compiled.plan()), ["ks.MatMul", "Copy", "Copy"]);
    assert!(compiled.plan().contains(r#"nodes: "p" (MatMul), "y" (Add), "q" (MatMul), "z" (Add)"#));
    let x = inputs[0].1.to_f64();
    for (layer, got) in run(compiled.module(), &inputs).unwrap().values().enumerate() {
        let width = parts[layer].1[1];
        let sum = |at: Vec<usize>| {
            values[2 + layer][at[1]] + (0..4).map(|k| x[at[0] * 4 + k] * values[layer][k * width + at[1]]).sum::<f64>()
        };
        assert_close(got, &tensor(F32, &[3, width], indices(&[3, width]).map(sum)));
    }
}

#[test]
fn transposes_go_through_tiles() {
    for (dtype, [rows, columns]) in [(F16, [36, 40]), (F32, [17, 35]), (kernsmith::DType::I64, [20, 33])] {
        let inputs = [("x", random(dtype, &[2, 1, rows, columns], 1))];
        let (x, shape) = (inputs[0].1.to_f64(), [2, 1, columns, rows]);
        let want = tensor(dtype, &shape, indices(&shape).map(|at| x[(at[0] * rows + at[3]) * columns + at[2]]));
        let compiled = LEAST
            .compile(&model(&graph(&inputs, json!({}), &["Transpose x y"])), &Options::new().keep_sources())
            .unwrap();
        assert!(compiled.plan().contains("Copy/transpose"));
        assert_eq!(run(compiled.module(), &inputs).unwrap()["y"], want);
    }
}

#[test]
fn parts_are_stored_where_concat_would_put_them() {
    for (dtype, widths, axis) in [(F16, [5, 3], 1), (F32, [4, 8], 1), (F16, [7, 7], 0)] {
        let inputs = [("a", random(dtype, &[3, widths[0]], 1)), ("b", random(dtype, &[3, widths[1]], 2))];
        let mut joined = graph(&inputs, json!({}), &["Softmax a p", "Softmax b q", "Neg q n", "Concat p n y"]);
        joined["nodes"][3]["attrs"]["axis"] = axis.into();
        let rows = |part: usize, sign: f64| -> Vec<Vec<f64>> {
            let softmax =
                |row: &[f64]| row.iter().map(|x| sign * x.exp() / row.iter().map(|x| x.exp()).sum::<f64>()).collect();
            inputs[part].1.to_f64().chunks(widths[part]).map(softmax).collect()
        };
        let (p, n) = (rows(0, 1.0), rows(1, -1.0));
        let want = match axis {
            0 => tensor(dtype, &[6, widths[0]], [p, n].concat().concat()),
            _ => tensor(dtype, &[3, widths[0] + widths[1]], (0..3).flat_map(|row| [&p[row][..], &n[row]].concat())),
        };
        for compiler in [&FULL, &LEAST] {
            let compiled = compiler.compile(&model(&joined), &Options::new().keep_sources()).unwrap();
            assert_eq!(dispatches(compiled.plan()), ["ks.Softmax"; 2]);
            assert_close(&run(compiled.module(), &inputs).unwrap()["y"], &want);
        }
    }
}

#[test]
fn layers_that_read_one_another_are_concatenated_in_place() {
    let text = "a = MatMul x w; b = MatMul a w; ab = Concat a b axis=1; c = MatMul ab v; d = Relu c;
        all = Concat a b d axis=1; y = MatMul all u";
    let [x, w, v, u] = [[5, 8], [8, 8], [16, 24], [40, 3]].map(|shape| random(F32, &shape, shape[0] as u64));
    let times = |row: &[f64], weights: &Tensor| {
        let (columns, weights) = (weights.shape()[1], weights.to_f64());
        Vec::from_iter(
            (0..columns).map(|n| row.iter().zip(weights.chunks(columns)).map(|(x, w)| x * w[n]).sum::<f64>()),
        )
    };
    let block = |row: &[f64]| {
        let mut all = times(row, &w);
        all.extend(times(&all, &w));
        all.extend(times(&all, &v).into_iter().map(|c| c.max(0.0)));
        times(&all, &u)
    };
    let want = tensor(F32, &[5, 3], x.to_f64().chunks(8).flat_map(block));
    let sketch = Sketch::new(text).input("x", x).constant("w", w).constant("v", v).constant("u", u);
    for compiler in [&FULL, &LEAST] {
        assert_eq!(dispatches(sketch.compile(compiler, Options::new()).plan()), ["ks.MatMul"; 4]);
        assert_close(&tensor(F32, &[5, 3], sketch.run(compiler, Options::new()).unwrap()), &want);
    }
}

#[test]
fn many_short_rows_share_a_subgroup() {
    for columns in [17, 40] {
        let inputs = [("x", random(F32, &[601, columns], 1))];
        let softmax =
            |row: &[f64]| Vec::from_iter(row.iter().map(|x| x.exp() / row.iter().map(|x| x.exp()).sum::<f64>()));
        let want = tensor(F32, &[601, columns], inputs[0].1.to_f64().chunks(columns).flat_map(softmax));
        let compiled =
            FULL.compile(&model(&graph(&inputs, json!({}), &["Softmax x y"])), &Options::new().keep_sources()).unwrap();
        assert!(compiled.plan().contains("cluster_per_row"));
        assert_close(&run(compiled.module(), &inputs).unwrap()["y"], &want);
    }
}

#[test]
fn products_kept_in_f32_are_not_merged_over_an_input_in_f16() {
    let inputs = [("x", tensor(F32, &[1, 2], [1.0, 2.0]))];
    let filled = |ty: &str, value: f64| json!({ "type": ty, "values": value });
    let constants = json!({ "s": filled("f32[2,2]", 1.0), "u": filled("f32[2,8]", 2.0), "v": filled("f32[2,8]", 3.0) });
    let mut both = graph(&inputs, constants, &["MatMul x s h", "MatMul h u y", "MatMul h v z"]);
    both["outputs"] = json!(["y", "z"]);
    let options = Options::new().precision(kernsmith::Precision::F16).keep_f32("y").keep_f32("z");
    let outputs = run(LEAST.compile(&model(&both), &options).unwrap().module(), &inputs).unwrap();
    assert_eq!([outputs["y"].to_f64(), outputs["z"].to_f64()], [[12.0; 8], [18.0; 8]]);
}

#[test]
fn a_pass_that_only_prepares_weights_runs_at_load() {
    let entry = r#"
        ["acme.Scaled"]
        inputs = ["x", "w"]
        outputs.y = { shape = "x.shape", type = "x.type" }

        [["acme.Scaled".kernels]]
        scratch.doubled = { shape = "w.shape", type = "f32" }
        passes = [
            { template = "double.comp", reads = ["w"], writes = ["doubled"] },
            { template = "scale.comp", reads = ["x", "doubled"], writes = ["y"] },
        ]
    "#;
    let kernel =
        |store: &str| format!("layout(local_size_x = 4) in; void main() {{ uint i = THREAD_INDEX; {store}; }}");
    let (double, scale) =
        (kernel("store_doubled(i, 2.0 * load_w(i))"), kernel("store_y(i, load_x(i) * load_doubled(i))"));
    let compiler = with_ops(FULL.target(), &[("ops.def", entry), ("double.comp", &double), ("scale.comp", &scale)]);
    let counting = tensor(F32, &[4], [1.0, 2.0, 3.0, 4.0]);
    let sketch = Sketch::new("y = acme.Scaled x w").input("x", counting.clone());
    for (sketch, each_run) in [(sketch.clone().constant("w", counting.clone()), 1), (sketch.input("w", counting), 2)] {
        assert_eq!(sketch.run(&compiler, Options::new()).unwrap(), [2.0, 8.0, 18.0, 32.0]);
        let compiled = sketch.compile(&compiler, Options::new());
        assert_eq!(compiled.plan().split_once("each run:").unwrap().1.matches("dispatch ").count(), each_run);
    }
}
