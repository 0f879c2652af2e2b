//! Models whose shapes or control flow depend on their data.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use kernsmith::{
    DType::{Bool, F32, I64},
    Device, DeviceTensor, Error, ErrorKind, Hint, OnDevice, Options, Session, SessionOptions, Tensor,
};
use serde_json::{Value, json};

use super::{assert_error, validated};
use crate::harness::{FULL, assert_close, indices, model, random, tensor};

fn node(op: &str, inputs: &[&str], outputs: &[&str]) -> Value {
    json!({ "op": op, "inputs": inputs, "outputs": outputs })
}

fn with(mut node: Value, attrs: Value) -> Value {
    node["attrs"] = attrs;
    node
}

fn open(options: &SessionOptions, graph: &Value) -> Session {
    options.open_bytes(graph.to_string()).unwrap()
}

/// A session of the model, and one of its module.
fn open_both(options: &SessionOptions, graph: &Value) -> [Session; 2] {
    let module = FULL.compile(&model(graph), &Options::new()).unwrap_or_else(|error| panic!("{error}")).into_module();
    assert!(module.free_functions().map(|function| function.runs_in_stages()).eq([true]));
    [open(options, graph), options.open_bytes(module.to_bytes()).unwrap()]
}

/// Runs `test` on each of those, under validation.
pub(super) fn on_both(graph: &Value, test: impl Fn(Session)) {
    validated(|options| open_both(&options, graph).into_iter().for_each(test));
}

fn list(values: &[f64]) -> Tensor {
    tensor(F32, &[values.len()], values.iter().copied())
}

#[test]
fn non_zero_keeps_the_order_across_blocks() {
    let nodes = [node("Relu", &["x"], &["positive"]), node("NonZero", &["positive"], &["y"])];
    on_both(&json!({ "inputs": { "x": "f32[m,n]" }, "nodes": nodes, "outputs": ["y"] }), |session| {
        for shape in [[3, 5], [0, 4], [131, 1031]] {
            let x = random(F32, &shape, 1);
            let found = Vec::from_iter(indices(&shape).zip(x.to_f64()).filter(|(_, value)| *value > 0.0));
            let coordinates = (0..2).flat_map(|axis| found.iter().map(move |(at, _)| at[axis] as f64));
            assert_eq!(session.run([("x", x)]).unwrap()["y"], tensor(I64, &[2, found.len()], coordinates));
        }
    });
}

#[test]
fn assignment_through_a_mask_updates_state_on_the_device() {
    let nodes = [
        node("Less", &["x", "zero"], &["mask"]),
        node("NonZero", &["mask"], &["columns"]),
        node("Transpose", &["columns"], &["places"]),
        node("Compress", &["x", "mask"], &["picked"]),
        node("Neg", &["picked"], &["updates"]),
        node("ScatterND", &["x", "places", "updates"], &["y"]),
    ];
    let graph = json!({ "inputs": { "x": "f32[300]" }, "constants": { "zero": 0.0 }, "nodes": nodes, "outputs": ["y", "picked"] });
    on_both(&graph, |session| {
        let x = random(F32, &[300], 2);
        let mut state = DeviceTensor::new(session.device(), &x).unwrap();
        let negative = Vec::from_iter(x.to_f64().into_iter().filter(|value| *value < 0.0));
        for picked in [&negative[..], &[]] {
            let outputs =
                session.run_with(Vec::<(&str, Tensor)>::new(), OnDevice::new().state("x", "y", &mut state)).unwrap();
            assert_eq!(outputs["picked"], list(picked));
            assert_eq!(state.to_host().unwrap(), tensor(F32, &[300], x.to_f64().into_iter().map(f64::abs)));
        }
    });
}

