//! Quantisation, 8-bit products and packed codes.

use kernsmith::{
    DType::{self, F32, I8, I32, I64, U8, U32},
    Tensor,
};
use proptest::{prelude::*, sample::select};

use crate::harness::{Case, flat, indices, random, seeded, tensor};

/// Values over the whole range of an 8-bit type.
fn bytes(dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let middle = if dtype == U8 { 128.0 } else { 0.0 };
    tensor(dtype, shape, random(F32, shape, seed).to_f64().into_iter().map(|value| (value * 128.0).floor() + middle))
}

/// The elements of `x` less those of `zero`, which has the shape `each` in it.
fn centred(x: &Tensor, zero: &Tensor, each: &[usize]) -> Vec<f64> {
    let zero = zero.to_f64();
    indices(x.shape()).zip(x.to_f64()).map(|(index, value)| value - zero[flat(each, &index)]).collect()
}

fn byte() -> impl Strategy<Value = DType> {
    select(vec![I8, U8])
}

proptest! {
    #![proptest_config(seeded(3))]

    #[test]
    fn matmul(
        (a_type, b_type) in (byte(), byte()),
        (m, n, k) in select(vec![(1, 1, 1), (3, 70, 5), (67, 33, 130), (130, 9, 64), (2, 3, 20_001)]),
        b_batch in select(vec![vec![], vec![2]]),
        is_per_line: bool,
    ) {
        let (a, b) = (bytes(a_type, &[2, m, k], 1), bytes(b_type, &[&b_batch[..], &[k, n]].concat(), 2));
        let [a_each, b_each] = if is_per_line { [vec![2, m, 1], vec![n]] } else { [vec![], vec![]] };
        let (a_zero, b_zero) = (bytes(a_type, &a_each, 3), bytes(b_type, &b_each, 4));
        let (left, right) = (centred(&a, &a_zero, &a_each), centred(&b, &b_zero, &b_each));
        let sums = indices(&[2, m, n]).map(|at| {
            (0..k).map(|j| left[(at[0] * m + at[1]) * k + j] * right[flat(b.shape(), &[at[0], j, at[2]])]).sum()
        });
        let case = Case::new("MatMulInteger").input(&a).constant(&b).input(&a_zero).input(&b_zero);
        case.check(&[tensor(I32, &[2, m, n], sums)]);
    }

    #[test]
    fn conv(
        (x_type, w_type) in (byte(), byte()),
        (groups, depth, filters) in (1..3usize, select(vec![1, 3, 8]), select(vec![1, 5, 40])),
        stride in 1..3usize,
    ) {
        let (x, count) = (bytes(x_type, &[2, groups * depth, 7, 6], 1), groups * filters);
        let w = bytes(w_type, &[count, depth, 3, 3], 2);
        let (x_zero, w_zero, bias) = (bytes(x_type, &[], 3), bytes(w_type, &[count], 4), random(I32, &[count], 5));
        let (image, weights) = (centred(&x, &x_zero, &[]), centred(&w, &w_zero, &[count, 1, 1, 1]));
        let shape = [2, count, 7usize.div_ceil(stride), 6usize.div_ceil(stride)];
        let sums: Vec<f64> = indices(&shape).map(|at| {
            let products = indices(&[depth, 3, 3]).enumerate().filter_map(|(number, tap)| {
                let [row, column] = [2, 3].map(|axis| (at[axis] * stride + tap[axis - 1]).wrapping_sub(1));
                let pixel = [at[0], at[1] / filters * depth + tap[0], row, column];
                (row < 7 && column < 6).then(|| image[flat(x.shape(), &pixel)] * weights[at[1] * depth * 9 + number])
            });
            products.sum()
        }).collect();
        let slide = |op: &str| Case::new(op).attr("group", groups).attr("strides", [stride; 2]).attr("pads", [1; 4]);
        let case = slide("ConvInteger").input(&x).constant(&w).input(&x_zero).constant(&w_zero);
        case.check(&[tensor(I32, &shape, sums.clone())]);

        // Powers of two scale exactly, and so leave ties.
        let scales = tensor(F32, &[count], (0..count).map(|filter| 0.5f64.powi(6 + filter as i32 % 4)));
        let (factors, biases, one) = (scales.to_f64(), bias.to_f64(), tensor(F32, &[], [1.0]));
        let rounded = |(at, sum): (Vec<usize>, f64)| ((sum + biases[at[1]]) * factors[at[1]]).round_ties_even() + 3.0;
        let case = slide("QLinearConv").input(&x).input(&one).input(&x_zero).input(&w).input(&scales).input(&w_zero);
        let case = case.input(&one).input(&tensor(I8, &[], [3.0])).input(&bias);
        case.check(&[tensor(I8, &shape, indices(&shape).zip(sums).map(rounded))]);
    }

    #[test]
    fn blocks_share_a_scale(dtype in byte(), axis in 0..3usize, block in 1..9usize) {
        let (shape, mut each) = ([5, 7, 6], [5, 7, 6usize]);
        each[axis] = each[axis].div_ceil(block);
        let x = tensor(F32, &shape, bytes(I8, &shape, 1).to_f64());
        let scale = tensor(F32, &each, random(I8, &each, 2).to_f64().into_iter().map(|value| value.abs() + 0.5));
        let zero = bytes(dtype, &each, 3);
        let (scales, zeros) = (scale.to_f64(), zero.to_f64());
        let map = |x: &Tensor, dtype: DType, formula: fn(f64, f64, f64) -> f64| {
            tensor(dtype, &shape, indices(&shape).zip(x.to_f64()).map(|(mut at, value)| {
                at[axis] /= block;
                formula(value, scales[flat(&each, &at)], zeros[flat(&each, &at)])
            }))
        };
        let y = map(&x, dtype, |x, scale, zero| (x / scale).round_ties_even() + zero);
        let back = map(&y, F32, |y, scale, zero| (y - zero) * scale);
        for (op, from, to) in [("QuantizeLinear", &x, &y), ("DequantizeLinear", &y, &back)] {
            let case = Case::new(op).attr("axis", axis).attr("block_size", block);
            case.input(from).input(&scale).input(&zero).check(std::slice::from_ref(to));
        }
    }

    #[test]
    fn digits_pack_and_unpack(
        (radix, group) in select(vec![(2u64, 1usize), (8, 1), (3, 5), (3, 39), (255, 7)]),
        count in 1..200usize,
        (word, code) in select(vec![(U8, 2), (U32, 12)]),
    ) {
        let digits: Vec<u64> = bytes(U8, &[count], 1).to_f64().into_iter().map(|byte| byte as u64 % radix).collect();
        let width = (radix.pow(group as u32) - 1).ilog2() + 1;
        let numbers = digits.chunks(group).map(|digits| digits.iter().rev().fold(0, |sum, digit| sum * radix + digit));
        let bits: Vec<u64> = numbers.flat_map(|number| (0..width).map(move |bit| number >> bit & 1)).collect();
        let words = bits.chunks(8 * word.size()).map(|bits| bits.iter().rev().fold(0, |sum, bit| 2 * sum + bit) as f64);
        let packed = tensor(word, &[words.len()], words);
        let x = tensor(U8, &[count], digits.iter().map(|&digit| digit as f64));
        let coded = |op: &str| Case::new(op).attr("radix", radix).attr("group_size", group);
        coded("Pack").attr("output_type", code).input(&x).check(std::slice::from_ref(&packed));
        coded("Unpack").input(&packed).constant(&tensor(I64, &[], [count as f64])).check(&[x]);
    }
}
