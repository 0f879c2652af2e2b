//! Transposed convolution, Col2Im and pooling.

use kernsmith::{
    DType::{F16, F32, F64, I32, I64},
    Tensor,
};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::harness::{Case, flat, indices, random, seeded, tensor};

/// For each axis: the size, kernel, stride, dilation, and the padding before and after.
#[derive(Debug)]
struct Axes(Vec<[usize; 6]>);

fn axes() -> impl Strategy<Value = Axes> {
    vec([5..8usize, 2..4usize, 1..4usize, 1..3usize, 0..2usize, 0..2usize], 1..4).prop_map(Axes)
}

impl Axes {
    fn each(&self, field: usize) -> Vec<usize> {
        self.0.iter().map(|axis| axis[field]).collect()
    }

    fn case(&self, op: &str) -> Case {
        let pads = [self.each(4), self.each(5)].concat();
        Case::new(op).attr("strides", self.each(2)).attr("dilations", self.each(3)).attr("pads", pads)
    }

    fn windows(&self) -> Vec<usize> {
        let count = |&[size, kernel, stride, dilation, before, after]: &[usize; 6]| {
            (size + before + after - (kernel - 1) * dilation - 1) / stride + 1
        };
        self.0.iter().map(count).collect()
    }

    /// The row-major place in `image` of a tap of a window, unless that lies outside.
    fn place(&self, image: &[usize], window: &[usize], tap: &[usize]) -> Option<usize> {
        self.0.iter().enumerate().try_fold(0, |at, (k, [_, _, stride, dilation, before, _])| {
            let place = (window[k] * stride + tap[k] * dilation).checked_sub(*before)?;
            (place < image[k]).then_some(at * image[k] + place)
        })
    }

    /// What `pool` makes of the places and values in each window of `x`.
    fn pooled(&self, x: &Tensor, pool: impl Fn(Vec<(usize, f64)>) -> f64) -> (Vec<usize>, Vec<f64>) {
        let (shape, image, values) = ([&x.shape()[..2], &self.windows()].concat(), self.each(0), x.to_f64());
        let window = |at: Vec<usize>| {
            let plane = flat(&shape[..2], &at[..2]) * image.iter().product::<usize>();
            let places = indices(&self.each(1)).filter_map(|tap| self.place(&image, &at[2..], &tap));
            pool(places.map(|place| (plane + place, values[plane + place])).collect())
        };
        let pooled = indices(&shape).map(window).collect();
        (shape, pooled)
    }

    fn check_pools(&self, x: &Tensor) {
        let case = |op: &str| self.case(op).attr("kernel_shape", self.each(1)).input(x);
        let want = |dtype, pool: &dyn Fn(Vec<(usize, f64)>) -> f64| {
            let (shape, values) = self.pooled(x, pool);
            tensor(dtype, &shape, values)
        };
        let first_max = |taps: Vec<(usize, f64)>| taps.into_iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        case("MaxPool")
            .check(&[want(x.dtype(), &|taps| first_max(taps).1), want(I64, &|taps| first_max(taps).0 as f64)]);
        let mean = want(x.dtype(), &|taps| taps.iter().map(|tap| tap.1).sum::<f64>() / taps.len() as f64);
        case("AveragePool").check(&[mean]);
        let norm = want(x.dtype(), &|taps| taps.iter().map(|tap| tap.1.abs().powi(3)).sum::<f64>().cbrt());
        case("LpPool").attr("p", 3).check(&[norm]);
    }
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn conv_transpose(
        dtype in select(vec![F32, F32, F16]),
        (groups, depth, filters) in (1..3usize, select(vec![1, 3, 8]), select(vec![1, 4])),
        axes in axes(),
    ) {
        let extra: Vec<usize> = axes.each(2).iter().map(|stride| stride - 1).collect();
        let output = axes.0.iter().map(|[size, kernel, stride, dilation, before, after]| {
            size * stride + (kernel - 1) * dilation - before - after
        });
        let shape = [vec![2, groups * filters], output.collect()].concat();
        let x = random(dtype, &[vec![2, groups * depth], axes.each(0)].concat(), 1);
        let w = random(dtype, &[vec![groups * depth, filters], axes.each(1)].concat(), 2);
        let (bias, pixels) = (random(dtype, &shape[1..2], 3), shape[2..].iter().product::<usize>());
        let (weights, biases, taps) = (w.to_f64(), bias.to_f64(), indices(&w.shape()[1..]).collect::<Vec<_>>());
        let mut sums: Vec<f64> = indices(&shape).map(|at| biases[at[1]]).collect();
        for (at, value) in indices(x.shape()).zip(x.to_f64()) {
            for (tap, weight) in taps.iter().zip(&weights[at[1] * taps.len()..]) {
                let Some(place) = axes.place(&shape[2..], &at[2..], &tap[1..]) else { continue };
                sums[((at[0] * groups + at[1] / depth) * filters + tap[0]) * pixels + place] += value * weight;
            }
        }
        let case = axes.case("ConvTranspose").input(&x).constant(&w).constant(&bias).attr("group", groups);
        case.attr("output_padding", extra).check(&[tensor(dtype, &shape, sums)]);
    }

    #[test]
    fn col2im(dtype in select(vec![F32, I32, I64]), axes in axes()) {
        let (image, kernel, windows) = (axes.each(0), axes.each(1), axes.windows());
        let x = random(dtype, &[2, kernel.iter().product(), windows.iter().product()], 1);
        let (pixels, rank) = (image.iter().product::<usize>(), image.len());
        let mut sums = vec![0.0; 2 * pixels];
        for (at, value) in indices(&[&[2], &kernel[..], &windows].concat()).zip(x.to_f64()) {
            if let Some(place) = axes.place(&image, &at[rank + 1..], &at[1..=rank]) {
                sums[at[0] * pixels + place] += value;
            }
        }
        let list = |sizes: &[usize]| tensor(I64, &[rank], sizes.iter().map(|&size| size as f64));
        let case = axes.case("Col2Im").input(&x).constant(&list(&image)).constant(&list(&kernel));
        case.check(&[tensor(dtype, &[&[2, 1], &image[..]].concat(), sums)]);
    }
}

proptest! {
    #![proptest_config(seeded(2))]

    #[test]
    fn pools(dtype in select(vec![F32, F16, F64]), channels in 3..5usize, axes in axes()) {
        axes.check_pools(&random(dtype, &[vec![2, channels], axes.each(0)].concat(), 1));
    }
}

#[test]
fn large_windows_are_pooled_by_axis() {
    Axes(vec![[20, 20, 1, 1, 0, 0], [30, 9, 4, 2, 3, 1]]).check_pools(&random(F32, &[1, 2, 20, 30], 1));
}

#[test]
fn norms_do_not_overflow() {
    let (x, want) = (tensor(F32, &[1, 2, 2], [3e30, -4e30, 0.0, 0.0]), [tensor(F32, &[1, 2, 1], [5e30, 0.0])]);
    Case::new("GlobalLpPool").input(&x).check(&want);
    Case::new("LpPool").input(&x).attr("kernel_shape", [2]).check(&want);
}

#[test]
fn unpooling_keeps_the_last_of_equal_indices() {
    let case = Case::new("MaxUnpool").input(&tensor(F16, &[1, 1, 3], [5.0, 6.0, 7.0])).attr("kernel_shape", [2]);
    let case = case.input(&tensor(I64, &[1, 1, 3], [1.0, 1.0, 3.0]));
    case.check(&[tensor(F16, &[1, 1, 4], [0.0, 6.0, 0.0, 7.0])]);
}
