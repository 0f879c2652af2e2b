//! Ops whose result's shape can follow from what no stage can be given as sizes: floats, or many integers.
//!
//! Such a node is split in two. One half measures the result on the device. The other is given those sizes, and reads
//! the operands as data.

use super::{Args, Builder, dims, graph, movement, sample};
use crate::{
    DType, Result,
    ir::{Size, ValueId, attrs},
    model::Half,
    ops::{Body, Op},
};

pub(in crate::build) struct Measurer {
    /// The rules that it stands in for.
    pub(super) rules: &'static [&'static str],
    /// The positions of the operands that decide the shape.
    pub operands: &'static [usize],
    /// The axes whose sizes they decide. It fails for a node that cannot be split.
    pub axes: fn(&Builder, &Args) -> Result<Vec<usize>>,
    /// The size of each of those, as one i64. A negative one stands for operands that are wrong.
    pub(super) measure: fn(&mut Builder, &Args, &[usize]) -> Result<Vec<ValueId>>,
    pub(super) compute: fn(&mut Builder, &Args, &MeasuredAxes) -> Result<ValueId>,
}

/// Each axis, with its size.
pub(super) type MeasuredAxes = [(usize, Size)];

const MEASURERS: [&Measurer; 5] =
    [&graph::RANGE, &movement::ONE_HOT, &movement::PAD, &movement::SLICE, &sample::RESIZE];

impl Measurer {
    pub fn of(op: &Op) -> Option<&'static Measurer> {
        let Body::Rule(place) = op.body else { return None };
        let (name, _) = super::all().nth(place)?;
        MEASURERS.into_iter().find(|measurer| measurer.rules.contains(name))
    }
}

impl Builder<'_> {
    /// The result of one half of a node.
    pub(in crate::build) fn half(&mut self, mut args: Args, half: &Half) -> Result<ValueId> {
        let measurer = Measurer::of(&args.op).ok_or_else(|| error!(Internal, "its op has no halves"))?;
        args.attrs = args.op.complete_attrs(args.attrs)?;
        match half {
            Half::Measures(axes) => {
                let sizes = (measurer.measure)(self, &args, axes)?;
                let sizes = sizes.into_iter().map(|size| self.reshape(size, &[1])).collect::<Result<Vec<_>>>()?;
                self.op("Concat", &sizes, attrs! { axis: 0 })
            }
            Half::Computes(axes) => {
                let sizes = args.inputs.pop().flatten().ok_or_else(|| error!(Internal, "it was not measured"))?;
                let sizes = Vec::from_iter(axes.iter().copied().zip(dims(self.sizes(sizes)?)?));
                (measurer.compute)(self, &args, &sizes)
            }
        }
    }

    /// Element `place` of a list, with no axes.
    pub(super) fn item(&mut self, list: ValueId, place: usize) -> Result<ValueId> {
        let item = self.slice(list, 0, place, 1, 1)?;
        self.without_axes(item)
    }

    /// The float `size` as an i64, or -1 where `is_sound` does not hold. A huge one stays past every limit.
    pub(super) fn size_if(&mut self, is_sound: ValueId, size: ValueId) -> Result<ValueId> {
        let size = self.with_number("Min", size, 2f64.powi(32))?;
        let wrong = self.scalar(self.dtype(size), -1.0)?;
        let size = self.op("Where", &[is_sound, size, wrong], attrs! {})?;
        self.cast(size, DType::I64)
    }

    /// The elementwise op `name` on the integers `x` and a size.
    pub(super) fn with_size(&mut self, name: &str, x: ValueId, size: impl Into<Size>) -> Result<ValueId> {
        let size = self.size_scalar(size.into())?;
        let size = self.cast(size, self.dtype(x))?;
        self.op(name, &[x, size], attrs! {})
    }
}
