//! Depthwise convolutions, and reductions of tensors that are large enough to take several stages, channels last.

use kernsmith::{
    DType::{self, F16, F32, F64, I32},
    Options, Tensor,
};
use serde_json::{Value, json};

use crate::harness::{Case, FULL, LEAST, assert_close, flat, indices, model, random, run, tensor};

/// The output `y` of `nodes`, for both ends of the targets, with its plan. They see `pixels` as the image `x`.
fn on_channels_last(pixels: &Tensor, constants: &Value, nodes: &[Value]) -> [(Tensor, String); 2] {
    let planes =
        json!({ "op": "Transpose", "inputs": ["pixels"], "outputs": ["x"], "attrs": { "perm": [0, 3, 1, 2] } });
    let (inputs, nodes) = (json!({ "pixels": pixels.ty().to_string() }), [&[planes], nodes].concat());
    let graph = json!({ "inputs": inputs, "constants": constants, "nodes": nodes, "outputs": ["y"] });
    [(&FULL, Options::new()), (&LEAST, Options::new().pushed_sizes())].map(|(compiler, options)| {
        let compiled = compiler.compile(&model(&graph), &options.keep_sources()).unwrap();
        (run(compiled.module(), &[("pixels", pixels.clone())]).unwrap()["y"].clone(), compiled.plan().to_owned())
    })
}

fn node(op: &str, inputs: &[&str], output: &str, attrs: Value) -> Value {
    json!({ "op": op, "inputs": inputs, "outputs": [output], "attrs": attrs })
}

const SHAPE: [usize; 4] = [2, 67, 83, 24];
const PIXELS: usize = SHAPE[1] * SHAPE[2];

/// `pixels` with each of `groups` groups of each image's channels at a mean of 0 and a variance of 1.
fn normalized(pixels: &Tensor, groups: usize) -> Tensor {
    let (values, channels) = (pixels.to_f64(), SHAPE[3]);
    let group_of = |at: usize| at / (PIXELS * channels) * groups + at % channels / (channels / groups);
    let means_of = |term: &dyn Fn(usize) -> f64| {
        let mut means = vec![0.0; SHAPE[0] * groups];
        (0..values.len()).for_each(|at| means[group_of(at)] += term(at) / (PIXELS * channels / groups) as f64);
        means
    };
    let means = means_of(&|at| values[at]);
    let centred = |at: usize| values[at] - means[group_of(at)];
    let variances = means_of(&|at| centred(at).powi(2));
    tensor(pixels.dtype(), &SHAPE, (0..values.len()).map(|at| centred(at) / (variances[group_of(at)] + 1e-5).sqrt()))
}

/// Each group has a mean of its own, and one of its corners lies far from that.
fn uneven(dtype: DType, mean: f64) -> Tensor {
    let noise = random(F32, &SHAPE, 1).to_f64().into_iter().enumerate();
    tensor(dtype, &SHAPE, noise.map(|(at, noise)| mean + (at % 24 / 5) as f64 + if at < 24 { 9.0 } else { noise }))
}

#[test]
fn group_and_instance_norms_keep_the_layout_however_they_are_written() {
    let exported = [
        node("Reshape", &["x", "grouped"], "rows", json!({})),
        node("InstanceNormalization", &["rows", "ones", "zeros"], "even", json!({})),
        node("Reshape", &["even", "whole"], "planes", json!({})),
    ];
    let group = [node("GroupNormalization", &["x", "ones", "zeros"], "planes", json!({ "num_groups": 4 }))];
    let instance = [node("InstanceNormalization", &["x", "ones", "zeros"], "planes", json!({}))];
    let forms: [(&[Value], usize, usize, DType); 3] =
        [(&exported, 4, 4, F16), (&group, 4, 24, F32), (&instance, 24, 24, F32)];
    for (nodes, groups, scales, dtype) in forms {
        let filled = |value: i32| json!({ "type": format!("{dtype}[{scales}]"), "values": value });
        let constants =
            json!({ "grouped": [0, 4, -1], "whole": [2, 24, 67, 83], "ones": filled(1), "zeros": filled(0) });
        let back = node("Transpose", &["planes"], "y", json!({ "perm": [0, 2, 3, 1] }));
        let pixels = uneven(dtype, 0.0);
        for (got, plan) in on_channels_last(&pixels, &constants, &[nodes, &[back]].concat()) {
            assert_close(&got, &normalized(&pixels, groups));
            assert!(plan.contains("ks.Moments") && !plan.contains("transpose"), "{plan}");
        }
    }
}

