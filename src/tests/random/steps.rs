//! The ways in which a graph grows from one of its tensors, each with its naive reference. A step gives `None` where
//! it does not apply.

use serde_json::json;

use super::{
    array::{Array, Near, indices, joint, with},
    draft::{GraphDraft, Known, MAX_NARROW_VALUE, SIZES},
};
use crate::{DType::*, tests::Dice};

type AddStep = fn(&mut GraphDraft, &mut Dice, Known) -> Option<Known>;

/// Some are listed twice or more, to come up more often.
pub const STEPS: &[AddStep] = &[
    unary,
    unary,
    binary,
    binary,
    binary,
    binary,
    choose,
    cast,
    transpose,
    transpose,
    reshape,
    reshape,
    slice,
    slice,
    mirror,
    mirror,
    expand,
    concat,
    gather,
    matmul,
    matmul,
    conv,
    pool,
    reduce,
    reduce,
    softmax,
    extremes,
    extremes,
    extremes,
    extremes,
    deep_conv,
    dense_block,
];

/// Arithmetic that would change if it were regrouped, and kernels for it to fuse into.
pub const EXTREME_STEPS: &[AddStep] =
    &[extremes, extremes, extremes, extremes, binary, transpose, concat, matmul, reduce];

/// The error that the device's `exp` and `tanh` may have.
const FUNCTION_ERROR: f64 = 1e-5;

fn some_axis(dice: &mut Dice, x: &Array) -> Option<usize> {
    (!x.shape.is_empty()).then(|| dice.below(x.shape.len()))
}

fn can_be_summed(x: &Array) -> Option<()> {
    (x.dtype.is_float() || x.dtype.size() >= 4).then_some(())
}

fn unary(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let a = &x.array;
    let (op, function, error): (_, fn(f64) -> f64, _) = match dice.below(4) {
        0 if a.dtype != U8 => ("Neg", |x| -x, 0.0),
        1 if a.dtype != U8 => ("Relu", |x| x.max(0.0), 0.0),
        2 if a.dtype.is_float() => ("Tanh", f64::tanh, FUNCTION_ERROR),
        _ => ("Abs", f64::abs, 0.0),
    };
    draft
        .node((op, json!({})), &[&x], (a.dtype, &a.shape), |at| a.at(at).map(function).plus(Near { value: 0.0, error }))
}

/// A tensor of `x`'s type that broadcasts with it, and the shape of the two.
fn beside(draft: &mut GraphDraft, dice: &mut Dice, x: &Array) -> Option<(Known, Vec<usize>)> {
    let last = &x.shape[dice.below(x.shape.len() + 1)..];
    let shape: Vec<usize> = last.iter().map(|&size| if dice.one_in(3) { 1 } else { size }).collect();
    let other = draft.partner(dice, x.dtype, &shape, |other| joint(other, &x.shape).is_some());
    joint(&x.shape, &other.array.shape).map(|shape| (other, shape))
}

fn binary(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let (other, shape) = beside(draft, dice, &x.array)?;
    let (a, b) = if dice.one_in(2) { (x, other) } else { (other, x) };
    let (op, function): (_, fn(Near, Near) -> Near) = match dice.below(4) {
        0 => ("Add", Near::plus),
        1 => ("Sub", |a, b| a.plus(b.map(|b| -b))),
        2 => ("Mul", Near::times),
        _ => ("Max", Near::max),
    };
    draft.node((op, json!({})), &[&a, &b], (a.array.dtype, &shape), |at| function(a.array.at(at), b.array.at(at)))
}

/// Two ops in a row with constants far from 1, whose result changes if they are regrouped.
fn extremes(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    (x.array.dtype == F32).then_some(())?;
    let epsilon = dice.pick(&[1e-8, 1e-12, 1e-30]);
    let huge = dice.pick(&[12_582_912.0, -1e9, 1e30, f32::MIN]);
    let hidden = if draft.has_infinities() { f32::NEG_INFINITY } else { f32::MIN };
    let pairs = [
        [("Add", dice.pick(&[-1.0, 1.0])), ("Add", epsilon)],
        [("Add", huge), ("Sub", huge)],
        [("Mul", huge), ("Mul", 2.0)],
        [("Mul", epsilon), ("Mul", epsilon.recip())],
        [("Mul", huge), ("Div", huge)],
        [("Add", hidden), ("Max", -1.0)],
    ];
    dice.pick(&pairs).into_iter().try_fold(x, |x, (op, number)| with_number(draft, x, op, number.into()))
}

