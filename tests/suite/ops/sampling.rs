//! Resizing, and sampling along grids, in regions and for deformable convolution.

use kernsmith::{
    DType::{F16, F32, F64, I64, U8},
    Options, Tensor,
};
use proptest::{prelude::*, sample::select};

use crate::harness::{Case, FULL, flat, indices, random, seeded, tensor};

/// The weight of a pixel at `distance` from a position.
fn weight(mode: &str, distance: f64) -> f64 {
    match (mode, distance.abs()) {
        ("nearest", _) => f64::from((-0.5..0.5).contains(&distance)),
        ("cubic", d) if d < 1.0 => 1.25 * d.powi(3) - 2.25 * d * d + 1.0,
        ("cubic", d) if d < 2.0 => -0.75 * d.powi(3) + 3.75 * d * d - 6.0 * d + 3.0,
        (_, d) => (1.0 - d).max(0.0),
    }
}

/// The plane `[image, channel]` of `x` at a row and column. `pixel` says which pixel stands for a place on an axis.
fn sample(x: &Tensor, plane: [usize; 2], at: [f64; 2], mode: &str, pixel: impl Fn(i64, i64) -> i64) -> f64 {
    let (values, shape) = (x.to_f64(), x.shape());
    let term = |near: Vec<usize>| {
        let (mut index, mut factor) = (plane.to_vec(), 1.0);
        for k in 0..2 {
            let place = at[k].floor() as i64 + near[k] as i64 - 1;
            index.push(usize::try_from(pixel(place, shape[k + 2] as i64)).ok().filter(|&place| place < shape[k + 2])?);
            factor *= weight(mode, place as f64 - at[k]);
        }
        Some(factor * values[flat(shape, &index)])
    };
    indices(&[4, 4]).filter_map(term).sum()
}

proptest! {
    #![proptest_config(seeded(5))]

    #[test]
    fn resize(
        dtype in select(vec![F32, F16, F64]),
        (mode, antialias) in select(vec![("nearest", 0), ("linear", 0), ("linear", 1), ("cubic", 0), ("cubic", 1)]),
        align_corners: bool,
        (own, wanted) in ([2..12usize, 2..12], [2..12usize, 2..12]),
        depth in select(vec![1, 4]),
    ) {
        let (x, shape) = (random(dtype, &[2, own[0], own[1], depth], 1), [2, wanted[0], wanted[1], depth]);
        let taps = |k: usize, place: usize| {
            let (size, output, place) = (own[k] as f64, wanted[k] as f64, place as f64);
            let at = match align_corners {
                true => place * (size - 1.0) / (output - 1.0),
                false => (place + 0.5) * size / output - 0.5,
            };
            let squeeze = if antialias == 1 { (output / size).min(1.0) } else { 1.0 };
            let mut taps = vec![0.0; own[k]];
            for source in -20..32i32 {
                taps[(source.max(0) as usize).min(own[k] - 1)] += weight(mode, (f64::from(source) - at) * squeeze);
            }
            let total: f64 = taps.iter().sum();
            taps.into_iter().map(|tap| tap / total).collect::<Vec<_>>()
        };
        let values = x.to_f64();
        let want = indices(&shape).map(|at| {
            let (rows, columns) = (taps(0, at[1]), taps(1, at[2]));
            let value = |from: &[usize]| values[flat(x.shape(), &[at[0], from[0], from[1], at[3]])];
            indices(&own).map(|from| rows[from[0]] * columns[from[1]] * value(&from)).sum()
        });
        let case = Case::new("Resize").input(&x).skip().skip().constant(&tensor(I64, &[2], wanted.map(|n| n as f64)));
        let case = case.attr("axes", [1, 2]).attr("mode", mode).attr("antialias", antialias);
        let mapping = if align_corners { "align_corners" } else { "half_pixel" };
        case.attr("coordinate_transformation_mode", mapping).check(&[tensor(dtype, &shape, want)]);
    }

    #[test]
    fn grid_sample(
        mode in select(vec!["nearest", "linear", "cubic"]),
        padding in select(vec!["zeros", "border", "reflection"]),
        align_corners: bool,
    ) {
        let (x, shape) = (random(F32, &[2, 3, 4, 5], 1), [2, 3, 3, 7]);
        let grid = tensor(F32, &[2, 3, 7, 2], random(F32, &[84], 2).to_f64().into_iter().map(|value| 2.5 * value));
        let (points, gap) = (grid.to_f64(), i64::from(!align_corners));
        let pixel = |mut place: i64, size: i64| {
            while padding == "reflection" && !(0..size).contains(&place) {
                place = if place < 0 { -place - gap } else { 2 * size - 2 + gap - place };
            }
            if padding == "border" { place.clamp(0, size - 1) } else { place }
        };
        let want = indices(&shape).map(|at| {
            let position = [0, 1].map(|k| {
                let share = (points[flat(grid.shape(), &[at[0], at[2], at[3], 1 - k])] + 1.0) / 2.0;
                share * (x.shape()[k + 2] as i64 - 1 + gap) as f64 - gap as f64 / 2.0
            });
            sample(&x, [at[0], at[1]], position, mode, pixel)
        });
        let case = Case::new("GridSample").input(&x).input(&grid).attr("mode", mode).attr("padding_mode", padding);
        case.attr("align_corners", i32::from(align_corners)).check(&[tensor(F32, &shape, want)]);
    }
}

