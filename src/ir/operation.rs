//! One use of an op in a graph.

use std::sync::Arc;

use super::{Attrs, Label, ValueId};
use crate::{
    Result,
    ops::{Choice, Op, Ops},
};

#[derive(Clone, Debug)]
pub(crate) struct Operation {
    pub label: Label,
    pub op: Arc<Op>,
    pub attrs: Attrs,
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<ValueId>,
    pub selection: Option<Selection>,
}

/// The kernel that runs an operation.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub choice: Choice,
    /// A value for each scratch tensor that the kernel declares.
    pub scratch: Vec<ValueId>,
}

impl Operation {
    /// It has no outputs until it is added to a graph.
    pub fn new(label: Label, op: Arc<Op>, attrs: Attrs, inputs: Vec<Option<ValueId>>) -> Operation {
        Operation { label, op, attrs, inputs, outputs: Vec::new(), selection: None }
    }

    pub fn copy(ops: &Ops, label: Label, from: ValueId, to: ValueId) -> Result<Operation> {
        let op = ops.find("Copy")?.clone();
        let attrs = op.complete_attrs(Attrs::new())?;
        Ok(Operation { outputs: vec![to], ..Operation::new(label, op, attrs, vec![Some(from)]) })
    }

    /// The `Copy` in which this elementwise operation runs, if it fuses into nothing else. What it computes takes the
    /// place of that copy's load.
    pub fn as_copy_of_result(&self, ops: &Ops) -> Result<Operation> {
        let copy = Operation::copy(ops, self.label.clone(), self.outputs[0], self.outputs[0])?;
        Ok(Operation { selection: self.selection.clone(), ..copy })
    }

    pub fn given_inputs(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.inputs.iter().flatten().copied()
    }

    /// Each output that updates an input, beside that input.
    pub fn updates(&self) -> impl Iterator<Item = (ValueId, ValueId)> + '_ {
        let outputs = self.outputs.iter().zip(self.op.outputs());
        outputs.filter_map(|(&output, declared)| Some((output, (*self.inputs.get(declared.updates?)?)?)))
    }

    /// Its given inputs, and then its outputs.
    pub fn operands(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.given_inputs().chain(self.outputs.iter().copied())
    }
}