/// The mean of the squares less the square of the mean would lose all of it.
#[test]
fn a_small_spread_survives_a_large_mean() {
    let pixels = uneven(F32, 10_000.0);
    let nodes = [
        node("MeanVarianceNormalization", &["x"], "planes", json!({ "axes": [2, 3] })),
        node("Transpose", &["planes"], "y", json!({ "perm": [0, 2, 3, 1] })),
    ];
    let want = normalized(&pixels, 24).to_f64();
    for (got, _) in on_channels_last(&pixels, &json!({}), &nodes) {
        // The mean is stored as an f32, whose steps there are 1e-3, and the deviation is over a half.
        let worst = got.to_f64().iter().zip(&want).map(|(got, want)| (got - want).abs()).fold(0.0, f64::max);
        assert!(worst < 3e-3, "{worst}");
    }
}

#[test]
fn reductions_take_axes_that_lie_apart_in_memory() {
    type Combine = fn(f64, f64) -> f64;
    let cases: [(&str, DType, [usize; 2], Combine, f64); 3] = [
        ("ReduceMean", F32, [2, 3], |a, b| a + b / PIXELS as f64, 0.0),
        ("ReduceSum", I32, [1, 2], |a, b| a + b, 0.0),
        ("ReduceMax", F16, [0, 3], f64::max, f64::MIN),
    ];
    for (op, dtype, axes, combine, start) in cases {
        let pixels = uneven(dtype, 0.5);
        let mut shape = [SHAPE[0], SHAPE[3], SHAPE[1], SHAPE[2]];
        axes.iter().for_each(|&axis| shape[axis] = 1);
        let mut want = vec![start; shape.iter().product()];
        for (at, value) in indices(&SHAPE).zip(pixels.to_f64()) {
            let place = flat(&shape, &[at[0], at[3], at[1], at[2]]);
            want[place] = combine(want[place], value);
        }
        for (got, _) in on_channels_last(&pixels, &json!({}), &[node(op, &["x"], "y", json!({ "axes": axes }))]) {
            assert_close(&got, &tensor(dtype, &shape, want.clone()));
        }
    }
}

#[test]
fn depthwise_convolutions_take_any_window() {
    // For each axis: the size, kernel, stride, dilation, and the padding before and after.
    let cases: [(DType, &[[usize; 6]]); 6] = [
        (F16, &[[23, 7, 1, 1, 3, 3], [37, 7, 1, 1, 3, 3]]),
        (F32, &[[20, 3, 2, 1, 0, 1], [33, 5, 2, 2, 4, 1]]),
        (F32, &[[19, 3, 1, 4, 4, 4], [9, 13, 1, 1, 6, 6]]),
        (F16, &[[200, 31, 1, 1, 30, 0]]),
        (F32, &[[5, 3, 1, 1, 1, 1], [4, 2, 1, 1, 0, 1], [6, 3, 2, 1, 1, 1]]),
        (F64, &[[6, 3, 1, 1, 1, 1], [7, 3, 1, 1, 1, 1]]),
    ];
    for (dtype, axes) in cases {
        let each = |field: usize| Vec::from_iter(axes.iter().map(|axis| axis[field]));
        let output = axes.iter().map(|[size, kernel, stride, dilation, before, after]| {
            (size + before + after - (kernel - 1) * dilation - 1) / stride + 1
        });
        let shape = [vec![3, 12], output.collect()].concat();
        let (x, w) =
            (random(dtype, &[vec![3, 12], each(0)].concat(), 1), random(dtype, &[vec![12, 1], each(1)].concat(), 2));
        let (values, weights, taps) = (x.to_f64(), w.to_f64(), Vec::from_iter(indices(&each(1))));
        let sum = |at: Vec<usize>| -> f64 {
            let place = |tap: &[usize]| {
                axes.iter().enumerate().try_fold(
                    at[0] * 12 + at[1],
                    |flat, (k, [size, _, stride, dilation, before, _])| {
                        let place = (at[2 + k] * stride + tap[k] * dilation).checked_sub(*before)?;
                        (place < *size).then_some(flat * size + place)
                    },
                )
            };
            let terms = taps.iter().zip(&weights[at[1] * taps.len()..]);
            terms.filter_map(|(tap, weight)| Some(values[place(tap)?] * weight)).sum()
        };
        let case = Case::new("Conv").attr("group", 12).attr("strides", each(2)).attr("dilations", each(3));
        let case = case.attr("pads", [each(4), each(5)].concat()).input(&x).constant(&w);
        case.check(&[tensor(dtype, &shape, indices(&shape).map(sum))]);
    }
}