fn with_number(draft: &mut GraphDraft, x: Known, op: &str, number: f64) -> Option<Known> {
    let constant = draft.given(Array::new(F32, &[], |_| Near::exactly(number)), true);
    draft.node((op, json!({})), &[&x, &constant], (F32, &x.array.shape), |at| {
        let x = x.array.at(at);
        match op {
            "Add" => x.plus(Near::exactly(number)),
            "Sub" => x.plus(Near::exactly(-number)),
            "Mul" => x.times(Near::exactly(number)),
            "Div" => x.over(number),
            _ => x.max(Near::exactly(number)),
        }
    })
}

fn choose(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let (other, shape) = beside(draft, dice, &x.array)?;
    let gap = |at: &[usize]| other.array.at(at).plus(x.array.at(at).map(|x| -x));
    let is_certain = |gap: Near| gap.error == 0.0 || gap.value.abs() > gap.error;
    let less = |at: &[usize]| Near::exactly(f64::from(gap(at).value > 0.0));
    let mask = draft.node(("Less", json!({})), &[&x, &other], (Bool, &shape), less)?;
    indices(&shape).all(|at| is_certain(gap(&at))).then_some(())?;
    let (third, shape) = beside(draft, dice, &Array { dtype: x.array.dtype, ..mask.array.clone() })?;
    let chosen = |at: &[usize]| if mask.array.at(at).value == 1.0 { &third } else { &x }.array.at(at);
    draft.node(("Where", json!({})), &[&mask, &third, &x], (x.array.dtype, &shape), chosen)
}

fn cast(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let (a, to) = (&x.array, dice.pick(&[F32, F32, F16, F16, I32, I64, I8, U8]));
    let truncates_alike = |x: &Near| x.error == 0.0 && x.value.abs() <= MAX_NARROW_VALUE;
    let is_defined = to.is_float() || !a.dtype.is_float() || to.size() >= 4 && a.cells.iter().all(truncates_alike);
    is_defined.then_some(())?;
    draft.node(("Cast", json!({ "to": to.onnx_code() })), &[&x], (to, &a.shape), |at| a.at(at))
}

fn transpose(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let a = Some(&x.array).filter(|a| a.shape.len() > 1)?;
    let mut order: Vec<usize> = (0..a.shape.len()).collect();
    (1..order.len()).for_each(|axis| order.swap(axis, dice.below(axis + 1)));
    let shape: Vec<usize> = order.iter().map(|&axis| a.shape[axis]).collect();
    draft.node(("Transpose", json!({ "perm": order })), &[&x], (a.dtype, &shape), |at| {
        let mut from = at.to_vec();
        order.iter().zip(at).for_each(|(&axis, &place)| from[axis] = place);
        a.at(&from)
    })
}

fn reshape(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let (mut shape, mut rest) = (Vec::new(), Some(x.array.cells.len()).filter(|&len| len > 0)?);
    for _ in 0..dice.below(4) {
        let size = dice.pick(&Vec::from_iter((1..=rest).filter(|size| rest % size == 0)));
        rest /= size;
        shape.push(size);
    }
    shape.insert(dice.below(shape.len() + 1), rest);
    let inferred = dice.below(shape.len() + 1);
    let sizes =
        draft.list(shape.iter().enumerate().map(|(axis, &size)| if axis == inferred { -1 } else { size as i64 }));
    let reshaped = Array { shape: shape.clone(), ..x.array.clone() };
    draft.node(("Reshape", json!({})), &[&x, &sizes], (reshaped.dtype, &shape), |at| reshaped.at(at))
}

