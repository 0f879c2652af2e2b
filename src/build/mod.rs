//! Builds a typed graph: checks each op against its entry, infers its types, and simplifies as it goes.
//!
//! Shapes depend on folded constants, so the two happen together. Equal operations are made only once.

mod budget;
mod elementwise;
mod fold;
mod inputs;
mod part;
mod refusal;
mod rules;
mod views;
mod walk;

use std::{ops::Deref, sync::Arc};

use foldhash::HashMap;

use budget::Budget;
pub(crate) use part::{Bindings, build};
pub(crate) use refusal::NEVER_RUN;
pub(crate) use rules::Args;

use crate::{
    DType, Result, Tensor, TensorType,
    graph::{Access, Attrs, Def, Graph, Label, Operation, Situation, ValueId, spell},
    import::NEWEST_OPSET,
    ops::{Op, Ops},
    template::Scope,
    tensor::Scalar,
};

/// Constants up to this size are compared by content.
const SMALL_CONSTANT_BYTES: usize = 256;
/// How deep ops, functions and subgraphs may expand within one another.
const MAX_DEPTH: usize = 48;
/// The most values that a graph may hold once everything is expanded and unrolled.
const MAX_VALUES: usize = 2_000_000;

pub(crate) struct Builder<'a> {
    pub graph: Graph,
    pub ops: &'a Ops,
    /// The model's node that new operations stand for.
    pub label: Label,
    names: walk::Names<'a>,
    depth: usize,
    budget: Budget,
    made: HashMap<OperationKey, Vec<ValueId>>,
    /// Equal layers have their outputs' types worked out once.
    types: HashMap<Situation, Vec<TensorType>>,
    views: HashMap<(Access, Vec<usize>), ValueId>,
    constants: HashMap<Tensor, ValueId>,
    /// Larger constants, by the address of their bytes: each turn of a loop meets its body's weights again.
    weights: HashMap<(usize, TensorType), ValueId>,
}

type OperationKey = (Arc<str>, String, Vec<Option<ValueId>>);

fn key(op: &Arc<str>, attrs: &Attrs, inputs: &[Option<ValueId>]) -> OperationKey {
    (op.clone(), spell(attrs), inputs.to_vec())
}

impl Deref for Builder<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl<'a> Builder<'a> {
    pub fn new(graph: Graph, ops: &'a Ops) -> Builder<'a> {
        let budget = Budget::new(&graph);
        let (label, names, made, types, views, constants, weights) = Default::default();
        Builder { graph, ops, label, names, depth: 0, budget, made, types, views, constants, weights }
    }

    /// The first result of the op `name`, with the meaning of the newest opset.
    pub fn op(&mut self, name: &str, inputs: &[ValueId], attrs: Attrs) -> Result<ValueId> {
        let outputs = self.apply(name, inputs.iter().copied().map(Some).collect(), attrs, 1)?;
        outputs.first().copied().ok_or_else(|| error!(Invalid, "{name} has no output"))
    }

    /// At least the first `outputs` results of the op `name`, with the meaning of the newest opset.
    pub fn apply(
        &mut self,
        name: &str,
        inputs: Vec<Option<ValueId>>,
        attrs: Attrs,
        outputs: usize,
    ) -> Result<Vec<ValueId>> {
        self.call(Args { op: self.ops.find(name)?.clone(), attrs, inputs, outputs, opset: NEWEST_OPSET })
    }

    fn call(&mut self, mut args: Args) -> Result<Vec<ValueId>> {
        let (op, wanted) = (args.op.clone(), args.outputs);
        while args.inputs.last() == Some(&None) {
            args.inputs.pop();
        }
        args.attrs = op.complete_attrs(args.attrs)?;
        let outputs = self.nested(|builder| match &op.expr {
            Some(_) if op.chain => Ok(vec![builder.chain(&args)?]),
            _ => builder.expand(args),
        })?;
        ensure!(outputs.len() >= wanted, Unsupported, "it has {wanted} outputs, and the op gives {}", outputs.len());
        Ok(outputs)
    }

    fn expand(&mut self, args: Args) -> Result<Vec<ValueId>> {
        let op = args.op.clone();
        op.check_inputs(&args.inputs.iter().map(|input| input.map(|id| self.dtype(id))).collect::<Vec<_>>())?;
        if op.expr.is_some() {
            return Ok(vec![self.elementwise(args)?]);
        }
        if let Some(rule) = &op.rule {
            if !op.require.is_empty() {
                self.scope(&args)?;
            }
            return rules::find(rule).ok_or_else(|| op.error(format!("no rule is named {rule:?}")))?(self, &args);
        }
        match &op.graph {
            Some(graph) => self.op_graph(graph, &args),
            None => self.kernel_op(args),
        }
    }

    /// Runs `body` one level deeper, within the limits on depth and size.
    fn nested<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        ensure!(self.depth < MAX_DEPTH, Limit, "ops, functions and subgraphs nest over {MAX_DEPTH} deep");
        ensure!(self.value_count() < MAX_VALUES, Limit, "the graph expands to over {MAX_VALUES} tensors");
        self.depth += 1;
        let result = body(self);
        self.depth -= 1;
        result
    }

