//! Shapes that follow from floats, or from more integers than a stage can be given. Each must be what a model
//! gives whose operands are constants, which the host reads.

use kernsmith::{
    DType::{F32, I64},
    ErrorKind, Options, Tensor,
};
use serde_json::{Map, Value, json};

use super::{assert_error, stages::on_both};
use crate::{
    harness::{FULL, assert_close, model, random, run, tensor},
    sketch::nodes,
};

type Inputs<'a> = Vec<(&'a str, Tensor)>;

fn graph(text: &str, types: &[(&str, &str)]) -> Value {
    let inputs = Map::from_iter(types.iter().map(|&(name, ty)| (name.to_owned(), ty.into())));
    json!({ "inputs": inputs, "nodes": nodes(text), "outputs": ["y"] })
}

/// With every input but `x` a constant.
fn fixed_result(graph: &Value, inputs: &Inputs) -> Tensor {
    let (data, operands): (Inputs, Inputs) = inputs.iter().cloned().partition(|(name, _)| *name == "x");
    let options = data.iter().fold(Options::new(), |options, (name, x)| options.shape(*name, x.shape()));
    let options = operands.into_iter().fold(options, |options, (name, value)| options.constant(name, value));
    run(FULL.compile(&model(graph), &options).unwrap().module(), &data).unwrap()["y"].clone()
}

