//! Sequences and empty optionals, which exist only while a graph is built.
//!
//! Each goes by a handle: a value of no elements that no operation reads. So names, subgraphs, functions and a loop's
//! state carry one as they do a tensor, and the finished graph holds tensors alone. An optional that has an element is
//! that element.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Args, Builder, rules};
use crate::{
    DType, Result, Tensor, TensorType,
    ir::{Def, ValueId},
    ops::Body,
};

/// The most tensors in a sequence.
const MAX_ITEMS: usize = 1 << 16;
/// A sequence of this many tensors counts as a node, which bounds the memory that a small model can take.
const ITEMS_PER_NODE: usize = 64;

pub(super) type Containers = HashMap<ValueId, Container>;

pub(super) enum Container {
    /// Its handle has the element type of its tensors.
    Sequence(Arc<[ValueId]>),
    EmptyOptional,
}

impl Builder<'_> {
    pub fn sequence(&mut self, dtype: DType, items: Vec<ValueId>) -> Result<ValueId> {
        check_length(items.len())?;
        self.budget.spend_nodes(items.len() / ITEMS_PER_NODE)?;
        for &item in &items {
            self.check_tensor(item)?;
            ensure!(self.dtype(item) == dtype, Invalid, "a sequence of {dtype} cannot hold {}", self[item].ty);
        }
        self.add_container(dtype, Container::Sequence(items.into()))
    }

    pub fn empty_optional(&mut self) -> Result<ValueId> {
        self.add_container(DType::Bool, Container::EmptyOptional)
    }

    fn add_container(&mut self, dtype: DType, container: Container) -> Result<ValueId> {
        let ty = TensorType::new(dtype, [0])?;
        let nothing = Def::Constant(Tensor::from_bytes(ty.clone(), Vec::new())?);
        let handle = self.graph.add_value(self.label.name.clone(), ty, nothing);
        self.containers.insert(handle, container);
        Ok(handle)
    }

    /// The tensors of `id`, if it is a sequence.
    pub fn items(&self, id: ValueId) -> Option<Arc<[ValueId]>> {
        match self.containers.get(&id)? {
            Container::Sequence(items) => Some(items.clone()),
            Container::EmptyOptional => None,
        }
    }

    pub fn is_empty_optional(&self, id: ValueId) -> bool {
        matches!(self.containers.get(&id), Some(Container::EmptyOptional))
    }

    pub fn check_tensor(&self, id: ValueId) -> Result<()> {
        let what = match self.containers.get(&id) {
            Some(Container::Sequence(_)) => "a sequence",
            Some(Container::EmptyOptional) => "an empty optional",
            None => return Ok(()),
        };
        bail!(Invalid, "{:?} is {what}, where a tensor is needed", self[id].name)
    }

    /// Keeps handles from the ops that would take them for empty tensors.
    pub(super) fn check_containers(&self, args: &Args) -> Result<()> {
        if self.containers.is_empty() || matches!(args.op.body, Body::Rule(place) if rules::takes_containers(place)) {
            return Ok(());
        }
        args.inputs.iter().flatten().try_for_each(|&input| self.check_tensor(input))
    }
}

pub(super) fn check_length(items: usize) -> Result<()> {
    ensure!(items <= MAX_ITEMS, Limit, "a sequence has {items} tensors; the limit is {MAX_ITEMS}");
    Ok(())
}
