//! Reductions, running totals, order statistics and the losses.

use kernsmith::{
    DType::{self, F16, F32, F64, I8, I32, I64, U64},
    ErrorKind, Options, Tensor,
};
use proptest::{prelude::*, sample::select};

use crate::harness::{Case, FULL, flat, indices, random, seeded, tensor};

/// A shape with one axis that may be long, and that axis.
fn shape_and_axis() -> impl Strategy<Value = (Vec<usize>, usize)> {
    let others = prop::collection::vec(select(vec![1, 2, 3, 9]), 0..3);
    (others, select(vec![1, 2, 5, 67, 700, 9001]), 0..3usize).prop_map(|(mut shape, length, axis)| {
        let axis = axis.min(shape.len());
        shape.insert(axis, length);
        (shape, axis)
    })
}

/// Maps each line of `x` along `axes`, in row-major order, to one of as many elements as `sizes` along them give.
pub fn map_lines(
    x: &Tensor,
    dtype: DType,
    axes: &[usize],
    sizes: &[usize],
    map: impl Fn(&[f64]) -> Vec<f64>,
) -> Tensor {
    let (mut outer, mut shape) = (x.shape().to_vec(), x.shape().to_vec());
    axes.iter().zip(sizes).for_each(|(&axis, &size)| (outer[axis], shape[axis]) = (1, size));
    let place = |shape: &[usize], mut index: Vec<usize>, along: Vec<usize>| {
        axes.iter().zip(along).for_each(|(&axis, place)| index[axis] = place);
        flat(shape, &index)
    };
    let (values, mut results) = (x.to_f64(), vec![0.0; shape.iter().product()]);
    let lengths: Vec<usize> = axes.iter().map(|&axis| x.shape()[axis]).collect();
    for index in indices(&outer) {
        let line: Vec<f64> = indices(&lengths).map(|along| values[place(x.shape(), index.clone(), along)]).collect();
        indices(sizes)
            .zip(map(&line))
            .for_each(|(along, result)| results[place(&shape, index.clone(), along)] = result);
    }
    tensor(dtype, &shape, results)
}

/// Values with many ties, and among floats some NaNs.
fn tied(dtype: DType, shape: &[usize]) -> Tensor {
    let values = random(F32, shape, 3).to_f64().into_iter().map(|value| (value * 100.0).round());
    tensor(dtype, shape, values.map(|value| if value == 7.0 { f64::NAN } else { value + 0.0 }))
}

fn list(values: &[usize]) -> Tensor {
    tensor(I64, &[values.len()], values.iter().map(|&value| value as f64))
}