/// `wrong` must be refused, in the name of the node `y`.
fn assert_agrees(graph: &Value, runs: &[Inputs], wrong: &[Inputs]) {
    let wanted = Vec::from_iter(runs.iter().map(|inputs| fixed_result(graph, inputs)));
    on_both(graph, |session| {
        for inputs in wrong {
            assert_error(session.run(inputs.clone()), ErrorKind::Invalid, r#"node "y""#);
        }
        for (inputs, want) in runs.iter().zip(&wanted) {
            assert_close(&session.run(inputs.clone()).unwrap()["y"], want);
        }
    });
}

#[test]
fn a_range_of_floats_ends_where_it_would_on_the_host() {
    let graph = graph("y = Range start limit delta", &[("start", "f32[]"), ("limit", "f32[]"), ("delta", "f32[]")]);
    let inputs =
        |values: [f64; 3]| ["start", "limit", "delta"].into_iter().zip(values.map(|it| tensor(F32, &[], [it])));
    let runs = [[0.0, 0.3, 0.1], [0.0, 1.0, 0.1], [0.0, 6.0, 2.0], [3.0, -2.25, -0.5], [1.0, 0.0, 1.0]];
    assert_agrees(&graph, &runs.map(|values| inputs(values).collect()), &[inputs([0.0, 1.0, 0.0]).collect()]);
}

#[test]
fn computed_scales_leave_other_axes_as_they_are() {
    let inputs = |scales: [f64; 2]| vec![("x", random(F32, &[2, 6, 9], 1)), ("some", tensor(F32, &[2], scales))];
    let modes = [
        r#"nearest_mode="ceil""#,
        r#"mode="cubic" coordinate_transformation_mode="half_pixel_symmetric""#,
        r#"mode="linear" antialias=1 exclude_outside=1"#,
    ];
    for mode in modes {
        let text =
            format!("one = Constant value_floats=[1.0]; scales = Concat one some axis=0; y = Resize x _ scales {mode}");
        let graph = graph(&text, &[("x", "f32[2,6,w]"), ("some", "f32[2]")]);
        assert_agrees(&graph, &[inputs([2.0, 1.5]), inputs([0.75, 0.3])], &[inputs([-1.0, 1.0])]);
    }
}

/// No fraction gives the lengths that 1.3 does in f32. One does for 1.2, but not the nearest elements.
#[test]
fn a_constant_scale_of_a_free_axis_rounds_as_an_f32() {
    for (scale, in_stages) in [(1.3, true), (1.2, false), (0.7, false)] {
        let text = format!("scales = Constant value_floats=[{scale}]; y = Upsample x scales");
        let graph = graph(&text, &[("x", "f32[n]")]);
        let module = FULL.compile(&model(&graph), &Options::new()).unwrap().into_module();
        assert!(module.free_functions().map(|function| function.runs_in_stages()).eq([in_stages]));
        for length in [10, 90, 333] {
            let inputs = vec![("x", tensor(F32, &[length], (0..length).map(|place| place as f64)))];
            assert_eq!(run(&module, &inputs).unwrap()["y"], fixed_result(&graph, &inputs));
        }
    }
}

#[test]
fn a_slice_may_have_both_ends_of_every_axis_computed() {
    let text = "axes = Constant value_ints=[3,0,2,1]; steps = Constant value_ints=[2,-1,-3,1]; \
                y = Slice x starts ends axes steps";
    let graph = graph(text, &[("x", "f32[3,2,8,6]"), ("starts", "i64[4]"), ("ends", "i64[4]")]);
    let inputs = |starts: [i64; 4], ends: [i64; 4]| {
        let [starts, ends] = [starts, ends].map(|list| Tensor::new([4], &list).unwrap());
        vec![("x", random(F32, &[3, 2, 8, 6], 1)), ("starts", starts), ("ends", ends)]
    };
    let runs = [inputs([1, -1, 100, 0], [i64::MAX, i64::MIN, 0, 2]), inputs([5, 0, -2, 1], [2, 1, -100, 9])];
    assert_agrees(&graph, &runs, &[]);
}

#[test]
fn a_pad_may_have_every_margin_computed() {
    let inputs = |pads: [f64; 8]| vec![("x", random(F32, &[1, 2, 5, 6], 1)), ("pads", tensor(I64, &[8], pads))];
    let runs = [inputs([0.0, 0.0, 1.0, 9.0, 0.0, 0.0, 3.0, 1.0]), inputs([0.0, 1.0, -1.0, 0.0, 0.0, 0.0, 2.0, -2.0])];
    for mode in ["constant", "reflect"] {
        let graph = graph(&format!("y = Pad x pads mode={mode:?}"), &[("x", "f32[1,2,5,6]"), ("pads", "i64[8]")]);
        assert_agrees(&graph, &runs, &[inputs([0.0, 0.0, -4.0, 0.0, 0.0, 0.0, -4.0, 0.0])]);
    }
}

#[test]
fn one_hot_may_have_a_computed_depth() {
    let text = "values = Constant value_floats=[0.0,1.0]; y = OneHot x depth values";
    let inputs = |depth: f64| vec![("x", tensor(I64, &[3], [0.0, -1.0, 1.0])), ("depth", tensor(F32, &[], [depth]))];
    assert_agrees(&graph(text, &[("x", "i64[3]"), ("depth", "f32[]")]), &[inputs(2.0), inputs(5.5)], &[inputs(-2.0)]);
}

/// Each choice of the sizes that are 0 needs a variant of its own.
#[test]
fn a_module_serves_any_of_many_sizes_being_zero() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let inputs = Map::from_iter(names.map(|name| (name.to_owned(), format!("f32[{name}]").into())));
    let graph = json!({ "inputs": inputs, "nodes": nodes("y = Concat a b c d e f axis=0"), "outputs": ["y"] });
    let module = FULL.compile(&model(&graph), &Options::new()).unwrap().into_module();
    for zeros in 0..1 << names.len() {
        let length = |place: usize| if zeros >> place & 1 == 1 { 0 } else { 3 + place };
        let inputs = Vec::from_iter((0..).zip(names).map(|(place, name)| (name, random(F32, &[length(place)], 1))));
        let want = Vec::from_iter(inputs.iter().flat_map(|(_, part)| part.to_f64()));
        assert_eq!(run(&module, &inputs).unwrap()["y"].to_f64(), want);
    }
}
