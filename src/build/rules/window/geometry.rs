//! The geometry of a sliding window, which convolution and pooling share.

use crate::{
    Result,
    build::rules::{Args, sizes},
    ir::{Attrs, Size, attrs},
    size::{IntoSize, sizes_of},
};

/// One number for each spatial axis, in each field.
#[derive(Clone)]
pub(crate) struct Window {
    pub kernel: Vec<usize>,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub before: Vec<Size>,
    pub after: Vec<Size>,
    pub output: Vec<Size>,
}

impl Window {
    /// Reads `strides`, `dilations`, `pads` and, where the op has them, `auto_pad` and `ceil_mode`.
    pub fn new(args: &Args, input: &[impl IntoSize], kernel: &[usize]) -> Result<Window> {
        let (input, rank) = (sizes_of(input), input.len());
        ensure!(rank > 0 && kernel.len() == rank, Invalid, "a kernel of {kernel:?} does not fit an image of {input:?}");
        ensure!(!kernel.contains(&0), Invalid, "the kernel {kernel:?} is empty");
        let (strides, dilations) = (list(args, "strides", rank, 1)?, list(args, "dilations", rank, 1)?);
        let mut before = sizes_of(&list(args, "pads", 2 * rank, 0)?);
        let (auto_pad, rounds_up) =
            (args.text("auto_pad").unwrap_or("NOTSET"), args.flag("ceil_mode").unwrap_or(false));
        ensure!(
            auto_pad == "NOTSET" || before.iter().all(|&pad| pad == 0),
            Invalid,
            "`pads` and `auto_pad` are both set"
        );
        let mut after = before.split_off(rank);
        let mut output = Vec::new();
        for (axis, (&size, &stride)) in input.iter().zip(&strides).enumerate() {
            let span = (kernel[axis] - 1).saturating_mul(dilations[axis]).saturating_add(1);
            ensure!(span <= 1 << 30, Limit, "the window spans {span} elements");
            if auto_pad.starts_with("SAME") {
                let total = ((size.div_ceil(stride) - 1).max(0) * stride + span - size).max(0);
                before[axis] = if auto_pad == "SAME_UPPER" { total / 2 } else { total.div_ceil(2) };
                after[axis] = total - before[axis];
            }
            let padded = size + before[axis] + after[axis];
            let slack = if rounds_up && auto_pad == "NOTSET" { stride - 1 } else { 0 };
            ensure!(padded + slack >= span, Invalid, "a window of {span} does not fit a padded axis of {padded}");
            let count = (padded + slack - span) / stride + 1;
            // A window that rounding up adds must still start inside the input or its leading padding.
            output.push(count - usize::from(slack > 0 && (count - 1) * stride >= size + before[axis]));
        }
        Ok(Window { kernel: kernel.to_vec(), strides, dilations, before, after, output })
    }

    /// The part of the window that slides along one axis of `image`.
    pub fn along(&self, axis: usize, image: &[Size]) -> Window {
        fn only<T: Copy>(own: &[T], axis: usize, mut others: Vec<T>) -> Vec<T> {
            others[axis] = own[axis];
            others
        }
        let (ones, zeros) = (|| vec![1; image.len()], || vec![Size::ZERO; image.len()]);
        Window {
            kernel: only(&self.kernel, axis, ones()),
            strides: only(&self.strides, axis, ones()),
            dilations: only(&self.dilations, axis, ones()),
            before: only(&self.before, axis, zeros()),
            after: only(&self.after, axis, zeros()),
            output: only(&self.output, axis, image.to_vec()),
        }
    }

    /// Makes it the same window on an image that has another axis, of size 1, before its own.
    pub fn add_outer_axis(&mut self) {
        for ones in [&mut self.kernel, &mut self.strides, &mut self.dilations] {
            ones.insert(0, 1);
        }
        self.before.insert(0, Size::ZERO);
        self.after.insert(0, Size::ZERO);
        self.output.insert(0, Size::ONE);
    }

    /// The attributes that the sliding kernels take.
    pub fn attrs(&self) -> Attrs {
        let Window { kernel, strides, dilations, before, output, .. } = self.clone();
        attrs! { kernel: kernel, strides: strides, dilations: dilations, before: before, output: output }
    }
}

/// The attribute `name`: `len` numbers of at least `least`, which is their default.
pub(crate) fn list(args: &Args, name: &str, len: usize, least: usize) -> Result<Vec<usize>> {
    let values = args.ints(name).map_or(Ok(vec![least; len]), sizes)?;
    let fits = values.len() == len && values.iter().all(|&value| value >= least);
    ensure!(fits, Invalid, "`{name}` is {values:?}, where {len} numbers of at least {least} are needed");
    Ok(values)
}