fn slice(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let a = &x.array;
    let axis = some_axis(dice, a).filter(|&axis| a.shape[axis] > 1)?;
    let (size, step) = (a.shape[axis] as i64, dice.pick(&[1, 1, 1, 2, 3, -1, -2]));
    let skipped = dice.below(a.shape[axis].div_ceil(2)) as i64;
    let (start, end) = if step > 0 { (skipped, size - dice.below(2) as i64) } else { (size - 1 - skipped, -size - 1) };
    sliced(draft, x, axis, [start, end, step])
}

/// Elementwise ops on each side of a view that keeps every element and moves most, which fusion must not see through.
fn mirror(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let x = binary(draft, dice, x)?;
    let axis = some_axis(dice, &x.array).filter(|&axis| x.array.shape[axis] > 1)?;
    let size = x.array.shape[axis] as i64;
    let mirrored = sliced(draft, x, axis, [size - 1, -size - 1, -1])?;
    binary(draft, dice, mirrored)
}

fn sliced(draft: &mut GraphDraft, x: Known, axis: usize, [start, end, step]: [i64; 3]) -> Option<Known> {
    let (a, size) = (&x.array, x.array.shape[axis] as i64);
    let places: Vec<i64> =
        (0..size).map(|k| start + k * step).filter(|&at| at >= 0 && (step < 0 || at < end)).collect();
    let [start, end, axes, step] = [start, end, axis as i64, step].map(|value| draft.list([value]));
    let (inputs, shape) = ([&x, &start, &end, &axes, &step], with(&a.shape, axis, places.len()));
    draft.node(("Slice", json!({})), &inputs, (a.dtype, &shape), |at| a.at(&with(at, axis, places[at[axis]] as usize)))
}

fn expand(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let (a, lead) = (&x.array, vec![1; dice.below(2)]);
    let grown = |&size: &usize| if size == 1 { dice.pick(&[1, 2, 3, 4]) } else { size };
    let shape: Vec<usize> = lead.iter().chain(&a.shape).map(grown).collect();
    let sizes = draft.list(shape.iter().map(|&size| size as i64));
    draft.node(("Expand", json!({})), &[&x, &sizes], (a.dtype, &shape), |at| a.at(at))
}

fn concat(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let (a, axis) = (&x.array, some_axis(dice, &x.array)?);
    let suits = |other: &[usize]| other.len() == a.shape.len() && with(other, axis, a.shape[axis]) == a.shape;
    let mut parts = vec![x.clone()];
    for _ in 0..dice.pick(&[1, 1, 2, 5]) {
        let shape = with(&a.shape, axis, dice.pick(&[0, 1, 2, 3, 4, 4]));
        let part = draft.partner(dice, a.dtype, &shape, suits);
        parts.insert(dice.below(parts.len() + 1), part);
    }
    joined(draft, &parts, axis)
}

fn joined(draft: &mut GraphDraft, parts: &[Known], axis: usize) -> Option<Known> {
    let a = &parts[0].array;
    let sources: Vec<(&Array, usize)> =
        parts.iter().flat_map(|part| (0..part.array.shape[axis]).map(move |place| (&part.array, place))).collect();
    let shape = with(&a.shape, axis, sources.len());
    draft.node(("Concat", json!({ "axis": axis })), &Vec::from_iter(parts), (a.dtype, &shape), |at| {
        let (part, place) = sources[at[axis]];
        part.at(&with(at, axis, place))
    })
}

fn gather(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let a = &x.array;
    let axis = some_axis(dice, a).filter(|&axis| a.shape[axis] > 0)?;
    let (size, count, dtype) = (a.shape[axis], dice.pick(&SIZES), dice.pick(&[I32, I64]));
    let picks = Array::new(dtype, &[count], |_| Near::exactly(dice.below(2 * size) as f64 - size as f64));
    let picks = draft.given(picks, dice.one_in(2));
    draft.node(("Gather", json!({ "axis": axis })), &[&x, &picks], (a.dtype, &with(&a.shape, axis, count)), |at| {
        a.at(&with(at, axis, picks.array.cells[at[axis]].value.rem_euclid(size as f64) as usize))
    })
}

