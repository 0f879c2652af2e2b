//! Builds a typed graph: checks each op against its entry, infers its types, and simplifies as it goes.
//!
//! Shapes depend on folded constants, so the two happen together. Equal operations are made only once.

mod blocked;
mod budget;
mod containers;
mod counts;
mod elementwise;
mod fold;
mod inputs;
mod part;
mod random;
mod refusal;
mod rules;
mod sizes;
mod survey;
mod views;
mod walk;
mod widened;

use std::{
    ops::Deref,
    sync::{Arc, LazyLock},
};

use foldhash::HashMap;

pub(crate) use blocked::{Blocked, Wait, inlined_op_graph, is_wait};
use budget::Budget;
pub(crate) use containers::Extension;
pub(crate) use counts::Count;
pub(crate) use part::{Bindings, build};
pub(crate) use refusal::NEVER_RUN;
pub(crate) use rules::{Args, Cached};
pub(crate) use survey::survey;

use crate::{
    DType, Result, Tensor, TensorType,
    expr::{Scope, Value},
    ir::{Access, Attr, Attrs, Def, Graph, Label, Operation, Size, ValueId, ValueType, View},
    ops::{Body, Op, Ops},
    size::{IntoSize, blame},
    tensor::Scalar,
};

/// Constants up to this size are compared by content.
const SMALL_CONSTANT_BYTES: usize = 256;
/// Lists of indices are, up to this size. Each layer counts positions for itself, and all should share what follows.
const SMALL_LIST_BYTES: usize = 1 << 19;
/// How deep ops, functions and subgraphs may expand within one another.
const MAX_DEPTH: usize = 48;
/// The most values that a graph may hold once everything is expanded and unrolled.
const MAX_VALUES: usize = 2_000_000;

/// The ops that are embedded in the binary, with the rules that they name.
pub(crate) fn built_in_ops() -> Result<Arc<Ops>> {
    static OPS: LazyLock<Result<Arc<Ops>>> = LazyLock::new(|| Ops::embedded(rules::names()).map(Arc::new));
    OPS.clone()
}

pub(crate) struct Builder<'a> {
    pub graph: Graph,
    pub ops: &'a Ops,
    /// The model's node that new operations stand for.
    pub label: Label,
    /// Whether ops are named by a pass, and not by a model or by the ops that it uses.
    is_for_pass: bool,
    /// As in [`Bindings`].
    prefers_stages: bool,
    environment: walk::Environment<'a>,
    containers: containers::Containers,
    /// The matrices that were decoded from packed weights, by their bases.
    dequantized: HashMap<ValueId, Vec<(ValueId, rules::Dequantized)>>,
    draws: random::Draws,
    depth: usize,
    budget: Budget,
    interned: Interned,
    /// Of the node being built.
    counts: Vec<Count>,
}

/// What the graph holds already, so that equal things are made only once.
#[derive(Default)]
struct Interned {
    operations: HashMap<OperationKey, Vec<ValueId>>,
    views: HashMap<(Access, ValueType), ValueId>,
    constants: HashMap<Tensor, ValueId>,
    /// Larger constants, by the address of their bytes: each iteration of a loop meets its body's weights again.
    weights: HashMap<(Vec<(usize, usize)>, TensorType), ValueId>,
}

#[derive(PartialEq, Eq, Hash)]
struct OperationKey {
    op: Arc<Op>,
    /// For each attribute that the op declares.
    attrs: Vec<Option<Value>>,
    inputs: Vec<Option<ValueId>>,
}

impl OperationKey {
    fn of(Operation { op, attrs, inputs, .. }: &Operation) -> OperationKey {
        let attrs = op.attrs.keys().map(|name| attrs.get(name).map(Attr::to_value)).collect();
        OperationKey { op: op.clone(), attrs, inputs: inputs.clone() }
    }
}