type Total = fn(&[f64]) -> f64;
const REDUCTIONS: [(&str, Total); 8] = [
    ("ReduceSum", |line| line.iter().sum()),
    ("ReduceMax", |line| line.iter().copied().fold(f64::NEG_INFINITY, f64::max)),
    ("ReduceMin", |line| line.iter().copied().fold(f64::INFINITY, f64::min)),
    ("ReduceL1", |line| line.iter().map(|x| x.abs()).sum()),
    ("ReduceSumSquare", |line| line.iter().map(|x| x * x).sum()),
    ("ReduceMean", |line| line.iter().sum::<f64>() / line.len() as f64),
    ("ReduceL2", |line| line.iter().map(|x| x * x).sum::<f64>().sqrt()),
    ("ReduceLogSumExp", |line| line.iter().map(|x| x.exp()).sum::<f64>().ln()),
];

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn reduce(
        (shape, axis) in shape_and_axis(),
        (op, total) in select(&REDUCTIONS[..]),
        dtype in select(vec![F32, F32, F16, F64, I32, I64]),
        also_first: bool,
    ) {
        let axes = if also_first && axis > 0 { vec![0, axis] } else { vec![axis] };
        let x = random(dtype, &shape, 1);
        let want = map_lines(&x, dtype, &axes, &vec![1; axes.len()], |line| vec![total(line)]);
        Case::new(op).input(&x).constant(&list(&axes)).check(&[want]);
    }

    #[test]
    fn cum_sum(
        (shape, axis) in shape_and_axis(),
        dtype in select(vec![F32, F16, I32, I64]),
        exclusive: bool,
        reverse: bool,
    ) {
        let x = random(dtype, &shape, 1);
        let want = map_lines(&x, dtype, &[axis], &[shape[axis]], |line| {
            let (mut sums, mut sum) = (line.to_vec(), 0.0);
            for k in (0..line.len()).map(|k| if reverse { line.len() - 1 - k } else { k }) {
                sums[k] = if exclusive { sum } else { sum + line[k] };
                sum += line[k];
            }
            sums
        });
        let case = Case::new("CumSum").input(&x).constant(&list(&[axis]));
        case.attr("exclusive", exclusive).attr("reverse", reverse).check(&[want]);
    }

    #[test]
    fn arg_reduce((shape, axis) in shape_and_axis(), dtype in select(vec![F32, I8, U64]), largest: bool, last: bool) {
        let x = tied(dtype, &shape);
        let want = map_lines(&x, I64, &[axis], &[1], |line| {
            let sign = if largest { -1 } else { 1 };
            let key = |k: &usize| if line[*k].is_nan() { i64::MIN } else { line[*k] as i64 * sign };
            let best = if last { (0..line.len()).rev().min_by_key(key) } else { (0..line.len()).min_by_key(key) };
            vec![best.unwrap() as f64]
        });
        let case = Case::new(if largest { "ArgMax" } else { "ArgMin" }).input(&x);
        case.attr("axis", axis).attr("select_last_index", last).check(&[want]);
    }

    #[test]
    fn top_k(
        (shape, axis) in shape_and_axis(),
        dtype in select(vec![F32, F16, I64]),
        k in select(vec![1, 2, 50, 600, 9001usize]),
        largest: bool,
    ) {
        let (x, k) = (tied(dtype, &shape), k.min(shape[axis]));
        let sorted = |line: &[f64]| {
            let mut places: Vec<usize> = (0..line.len()).collect();
            places.sort_by_key(|&k| if line[k].is_nan() { 999 } else { line[k] as i64 } * if largest { -1 } else { 1 });
            places.into_iter()
        };
        let values = map_lines(&x, dtype, &[axis], &[k], |line| sorted(line).map(|place| line[place]).collect());
        let places = map_lines(&x, I64, &[axis], &[k], |line| sorted(line).map(|place| place as f64).collect());
        let case = Case::new("TopK").input(&x).constant(&list(&[k]));
        case.attr("axis", axis).attr("largest", largest).check(&[values, places]);
    }
}

#[test]
fn no_elements_reduce_to_the_identity() {
    let x = random(F32, &[2, 0], 1);
    for (op, total) in REDUCTIONS {
        Case::new(op).input(&x).constant(&list(&[1])).check(&[tensor(F32, &[2, 1], [total(&[]); 2])]);
    }
    let none = tensor(I64, &[0], []);
    Case::new("ReduceMax").input(&none).check(&[Tensor::new([1], &[i64::MIN]).unwrap()]);
    Case::new("TopK").input(&x).constant(&list(&[0])).check(&[x.clone(), tensor(I64, &[2, 0], [])]);
}

#[test]
fn long_logarithmic_sums_stay_accurate() {
    let x = random(F32, &[20_000], 1);
    let sums = x.to_f64().into_iter().scan(0.0, |sum, x: f64| {
        *sum += x.exp();
        Some(f64::ln(*sum))
    });
    Case::new("LogCumSumExp").input(&x).check(&[tensor(F32, &[20_000], sums)]);
}

#[test]
fn a_loss_skips_the_ignored_label_and_reports_others_out_of_range() {
    let scores = tensor(F32, &[3, 2], [0.0, 3f64.ln(), f64::NAN, 1.0, 0.0, 0.0]);
    let case = Case::new("SoftmaxCrossEntropyLoss").input(&scores).input(&tensor(I32, &[3], [1.0, 9.0, 0.0]));
    let case = case.input(&tensor(F32, &[2], [1.0, 3.0]));
    let mean = -(3.0 * 0.75f64.ln() + 0.5f64.ln()) / 4.0;
    case.clone().attr("ignore_index", 9).check(&[tensor(F32, &[], [mean])]);
    assert!(case.run(&FULL, Options::new(), 1).unwrap_err().to_string().contains("out of range"));
}

#[test]
fn more_elements_than_an_axis_has_are_refused() {
    let case = Case::new("TopK").input(&random(F32, &[4], 1)).constant(&list(&[5]));
    assert_eq!(case.run(&FULL, Options::new(), 2).unwrap_err().kind(), ErrorKind::Invalid);
}