fn matmul(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let (a, columns) = (can_be_summed(&x.array).map(|()| &x.array)?, dice.pick(&SIZES));
    let (batch, &[_, depth]) = a.shape.split_last_chunk()?;
    let suits = |other: &[usize]| matches!(other, [own @ .., k, _] if *k == depth && joint(own, batch).is_some());
    let other = draft.partner(dice, a.dtype, &[depth, columns], suits);
    product(draft, &x, &other)
}

fn product(draft: &mut GraphDraft, x: &Known, other: &Known) -> Option<Known> {
    let (a, (batch, &[rows, depth])) = (&x.array, x.array.shape.split_last_chunk()?);
    let (own, &[_, columns]) = other.array.shape.split_last_chunk()?;
    let shape = [joint(batch, own)?, vec![rows, columns]].concat();
    let [row, column] = [shape.len() - 2, shape.len() - 1];
    draft.node(("MatMul", json!({})), &[x, other], (a.dtype, &shape), |at| {
        Near::sum((0..depth).map(|k| a.at(&with(at, column, k)).times(other.array.at(&with(at, row, k)))))
    })
}

/// A square window over the last two of four axes.
struct PoolWindow {
    size: usize,
    stride: usize,
    pad: usize,
}

impl PoolWindow {
    /// A window, and the shape of its result.
    fn over(dice: &mut Dice, x: &Array) -> Option<(PoolWindow, Vec<usize>)> {
        let size = 1 + dice.below(3);
        let (stride, pad) = (1 + dice.below(2), dice.below(size.min(2)));
        let &[batch, channels, height, width] = &x.shape[..] else { return None };
        let count = |length: usize| Some((length + 2 * pad).checked_sub(size)? / stride + 1);
        let shape = vec![batch, channels, count(height)?, count(width)?];
        (x.dtype.is_float() && !x.cells.is_empty()).then_some((PoolWindow { size, stride, pad }, shape))
    }

    fn attrs(&self) -> serde_json::Value {
        json!({ "kernel_shape": vec![self.size; 2], "strides": vec![self.stride; 2], "pads": vec![self.pad; 4] })
    }

    /// The element of a channel that one tap sees for the result at `at`, unless it is padding.
    fn tap(&self, x: &Array, at: &[usize], channel: usize, tap: &[usize]) -> Option<Near> {
        let place = |axis: usize| {
            (at[axis] * self.stride + tap[axis - 2]).checked_sub(self.pad).filter(|&place| place < x.shape[axis])
        };
        Some(x.at(&[at[0], channel, place(2)?, place(3)?]))
    }
}

fn conv(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let (a, (window, shape)) = (&x.array, PoolWindow::over(dice, &x.array)?);
    let (groups, each) = if dice.one_in(3) { (shape[1], 1 + dice.below(2)) } else { (1, dice.pick(&SIZES)) };
    let filters = draft.source(dice, a.dtype, &[groups * each, shape[1] / groups, window.size, window.size]);
    convolved(draft, [&x, &filters], &window, &with(&shape, 1, groups * each))
}

fn convolved(draft: &mut GraphDraft, [x, filters]: [&Known; 2], window: &PoolWindow, shape: &[usize]) -> Option<Known> {
    let (a, taps) = (&x.array, &filters.array.shape[1..]);
    let groups = a.shape[1] / taps[0];
    let (each, mut attrs) = (shape[1] / groups, window.attrs());
    attrs["group"] = groups.into();
    draft.node(("Conv", attrs), &[x, filters], (a.dtype, shape), |at| {
        Near::sum(indices(taps).filter_map(|tap| {
            let seen = window.tap(a, at, at[1] / each * taps[0] + tap[0], &tap[1..])?;
            Some(seen.times(filters.array.at(&[at[1], tap[0], tap[1], tap[2]])))
        }))
    })
}

