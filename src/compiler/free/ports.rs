//! Describes a free function's ports in terms of its named dimensions.

use super::{FreeDim, Tracer, dims::Shapes, samples::Point};
use crate::{
    Result,
    module::{DeclaredPort, FreeFunction, NamedDim, SizeExpr, SizeId, SizeTable, SizedPort, Symbol, Variant},
    size::{Size, Trace},
};

impl Tracer<'_> {
    /// The function of these variants, each beside its example.
    pub(super) fn declare(&self, variants: Vec<(Point, Variant)>) -> Result<FreeFunction> {
        let Some((point, general)) = variants.iter().rev().max_by_key(|(_, variant)| variant.symbols.len()) else {
            bail!(Invalid, "the free dimensions have no values")
        };
        let mut sizes = SizeTable::default();
        let (dims, shapes) = (self.named_dims(), self.open_shapes(point, &mut sizes)?);

        let mut inputs = Vec::new();
        for SizedPort { name, dtype, shape } in general.schedule.inputs.iter().map(|input| &input.port) {
            let shape = match shapes.get(name) {
                Some(shape) => shape.iter().copied().map(Some).collect(),
                None => shape.iter().map(|&size| import(size, general, &self.free.dims, &mut sizes)).collect(),
            };
            inputs.push(DeclaredPort { name: name.clone(), dtype: *dtype, shape: Some(shape) });
        }
        let mut outputs = Vec::new();
        for SizedPort { name, dtype, shape } in general.schedule.outputs.iter().map(|output| &output.port) {
            let shape = shape.iter().map(|&size| import(size, general, &self.free.dims, &mut sizes)).collect();
            outputs.push(DeclaredPort { name: name.clone(), dtype: *dtype, shape: Some(shape) });
        }
        for (point, variant) in &variants {
            keep_agreeing(&mut outputs, &sizes, point, variant);
        }
        let variants = variants.into_iter().map(|(_, variant)| variant).collect();
        Ok(FreeFunction {
            name: self.name.to_owned(),
            dims,
            sizes,
            inputs,
            outputs,
            variants,
            ..FreeFunction::default()
        })
    }

    pub fn named_dims(&self) -> Vec<NamedDim> {
        let named = |FreeDim { label, range, .. }: &FreeDim| NamedDim {
            name: label.clone(),
            range: *range.start() as i64..=*range.end() as i64,
        };
        self.free.dims.iter().map(named).collect()
    }

    /// The shapes that the dimensions decide, as sizes in `table`. They are valid at `point`.
    pub fn open_shapes(&self, point: &[usize], table: &mut SizeTable) -> Result<Shapes<SizeId>> {
        let (trace, mut symbols) = (Trace::begin(), Vec::new());
        for (NamedDim { name, range }, &example) in self.named_dims().into_iter().zip(point) {
            let (min, max) = range.into_inner();
            symbols.push(trace.symbol(Symbol { name, min, max, example: example as i64 }, 1));
        }
        let mut export = |shape: Vec<Size>| shape.into_iter().map(|size| size.export(table)).collect();
        Ok(self.free.shapes(&symbols)?.into_iter().map(|(name, shape)| (name, export(shape))).collect())
    }
}

/// A size of `variant`, in a table whose symbols are `dims`.
fn import(size: SizeId, variant: &Variant, dims: &[FreeDim], table: &mut SizeTable) -> Option<SizeId> {
    let mut both = |a: SizeId, b: SizeId| import(a, variant, dims, table).zip(import(b, variant, dims, table));
    let expr = match variant.sizes.get(size)? {
        SizeExpr::Symbol(place) => {
            let name = &variant.symbols[place as usize].name;
            SizeExpr::Symbol(dims.iter().position(|dim| dim.label == *name)? as u32)
        }
        SizeExpr::Add(a, b) => both(a, b).map(|(a, b)| SizeExpr::Add(a, b))?,
        SizeExpr::Mul(a, b) => both(a, b).map(|(a, b)| SizeExpr::Mul(a, b))?,
        SizeExpr::Div(a, b) => both(a, b).map(|(a, b)| SizeExpr::Div(a, b))?,
        constant @ SizeExpr::Constant(_) => constant,
    };
    Some(table.intern(expr))
}

/// Forgets each axis of `outputs` that is not as `variant` has it at its example, `point`.
pub(super) fn keep_agreeing(outputs: &mut [DeclaredPort], sizes: &SizeTable, point: &[usize], variant: &Variant) {
    let declared = sizes.evaluate(&Vec::from_iter(point.iter().map(|&value| value as i64)));
    let example = variant.example();
    for (output, own) in outputs.iter_mut().zip(&variant.schedule.outputs) {
        output.shape.take_if(|shape| shape.len() != own.port.shape.len());
        for (axis, &size) in output.shape.iter_mut().flatten().zip(&own.port.shape) {
            axis.take_if(|axis| declared.get(*axis) != example.get(size));
        }
    }
}
