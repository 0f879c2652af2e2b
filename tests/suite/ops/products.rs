//! Matrix products and convolution.

use kernsmith::{
    Compiler,
    DType::{self, BF16, F16, F32, F64, I32, I64},
    Options, Target,
};
use proptest::{prelude::*, sample::select};
use serde_json::json;

use crate::harness::{Case, assert_matrix_kernels_pass, flat, indices, model, random, seeded, tensor};

fn size() -> impl Strategy<Value = usize> {
    select(vec![1, 2, 3, 8, 17, 32, 41, 64, 72, 130])
}

fn float() -> impl Strategy<Value = DType> {
    select(vec![F16, F16, F16, F32, F32, BF16, F64])
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn matmul(
        dtype in prop_oneof![4 => float(), 1 => select(vec![I32, I64])],
        (m, n, k) in (size(), size(), size()),
        batches in select(vec![[&[][..], &[], &[]], [&[3], &[], &[3]], [&[2, 1], &[3], &[2, 3]]]),
        is_weight: bool,
    ) {
        let [a_shape, b_shape, shape] = [(0, [m, k]), (1, [k, n]), (2, [m, n])].map(|(at, matrix)| [batches[at], &matrix].concat());
        let (a, b) = (random(dtype, &a_shape, 1), random(dtype, &b_shape, 2));
        let (left, right) = (a.to_f64(), b.to_f64());
        let sums = indices(&shape).map(|index| {
            let [batch @ .., row, column] = &index[..] else { unreachable!() };
            let factor = |values: &[f64], shape: &[usize], at: [usize; 2]| values[flat(shape, &[batch, &at].concat())];
            (0..k).map(|k| factor(&left, &a_shape, [*row, k]) * factor(&right, &b_shape, [k, *column])).sum()
        });
        let case = Case::new("MatMul").input(&a);
        if is_weight { case.constant(&b) } else { case.input(&b) }.check(&[tensor(dtype, &shape, sums)]);
    }

    #[test]
    fn conv(
        dtype in float(),
        (groups, depth, filters) in (1..4usize, select(vec![1, 1, 3, 8, 16]), select(vec![1, 1, 4, 9, 40])),
        // Size, kernel, stride, dilation, and the padding before and after.
        axes in prop::collection::vec([5..9usize, 1..4usize, 1..4usize, 1..3usize, 0..3usize, 0..3usize], 1..4),
    ) {
        let each = |field: usize| axes.iter().map(|axis| axis[field]).collect::<Vec<_>>();
        let output = axes.iter().map(|[size, kernel, stride, dilation, before, after]| {
            (size + before + after - (kernel - 1) * dilation - 1) / stride + 1
        });
        let x_shape = [vec![2, groups * depth], each(0)].concat();
        let w_shape = [vec![groups * filters, depth], each(1)].concat();
        let shape = [vec![2, groups * filters], output.collect()].concat();
        let (x, w, bias) = (random(dtype, &x_shape, 1), random(dtype, &w_shape, 2), random(dtype, &w_shape[..1], 3));
        let (image, weights, biases) = (x.to_f64(), w.to_f64(), bias.to_f64());
        let taps: Vec<_> = indices(&w_shape[1..]).collect();
        let sums = indices(&shape).map(|index| {
            let products = taps.iter().enumerate().filter_map(|(number, tap)| {
                let mut at = index[0] * x_shape[1] + index[1] / filters * depth + tap[0];
                for (k, [size, _, stride, dilation, before, _]) in axes.iter().enumerate() {
                    let place = (index[k + 2] * stride + tap[k + 1] * dilation).checked_sub(*before)?;
                    at = at * size + Some(place).filter(|place| place < size)?;
                }
                Some(image[at] * weights[index[1] * taps.len() + number])
            });
            biases[index[1]] + products.sum::<f64>()
        });
        let case = Case::new("Conv").input(&x).constant(&w).constant(&bias).attr("group", groups);
        let case = case.attr("strides", each(2)).attr("dilations", each(3)).attr("pads", [each(4), each(5)].concat());
        case.check(&[tensor(dtype, &shape, sums)]);
    }
}

#[test]
fn long_sums_are_split_and_added() {
    for dtype in [F16, F32, I32] {
        let (a, b) = (random(dtype, &[5, 40_001], 1), random(dtype, &[3, 40_001], 2));
        let (left, right) = (a.to_f64(), b.to_f64());
        let dot = |at: Vec<usize>| (0..40_001).map(|k| left[at[0] * 40_001 + k] * right[at[1] * 40_001 + k]).sum();
        Case::new("Gemm").input(&a).input(&b).attr("transB", 1).check(&[tensor(
            dtype,
            &[5, 3],
            indices(&[5, 3]).map(dot),
        )]);
    }
}

#[test]
fn gemm_takes_a_left_factor_of_any_rank_since_opset_29() {
    let (a, b) = (tensor(F32, &[2, 2, 1], [1.0, 2.0, 3.0, 4.0]), tensor(F32, &[2, 1], [10.0, 1.0]));
    let case = Case::new("Gemm").input(&a).input(&b).attr("transA", 1);
    case.check(&[tensor(F32, &[2, 1, 1], [12.0, 34.0])]);
    let refusal = case.opset(13).run(&crate::harness::LEAST, Default::default(), 1).unwrap_err();
    assert!(refusal.to_string().contains("not both matrices"), "{refusal}");
    Case::new("Gemm").input(&tensor(F32, &[2], [1.0, 2.0])).input(&b).attr("transA", 1).check(&[tensor(
        F32,
        &[1],
        [12.0],
    )]);
}

/// Only NVIDIA's devices choose these, but `op check` runs them on any. The last layers of `unstaged` have no terms in
/// its second step, and its sums take several rounds to leave.
#[test]
fn the_streamed_and_unstaged_kernels_pass_their_check() {
    let words = "ks.MatMul --shape a=37,651 --shape b=141,651 --set b_transposed=1 --set LATE=2 --set DEEP=8";
    let few_others = "--set BM=32 --set BN=32 --set BK=32 --set AHEAD=1 --set EARLY=1 --set SPLIT=1 --set ZIGZAG=1";
    assert_matrix_kernels_pass(&format!("{words} {few_others}"), &["streamed", "unstaged"]);
}

#[test]
fn the_kernel_suits_the_size_of_a_matmul() {
    let compiler = Compiler::new(Target::preset("nvidia").unwrap()).unwrap();
    let layers = [
        ([1, 768, 768], "gemv"),
        ([64, 768, 3072], "unstaged"),
        ([3136, 256, 64], "khr"),
        ([4096, 4096, 4096], "streamed"),
    ];
    for ([m, n, k], kernel) in layers {
        let inputs = json!({ "a": format!("f16[{m},{k}]"), "b": format!("f16[{n},{k}]") });
        let node = json!({ "op": "Gemm", "inputs": ["a", "b"], "outputs": ["y"], "attrs": { "transB": 1 } });
        let graph = model(&json!({ "inputs": inputs, "nodes": [node], "outputs": ["y"] }));
        let compiled = compiler.compile(&graph, &Options::new().keep_sources()).unwrap();
        assert!(compiled.plan().contains(&format!("ks.MatMul/{kernel}")), "{}", compiled.plan());
    }
}
