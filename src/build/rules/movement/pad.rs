//! Padding and cropping.

use crate::{
    Result,
    build::rules::{Args, Builder, Rules, axes, dims, numel},
    build::{fold::MAX_LEN, views::undo},
    ir::{Size, ValueId, attrs},
    size::{IntoSize, are_same},
};

pub(super) const RULES: Rules = &[("center_crop_pad", center_crop_pad), ("pad", pad)];

fn pad(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let rank = b.rank(x);
    let pads = args.sizes_or_input(b, "pads", 1)?.ok_or_else(|| error!(Invalid, "`pads` is missing"))?;
    let padded = padded_axes(b, args)?;
    ensure!(pads.len() == 2 * padded.len(), Invalid, "the pads {pads:?} do not fit {} axes", padded.len());
    ensure!(pads.iter().all(|&pad| pad >= i32::MIN && pad <= 1u32 << 31), Limit, "the pads {pads:?} are past 2^31");
    let mut margins = vec![[Size::ZERO; 2]; rank];
    padded.iter().enumerate().for_each(|(k, &axis)| margins[axis] = [pads[k], pads[k + padded.len()]]);
    let value = padding_value(b, args)?;
    Ok(vec![b.pad(x, &margins, args.text("mode")?, value)?])
}

pub(super) fn padded_axes(b: &Builder, args: &Args) -> Result<Vec<usize>> {
    let rank = b.rank(args.input(0)?);
    args.optional(3).map_or(Ok((0..rank).collect()), |given| axes(&b.ints(given)?, rank))
}

pub(super) fn padding_value(b: &mut Builder, args: &Args) -> Result<ValueId> {
    match (args.optional(2).filter(|&value| b.numel(value) > 0), args.float("value").ok()) {
        (Some(_), Some(_)) => bail!(Invalid, "the value is both an attribute and an input"),
        (Some(value), None) => b.without_axes(value),
        (None, value) => b.scalar(b.dtype(args.input(0)?), value.unwrap_or(0.0)),
    }
}

fn center_crop_pad(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, wanted) = (args.input(0)?, dims(b.sizes(args.input(1)?)?)?);
    let rank = b.rank(x);
    let changed = args.ints("axes").map_or(Ok((0..rank).collect()), |given| axes(given, rank))?;
    ensure!(changed.len() == wanted.len(), Invalid, "the shape {wanted:?} does not fit {} axes", changed.len());
    let mut margins = vec![[Size::ZERO; 2]; rank];
    for (axis, size) in changed.into_iter().zip(wanted) {
        let growth = size - b.dims(x)[axis];
        let before = if growth < 0 { -(-growth / 2) } else { growth / 2 };
        margins[axis] = [before, growth - before];
    }
    let zero = b.scalar(b.dtype(x), 0.0)?;
    Ok(vec![b.pad(x, &margins, "constant", zero)?])
}

impl Builder<'_> {
    /// `x` with a margin before and after each axis, filled as `mode` says. Negative margins crop, and do so first.
    pub(crate) fn pad(
        &mut self,
        mut x: ValueId,
        margins: &[[impl IntoSize; 2]],
        mode: &str,
        value: ValueId,
    ) -> Result<ValueId> {
        let (own, margins) = (self.dims(x).to_vec(), Vec::from_iter(margins.iter().map(|pair| pair.map(Into::into))));
        let shape = dims(own.iter().zip(&margins).map(|(&size, &[start, end])| size + start + end).collect())?;
        for (axis, (&size, margin)) in own.iter().zip(&margins).enumerate() {
            let [start, end] = margin.map(|margin: Size| (-margin).max(0));
            x = self.slice(x, axis, start, (size - start - end).max(0), 1)?;
        }
        if self.numel(x) == 0 {
            ensure!(mode == "constant" || numel(&shape) == 0, Invalid, "nothing is left to pad in the mode {mode:?}");
            return self.broadcast(value, &shape);
        }
        if are_same(self.dims(x), &shape) {
            return Ok(x);
        }
        let margins: Vec<[Size; 2]> = margins.iter().map(|pair| pair.map(|margin| margin.max(0))).collect();
        let is_known = self.is_known(x) && self.is_known(value) && !numel(&shape).is_symbolic();
        if is_known && (mode == "constant" || numel(&shape) <= MAX_LEN) {
            for (axis, pair) in margins.iter().enumerate() {
                x = self.pad_axis(x, axis, pair.map(|margin| margin.fixed() as usize), mode, value)?;
            }
            return Ok(x);
        }
        let order = self.memory_order(x);
        let side = |side: usize| order.iter().map(|&axis| margins[axis][side]).collect::<Vec<_>>();
        let x = self.transpose(x, &order)?;
        let y = self.op("ks.Pad", &[x, value], attrs! { before: side(0), after: side(1), mode: mode })?;
        self.transpose(y, &undo(&order))
    }

    /// Pads by concatenating and gathering, which fold on constants.
    fn pad_axis(&mut self, x: ValueId, axis: usize, pair: [usize; 2], mode: &str, value: ValueId) -> Result<ValueId> {
        let mut shape = self.fixed_shape(x).to_vec();
        let size = shape[axis] as i64;
        let mut margin = |first: i64, count: usize| {
            shape[axis] = count;
            if mode == "constant" || count == 0 {
                return self.broadcast(value, &shape);
            }
            let period = (2 * size - 2).max(1);
            let sources = self.list((first..first + count as i64).map(|place| match mode {
                "edge" => place.clamp(0, size - 1),
                "wrap" => place.rem_euclid(size),
                _ => place.rem_euclid(period).min(period - place.rem_euclid(period)),
            }))?;
            self.op("Gather", &[x, sources], attrs! { axis: axis })
        };
        let parts = [margin(-(pair[0] as i64), pair[0])?, x, margin(size, pair[1])?];
        self.op("Concat", &parts, attrs! { axis: axis })
    }
}
