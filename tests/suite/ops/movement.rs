//! Gathers, scatters, padding and the other ops that only move data.

use kernsmith::{
    DType::{self, BF16, Bool, F16, F32, F64, I8, I32, I64, U8, U16, U64},
    Options, Tensor,
};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::harness::{Case, FULL, flat, indices, random, seeded, tensor};

fn any_type() -> impl Strategy<Value = DType> {
    select(vec![F32, F16, BF16, F64, I8, U8, U16, I32, I64, U64, Bool])
}

fn longs(shape: &[usize], values: &[i64]) -> Tensor {
    Tensor::new(shape, values).unwrap()
}

/// Adds an input that is known at generation, or not.
fn given(case: Case, value: &Tensor, is_known: bool) -> Case {
    if is_known { case.constant(value) } else { case.input(value) }
}

/// The tensor of `shape` whose elements `source` picks from `x`, or else leaves zero.
fn picked(x: &Tensor, shape: &[usize], source: impl Fn(Vec<usize>) -> Option<Vec<usize>>) -> [Tensor; 1] {
    let values = x.to_f64();
    [tensor(x.dtype(), shape, indices(shape).map(|at| source(at).map_or(0.0, |at| values[flat(x.shape(), &at)])))]
}

/// `data` with each update applied, in order, at its row-major place.
fn scattered(data: &Tensor, updates: impl Iterator<Item = (usize, f64)>, reduction: &str) -> [Tensor; 1] {
    let mut groups: Vec<Vec<f64>> = data.to_f64().into_iter().map(|value| vec![value]).collect();
    updates.for_each(|(place, value)| groups[place].push(value));
    let combine = |group: Vec<f64>| match reduction {
        "none" => group[group.len() - 1],
        "add" => group.iter().sum(),
        "mul" => group.iter().product(),
        "max" => group.into_iter().fold(f64::MIN, f64::max),
        "min" => group.into_iter().fold(f64::MAX, f64::min),
        _ if data.dtype().is_float() => group.iter().sum::<f64>() / group.len() as f64,
        _ => (group.iter().sum::<f64>() / group.len() as f64).floor(),
    };
    [tensor(data.dtype(), data.shape(), groups.into_iter().map(combine))]
}

proptest! {
    #![proptest_config(seeded(5))]

    #[test]
    fn pad(
        dtype in any_type(),
        mode in select(vec!["constant", "edge", "reflect", "wrap"]),
        axes in vec((select(vec![3i64, 4, 8]), select(vec![[0, 0], [2i64, -1], [-1, 9], [5, 1]])), 1..4),
        is_known: bool,
    ) {
        let x = random(dtype, &axes.iter().map(|axis| axis.0 as usize).collect::<Vec<_>>(), 1);
        let shape: Vec<usize> = axes.iter().map(|(size, [before, after])| (size + before + after) as usize).collect();
        let source = |(&place, &(size, [before, after])): (&usize, &(i64, [i64; 2]))| {
            let (first, last, mut place) = ((-before).max(0), size - 1 + after.min(0), place as i64 - before);
            while !(first..=last).contains(&place) {
                let nearest = place.clamp(first, last);
                place = match mode {
                    "edge" => nearest,
                    "reflect" => 2 * nearest - place,
                    "wrap" => place + (nearest - place).signum() * (last + 1 - first),
                    _ => return None,
                };
            }
            Some(place as usize)
        };
        let pads: Vec<i64> = (0..2).flat_map(|side| axes.iter().map(move |axis| axis.1[side])).collect();
        let case = given(Case::new("Pad"), &x, is_known).constant(&longs(&[pads.len()], &pads)).attr("mode", mode);
        case.check(&picked(&x, &shape, |at| at.iter().zip(&axes).map(source).collect()));
    }

    #[test]
    fn gathers(dtype in any_type(), axis in 0..3usize, picks in vec(-3..3i64, 12), is_known: bool) {
        let x = random(dtype, &[3, 4, 5], 1);
        let place = |pick: usize, axis: usize| picks[pick].rem_euclid(x.shape()[axis] as i64) as usize;
        let case = given(Case::new("GatherElements").input(&x), &longs(&[2, 3, 2], &picks), is_known);
        case.attr("axis", axis).check(&picked(&x, &[2, 3, 2], |mut at| {
            at[axis] = place(flat(&[2, 3, 2], &at), axis);
            Some(at)
        }));
        let case = given(Case::new("GatherND").input(&x), &longs(&[3, 4, 1], &picks), is_known).attr("batch_dims", 1);
        case.check(&picked(&x, &[3, 4, 5], |at| Some(vec![at[0], place(at[0] * 4 + at[1], 1), at[2]])));
    }

    #[test]
    fn scatters_with_duplicates(
        dtype in select(vec![F32, F16, F64, I32, I64]),
        reduction in select(vec!["none", "add", "mul", "max", "min", "mean"]),
        picks in vec(-3..3i64, 8),
        is_known: bool,
    ) {
        let (data, updates) = (random(dtype, &[3, 5], 1), random(dtype, &[4, 2], 2));
        let places = (0..8).map(|k| picks[k].rem_euclid(3) as usize * 5 + k % 2);
        let case = given(Case::new("ScatterElements").input(&data), &longs(&[4, 2], &picks), is_known).input(&updates);
        case.attr("reduction", reduction).check(&scattered(&data, places.zip(updates.to_f64()), reduction));
    }
}

