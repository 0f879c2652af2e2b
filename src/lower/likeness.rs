//! Finds dispatches that are the same but for the tensors that they work on, as in equal layers.

use std::hash::{Hash, Hasher};

use super::{Lowered, Node, Operand, Pushed};
use crate::{
    fuse::{Kind, Term},
    graph::{Access, ValueId},
    tensor::Scalar,
};

/// All that a dispatch's shader depends on.
pub(crate) struct Likeness {
    /// Equal keys give equal shaders, with each of one's `values` in place of the other's.
    pub key: Vec<u8>,
    /// In the order of their first use. The key has only their places here.
    pub values: Vec<ValueId>,
}

impl Likeness {
    pub fn of(Lowered { node, step, .. }: &Lowered) -> Likeness {
        let mut this = Likeness { key: Vec::new(), values: Vec::new() };
        // The name shows only in errors, and `context` has the attributes.
        let Node {
            name: _,
            attrs: _,
            op,
            inputs,
            outputs,
            sizes,
            context,
            pushed,
            folded_groups,
            has_fault,
            status,
            mistake,
        } = node;
        let Pushed { by_default, except } = pushed;
        (&step.template, op, by_default, except, folded_groups, has_fault, status, mistake).hash(&mut this);
        (serde_json::to_string(sizes).ok(), inputs.len(), outputs.len()).hash(&mut this);
        context.write_key(&mut this.key);
        step.tuning.write_key(&mut this.key);
        inputs.iter().chain(outputs).for_each(|operand| this.operand(operand));
        this
    }

    fn operand(&mut self, Operand { name, ty, formula, homes, memory, is_narrowed }: &Operand) {
        (name, ty, homes, is_narrowed, memory.as_ref().map(|(_, home)| home), formula.terms.len()).hash(self);
        memory.iter().for_each(|(access, _)| self.access(access));
        for Term { dtype, kind } in &formula.terms {
            (dtype, std::mem::discriminant(kind)).hash(self);
            match kind {
                Kind::Read(access) => self.access(access),
                Kind::Literal(Scalar::Int(value)) => (false, value).hash(self),
                Kind::Literal(Scalar::Float(value)) => (true, value.to_bits()).hash(self),
                Kind::Own => {}
                Kind::Apply(operation, arguments) => {
                    let given: Vec<bool> = operation.inputs.iter().map(Option::is_some).collect();
                    (&operation.op, crate::graph::spell(&operation.attrs), given, arguments).hash(self);
                }
            }
        }
    }

    fn access(&mut self, Access { base, view }: &Access) {
        let place = self.values.iter().position(|value| value == base).unwrap_or(self.values.len());
        self.values.extend((place == self.values.len()).then_some(*base));
        (place, view).hash(self);
    }
}

/// It keeps the bytes whole, so no two keys collide.
impl Hasher for Likeness {
    fn write(&mut self, bytes: &[u8]) {
        self.key.extend(bytes);
    }

    fn finish(&self) -> u64 {
        self.key.len() as u64
    }
}
