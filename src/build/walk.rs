//! Walks a model's nodes, its functions and subgraphs, and the graphs in `ops.def`.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Args, Builder, blocked::as_operand, refusal};
use crate::{
    DType, Model, Result, Tensor, TensorType,
    expr::{Expression, Scope},
    import::NEWEST_OPSET,
    ir::{Attr, Attrs, Graph, ValueId},
    model::{ModelNode, Subgraph},
    ops::OpGraph,
};

/// Before this opset, ops changed their meaning with no change that shows in a node.
const FIRST_STABLE_OPSET: i64 = 7;

/// The names in reach while walking.
#[derive(Default)]
pub(super) struct Environment<'a> {
    model: Option<&'a Model>,
    callee: CalledFunction,
}

/// A model, a function or an op's graph, which sees nothing of its caller but inputs and attributes.
#[derive(Default)]
struct CalledFunction {
    /// One for each enclosing subgraph. `None` is an optional input that was left out.
    frames: Vec<HashMap<String, Option<ValueId>>>,
    opsets: BTreeMap<String, i64>,
    attrs: Attrs,
    /// In an op's graph: the value of each expression among its nodes' attributes, by its text. None leaves it out.
    computed: Option<HashMap<String, Result<Option<Attr>>>>,
}

impl<'a> Builder<'a> {
    /// Puts a model's inputs, constants and functions in reach.
    pub(super) fn enter_model(&mut self, model: &'a Model, inputs: &[Option<ValueId>]) {
        self.environment = Environment {
            model: Some(model),
            callee: CalledFunction { opsets: model.opsets.clone(), ..CalledFunction::default() },
        };
        self.enter(&model.graph, inputs);
    }

    /// Builds a subgraph on `inputs`, with the enclosing names in reach, and returns its outputs.
    pub fn inline(&mut self, graph: &Subgraph, inputs: &[Option<ValueId>]) -> Result<Vec<ValueId>> {
        ensure!(
            inputs.len() <= graph.inputs.len(),
            Invalid,
            "a graph of {} inputs gets {}",
            graph.inputs.len(),
            inputs.len()
        );
        self.budget.spend_nodes(1 + graph.nodes.len())?;
        self.enter(graph, inputs);
        let outputs = self.nested(|builder| {
            for call in graph.needed(graph.outputs.iter().map(|output| output.name.as_str()), |_| false).0 {
                builder.node(call).map_err(|error| error.within(format!("in its {}", call.label())))?;
            }
            let output = |name: &str| builder.lookup(name)?.ok_or_else(|| error!(Invalid, "{name:?} has no value"));
            graph.outputs.iter().map(|declared| output(&declared.name)).collect()
        });
        self.environment.callee.frames.pop();
        outputs
    }

    /// Builds a graph from `ops.def`. Its inputs are the op's inputs, or its number attributes, by name.
    pub fn op_graph(&mut self, OpGraph { model, computed, .. }: &OpGraph, args: &Args) -> Result<Vec<ValueId>> {
        let op = &args.op;
        let mut inputs = Vec::new();
        for name in model.graph.inputs.iter().map(|input| &input.name) {
            inputs.push(match (op.position_of(name, args.inputs.len()), args.attrs.get(name).and_then(as_operand)) {
                (Some(position), _) => args.optional(position),
                (None, Some(tensor)) => Some(self.add_constant(tensor)),
                // An attribute that is left out, or an item that a variadic input lacks.
                (None, _) => None,
            });
        }
        let scope = if computed.is_empty() { Scope::default() } else { self.scope_of(args)? };
        let value = |expression: &Expression| expression.evaluate(&scope).map(|value| Attr::computed(&value));
        let computed = computed.iter().map(|(text, expression)| (text.clone(), value(expression))).collect();
        let (opsets, attrs) = (model.opsets.clone(), args.attrs.clone());
        self.inline_body(
            CalledFunction { opsets, attrs, computed: Some(computed), frames: Vec::new() },
            &model.graph,
            &inputs,
        )
    }