#[test]
fn one_row_takes_very_many_updates() {
    let count = 70_000;
    let picks: Vec<i64> = (0..count as i64).map(|k| (k % 7 / 3).min(k % 11 / 9)).collect();
    for (dtype, reduction) in [(I64, "add"), (I32, "mean"), (I8, "none")] {
        let (data, updates) = (random(dtype, &[3, 2], 1), random(dtype, &[count, 2], 2));
        let places = (0..2 * count).map(|k| picks[k / 2] as usize * 2 + k % 2);
        let case = Case::new("ScatterND").input(&data).input(&longs(&[count, 1], &picks)).input(&updates);
        case.attr("reduction", reduction).check(&scattered(&data, places.zip(updates.to_f64()), reduction));
    }
}

#[test]
fn an_empty_tuple_addresses_all_the_data() {
    let (data, updates) = (random(Bool, &[7], 1), random(Bool, &[2, 7], 2));
    let case = Case::new("ScatterND").input(&data).input(&longs(&[2, 0], &[])).input(&updates);
    case.attr("reduction", "add").check(&scattered(&data, (0..7).cycle().zip(updates.to_f64()), "max"));
}

#[test]
fn indices_out_of_range_are_errors() {
    let (x, one) = (random(F32, &[3, 2], 1), random(F32, &[1, 1], 2));
    let cases = [
        // Each of these would be within the whole tensor.
        Case::new("GatherND").input(&x).input(&longs(&[2], &[0, 2])),
        Case::new("ScatterElements").input(&x).input(&longs(&[1, 1], &[-3])).input(&one).attr("axis", 1),
        Case::new("GatherElements").input(&x).input(&longs(&[1, 1], &[1 << 32])),
        Case::new("ReverseSequence").input(&x).input(&longs(&[2], &[1, 4])),
        Case::new("ReverseSequence").input(&x).input(&longs(&[2], &[-1, 2])),
    ];
    for case in cases {
        let error = case.run(&FULL, Options::new(), 1).unwrap_err().to_string();
        assert!(error.contains("out of range"), "{error}");
    }
}

#[test]
fn a_circular_cache_wraps_around() {
    let (cache, update, starts) = (random(F16, &[2, 2, 4, 3], 1), random(F16, &[2, 2, 3, 3], 2), [1, 7]);
    let place = |at: Vec<usize>| flat(cache.shape(), &[at[0], at[1], (at[2] + starts[at[0]] as usize) % 4, at[3]]);
    let case = Case::new("TensorScatter").input(&cache).input(&update).input(&longs(&[2], &starts));
    let updates = indices(update.shape()).map(place).zip(update.to_f64());
    case.attr("mode", "circular").check(&scattered(&cache, updates, "none"));
}

#[test]
fn patterns_and_rearrangements() {
    let x = random(I8, &[3, 4], 1);
    let case = Case::new("Trilu").input(&x).input(&longs(&[], &[-1])).attr("upper", 0);
    case.check(&picked(&x, &[3, 4], |at| (at[1] < at[0]).then_some(at)));
    Case::new("Tile").input(&x).constant(&longs(&[2], &[2, 3])).check(&picked(&x, &[6, 12], Some));
    let case = Case::new("Compress").input(&x).constant(&Tensor::new([3], &[true, false, true]).unwrap());
    case.attr("axis", -1).check(&picked(&x, &[3, 2], |at| Some(vec![at[0], 2 * at[1]])));
    let case = Case::new("ReverseSequence").input(&x).input(&longs(&[4], &[0, 1, 2, 3]));
    case.check(&picked(&x, &[3, 4], |at| Some(vec![at[1].checked_sub(at[0] + 1).unwrap_or(at[0]), at[1]])));
    let case = Case::new("CenterCropPad").input(&x).constant(&longs(&[2], &[6, 1]));
    case.check(&picked(&x, &[6, 1], |at| (1..4).contains(&at[0]).then(|| vec![at[0] - 1, 1])));
}

#[test]
fn one_hot_counts_from_the_end_since_opset_11() {
    let case = Case::new("OneHot").input(&longs(&[3], &[-1, 0, 2])).constant(&longs(&[], &[2]));
    let case = case.input(&longs(&[2], &[5, 7]));
    case.clone().opset(9).check(&[longs(&[3, 2], &[5, 5, 7, 5, 5, 5])]);
    case.opset(11).check(&[longs(&[3, 2], &[5, 7, 7, 5, 5, 5])]);
}

#[test]
fn shape_arithmetic_folds() {
    let graph = serde_json::json!({
        "inputs": { "x": "f32[6]" },
        "constants": { "a": [1, 5], "pads": [1, 0], "at": [[2]], "two": [2], "picks": [2, 0, 1] },
        "nodes": [
            { "op": "Pad", "inputs": ["a", "pads"], "outputs": ["padded"], "attrs": { "mode": "edge" } },
            { "op": "ScatterND", "inputs": ["padded", "at", "two"], "outputs": ["scattered"] },
            { "op": "GatherElements", "inputs": ["scattered", "picks"], "outputs": ["gathered"] },
            { "op": "Tile", "inputs": ["gathered", "two"], "outputs": ["shape"] },
            { "op": "ConstantOfShape", "inputs": ["shape"], "outputs": ["zeros"] },
            { "op": "Add", "inputs": ["zeros", "x"], "outputs": ["y"] },
        ],
        "outputs": ["y"],
    });
    let compiled = FULL.compile(&crate::harness::model(&graph), &Options::new()).unwrap();
    let outputs = crate::harness::run(compiled.module(), &[("x", random(F32, &[6], 1))]).unwrap();
    assert_eq!(outputs.into_values().next().unwrap().shape(), [2, 1, 1, 2, 1, 6]);
}