/// A softmax of each pixel, `shift`ed along both axes and cut into windows of 2 by 2, as in a Swin block.
fn shifted_windows(shift: i64) -> Value {
    let mut nodes = vec![node("Softmax", &["x"], "a", json!({}))];
    for (axis, name, from, to) in [(0, "down", "a", "b"), (1, "across", "b", "c")] {
        let (head, rest) = (format!("{to}_head"), format!("{to}_rest"));
        nodes.push(node("Slice", &[from, "shift", "end", name], &rest, json!({})));
        nodes.push(node("Slice", &[from, "start", "shift", name], &head, json!({})));
        nodes.push(node("Concat", &[&rest, &head], to, json!({ "axis": axis })));
    }
    nodes.push(node("Reshape", &["c", "cut"], "d", json!({})));
    nodes.push(node("Transpose", &["d"], "e", json!({ "perm": [0, 2, 1, 3, 4] })));
    nodes.push(node("Reshape", &["e", "rows"], "f", json!({})));
    nodes.push(node("MatMul", &["f", "w"], "y", json!({})));
    let constants = json!({
        "start": [0], "shift": [shift], "end": [99], "down": [0], "across": [1], "cut": [2, 2, 3, 2, 16],
        "rows": [24, 16],
    });
    json!({ "inputs": { "x": "f32[4,6,16]", "w": "f32[16,8]" }, "constants": constants, "nodes": nodes, "outputs": ["y"] })
}

#[test]
fn windows_are_stored_in_place_and_rolled_ones_take_one_move() {
    let (x, w) = (random(F32, &[4, 6, 16], 1), random(F32, &[16, 8], 2));
    let only = |case: Case| case.run(&LEAST, Options::new(), 1).unwrap().remove(0);
    let shares = only(Case::new("Softmax").input(&x));
    let unmoved = only(Case::new("MatMul").input(&shares).input(&w)).to_f64();
    for (shift, dispatches) in [(0, 2), (1, 3), (-3, 3)] {
        let rolled = |place: usize, size: i64| (place as i64 + shift).rem_euclid(size) as usize;
        let want = indices(&[2, 3, 2, 2, 8])
            .map(|at| unmoved[(rolled(2 * at[0] + at[2], 4) * 6 + rolled(2 * at[1] + at[3], 6)) * 8 + at[4]]);
        let options = Options::new().constant("w", w.clone()).keep_sources();
        let compiled = LEAST.compile(&model(&shifted_windows(shift)), &options).unwrap();
        assert_close(&run(compiled.module(), &[("x", x.clone())]).unwrap()["y"], &tensor(F32, &[24, 8], want));
        assert_eq!(compiled.plan().matches("dispatch ").count(), dispatches, "{}", compiled.plan());
    }
}