    fn inline_body(
        &mut self,
        body: CalledFunction,
        graph: &Subgraph,
        inputs: &[Option<ValueId>],
    ) -> Result<Vec<ValueId>> {
        let outer = std::mem::replace(&mut self.environment.callee, body);
        let outputs = self.inline(graph, inputs);
        self.environment.callee = outer;
        outputs
    }

    fn enter(&mut self, graph: &Subgraph, inputs: &[Option<ValueId>]) {
        let given = inputs.iter().copied().chain(std::iter::repeat(None));
        let mut frame: HashMap<_, _> = graph.inputs.iter().map(|input| input.name.clone()).zip(given).collect();
        for (name, tensor) in &graph.constants {
            let (first_new, id) = (self.value_count(), self.add_constant(tensor.clone()));
            self.name_if_new(id, name, first_new);
            frame.insert(name.clone(), Some(id));
        }
        self.environment.callee.frames.push(frame);
    }

    /// Gives a value the model's name for it, unless it is older than `first_new` and so has one.
    fn name_if_new(&mut self, id: ValueId, name: &str, first_new: usize) {
        if id.index() >= first_new {
            self.graph.rename(id, name);
        }
    }

    pub(super) fn define(&mut self, name: &str, id: ValueId) {
        self.environment.callee.frames.last_mut().map(|frame| frame.insert(name.to_owned(), Some(id)));
    }

    pub(super) fn lookup(&self, name: &str) -> Result<Option<ValueId>> {
        let found = self.environment.callee.frames.iter().rev().find_map(|frame| frame.get(name).copied());
        found.or(name.is_empty().then_some(None)).ok_or_else(|| error!(Invalid, "no tensor is named {name:?}"))
    }

    /// Whether neither an entry nor one of the model's functions has this name.
    pub(super) fn lacks(&self, op: &str) -> bool {
        self.ops.get(op).is_none() && !self.environment.model.is_some_and(|model| model.functions.contains_key(op))
    }

    /// Fails if the node could not be read, or if nothing provides its op.
    pub(super) fn check_op(&self, call: &ModelNode) -> Result<()> {
        if self.lacks(&call.op) {
            let unknown = || format!("no such op{}", self.ops.nearest(&call.op));
            bail!(Unsupported, "{}", refusal::cause(&call.op).map_or_else(unknown, str::to_owned));
        }
        call.obstacle.as_ref().map_or(Ok(()), |cause| bail!(Unsupported, "{cause}"))
    }

    /// Checks as much of a node as can be checked without its inputs.
    pub(super) fn check_node(&self, call: &ModelNode) -> Result<()> {
        self.check_op(call)?;
        let Some(op) = self.ops.get(&call.op) else { return Ok(()) };
        self.opset_of(call).and_then(|_| op.complete_attrs(self.attrs_of(call)?)).map(drop)
    }

    pub(super) fn node(&mut self, call: &ModelNode) -> Result<()> {
        self.check_op(call)?;
        let mut inputs = call.inputs.iter().map(|name| self.lookup(name)).collect::<Result<Vec<_>>>()?;
        let (attrs, first_new) = (self.attrs_of(call)?, self.value_count());
        let wanted = call.outputs.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        // A rule may go on to call an op that is a graph, whose nodes must leave its counts alone.
        let outer_counts = std::mem::take(&mut self.counts);
        let mut outputs = match self.function_called(call) {
            Some((body, attrs, opsets)) => {
                self.inline_body(CalledFunction { opsets, attrs, ..CalledFunction::default() }, body, &inputs)?
            }
            None => {
                let op = self.find_op(&call.op)?;
                self.admit_widened(&op, &mut inputs)?;
                let was_in_op_graph = call.inlined_from.as_ref().is_some_and(|callee| callee.is_op_graph);
                if op.is_elementwise() && (was_in_op_graph || self.environment.callee.computed.is_some()) {
                    self.adapt_scalars(&mut inputs)?;
                }
                let args = Args { op, attrs, inputs, outputs: wanted, opset: self.opset_of(call)? };
                match &call.half {
                    Some(half) => vec![self.half(args, half)?],
                    None => self.call(args)?,
                }
            }
        };
        ensure!(outputs.len() >= wanted, Invalid, "it has {wanted} outputs, and its function {}", outputs.len());
        self.settle_counts(call, &mut outputs)?;
        self.counts = outer_counts;
        for (name, id) in call.outputs.iter().zip(outputs).filter(|(name, _)| !name.is_empty()) {
            if self.environment.callee.computed.is_none() {
                self.name_if_new(id, name, first_new);
            }
            self.define(name, id);
        }
        Ok(())
    }

