//! A graph and its values.

use std::{collections::BTreeSet, ops::Index, sync::Arc};

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::{Attr, Label, Memo, Operation, View, pack};
use crate::{
    DType, Result, Tensor,
    ops::Primitive,
    size::{Size, ValueType},
    tensor::Scalar,
};

/// A kernel's indices are 32 bits, and some arithmetic on them is signed.
pub(crate) const MAX_ELEMENTS: usize = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ValueId(u32);

impl ValueId {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// For the operands of a node that stands in no graph.
    pub fn detached(index: usize) -> ValueId {
        ValueId(index as u32)
    }
}

/// The source of the error that [`Graph::known`] gives for this value.
#[derive(Debug)]
pub(crate) struct Unknown(pub ValueId);

impl std::fmt::Display for Unknown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a value is known only at run time")
    }
}

impl std::error::Error for Unknown {}

#[derive(Clone, Debug)]
pub(crate) struct ValueData {
    /// The model's name for it, or else that of the node that made it.
    pub name: Arc<str>,
    pub ty: ValueType,
    pub def: Def,
}

#[derive(Clone, Debug)]
pub(crate) enum Def {
    Input,
    Constant(Tensor),
    View(Access),
    Result(Arc<Operation>),
    /// Written in parts, each by a copy.
    Assembled,
    /// Written and read by the passes of one kernel.
    Scratch,
    /// A constant that nothing reads any more, whose bytes were let go.
    Removed,
}

/// Elements of a value that has memory of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub base: ValueId,
    pub view: View,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    /// What tells it from the model's other graphs, in dumps.
    pub title: String,
    values: Vec<ValueData>,
    /// Each after those whose results it reads.
    pub operations: Vec<Arc<Operation>>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<(String, ValueId)>,
    /// Each op that took the place of a pattern of nodes, in words.
    pub matches: Vec<String>,
    /// Where a pass has made one operation of several: its label, and the model's nodes that it computes.
    merged_nodes: HashMap<Label, Vec<Label>>,
    /// The nodes that half precision gave f16 tensors where the model has f32.
    pub narrowed: HashSet<Label>,
    pub memo: Memo,
}

impl Index<ValueId> for Graph {
    type Output = ValueData;

    fn index(&self, id: ValueId) -> &ValueData {
        &self.values[id.index()]
    }
}

impl Graph {
    pub fn add_value(&mut self, name: Arc<str>, ty: impl Into<ValueType>, def: Def) -> ValueId {
        self.values.push(ValueData { name, ty: ty.into(), def });
        ValueId(self.values.len() as u32 - 1)
    }

    /// Appends `operation`, with a new result of each name and type in place of its outputs.
    pub fn add_operation(&mut self, operation: Operation, results: Vec<(Arc<str>, ValueType)>) -> Arc<Operation> {
        let ids = self.values.len()..self.values.len() + results.len();
        let operation = Arc::new(Operation { outputs: ids.map(|index| ValueId(index as u32)).collect(), ..operation });
        for (name, ty) in results {
            self.add_value(name, ty, Def::Result(operation.clone()));
        }
        self.operations.push(operation.clone());
        operation
    }

    /// Appends `operation`, as the new definition of the outputs that it has.
    pub fn redefine(&mut self, operation: Operation) -> Arc<Operation> {
        let operation = Arc::new(operation);
        for output in &operation.outputs {
            if let Def::Result(producer) = &mut self.values[output.index()].def {
                *producer = operation.clone();
            }
        }
        self.operations.push(operation.clone());
        operation
    }

    pub fn rename(&mut self, id: ValueId, name: impl Into<Arc<str>>) {
        self.values[id.index()].name = name.into();
    }

    pub fn values(&self) -> impl Iterator<Item = &ValueData> {
        self.values.iter()
    }

    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    pub fn dims(&self, id: ValueId) -> &[Size] {
        self[id].ty.dims()
    }

    pub fn rank(&self, id: ValueId) -> usize {
        self.dims(id).len()
    }