/// Other steps seldom leave an image with the channels and the width that the fastest kernels ask for.
fn deep_conv(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let shape = [1 + dice.below(2), 32, 1 + dice.below(3), 6 + dice.below(6)];
    let dtype = Some(x.array.dtype).filter(|dtype| dtype.is_float())?;
    let image = draft.source(dice, dtype, &shape);
    conv(draft, dice, image)
}

/// Layers that each read earlier ones, and a concat of them all, which they can store in place.
fn dense_block(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let dtype = Some(x.array.dtype).filter(|dtype| dtype.is_float())?;
    let (shape, axis) = match dice.one_in(2) {
        true => (vec![1 + dice.below(2), 8, 1 + dice.below(2), 3 + dice.below(5)], 1),
        false => (vec![dice.pick(&[1, 2]), dice.pick(&[1, 3, 7]), 8], 2),
    };
    let (mut x, mut parts) = (draft.source(dice, dtype, &shape), Vec::new());
    for _ in 0..2 + dice.below(3) {
        let (depth, width, size) = (x.array.shape[axis], dice.pick(&[8, 8, 16, 32]), dice.pick(&[1, 3]));
        // Few weights are not 0, so that the values stay small through the layers.
        let weights = if axis == 1 { vec![width, depth, size, size] } else { vec![depth, width] };
        let terms = weights.iter().product::<usize>() / width;
        let weight = |_: &_| Near::exactly(if dice.below(terms) < 3 { dice.pick(&[-1.0, 1.0]) } else { 0.0 });
        let weights = draft.given(Array::new(dtype, &weights, weight), true);
        let window = PoolWindow { size, stride: 1, pad: size / 2 };
        x = match axis {
            1 => convolved(draft, [&x, &weights], &window, &with(&shape, 1, width))?,
            _ => product(draft, &x, &weights)?,
        };
        if dice.one_in(2) {
            x = unary(draft, dice, x)?;
        }
        if width > 8 && dice.one_in(2) {
            let half = width as i64 / 2;
            parts.push(sliced(draft, x.clone(), axis, [0, half, 1])?);
            x = sliced(draft, x, axis, [half, 2 * half, 1])?;
        }
        parts.insert(if dice.one_in(5) { 0 } else { parts.len() }, x.clone());
        if dice.one_in(2) {
            x = joined(draft, &parts, axis)?;
        }
    }
    joined(draft, &parts, axis)
}

fn pool(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let (a, (window, shape)) = (&x.array, PoolWindow::over(dice, &x.array)?);
    draft.node(("MaxPool", window.attrs()), &[&x], (a.dtype, &shape), |at| {
        indices(&[window.size; 2]).filter_map(|tap| window.tap(a, at, at[1], &tap)).reduce(Near::max).unwrap()
    })
}

fn reduce(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let (a, axis) = (&x.array, some_axis(dice, &x.array)?);
    let (axes, shape) = (draft.list([axis as i64]), with(&a.shape, axis, 1));
    let (inputs, ty) = ([&x, &axes], (a.dtype, &shape[..]));
    if a.shape[axis] > 0 && dice.one_in(2) {
        return draft.node(("ReduceMax", json!({})), &inputs, ty, |at| a.line(at, axis).reduce(Near::max).unwrap());
    }
    can_be_summed(a)?;
    draft.node(("ReduceSum", json!({})), &inputs, ty, |at| Near::sum(a.line(at, axis)))
}

fn softmax(draft: &mut GraphDraft, dice: &mut Dice, x: Known) -> Option<Known> {
    let a = &x.array;
    let axis = some_axis(dice, a).filter(|&axis| a.dtype.is_float() && a.shape[axis] <= 200)?;
    draft.node(("Softmax", json!({ "axis": axis })), &[&x], (a.dtype, &a.shape), |at| {
        let most = a.line(at, axis).reduce(Near::max).unwrap();
        let power = |x: Near| (x.value - most.value).exp();
        let value = power(a.at(at)) / a.line(at, axis).map(power).sum::<f64>();
        Near { value, error: value * (2.0 * most.error).exp_m1() + FUNCTION_ERROR }
    })
}