    /// The body, the attributes and the opsets of the model's function that a node calls, unless an op has its name.
    pub(super) fn function_called(&self, call: &ModelNode) -> Option<(&'a Subgraph, Attrs, BTreeMap<String, i64>)> {
        let function = self.environment.model?.functions.get(&call.op).filter(|_| self.ops.get(&call.op).is_none())?;
        let opsets = self.opsets_of(call).clone().into_iter().chain(function.opsets.clone()).collect();
        let attrs = function.defaults.clone().into_iter().chain(self.attrs_of(call).ok()?).collect();
        Some((&function.body, attrs, opsets))
    }

    fn opsets_of<'s>(&'s self, call: &'s ModelNode) -> &'s BTreeMap<String, i64> {
        call.inlined_from.as_ref().map_or(&self.environment.callee.opsets, |callee| &callee.opsets)
    }

    pub(super) fn opset_of(&self, call: &ModelNode) -> Result<i64> {
        let op = call.op.as_str();
        let domain = op.rsplit_once('.').map_or("", |(domain, _)| domain);
        let opset = self.opsets_of(call).get(domain).copied().unwrap_or(NEWEST_OPSET);
        let known = !domain.is_empty() || (1..=NEWEST_OPSET).contains(&opset);
        ensure!(known, Unsupported, "opset {opset} is unknown; export the model at opset {NEWEST_OPSET} or below");
        // Later opsets' differences are the rules' to know. Exporters also use ops in opsets that predate them.
        let since = self.ops.get(op).and_then(|op| op.since).filter(|_| domain.is_empty()).unwrap_or(1);
        ensure!(
            opset >= since.min(FIRST_STABLE_OPSET),
            Unsupported,
            "in opset {opset} it has another meaning, or none; convert the model to opset {FIRST_STABLE_OPSET} or later"
        );
        Ok(opset)
    }

    /// A node's attributes, with those that it takes from its caller. In an op's graph, `"=.."` is an expression.
    pub(super) fn attrs_of(&self, call: &ModelNode) -> Result<Attrs> {
        let CalledFunction { attrs: callers, computed, .. } = &self.environment.callee;
        let forwarded =
            call.forwarded.iter().filter_map(|(name, from)| Some((name.clone(), callers.get(from)?.clone())));
        let mut attrs: Attrs = call.attrs.clone().into_iter().chain(forwarded).collect();
        for (name, attr) in &call.attrs {
            if let (Some(computed), Attr::Text(text)) = (computed, attr)
                && let Some(value) = computed.get(text)
            {
                match value.clone()? {
                    Some(value) => attrs.insert(name.clone(), value),
                    None => attrs.remove(name),
                };
            }
        }
        Ok(attrs)
    }

    /// One graph in `ops.def` serves every type: a constant of no axes takes the type of the tensor beside it.
    fn adapt_scalars(&mut self, inputs: &mut [Option<ValueId>]) -> Result<()> {
        let is_scalar = |graph: &Graph, id: ValueId| graph.is_constant(id) && graph.rank(id) == 0;
        let numbers: Vec<&mut ValueId> =
            inputs.iter_mut().flatten().filter(|id| self.dtype(**id) != DType::Bool).collect();
        let Some(leader) = numbers.iter().min_by_key(|id| is_scalar(self, ***id)) else { return Ok(()) };
        let ty = TensorType::new(self.dtype(**leader), [])?;
        for id in numbers {
            if is_scalar(self, *id) {
                *id = self.add_constant(Tensor::from_scalars(ty.clone(), [self.single(*id)?])?);
            }
        }
        Ok(())
    }
}