#[test]
fn computed_operands_decide_sizes_and_bad_ones_name_their_node() {
    let nodes = [
        with(node("Cast", &["n"], &["count"]), json!({ "to": 7 })),
        node("CumSum", &["steps", "zero"], &["sums"]),
        node("Split", &["sums", "halves"], &["start", "end"]),
        node("Slice", &["x", "start", "end"], &["middle"]),
        node("Tile", &["middle", "count"], &["y"]),
    ];
    let constants = json!({ "steps": [1, 2], "zero": 0, "halves": [1, 1] });
    let graph =
        json!({ "inputs": { "x": "f32[4]", "n": "f32[1]" }, "constants": constants, "nodes": nodes, "outputs": ["y"] });
    on_both(&graph, |session| {
        let run = |n: f64| session.run([("x", list(&[5.0, 6.0, 7.0, 8.0])), ("n", list(&[n]))]);
        assert_error(run(-1.0), ErrorKind::Invalid, r#"node "y" (Tile)"#);
        assert_error(run(1e12), ErrorKind::Limit, r#"node "y" (Tile)"#);
        assert_error(run(1e9), ErrorKind::Limit, r#"node "y" (Tile)"#);
        for n in [2, 0, 3] {
            assert_eq!(run(n as f64).unwrap()["y"], list(&[6.0, 7.0].repeat(n)));
        }
    });
}

#[test]
fn branches_differ_in_shape_and_only_those_taken_are_built() {
    let branch = |node: Value| json!({ "graph": { "nodes": [node], "outputs": ["r"] } });
    let choice = |flag: &str, output: &str, then: Value, otherwise: Value| {
        with(node("If", &[flag], &[output]), json!({ "then_branch": branch(then), "else_branch": branch(otherwise) }))
    };
    let inner = choice("is_huge", "r", node("Det", &["x"], &["r"]), node("Tile", &["x", "twice"], &["r"]));
    let nodes = [
        node("ReduceSum", &["x"], &["sum"]),
        node("Shape", &["x"], &["twice"]),
        node("Greater", &["sum", "zero"], &["is_positive"]),
        node("Greater", &["sum", "huge"], &["is_huge"]),
        choice("is_positive", "y", inner, node("Identity", &["sum"], &["r"])),
    ];
    let constants = json!({ "zero": 0.0, "huge": 100.0 });
    let graph = json!({ "inputs": { "x": "f32[2]" }, "constants": constants, "nodes": nodes, "outputs": ["y"] });
    validated(|options| {
        let session = open(&options, &graph);
        let run = |x: [f64; 2]| session.run([("x", list(&x))]);
        // Fixing `x` by its value would do as well, but not once it is on the device.
        let x = DeviceTensor::new(session.device(), &list(&[2.0, -3.0])).unwrap();
        let outputs = session.run_with(Vec::<(&str, Tensor)>::new(), OnDevice::new().input("x", &x)).unwrap();
        assert_eq!(outputs["y"], list(&[-1.0]));
        assert_eq!(run([1.0, -3.0]).unwrap()["y"], list(&[-2.0]));
        assert_error(run([500.0, 0.0]), ErrorKind::Invalid, "Det");
        assert_eq!(run([1.0, 2.0]).unwrap()["y"], list(&[1.0, 2.0, 1.0, 2.0]));
    });
}

/// Appends the counter to `x` while that is below `last`, and stacks `wide` times the counter.
fn growing() -> Value {
    let nodes = [
        with(node("Cast", &["i"], &["real"]), json!({ "to": 1 })),
        node("Less", &["real", "last"], &["more"]),
        node("Unsqueeze", &["real", "axes"], &["item"]),
        with(node("Concat", &["x", "item"], &["longer"]), json!({ "axis": 0 })),
        node("Mul", &["wide", "real"], &["scaled"]),
    ];
    let body = json!({ "inputs": ["i", "on", "x"], "nodes": nodes, "outputs": ["more", "longer", "scaled"] });
    json!({
        "inputs": { "x": "f32[1]", "last": "f32[]", "go": "bool[]", "wide": "f32[n]" },
        "constants": { "axes": [0] },
        "nodes": [with(node("Loop", &["", "go", "x"], &["y", "stack"]), json!({ "body": { "graph": body } }))],
        "outputs": ["y", "stack"],
    })
}

#[test]
fn a_loop_ends_on_its_condition_with_shapes_that_change() {
    on_both(&growing(), |session| {
        for (iterations, width) in [(3, 2), (0, 2), (2, 200)] {
            let (last, go) = (tensor(F32, &[], [iterations as f64 - 1.0]), tensor(Bool, &[], [iterations as f64]));
            let inputs = [("x", list(&[9.0])), ("last", last), ("go", go), ("wide", list(&vec![2.0; width]))];
            let outputs = session.run(inputs).unwrap();
            assert_eq!(outputs["y"], list(&[9.0, 0.0, 1.0, 2.0][..=iterations]));
            let stack = indices(&[iterations, width]).map(|at| 2.0 * at[0] as f64);
            assert_eq!(outputs["stack"], tensor(F32, &[iterations, width], stack));
        }
    });
}

#[test]
fn a_scan_too_long_to_unroll_runs_backward_along_any_axis() {
    const LENGTH: usize = 4097;
    let nodes = [node("Add", &["sum", "item"], &["next"]), node("Identity", &["next"], &["kept"])];
    let attrs = json!({
        "body": { "graph": { "inputs": ["sum", "item"], "nodes": nodes, "outputs": ["next", "kept"] } },
        "num_scan_inputs": 1,
        "scan_input_axes": [1], "scan_input_directions": [1],
        "scan_output_axes": [-1], "scan_output_directions": [1],
    });
    let scan = with(node("Scan", &["zeros", "x"], &["total", "sums"]), attrs);
    let graph = json!({ "inputs": { "x": "i64[2,n]" }, "constants": { "zeros": [0, 0] }, "nodes": [scan], "outputs": ["sums"] });
    let x = tensor(I64, &[2, LENGTH], indices(&[2, LENGTH]).map(|at| (at[0] + at[1]) as f64));
    let sum_from = |row: usize, first: usize| (LENGTH - first) * (2 * row + first + LENGTH - 1) / 2;
    let want = tensor(I64, &[2, LENGTH], indices(&[2, LENGTH]).map(|at| sum_from(at[0], at[1]) as f64));
    assert_eq!(open(&Session::options(), &graph).run([("x", x)]).unwrap()["sums"], want);
}

/// Gives its input back, as often as `trips` says, and stacks it. No iteration has anything to compute.
fn idle() -> Value {
    let body = json!({ "inputs": ["i", "on"], "outputs": ["on", "x"] });
    let repeat = with(node("Loop", &["trips", ""], &["y"]), json!({ "body": { "graph": body } }));
    json!({ "inputs": { "trips": "i64[]", "x": "f32[n]" }, "nodes": [repeat], "outputs": ["y"] })
}

#[test]
fn a_loop_stops_at_the_limit_or_when_interrupted() {
    let checks_left = Arc::new(AtomicUsize::new(usize::MAX));
    let left = checks_left.clone();
    let check = move || match left.fetch_sub(1, Ordering::Relaxed) {
        0 => Err(Error::new(ErrorKind::Interrupted, "asked to stop")),
        _ => Ok(()),
    };
    let session = open(&Session::options().device(Device::options().interrupt(check).open().unwrap()), &idle());
    let run = |trips: f64, x: &Tensor| session.run([("trips", &tensor(I64, &[], [trips])), ("x", x)]);
    assert_error(run(1e9, &list(&[1.0])), ErrorKind::Limit, r#"node "y" (Loop): it goes past the limit of 131072"#);
    checks_left.store(100, Ordering::Relaxed);
    assert_error(run(1e9, &list(&[1.0])), ErrorKind::Interrupted, "asked to stop");
    let x = random(F32, &[200], 1);
    assert_close(&run(130.0, &x).unwrap()["y"], &tensor(F32, &[130, 200], x.to_f64().repeat(130)));
}

#[test]
fn axes_named_alike_may_differ() {
    let concat = with(node("Concat", &["a", "b"], &["y"]), json!({ "axis": 0 }));
    let graph = json!({ "inputs": { "a": "f32[None]", "b": "f32[None]" }, "nodes": [concat], "outputs": ["y"] });
    let outputs = open(&Session::options(), &graph).run([("a", list(&[1.0])), ("b", list(&[2.0, 3.0]))]).unwrap();
    assert_eq!(outputs["y"], list(&[1.0, 2.0, 3.0]));
}

#[test]
fn a_loop_carries_a_sequence_that_grows() {
    let repeat = |nodes: &[Value]| {
        let body = json!({ "inputs": ["i", "on", "items"], "nodes": nodes, "outputs": ["on", "longer"] });
        let nodes = [
            node("SequenceConstruct", &["x"], &["first"]),
            with(node("Loop", &["trips", "", "first"], &["all"]), json!({ "body": { "graph": body } })),
            with(node("ConcatFromSequence", &["all"], &["y"]), json!({ "axis": 0 })),
        ];
        json!({ "inputs": { "x": "f32[n]", "trips": "i64[]" }, "constants": { "last": -1 }, "nodes": nodes, "outputs": ["y"] })
    };
    let append = node("SequenceInsert", &["items", "item"], &["longer"]);
    let of_the_input = [node("Neg", &["x"], &["item"]), append.clone()];
    let of_the_last = [node("SequenceAt", &["items", "last"], &["end"]), node("Neg", &["end"], &["item"]), append];
    for (nodes, signs) in [(&of_the_input[..], [1.0, -1.0, -1.0]), (&of_the_last[..], [1.0, -1.0, 1.0])] {
        on_both(&repeat(nodes), |session| {
            let x = random(F32, &[200], 1);
            for trips in [2, 0] {
                let outputs = session.run([("x", &x), ("trips", &tensor(I64, &[], [trips as f64]))]).unwrap();
                let want =
                    signs[..=trips].iter().flat_map(|sign| x.to_f64().into_iter().map(move |value| sign * value));
                assert_eq!(outputs["y"], list(&Vec::from_iter(want)));
            }
        });
    }
}

#[test]
fn the_branches_of_a_module_may_differ_in_rank() {
    let branch = |node: Value| json!({ "graph": { "nodes": [node], "outputs": ["r"] } });
    let branches = json!({
        "then_branch": branch(node("Tile", &["x", "twice"], &["r"])),
        "else_branch": branch(with(node("ReduceSum", &["x"], &["r"]), json!({ "keepdims": 0 }))),
    });
    let nodes = [with(node("If", &["flag"], &["chosen"]), branches), node("Neg", &["chosen"], &["y"])];
    let inputs = json!({ "x": "f32[n]", "flag": "bool[]" });
    on_both(&json!({ "inputs": inputs, "constants": { "twice": [2] }, "nodes": nodes, "outputs": ["y"] }), |session| {
        let run = |flag: f64| session.run([("x", list(&[1.0, 2.0])), ("flag", tensor(Bool, &[], [flag]))]).unwrap();
        assert_eq!(run(1.0)["y"], list(&[-1.0, -2.0, -1.0, -2.0]));
        assert_eq!(run(0.0)["y"], tensor(F32, &[], [-3.0]));
    });
}

#[test]
fn a_window_may_start_from_either_end() {
    let nodes = [node("Add", &["at", "two"], &["end"]), node("Slice", &["x", "at", "end"], &["y"])];
    let inputs = json!({ "x": "f32[5]", "at": "i64[1]" });
    on_both(&json!({ "inputs": inputs, "constants": { "two": [2] }, "nodes": nodes, "outputs": ["y"] }), |session| {
        for (at, want) in [(0.0, &[0.0, 1.0][..]), (4.0, &[4.0]), (-4.0, &[1.0, 2.0]), (-2.0, &[]), (70_000.0, &[])] {
            let inputs = [("x", list(&[0.0, 1.0, 2.0, 3.0, 4.0])), ("at", tensor(I64, &[1], [at]))];
            assert_eq!(session.run(inputs).unwrap()["y"], list(want), "at {at}");
        }
    });
}

/// One stage would need a variant for each set of classes that are empty.
#[test]
fn a_module_holds_a_count_for_each_of_many_classes() {
    const CLASSES: usize = 9;
    let names = |stem: &str| Vec::from_iter((0..CLASSES).map(|class| format!("{stem}{class}")));
    let (rows, kept) = (names("row"), names("kept"));
    let mut nodes =
        vec![json!({ "op": "Split", "inputs": ["x"], "outputs": rows, "attrs": { "num_outputs": CLASSES } })];
    for ((row, mask), kept) in rows.iter().zip(names("mask")).zip(&kept) {
        nodes.extend([node("Greater", &[row, "zero"], &[&mask]), node("Compress", &[row, &mask], &[kept])]);
    }
    nodes.push(json!({ "op": "Concat", "inputs": kept, "outputs": ["y"], "attrs": { "axis": 0 } }));
    let inputs = json!({ "x": format!("f32[{}]", 2 * CLASSES) });
    on_both(&json!({ "inputs": inputs, "constants": { "zero": 0.0 }, "nodes": nodes, "outputs": ["y"] }), |session| {
        for seed in 0..3 {
            let x = random(F32, &[2 * CLASSES], seed);
            let positive = Vec::from_iter(x.to_f64().into_iter().filter(|value| *value > 0.0));
            assert_eq!(session.run([("x", x)]).unwrap()["y"], list(&positive));
        }
    });
}

#[test]
fn a_scan_of_free_length_is_a_loop_in_a_module() {
    let nodes = [node("Add", &["sum", "item"], &["next"]), node("Identity", &["next"], &["kept"])];
    let body = json!({ "graph": { "inputs": ["sum", "item"], "nodes": nodes, "outputs": ["next", "kept"] } });
    let scan = with(node("Scan", &["zero", "x"], &["total", "sums"]), json!({ "body": body, "num_scan_inputs": 1 }));
    let graph =
        json!({ "inputs": { "x": "f32[n]" }, "constants": { "zero": 0.0 }, "nodes": [scan], "outputs": ["sums"] });
    on_both(&graph, |session| {
        assert_eq!(session.run([("x", list(&[1.0, 2.0, 4.0]))]).unwrap()["sums"], list(&[1.0, 3.0, 7.0]));
        assert_eq!(session.run([("x", list(&[]))]).unwrap()["sums"], list(&[]));
    });
}

#[test]
fn what_no_module_can_hold_names_its_node() {
    let crop = json!({ "mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize" });
    let nodes = [node("ReduceMin", &["x"], &["scales"]), with(node("Resize", &["x", "roi", "scales"], &["y"]), crop)];
    let graph =
        json!({ "inputs": { "x": "f32[2]" }, "constants": { "roi": [0.0, 1.0] }, "nodes": nodes, "outputs": ["y"] });
    let refused = FULL.compile(&model(&graph), &Options::new());
    assert!(refused.as_ref().is_err_and(|error| error.hints().contains(&Hint::RunInSession)));
    assert_error(refused, ErrorKind::Unsupported, r#"node "y" (Resize): its shape depends on "scales""#);
    assert_eq!(open(&Session::options(), &graph).run([("x", list(&[1.5, 0.5]))]).unwrap()["y"], list(&[1.0]));
}

#[test]
fn a_sequence_of_mixed_shapes_names_its_reader_and_the_input_to_fix() {
    let concat = |parts: &[&str], op: &str, output: &str| with(node(op, parts, &[output]), json!({ "axis": 0 }));
    let nodes = [concat(&["x", "x"], "Concat", "item"), node("SequenceInsert", &["items", "item"], &["longer"])];
    let body = json!({ "inputs": ["i", "on", "items"], "nodes": nodes, "outputs": ["on", "longer"] });
    let nodes = [
        node("SequenceConstruct", &["x"], &["first"]),
        with(node("Loop", &["trips", "", "first"], &["all"]), json!({ "body": { "graph": body } })),
        concat(&["all"], "ConcatFromSequence", "y"),
    ];
    let graph = json!({ "inputs": { "x": "f32[1]", "trips": "i64[]" }, "nodes": nodes, "outputs": ["y"] });
    let refused = FULL.compile(&model(&graph), &Options::new());
    assert_eq!(refused.as_ref().unwrap_err().hints(), [Hint::RunInSession, Hint::FixInputs(vec!["trips".into()])]);
    assert_error(refused, ErrorKind::Unsupported, r#"node "y" (ConcatFromSequence): it reads "all""#);
    let outputs = open(&Session::options(), &graph).run([("x", list(&[7.0])), ("trips", tensor(I64, &[], [2.0]))]);
    assert_eq!(outputs.unwrap()["y"], list(&[7.0; 5]));
}

#[test]
fn a_function_in_stages_cannot_be_prepared() {
    let module = FULL.compile(&model(&idle()), &Options::new()).unwrap().into_module();
    let mut runner = Device::open().unwrap().load(&module).unwrap();
    assert_error(runner.prepare("n=2"), ErrorKind::Unsupported, "reads a size or a condition midway");
}
