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
    /// A stage's input of this name, of which nothing is known, and the tensors that were appended to it since. So a
    /// loop that only appends has one body for every length.
    Extended {
        input: Arc<str>,
        appended: Arc<[ValueId]>,
    },
    EmptyOptional,
}

/// One of the tensors that stand for a container among a stage's inputs and outputs.
pub(crate) enum ContainerPiece<'a> {
    /// An empty tensor of a sequence's element type.
    Sequence,
    /// Says that a sequence starts with all of this input.
    Extends(&'a str),
    Item(usize),
    EmptyOptional,
}

impl ContainerPiece<'_> {
    pub fn name_in(&self, container: &str) -> String {
        match self {
            ContainerPiece::Sequence => format!("{container}#sequence"),
            ContainerPiece::Extends(input) => format!("{container}#extends#{input}"),
            ContainerPiece::Item(position) => format!("{container}#item{position}"),
            ContainerPiece::EmptyOptional => format!("{container}#nothing"),
        }
    }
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

    /// The sequence that a stage's `input` holds, with `appended` after it.
    pub fn extended(&mut self, dtype: DType, input: Arc<str>, appended: Vec<ValueId>) -> Result<ValueId> {
        let checked = self.sequence(dtype, appended.clone())?;
        self.containers.insert(checked, Container::Extended { input, appended: appended.into() });
        Ok(checked)
    }

    /// The sequence `id` with `item` at its end, if it is [extended](Container::Extended).
    pub fn extend_further(&mut self, id: ValueId, item: ValueId) -> Result<Option<ValueId>> {
        let Some(Container::Extended { input, appended }) = self.containers.get(&id) else { return Ok(None) };
        self.extended(self.dtype(id), input.clone(), [appended, &[item][..]].concat()).map(Some)
    }

    /// Fails if `id` is a sequence whose tensors are not all at hand. A session then spells them out.
    pub fn check_spelt_out(&self, id: ValueId) -> Result<()> {
        let Some(Container::Extended { input, .. }) = self.containers.get(&id) else { return Ok(()) };
        let error = error!(Unsupported, "the tensors of {input:?} must be known at generation");
        Err(error.with_source(Cause::Items(input.to_string())))
    }

    /// The tensors that stand for a stage's output `name`, if it is a container.
    pub(super) fn pieces(&mut self, name: &str, id: ValueId) -> Result<Option<Vec<(String, ValueId)>>> {
        let mark = self.filled(self.dtype(id), &[0], 0.0)?;
        let (mut pieces, items) = match self.containers.get(&id) {
            None => return Ok(None),
            Some(Container::EmptyOptional) => (vec![(ContainerPiece::EmptyOptional, mark)], &[][..]),
            Some(Container::Sequence(items)) => (vec![(ContainerPiece::Sequence, mark)], &items[..]),
            Some(Container::Extended { input, appended }) => {
                (vec![(ContainerPiece::Sequence, mark), (ContainerPiece::Extends(input), mark)], &appended[..])
            }
        };
        pieces.extend(items.iter().enumerate().map(|(position, &item)| (ContainerPiece::Item(position), item)));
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
            Container::Extended { .. } | Container::EmptyOptional => None,
        }
    }

    pub fn is_empty_optional(&self, id: ValueId) -> bool {
        matches!(self.containers.get(&id), Some(Container::EmptyOptional))
    }

    pub fn check_tensor(&self, id: ValueId) -> Result<()> {
        let what = match self.containers.get(&id) {
            Some(Container::Sequence(_) | Container::Extended { .. }) => "a sequence",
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
