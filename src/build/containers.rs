//! Sequences and empty optionals, which exist only while a graph is built.
//!
//! Each goes by a handle: a value of no elements that no operation reads. So names, subgraphs, functions and a loop's
//! state carry one as they do a tensor, and the finished graph holds tensors alone. An optional that has an element is
//! that element.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Args, Builder, blocked::Cause, rules};
use crate::{
    DType, Result, Tensor, TensorType,
    ir::{Def, ValueId, attrs},
    module::ValuePiece,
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
    Extended(Extension),
    EmptyOptional,
}

/// A sequence that is a stage's input, and the tensors that were appended to it since. So a loop that appends has one body
/// for every length.
#[derive(Clone)]
pub(crate) struct Extension {
    pub input: Arc<str>,
    /// The input's tensors along a first axis, if they have been asked for and are all of one type.
    pub stack: Option<ValueId>,
    pub appended: Vec<ValueId>,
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

    pub fn extended(&mut self, dtype: DType, extension: Extension) -> Result<ValueId> {
        let checked = self.sequence(dtype, extension.appended.clone())?;
        self.containers.insert(checked, Container::Extended(extension));
        Ok(checked)
    }

    /// The sequence `id` with `item` at its end, if it is [extended](Extension).
    pub fn extend_further(&mut self, id: ValueId, item: ValueId) -> Result<Option<ValueId>> {
        let Some(Container::Extended(extension)) = self.containers.get(&id) else { return Ok(None) };
        let mut extension = extension.clone();
        extension.appended.push(item);
        self.extended(self.dtype(id), extension).map(Some)
    }

    /// The tensors of the sequence `id` along a first axis, if they came so. Their number can then stay free.
    pub fn stack_of(&mut self, id: ValueId) -> Result<Option<ValueId>> {
        let Some(Container::Extended(Extension { stack: Some(stack), appended, .. })) = self.containers.get(&id) else {
            return Ok(None);
        };
        let (mut parts, appended) = (vec![*stack], appended.clone());
        let item = self.dims(parts[0])[1..].to_vec();
        if appended.iter().any(|&other| self.dims(other) != item) {
            return Ok(None);
        }
        for other in appended {
            parts.push(self.reshape(other, &[&[1.into()], &item[..]].concat())?);
        }
        self.op("Concat", &parts, attrs! { axis: 0 }).map(Some)
    }

    /// Puts the tensors of an extended sequence at hand, one by one. Fails if the stage must first be given them.
    pub fn spell_out(&mut self, id: ValueId) -> Result<()> {
        let Some(Container::Extended(extension)) = self.containers.get(&id) else { return Ok(()) };
        let Extension { input, stack, appended } = extension.clone();
        let Some(stack) = stack else {
            let error = error!(Unsupported, "the tensors of {input:?} must be known at generation");
            return Err(error.with_source(Cause::Items(input.to_string())));
        };
        let (shape, mut items) = (self.dims(stack).to_vec(), Vec::new());
        for position in 0..shape[0].fixed() {
            let item = self.slice(stack, 0, position, 1, 1)?;
            items.push(self.reshape(item, &shape[1..])?);
        }
        items.extend(appended);
        self.containers.insert(id, Container::Sequence(items.into()));
        Ok(())
    }

    /// The tensors that stand for a stage's output `name`, if it is a container.
    pub(super) fn pieces(&mut self, name: &str, id: ValueId) -> Result<Option<Vec<(String, ValueId)>>> {
        let mark = self.filled(self.dtype(id), &[0], 0.0)?;
        let (mut pieces, items) = match self.containers.get(&id) {
            None => return Ok(None),
            Some(Container::EmptyOptional) => (vec![(ValuePiece::EmptyOptional, mark)], &[][..]),
            Some(Container::Sequence(items)) => (vec![(ValuePiece::Sequence, mark)], &items[..]),
            Some(Container::Extended(Extension { input, appended, .. })) => {
                (vec![(ValuePiece::Sequence, mark), (ValuePiece::Extends(input), mark)], &appended[..])
            }
        };
        pieces.extend(items.iter().enumerate().map(|(position, &item)| (ValuePiece::Item(position), item)));
        Ok(Some(pieces.into_iter().map(|(piece, id)| (piece.name_in(name), id)).collect()))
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
            Container::Extended(_) | Container::EmptyOptional => None,
        }
    }

    pub fn is_empty_optional(&self, id: ValueId) -> bool {
        matches!(self.containers.get(&id), Some(Container::EmptyOptional))
    }

    pub fn check_tensor(&self, id: ValueId) -> Result<()> {
        let what = match self.containers.get(&id) {
            Some(Container::Sequence(_) | Container::Extended(_)) => "a sequence",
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