    pub fn numel(&self, id: ValueId) -> Size {
        self[id].ty.numel()
    }

    /// [`dims`](Self::dims) as numbers. This [fixes](Size::fixed) any that is symbolic.
    pub fn fixed_shape(&self, id: ValueId) -> &[usize] {
        self[id].ty.fixed().shape()
    }

    pub fn dtype(&self, id: ValueId) -> DType {
        self[id].ty.dtype()
    }

    /// [`numel`](Self::numel) as a number. This [fixes](Size::fixed) it.
    pub fn fixed_len(&self, id: ValueId) -> usize {
        self.numel(id).fixed() as usize
    }

    /// Whether `id`, which the node `label` writes, is f16 only because of half precision.
    pub fn is_narrowed(&self, id: ValueId, label: &Label) -> bool {
        self.dtype(id) == DType::F16 && self.narrowed.contains(label)
    }

    /// The value whose memory holds `id`.
    pub fn base(&self, id: ValueId) -> ValueId {
        match &self[id].def {
            Def::View(access) => access.base,
            _ => id,
        }
    }

    pub fn access(&self, id: ValueId) -> Access {
        match &self[id].def {
            Def::View(access) => access.clone(),
            _ => Access { base: id, view: View::whole(self.numel(id)) },
        }
    }

    /// Whether `id` is an assembled value, or a part of one.
    pub fn is_assembled(&self, id: ValueId) -> bool {
        matches!(self[self.base(id)].def, Def::Assembled)
    }

    /// Whether `id` is all of its base, in order.
    pub fn is_whole(&self, id: ValueId) -> bool {
        let Access { base, view } = self.access(id);
        view.is_whole(self.numel(base))
    }

    /// The operation that computes `id`'s base.
    pub fn producer(&self, id: ValueId) -> Option<&Arc<Operation>> {
        match &self[self.base(id)].def {
            Def::Result(operation) => Some(operation),
            _ => None,
        }
    }