impl Deref for Builder<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl<'a> Builder<'a> {
    pub fn new(graph: Graph, ops: &'a Ops) -> Builder<'a> {
        Builder {
            budget: Budget::new(&graph),
            graph,
            ops,
            label: Label::default(),
            is_for_pass: false,
            prefers_stages: false,
            environment: walk::Environment::default(),
            containers: containers::Containers::default(),
            dequantized: HashMap::default(),
            draws: random::Draws::default(),
            depth: 0,
            interned: Interned::default(),
            counts: Vec::new(),
        }
    }

    /// A builder in which names mean what [`Ops::find_for_pass`] says.
    pub fn for_pass(graph: Graph, ops: &'a Ops) -> Builder<'a> {
        Builder { is_for_pass: true, ..Builder::new(graph, ops) }
    }

    /// Runs `body` on a builder that has this one's values and budget, and no operation. Only its new values outlast
    /// it. Unlike a new builder, it costs nothing for each value that the graph has already.
    pub fn trial<T>(&mut self, body: impl FnOnce(&mut Builder) -> T) -> T {
        let mut trial = Builder::new(Graph::default(), self.ops);
        (trial.graph, trial.budget) = (std::mem::take(&mut self.graph), self.budget.clone());
        trial.graph.operations.clear();
        let result = body(&mut trial);
        self.graph = trial.graph;
        result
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
        self.call(Args::new(&self.find_op(name)?, inputs, attrs, outputs))
    }

    fn find_op(&self, name: &str) -> Result<Arc<Op>> {
        if self.is_for_pass { self.ops.find_for_pass(name) } else { self.ops.find(name) }.cloned()
    }

    pub fn call(&mut self, mut args: Args) -> Result<Vec<ValueId>> {
        let (op, wanted) = (args.op.clone(), args.outputs);
        blame(&self.label);
        while args.inputs.last() == Some(&None) {
            args.inputs.pop();
        }
        self.check_containers(&args)?;
        args.attrs = op.complete_attrs(args.attrs)?;
        let outputs = self.nested(|builder| match &op.body {
            Body::Elementwise(body) if body.is_chain => Ok(vec![builder.chain(&args)?]),
            _ => builder.expand(args),
        })?;
        ensure!(outputs.len() >= wanted, Unsupported, "it has {wanted} outputs, and the op gives {}", outputs.len());
        Ok(outputs)
    }

    fn expand(&mut self, args: Args) -> Result<Vec<ValueId>> {
        let op = args.op.clone();
        op.check_inputs(&args.inputs.iter().map(|input| input.map(|id| self.dtype(id))).collect::<Vec<_>>())?;
        match &op.body {
            Body::Elementwise(body) => Ok(vec![self.elementwise(body, args)?]),
            Body::Kernels(_) if op.results().len() < op.outputs().len() => self.counting_op(args),
            Body::Kernels(_) => self.kernel_op(args),
            Body::Graph(graph) => self.check_requirements(&args).and_then(|()| self.op_graph(graph, &args)),
            Body::Rule(place) => self.check_requirements(&args).and_then(|()| rules::at(*place)?(self, &args)),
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

    fn scope_of(&self, args: &Args) -> Result<Scope> {
        self.scope(&args.op, &args.attrs, &args.inputs)
    }

    fn check_requirements(&self, Args { op, attrs, inputs, .. }: &Args) -> Result<()> {
        if op.requirements.is_empty() { Ok(()) } else { self.bind(op, attrs, inputs).map(drop) }
    }

    fn kernel_op(&mut self, args: Args) -> Result<Vec<ValueId>> {
        let types = args.op.output_types(self.bind(&args.op, &args.attrs, &args.inputs)?)?;
        for (ty, output) in types.iter().zip(args.op.outputs()) {
            if let Some(input) = output.updates.and_then(|position| args.optional(position)) {
                let (name, old) = (&output.name, &self[input].ty);
                let is_alike = ty.dtype() == old.dtype() && ty.dims() == old.dims();
                ensure!(is_alike, Template, "`{name}` is {ty}, and the input that it updates is {old}");
            }
        }
        if types.iter().all(ValueType::is_empty) {
            return types.into_iter().map(|ty| self.empty(ty)).collect();
        }
        if let [ty] = &types[..]
            && !ty.is_symbolic()
        {
            if let Some(sizes) = sizes::kernel_op(self, &args)? {
                return Ok(vec![self.size_tensor(ty.example(), sizes)?]);
            }
            if self.budget.can_fold(ty.example().byte_len())
                && let Some(tensor) = fold::kernel_op(&self.graph, &args, ty.example())?
            {
                return Ok(vec![self.add_folded(tensor)]);
            }
        }
        Ok(self.push(args, types))
    }

    /// Appends an operation whose types are known, unless the graph has it already.
    fn push(&mut self, Args { op, attrs, inputs, .. }: Args, types: Vec<ValueType>) -> Vec<ValueId> {
        let (operation, graph) = (Operation::new(self.label.clone(), op, attrs, inputs), &mut self.graph);
        let key = OperationKey::of(&operation);
        let results = types.into_iter().map(|ty| (self.label.name.clone(), ty));
        let add = || graph.add_operation(operation, results.collect()).outputs.clone();
        self.interned.operations.entry(key).or_insert_with(add).clone()
    }

    /// Appends an operation as it is, as the definition of its outputs.
    pub fn keep(&mut self, operation: Operation) {
        if !operation.outputs.iter().any(|&output| self.is_assembled(output)) {
            self.interned.operations.insert(OperationKey::of(&operation), operation.outputs.clone());
        }
        self.graph.redefine(operation);
    }

    /// Appends an operation with new results of these types, which its entry need not give, under its outputs' names.
    pub fn keep_with_results(&mut self, operation: Operation, types: Vec<ValueType>) -> Vec<ValueId> {
        let results = operation.outputs.iter().map(|&output| self[output].name.clone()).zip(types).collect();
        self.graph.add_operation(operation, results).outputs.clone()
    }

    pub fn add_constant(&mut self, tensor: Tensor) -> ValueId {
        self.budget.earn(tensor.ty().byte_len());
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
        let Interned { constants, weights, .. } = &mut self.interned;
        let is_list = matches!(tensor.dtype(), DType::I32 | DType::I64) && tensor.shape().len() == 1;
        let most_bytes = if is_list { SMALL_LIST_BYTES } else { SMALL_CONSTANT_BYTES };
        match tensor.rope() {
            small if small.len() <= most_bytes => *constants.entry(tensor.clone()).or_insert_with(add),
            large => *weights.entry((large.addresses(), tensor.ty().clone())).or_insert_with(add),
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
    pub fn filled(&mut self, dtype: DType, shape: &[impl IntoSize], value: f64) -> Result<ValueId> {
        let scalar = self.scalar(dtype, value)?;
        self.broadcast(scalar, shape)
    }

    /// A constant has no symbolic axis, so the result is a view of one where `ty` has.
    fn empty(&mut self, ty: ValueType) -> Result<ValueId> {
        let stored = if ty.is_symbolic() { TensorType::new(ty.dtype(), [0])? } else { ty.example().clone() };
        let base = self.add_constant(Tensor::from_bytes(stored, Vec::new())?);
        Ok(self.add_view(Access { base, view: View::whole(Size::ZERO) }, ty))
    }

    /// The elements of an integer tensor that decides a shape, as numbers.
    pub fn ints(&self, id: ValueId) -> Result<Vec<i64>> {
        ensure!(!self.dtype(id).is_float(), Invalid, "{:?} is {}, not integers", self[id].name, self[id].ty);
        ensure!(self.fixed_len(id) <= fold::MAX_LEN, Limit, "{:?} has over {} elements", self[id].name, fold::MAX_LEN);
        Ok(self.known(id)?.scalars().map(|value| value.int().min(i64::MAX.into()) as i64).collect())
    }

    /// The one element of a tensor that decides a shape.
    pub fn single(&self, id: ValueId) -> Result<Scalar> {
        ensure!(self.fixed_len(id) == 1, Invalid, "{:?} is {}, not one element", self[id].name, self[id].ty);
        Ok(Scalar::read(self.dtype(id), self.known(id)?.bytes()))
    }
}
