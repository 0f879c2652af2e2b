//! NonMaxSuppression and Unique, against plain loops.

use kernsmith::{
    DType::{self, Bool, F32, I64, U8, U32},
    Tensor,
};

use crate::harness::{Case, random, tensor};

fn integers(shape: &[usize], values: impl IntoIterator<Item = usize>) -> Tensor {
    tensor(I64, shape, values.into_iter().map(|value| value as f64))
}

/// Each box is two opposite corners.
fn overlap(a: &[f32], b: &[f32]) -> f32 {
    let span = |of: &[f32], axis: usize| (of[axis].min(of[axis + 2]), of[axis].max(of[axis + 2]));
    let shared = |axis| (span(a, axis).1.min(span(b, axis).1) - span(a, axis).0.max(span(b, axis).0)).max(0.0);
    let area = |of: &[f32]| ((of[2] - of[0]) * (of[3] - of[1])).abs();
    let both = shared(0) * shared(1);
    both / (area(a) + area(b) - both)
}

fn suppressed(boxes: &Tensor, scores: &Tensor, most: usize, threshold: f32, floor: f32) -> Tensor {
    let (classes, length) = (scores.shape()[1], scores.shape()[2]);
    let (boxes, scores) = (boxes.to_vec::<f32>().unwrap(), scores.to_vec::<f32>().unwrap());
    let mut selected = Vec::new();
    for (row, scores) in scores.chunks(length).enumerate() {
        let at = |place: usize| &boxes[4 * (row / classes * length + place)..][..4];
        let mut order = Vec::from_iter((0..length).filter(|&place| scores[place] > floor));
        order.sort_by(|&a, &b| scores[b].partial_cmp(&scores[a]).unwrap());
        let mut kept = Vec::new();
        for place in order {
            if kept.len() < most && !kept.iter().any(|&other| overlap(at(other), at(place)) > threshold) {
                kept.push(place);
                selected.extend([row / classes, row % classes, place]);
            }
        }
    }
    integers(&[selected.len() / 3, 3], selected)
}

/// Small whole numbers, so that scores tie and overlaps fall exactly on the threshold.
fn coarse(dtype: DType, shape: &[usize], seed: u64, scale: f64) -> Tensor {
    tensor(dtype, shape, random(F32, shape, seed).to_f64().into_iter().map(|value| (value * scale).floor()))
}

#[test]
fn boxes_are_suppressed_across_chunks_up_to_each_limit() {
    let (boxes, scores) = (coarse(F32, &[2, 900, 4], 1, 8.0), coarse(F32, &[2, 2, 900], 2, 50.0));
    for (most, threshold, floor) in [(1 << 40, 0.6, -99.0), (230, 0.6, -40.0), (900, 1.0 / 3.0, 20.0), (5, 0.0, 99.0)] {
        let want = suppressed(&boxes, &scores, most, threshold as f32, floor as f32);
        let case = Case::new("NonMaxSuppression").input(&boxes).input(&scores).input(&integers(&[1], [most]));
        case.input(&tensor(F32, &[1], [threshold])).input(&tensor(F32, &[], [floor])).check_in_session(&[want]);
    }
}

/// Each box overlaps only its neighbours, so whether it is kept depends on every box before it.
#[test]
fn a_chain_of_suppressions_runs_through_every_chunk() {
    let boxes = tensor(F32, &[1, 600, 4], (0..600).map(f64::from).flat_map(|left| [left, 0.0, left + 2.0, 1.0]));
    let eligible = tensor(Bool, &[1, 600], (0..600).map(f64::from));
    let case = Case::new("ks.Suppress").input(&boxes).input(&eligible).input(&tensor(U32, &[], [280.0]));
    let want = tensor(U32, &[1, 600], (0..600).map(|k| f64::from(k % 2 == 1 && k < 560)));
    case.input(&tensor(F32, &[], [0.25])).check(&[want]);
}

#[test]
fn boxes_may_be_centred_and_none_is_kept_by_default() {
    let boxes = tensor(F32, &[1, 3, 4], [5.0, 5.0, 2.0, 2.0, 5.5, 5.0, 2.0, 2.0, 7.0, 7.0, 2.0, 2.0]);
    let case = Case::new("NonMaxSuppression").attr("center_point_box", 1);
    let case = case.input(&boxes).input(&tensor(F32, &[1, 1, 3], [0.5, 0.9, -0.1]));
    case.check_in_session(&[integers(&[0, 3], [])]);
    let case = case.constant(&integers(&[], [2])).constant(&tensor(F32, &[], [0.1]));
    case.check_in_session(&[integers(&[2, 3], [0, 0, 1, 0, 0, 2])]);
}

/// Unique's four results for the rows of `x`.
fn distinct_rows(x: &Tensor, is_sorted: bool) -> [Tensor; 4] {
    let (values, length) = (x.to_f64(), x.shape()[0]);
    let rows = Vec::from_iter(values.chunks(values.len() / length));
    let mut firsts = Vec::from_iter((0..length).filter(|&k| !rows[..k].contains(&rows[k])));
    if is_sorted {
        firsts.sort_by(|&a, &b| rows[a].partial_cmp(rows[b]).unwrap());
    }
    let groups = rows.iter().map(|row| firsts.iter().position(|&first| rows[first] == *row).unwrap());
    let sizes = firsts.iter().map(|&first| rows.iter().filter(|row| **row == rows[first]).count());
    let shape = [&[firsts.len()], &x.shape()[1..]].concat();
    [
        tensor(x.dtype(), &shape, firsts.iter().flat_map(|&first| rows[first].to_vec())),
        integers(&[firsts.len()], firsts.clone()),
        integers(&[length], groups),
        integers(&[firsts.len()], sizes),
    ]
}

#[test]
fn distinct_elements_come_sorted_or_in_the_order_met() {
    for (x, is_sorted) in
        [(coarse(F32, &[1500], 3, 300.0), true), (coarse(I64, &[700], 4, 90.0), false), (random(Bool, &[1], 5), true)]
    {
        Case::new("Unique")
            .attr("sorted", u8::from(is_sorted))
            .input(&x)
            .check_in_session(&distinct_rows(&x, is_sorted));
    }
}

#[test]
fn distinct_slices_compare_by_their_first_element_first() {
    let x = coarse(U8, &[60, 3], 6, 3.0);
    Case::new("Unique").attr("axis", -2).input(&x).check_in_session(&distinct_rows(&x, true));
}