#[test]
fn resized_integers_round_and_saturate() {
    let case = Case::new("Resize").input(&tensor(U8, &[4], [0.0, 0.0, 255.0, 255.0])).skip();
    let case = case.constant(&tensor(F32, &[1], [2.0])).attr("mode", "cubic");
    case.check(&[tensor(U8, &[8], [0.0, 0.0, 0.0, 58.0, 197.0, 255.0, 255.0, 255.0])]);
}

#[test]
fn a_scale_of_a_third_picks_every_third() {
    let case = Case::new("Resize").input(&tensor(I64, &[9], (0..9).map(f64::from))).skip();
    let case = case.constant(&tensor(F32, &[1], [1.0 / 3.0])).attr("nearest_mode", "floor");
    case.attr("coordinate_transformation_mode", "asymmetric").check(&[tensor(I64, &[3], [0.0, 3.0, 6.0])]);
}

#[test]
fn an_affine_grid_holds_the_moved_centres() {
    let case = Case::new("AffineGrid").input(&tensor(F32, &[1, 2, 3], [2.0, 1.0, 0.25, 0.0, -1.0, 3.0]));
    let want = tensor(F32, &[1, 2, 2, 2], [-1.25, 3.5, 0.75, 3.5, -0.25, 2.5, 1.75, 2.5]);
    case.constant(&tensor(I64, &[4], [1.0, 1.0, 2.0, 2.0])).check(&[want]);
}

#[test]
fn regions() {
    let (x, boxes) = (random(F32, &[2, 3, 6, 7], 1), [1.0, 0.5, 11.0, 9.0, 3.0, 2.0, 6.5, 12.0]);
    let want = indices(&[2, 3, 2, 2]).map(|at| {
        let corner = |k: usize| boxes[at[0] * 4 + k] * 0.5 - 0.5;
        let bin = [1, 0].map(|k| (corner(k + 2) - corner(k)) / 2.0);
        let counts = bin.map(|size: f64| size.ceil() as usize);
        let value = |step: Vec<usize>| {
            let share = |k: usize| at[k + 2] as f64 + (step[k] as f64 + 0.5) / counts[k] as f64;
            let position = [0, 1].map(|k| corner(1 - k) + share(k) * bin[k]);
            sample(&x, [1 - at[0], at[1]], position, "linear", |place, size| place.clamp(0, size - 1))
        };
        indices(&counts).map(value).sum::<f64>() / (counts[0] * counts[1]) as f64
    });
    let case = Case::new("RoiAlign").input(&x).input(&tensor(F32, &[2, 4], boxes)).attr("spatial_scale", 0.5);
    let case = case.attr("output_height", 2).attr("output_width", 2);
    case.clone().input(&tensor(I64, &[2], [1.0, 0.0])).check(&[tensor(F32, &[2, 3, 2, 2], want)]);
    let error = case.input(&tensor(I64, &[2], [2.0, 0.0])).run(&FULL, Options::new(), 1).unwrap_err();
    assert!(error.to_string().contains("a batch index is out of range"), "{error}");

    let case = Case::new("MaxRoiPool").input(&tensor(F32, &[2, 1, 3, 4], (0..24).map(f64::from)));
    let case = case.input(&tensor(F32, &[1, 5], [1.0, 0.5, 0.0, 6.0, 1.4])).attr("pooled_shape", [1, 3]);
    case.check(&[tensor(F32, &[1, 1, 1, 3], [18.0, 19.0, 0.0])]);
}

#[test]
fn deform_conv() {
    for (channels, groups, sets) in [(6, 2, 3), (8, 1, 2)] {
        let (x, w) = (random(F32, &[2, channels, 4, 5], 1), random(F32, &[4, channels / groups, 2, 2], 2));
        let (offsets, mask) = (random(F32, &[2, sets * 8, 4, 2], 3), random(F32, &[2, sets * 4, 4, 2], 4));
        let (weights, moves, gains) = (w.to_f64(), offsets.to_f64(), mask.to_f64());
        let want = indices(&[2, 4, 4, 2]).map(|at| {
            let term = |tap: Vec<usize>| {
                let channel = at[1] / (4 / groups) * (channels / groups) + tap[0];
                let moved = channel / (channels / sets) * 4 + tap[1] * 2 + tap[2];
                let offset = |k: usize| moves[flat(offsets.shape(), &[at[0], 2 * moved + k, at[2], at[3]])];
                let position = [(at[2] + tap[1]) as f64 - 1.0 + offset(0), (2 * at[3] + tap[2]) as f64 + offset(1)];
                sample(&x, [at[0], channel], position, "linear", |place, _| place)
                    * gains[flat(mask.shape(), &[at[0], moved, at[2], at[3]])]
                    * weights[flat(w.shape(), &[&at[1..2], &tap].concat())]
            };
            indices(&w.shape()[1..]).map(term).sum()
        });
        let case = Case::new("DeformConv").input(&x).constant(&w).input(&offsets).skip().input(&mask);
        let case = case.attr("group", groups).attr("offset_group", sets).attr("pads", [1, 0, 0, 0]);
        case.attr("strides", [1, 2]).check(&[tensor(F32, &[2, 4, 4, 2], want)]);
    }
}
