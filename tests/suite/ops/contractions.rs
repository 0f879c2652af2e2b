//! Einsum and GroupedMatMul.

use kernsmith::{
    DType::{F16, F32, I32, I64},
    ErrorKind, Options,
};
use proptest::{collection::vec, prelude::*, sample::select};

use super::attention::reader;
use crate::harness::{Case, FULL, flat, indices, random, seeded, tensor};

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn einsum(
        dtype in select(vec![F32, F32, I32]),
        sizes in vec(1..5usize, 4),
        terms in vec(vec(0..4usize, 0..4), 1..4),
        order in Just(vec![0usize, 1, 2, 3]).prop_shuffle(),
        kept in 0..4usize,
    ) {
        let result = Vec::from_iter(order.into_iter().filter(|index| terms.concat().contains(index)).take(kept));
        let pick = |term: &[usize], from: &[usize]| Vec::from_iter(term.iter().map(|&index| from[index]));
        let operands = Vec::from_iter(terms.iter().zip(1..).map(|(term, seed)| random(dtype, &pick(term, &sizes), seed)));
        let (readers, shape) = (Vec::from_iter(operands.iter().map(reader)), pick(&result, &sizes));
        let used = Vec::from_iter((0..4).map(|index| if terms.concat().contains(&index) { sizes[index] } else { 1 }));
        let mut sums = vec![0.0; shape.iter().product()];
        for at in indices(&used) {
            let factors = readers.iter().zip(&terms).map(|(read, term)| read(&pick(term, &at)));
            sums[flat(&shape, &pick(&result, &at))] += factors.product::<f64>();
        }
        let spell = |term: &Vec<usize>| String::from_iter(term.iter().map(|&index| ['a', 'A', 'j', 'z'][index]));
        let equation = format!("{} -> {}", Vec::from_iter(terms.iter().map(spell)).join(","), spell(&result));
        operands.iter().fold(Case::new("Einsum"), Case::input).attr("equation", equation).check(&[tensor(dtype, &shape, sums)]);
    }

    /// Many tokens take the dense form.
    #[test]
    fn grouped_matmul(
        dtype in select(vec![F32, F16]),
        (tokens, picks, groups) in (select(vec![1, 3, 20]), 1..3usize, 1..5usize),
        (depth, columns) in (select(vec![0, 5, 70, 300]), 1..7usize),
        transposed: bool,
    ) {
        let turn = |k: usize, n: usize| if transposed { [n, k] } else { [k, n] };
        let picked = tensor(I64, &[tokens, picks], (0..tokens * picks).map(|at| (at * at / 3 % groups) as f64));
        let w = random(dtype, &[&[groups][..], &turn(depth, columns)].concat(), 2);
        let operands = [random(dtype, &[tokens, depth], 1), w, picked, random(dtype, &[groups, columns], 3)];
        let [x, w, picked, bias] = operands.each_ref().map(reader);
        let sums = indices(&[tokens, picks, columns]).map(|at| {
            let group = picked(&at[..2]) as usize;
            let products = (0..depth).map(|k| x(&[at[0], k]) * w(&[&[group][..], &turn(k, at[2])].concat()));
            bias(&[group, at[2]]) + products.sum::<f64>()
        });
        let case = operands.iter().fold(Case::new("GroupedMatMul"), Case::input).attr("transB", transposed);
        case.check(&[tensor(dtype, &[tokens, picks, columns], sums)]);
    }
}

#[test]
fn an_implicit_result_has_the_ellipsis_and_then_capitals() {
    let operands = [tensor(I32, &[2, 2], [1.0, 2.0, 3.0, 4.0]), tensor(I32, &[1, 3], [1.0, 10.0, 100.0])];
    let want = [1, 2, 10, 20, 100, 200, 3, 4, 30, 40, 300, 400].map(f64::from);
    let case = operands.iter().fold(Case::new("Einsum"), Case::input).attr("equation", "...a,...Z");
    case.check(&[tensor(I32, &[2, 3, 2], want)]);
}

#[test]
fn a_wrong_equation_is_refused() {
    for equation in ["i", "ij,j", "ii", "ij->k", "ij->ii", "i1", "i..j", "......", "ij->i->j"] {
        let case = Case::new("Einsum").input(&random(F32, &[2, 3], 1)).attr("equation", equation);
        assert_eq!(case.run(&FULL, Options::new(), 1).unwrap_err().kind(), ErrorKind::Invalid, "{equation}");
    }
}

#[test]
fn a_group_out_of_range_is_reported() {
    for (tokens, group) in [(1, 2.0), (1, -1.0), (9, 2.0), (9, -1.0)] {
        let case = Case::new("GroupedMatMul").input(&random(F32, &[tokens, 3], 1)).input(&random(F32, &[2, 3, 4], 2));
        let case = case.input(&tensor(I32, &[tokens, 1], vec![group; tokens]));
        assert_eq!(case.run(&FULL, Options::new(), 1).unwrap_err().kind(), ErrorKind::Data);
    }
}
