//! The few elementwise ops that one expression does not describe.

use super::{Args, Builder, Rules};
use crate::{
    DType, Result,
    ir::{ValueId, attrs},
};

pub(super) const RULES: Rules = &[("bit_cast", bit_cast), ("mean", mean)];

fn bit_cast(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let (from, to) = (b.dtype(x), DType::from_onnx(args.int("to")?)?);
    ensure!(from.size() == to.size(), Invalid, "{from} and {to} differ in width");
    Ok(vec![if from == to { x } else { b.op("ks.BitCast", &[x], attrs! { from: from, to: to })? }])
}

fn mean(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let terms = args.given().into_iter().map(|x| b.widen(x)).collect::<Result<Vec<_>>>()?;
    let sum = b.op("Sum", &terms, attrs! {})?;
    let mean = b.with_number("Div", sum, terms.len() as f64)?;
    Ok(vec![b.store_as(mean, b.dtype(args.input(0)?))?])
}

impl Builder<'_> {
    /// `x` in the type that kernels compute it in, so that steps on it do not round or overflow in memory.
    pub fn widen(&mut self, x: ValueId) -> Result<ValueId> {
        self.store_as(x, computed_as(self.dtype(x)))
    }

    /// The elementwise op `name` on `x` and a number of its type.
    pub fn with_number(&mut self, name: &str, x: ValueId, number: f64) -> Result<ValueId> {
        let number = self.scalar(self.dtype(x), number)?;
        self.op(name, &[x, number], attrs! {})
    }

    /// The quotient of integers, as floats of `dtype`.
    pub fn quotient(&mut self, dividend: ValueId, divisor: ValueId, dtype: DType) -> Result<ValueId> {
        let operands = [self.cast(dividend, dtype)?, self.cast(divisor, dtype)?];
        self.op("Div", &operands, attrs! {})
    }
}

/// The type in which kernels compute on `dtype`.
pub(super) fn computed_as(dtype: DType) -> DType {
    match dtype {
        _ if dtype.size() >= 4 || dtype == DType::Bool => dtype,
        _ if dtype.is_float() => DType::F32,
        _ if dtype.is_signed() => DType::I32,
        _ => DType::U32,
    }
}