    fn scope(&self, args: &Args) -> Result<Scope> {
        args.op.scope(Scope::default(), &self.graph, &args.attrs, &args.inputs)
    }

    fn kernel_op(&mut self, args: Args) -> Result<Vec<ValueId>> {
        let (op, types) = (&args.op, self.output_types(&args)?);
        if types.iter().all(TensorType::is_empty) {
            return types.into_iter().map(|ty| self.empty(ty)).collect();
        }
        let can_fold = self.budget.can_fold(types.iter().map(TensorType::byte_len).sum());
        match if can_fold { fold::kernel_op(&self.graph, &args, &types)? } else { None } {
            Some(tensor) => Ok(vec![self.add_folded(tensor)]),
            None => Ok(self.push(op, args.attrs, args.inputs, types)),
        }
    }

    fn output_types(&mut self, Args { op, attrs, inputs, .. }: &Args) -> Result<Vec<TensorType>> {
        let situation = op.constant.is_empty().then(|| self.situation(&op.name, attrs, inputs));
        if let Some(types) = situation.as_ref().and_then(|situation| self.types.get(situation)) {
            return Ok(types.clone());
        }
        let types = op.output_types(&self.graph, attrs, inputs)?;
        self.types.extend(situation.map(|situation| (situation, types.clone())));
        Ok(types)
    }

    /// Appends an operation whose types are known, unless the graph has it already.
    fn push(&mut self, op: &Op, attrs: Attrs, inputs: Vec<Option<ValueId>>, types: Vec<TensorType>) -> Vec<ValueId> {
        let key = key(&op.name, &attrs, &inputs);
        if let Some(outputs) = self.made.get(&key) {
            return outputs.clone();
        }
        let name = self.label.name.clone();
        let outputs: Vec<_> =
            types.into_iter().map(|ty| self.graph.add_value(name.clone(), ty, Def::Scratch)).collect();
        self.keep(Operation {
            label: self.label.clone(),
            op: op.name.clone(),
            attrs,
            inputs,
            outputs: outputs.clone(),
        });
        outputs
    }

    /// Appends an operation as it is, as the definition of its outputs.
    pub fn keep(&mut self, operation: Operation) {
        self.made.insert(key(&operation.op, &operation.attrs, &operation.inputs), operation.outputs.clone());
        let operation = Arc::new(operation);
        operation.outputs.iter().for_each(|&id| self.graph.value_mut(id).def = Def::Result(operation.clone()));
        self.graph.operations.push(operation);
    }

    pub fn add_constant(&mut self, tensor: Tensor) -> ValueId {
        self.budget.earn(tensor.bytes().len());
        self.intern(tensor)
    }

    /// Adds a constant that the host computed from others.
    fn add_folded(&mut self, tensor: Tensor) -> ValueId {
        self.budget.spend_bytes(tensor.bytes().len());
        self.intern(tensor)
    }

    fn intern(&mut self, tensor: Tensor) -> ValueId {
        let (graph, name) = (&mut self.graph, self.label.name.clone());
        let add = || graph.add_value(name, tensor.ty().clone(), Def::Constant(tensor.clone()));
        match tensor.bytes() {
            small if small.len() <= SMALL_CONSTANT_BYTES => *self.constants.entry(tensor.clone()).or_insert_with(add),
            large => *self.weights.entry((large.as_ptr().addr(), tensor.ty().clone())).or_insert_with(add),
        }
    }

    /// A constant of no axes.
    pub fn scalar(&mut self, dtype: DType, value: f64) -> Result<ValueId> {
        Ok(self.add_constant(Tensor::from_scalars(TensorType::new(dtype, [])?, [Scalar::Float(value)])?))
    }

    /// A constant of one axis.
    pub fn list(&mut self, values: impl IntoIterator<Item = i64>) -> Result<ValueId> {
        let values: Vec<i64> = values.into_iter().collect();
        Ok(self.add_constant(Tensor::new([values.len()], &values)?))
    }

    /// `value` everywhere, in no memory.
    pub fn filled(&mut self, dtype: DType, shape: &[usize], value: f64) -> Result<ValueId> {
        let scalar = self.scalar(dtype, value)?;
        self.broadcast(scalar, shape)
    }

    fn empty(&mut self, ty: TensorType) -> Result<ValueId> {
        Ok(self.add_constant(Tensor::from_bytes(ty, Vec::new())?))
    }

    /// The elements of an integer tensor that decides a shape.
    pub fn ints(&self, id: ValueId) -> Result<Vec<i64>> {
        ensure!(!self.dtype(id).is_float(), Invalid, "{:?} is {}, not integers", self[id].name, self[id].ty);
        ensure!(self.len(id) <= fold::MAX_LEN, Limit, "{:?} has over {} elements", self[id].name, fold::MAX_LEN);
        Ok(self.known(id)?.scalars().map(|value| value.int().min(i64::MAX.into()) as i64).collect())
    }

    /// The one element of a tensor that decides a shape.
    pub fn single(&self, id: ValueId) -> Result<Scalar> {
        ensure!(self.len(id) == 1, Invalid, "{:?} is {}, not one element", self[id].name, self[id].ty);
        Ok(Scalar::read(self.dtype(id), self.known(id)?.bytes()))
    }
}
