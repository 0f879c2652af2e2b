//! Results whose length along one axis is counted on the device.
//!
//! While a node is built, such a result has the shape of its capacity. It is cut to its count when the node ends.

use super::{Args, Builder, blocked::Cause};
use crate::{
    DType, Result, TensorType,
    ir::{ValueId, ValueType},
    model::ModelNode,
};

/// Only the first `count` places of `value` along `axis` are filled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Count {
    pub value: ValueId,
    pub axis: usize,
    pub count: ValueId,
}

impl Builder<'_> {
    /// Says that `value`, if the node returns it, is to be cut to `count` along `axis`.
    pub fn count(&mut self, value: ValueId, axis: usize, count: ValueId) {
        self.counts.push(Count { value, axis, count });
    }

    /// How `value` is counted, if it is.
    pub fn count_of(&self, value: ValueId) -> Option<Count> {
        self.counts.iter().rfind(|count| count.value == value).copied()
    }

    /// The results of an op with kernels that has counted outputs, followed by the counts.
    pub(super) fn counting_op(&mut self, args: Args) -> Result<Vec<ValueId>> {
        let op = args.op.clone();
        let (wanted, given) = (args.outputs, op.results().len());
        let types = op.output_types(self.bind(&op, &args.attrs, &args.inputs)?)?;
        for (ty, declared) in types.iter().zip(op.outputs()).skip(given) {
            let is_count = ty.numel() == 1 && !ty.dtype().is_float() && ty.dtype() != DType::Bool;
            ensure!(is_count, Template, "the count `{}` is {ty}, and not one integer", declared.name);
        }
        ensure!(wanted <= given, Unsupported, "it has {wanted} outputs, and the op gives {given}");
        if types[..given].iter().all(ValueType::is_empty) {
            return types.iter().map(|ty| self.filled(ty.dtype(), ty.dims(), 0.0)).collect();
        }
        let scope = self.scope_of(&args)?;
        let outputs = self.push(args, types);
        for (declared, &value) in op.outputs().iter().zip(&outputs) {
            let Some(counted) = &declared.counted else { continue };
            let axis = super::rules::axis(counted.axis.integer(&scope)?, self.rank(value));
            self.count(value, axis.map_err(|error| op.error(error.message()))?, outputs[counted.by]);
        }
        Ok(outputs)
    }

    /// Cuts each of a node's outputs that is counted, but for those whose counts it names.
    pub(super) fn settle_counts(&mut self, call: &ModelNode, outputs: &mut [ValueId]) -> Result<()> {
        let named = outputs.iter().zip(&call.outputs);
        let counts = Vec::from_iter(named.map(|(&id, name)| self.count_of(id).filter(|_| !name.is_empty())));
        self.counts.clear();
        for (position, (output, counted)) in outputs.iter_mut().zip(&counts).enumerate() {
            match (call.counts.get(position).and_then(Option::as_ref), counted) {
                (None, None) => {}
                (Some(named), Some(counted)) => {
                    let is_along = named.axis.is_none_or(|axis| axis == counted.axis);
                    ensure!(is_along, Unsupported, "the axis that it counts along changes from run to run");
                    let count = self.without_axes(counted.count)?;
                    let count = self.cast(count, DType::I32)?;
                    self.define(&named.name, count);
                }
                // On these shapes the host has found the length.
                (Some(named), None) => {
                    let length = named.axis.and_then(|axis| self.dims(*output).get(axis).copied()).unwrap_or_default();
                    let count = self.size_tensor(&TensorType::new(DType::I32, [])?, vec![length])?;
                    self.define(&named.name, count);
                }
                (None, Some(counted)) if self.is_constant(counted.count) => *output = self.cut(*counted)?,
                (None, Some(_)) => {
                    let axes = counts.iter().map(|count| Some(count.as_ref()?.axis)).collect();
                    let error = error!(Unsupported, "the shape of its result depends on the data");
                    return Err(error.with_source(Cause::Counts { axes, depth: self.depth }));
                }
            }
        }
        Ok(())
    }

    /// The part of a value that is filled.
    pub fn cut(&mut self, Count { value, axis, count }: Count) -> Result<ValueId> {
        let count = match self.listed_sizes(count) {
            Some(_) => self.sizes(count)?[0],
            None => (self.single(count)?.int() as i64).into(),
        };
        let capacity = self.dims(value)[axis];
        ensure!(count >= 0 && count <= capacity, Data, "it counted {count}, and has room for 0 to {capacity}");
        self.slice(value, axis, 0, count, 1)
    }
}
