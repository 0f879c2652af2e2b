//! What an entry's expressions see of a graph's values.

use super::{Attr, Attrs, Graph, Operation, ValueId};
use crate::{
    Result,
    expr::{Scope, Value},
    ops::{Choice, Op, describe_tensor},
    size::Size,
};

/// The most elements of a `constant` input that expressions are shown.
const MAX_VALUES: usize = 1 << 12;

impl Graph {
    pub fn describe(&self, name: &str, id: ValueId) -> Value {
        describe_tensor(name, &self[id].ty, &self.access(id).view, None)
    }

    /// The op's name, its attributes and its inputs, if they meet its requirements.
    pub fn bind(&self, op: &Op, attrs: &Attrs, inputs: &[Option<ValueId>]) -> Result<Scope> {
        let mut operands = Vec::new();
        for (position, input) in inputs.iter().enumerate() {
            let name = op.operand_name(position);
            operands.push(match *input {
                None => Value::None,
                Some(id) if op.needs_value_of(position) => {
                    ensure!(self.fixed_len(id) <= MAX_VALUES, Limit, "`{name}` has over {MAX_VALUES} values");
                    let values = Attr::Tensor(self.known(id)?).to_value();
                    describe_tensor(&name, &self[id].ty, &self.access(id).view, Some(values))
                }
                Some(id) => self.describe(&name, id),
            });
        }
        op.bind(attrs, operands)
    }

    /// As [`bind`](Self::bind), with the op's sizes.
    pub fn scope(&self, op: &Op, attrs: &Attrs, inputs: &[Option<ValueId>]) -> Result<Scope> {
        let mut scope = self.bind(op, attrs, inputs)?;
        scope.define(&op.sizes)?;
        Ok(scope)
    }

    /// As [`scope`](Self::scope), with the target and the tuning values.
    pub fn kernel_scope(&self, operation: &Operation, choice: &Choice, target: &Value) -> Result<Scope> {
        let mut scope = self.scope(&operation.op, &operation.attrs, &operation.inputs)?;
        operation.op.enter_kernels(&mut scope, target)?;
        choice.kernel.define_chosen(&choice.values, &mut scope)?;
        Ok(scope)
    }

    /// The arithmetic that an operation does, or 0 if its entry does not say.
    pub fn flops(&self, Operation { op, attrs, inputs, outputs, .. }: &Operation) -> Result<Size> {
        let Some(flops) = op.kernel_op().and_then(|body| body.flops.as_ref()) else { return Ok(Size::ZERO) };
        let mut scope = self.scope(op, attrs, inputs)?;
        for (declared, &id) in op.outputs().iter().zip(outputs) {
            scope.push(declared.name.clone(), self.describe(&declared.name, id));
        }
        flops.size(&scope)
    }
}
