//! Pooling, on channels-last data.

use super::{Args, Builder, Rules, sizes, window::Window};
use crate::{
    Result,
    graph::{ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("average_pool", |b, args| pool(b, args, if args.flag("count_include_pad")? { "padded_mean" } else { "mean" })),
    ("global_average_pool", |b, args| global(b, args, "ReduceMean")),
    ("global_max_pool", |b, args| global(b, args, "ReduceMax")),
    ("max_pool", |b, args| pool(b, args, "max")),
];

fn pool(b: &mut Builder, args: &Args, kind: &str) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let image = b.shape(x).get(2..).unwrap_or_default();
    let window = Window::new(args, image, &sizes(args.ints("kernel_shape").unwrap_or_default())?)?;
    let (last, mut attrs) = (image.len() + 1, window.attrs());
    attrs.extend(attrs! { kind: kind, after: window.after });
    let x = b.move_axis(x, 1, last)?;
    let y = b.op("ks.Pool", &[x], attrs)?;
    Ok(vec![b.move_axis(y, last, 1)?])
}

fn global(b: &mut Builder, args: &Args, reduction: &str) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let image: Vec<usize> = (2..b.shape(x).len()).collect();
    Ok(vec![b.op(reduction, &[x], attrs! { axes: image, noop_with_empty_axes: true })?])
}