    /// The constant that `id` is, or is a view of.
    pub fn constant_base(&self, id: ValueId) -> Option<&Tensor> {
        match &self[self.base(id)].def {
            Def::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    pub fn is_constant(&self, id: ValueId) -> bool {
        self.constant_base(id).is_some()
    }

    /// Whether `id` is constant, and the same for all sizes. A slice or a broadcast of a constant need not be.
    pub fn is_known(&self, id: ValueId) -> bool {
        self.is_constant(id) && !self.is_symbolic(id)
    }

    /// Whether the shape of `id`, or the way in which it lies in its base, depends on a free dimension.
    pub fn is_symbolic(&self, id: ValueId) -> bool {
        self[id].ty.is_symbolic() || matches!(&self[id].def, Def::View(access) if access.view.is_symbolic())
    }

    pub fn has_symbols(&self, operation: &Operation) -> bool {
        let is_symbolic = |attr: &Attr| matches!(attr, Attr::Size(_) | Attr::Sizes(_));
        operation.operands().any(|id| self.is_symbolic(id)) || operation.attrs.values().any(is_symbolic)
    }

    /// The elements of `id`'s base, if that is a list of sizes such as `Shape` gives, and not a constant.
    pub fn listed_sizes(&self, id: ValueId) -> Option<&[Size]> {
        let list = self.producer(id).filter(|operation| operation.op.computes(Primitive::Sizes))?;
        if let Some(Attr::Sizes(sizes)) = list.attrs.get("values") { Some(sizes) } else { None }
    }

    /// The elements of `id`, if it is constant.
    pub fn constant(&self, id: ValueId) -> Result<Option<Tensor>> {
        let Some(base) = self.constant_base(id) else { return Ok(None) };
        let (view, ty) = (self.access(id).view.fixed(), self[id].ty.fixed());
        let pack = || pack::pack(base, &view, ty);
        self.memo.try_get(format_args!("pack {view:?} as {ty}"), [base.shared_bytes()], pack).map(Some)
    }

    /// The elements of `id`, which something needs at generation. Otherwise, names the inputs that it depends on.
    pub fn known(&self, id: ValueId) -> Result<Tensor> {
        if let Some(tensor) = self.constant(id)? {
            return Ok(tensor);
        }
        if let Some(sizes) = self.listed_sizes(id) {
            let view = self.access(id).view;
            let element = |index: usize| Scalar::Int(sizes[view.locate(index)].fixed().into());
            return Tensor::from_scalars(self[id].ty.fixed().clone(), (0..self.fixed_len(id)).map(element));
        }
        let (mut seen, mut pending) = (BTreeSet::new(), vec![id]);
        while let Some(next) = pending.pop() {
            if seen.insert(self.base(next)) {
                pending.extend(self.producer(next).into_iter().flat_map(|operation| operation.given_inputs()));
            }
        }
        let name = &self[id].name;
        let inputs = self.inputs.iter().filter(|input| seen.contains(input));
        let inputs: Vec<String> = inputs.map(|&input| self[input].name.to_string()).collect();
        let error = match inputs.is_empty() {
            true => error!(Unsupported, "{name:?} must be known at generation, and only a kernel computes it"),
            false => error!(Unsupported, "{name:?} must be known at generation, and it depends on the model's input")
                .with_hint(crate::Hint::FixInputs(inputs)),
        };
        Err(error.with_source(Unknown(id)))
    }

    /// The one constant element that `access` sees everywhere, if so.
    pub fn splat(&self, access: &Access) -> Option<Scalar> {
        let (tensor, view) = (self.constant_base(access.base)?, &access.view);
        let place = view.offset().constant().filter(|_| view.axes().iter().all(|axis| axis.stride.is(0)))?;
        let size = tensor.dtype().size();
        Some(Scalar::read(tensor.dtype(), tensor.bytes().get(place as usize * size..)?.get(..size)?))
    }

    /// Drops the operations that no output needs, and the constants that nothing reads.
    pub fn prune(&mut self) {
        let mut live = vec![false; self.values.len()];
        self.outputs.iter().for_each(|&(_, output)| live[self.base(output).index()] = true);
        let mut kept = Vec::new();
        for operation in std::mem::take(&mut self.operations).into_iter().rev() {
            if operation.outputs.iter().any(|&output| live[self.base(output).index()]) {
                operation.given_inputs().for_each(|input| live[self.base(input).index()] = true);
                kept.push(operation);
            }
        }
        kept.reverse();
        self.operations = kept;
        for (value, _) in self.values.iter_mut().zip(live).filter(|(_, live)| !live) {
            if matches!(value.def, Def::Constant(_)) {
                value.def = Def::Removed;
            }
        }
    }

    /// The operations that read each value's memory, each once.
    pub fn readers(&self) -> Vec<Vec<Arc<Operation>>> {
        let mut readers = vec![Vec::new(); self.values.len()];
        for operation in &self.operations {
            let bases: BTreeSet<ValueId> = operation.given_inputs().map(|id| self.base(id)).collect();
            bases.into_iter().for_each(|base| readers[base.index()].push(operation.clone()));
        }
        readers
    }

    /// Notes that the operations with the label `merged` now compute those that had `labels`.
    pub fn note_merge<'a>(&mut self, merged: Label, labels: impl IntoIterator<Item = &'a Label>) {
        // Each iteration of a loop brings the same labels again.
        let nodes: IndexSet<Label> = labels.into_iter().flat_map(|label| self.nodes_of(label)).cloned().collect();
        self.merged_nodes.insert(merged, nodes.into_iter().collect());
    }

    /// The model's nodes that an operation with this label computes.
    pub fn nodes_of<'a>(&'a self, label: &'a Label) -> &'a [Label] {
        self.merged_nodes.get(label).map_or(std::slice::from_ref(label), Vec::as_slice)
    }

    /// How many operands and graph outputs read each value's memory.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.values.len()];
        let operands = self.operations.iter().flat_map(|operation| operation.given_inputs());
        operands.chain(self.outputs.iter().map(|output| output.1)).for_each(|id| counts[self.base(id).index()] += 1);
        counts
    }
}
