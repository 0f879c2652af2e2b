//! The nodes that cannot be built until part of the model has run, and what each waits for.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt,
};

use super::{
    Args, Builder,
    rules::{self, Measurer},
};
use crate::{
    DType, Error, Tensor,
    ir::{Attr, Unknown, ValueId},
    model::{Callee, Declared, ModelNode, Subgraph},
    ops::{Body, Op, OpGraph},
};

/// A longer list of integers is taken for data.
const MAX_SHAPE_LEN: usize = 8;

/// The source of the error that building gives, where all that stands in its way is known at run time.
#[derive(Debug, Default)]
pub(crate) struct Blocked {
    /// By the first of each node's results. No such node depends on another.
    pub nodes: HashMap<String, Wait>,
    /// The results that the host worked out, from constants and shapes.
    pub known: HashSet<String>,
    /// The length of each tensor that holds a few integers.
    pub short_integers: HashMap<String, usize>,
    /// Those of the nodes that can be split in halves, by the same name.
    pub measurable: HashMap<String, Measurable>,
}

#[derive(Debug)]
pub(crate) struct Measurable {
    /// The computed operands that decide its result's sizes along `axes`.
    pub operands: Vec<String>,
    pub axes: Vec<usize>,
}

#[derive(Debug)]
pub(crate) enum Wait {
    /// The values of these tensors, which it reads, or the tensors of these sequences.
    Operands(Vec<String>),
    /// Its own counts: the axis of each output that has one.
    Counts(Vec<Option<usize>>),
    /// It is a call, and one of these nodes, which do the same, waits.
    Callee(Subgraph),
    If,
    Loop,
    Scan,
}

/// Beside [`Unknown`], the sources of errors that running would overcome.
#[derive(Debug)]
pub(super) enum Cause {
    Counts {
        axes: Vec<Option<usize>>,
        depth: usize,
    },
    /// Those of the sequence that is a stage's input of this name.
    Items(String),
    TooLongToUnroll,
    /// No expression of the free dimensions gives the result's shape.
    Unmeasured,
}

/// Whether a node's error is one that running part of its graph first would overcome.
pub(crate) fn is_wait(error: &Error) -> bool {
    error.source_as::<Unknown>().is_some() || error.source_as::<Cause>().is_some()
}

impl Blocked {
    pub fn wait_of(&self, node: &ModelNode) -> Option<&Wait> {
        self.nodes.get(node.results().next()?)
    }

    /// Whether to compile for each value of a model's input, in place of splitting the model. That suits an operand
    /// that is waited for and a few integers, but not data, which never repeats.
    pub fn suits_fixing(&self, name: &str, value: &Tensor) -> bool {
        let always_splits = |wait: &Wait| matches!(wait, Wait::Counts(_) | Wait::Loop | Wait::Scan);
        let is_operand = |wait: &Wait| matches!(wait, Wait::Operands(names) if names.iter().any(|own| own == name));
        let is_shape = !value.dtype().is_float() && value.shape().len() <= 1 && value.ty().len() <= MAX_SHAPE_LEN;
        !self.nodes.values().any(always_splits) && (is_shape || self.nodes.values().any(is_operand))
    }
}

impl Builder<'_> {
    /// What one of the model's own nodes waits for, if that is why it failed with `error`.
    pub(super) fn wait_of(&self, call: &ModelNode, error: &Error) -> Option<Wait> {
        let (unknown, cause) = (error.source_as::<Unknown>(), error.source_as::<Cause>());
        if !is_wait(error) {
            return None;
        }
        if let Some(Cause::Items(input)) = cause {
            return Some(Wait::Operands(vec![input.clone()]));
        }
        let Some(op) = self.ops.get(&call.op) else {
            let (body, attrs, opsets) = self.function_called(call)?;
            return Some(Wait::Callee(call.inlined(body, &attrs, &Callee { opsets, is_op_graph: false })));
        };
        let whole = match &op.body {
            Body::Graph(graph) => inlined_op_graph(call, op, graph).map(Wait::Callee),
            Body::Rule(place) => rules::control_at(*place, self.opset_of(call).ok()?),
            Body::Elementwise(_) | Body::Kernels(_) => None,
        };
        whole.or_else(|| match (unknown, cause) {
            (Some(&Unknown(id)), _) => self.operands_behind(call, id).map(Wait::Operands),
            (_, Some(Cause::Counts { axes, depth: 0 })) => Some(Wait::Counts(axes.clone())),
            (_, Some(Cause::Unmeasured)) => self.measurable(call).map(|_| Wait::Operands(Vec::new())),
            _ => None,
        })
    }

    /// The node's operands that `id` is computed from, unless they are all known already.
    fn operands_behind(&self, call: &ModelNode, id: ValueId) -> Option<Vec<String>> {
        let operands = Vec::from_iter(call.inputs.iter().filter_map(|name| Some((name, self.lookup(name).ok()??))));
        let (mut found, mut seen, mut pending) = (BTreeSet::new(), HashSet::new(), vec![id]);
        while let Some(next) = pending.pop() {
            if self.known_at_generation(next) || !seen.insert(next) {
                continue;
            }
            let mut same = Vec::from_iter(operands.iter().filter(|(_, operand)| *operand == next));
            if same.is_empty() {
                same.extend(operands.iter().filter(|(_, operand)| self.base(*operand) == self.base(next)));
            }
            if same.is_empty() {
                pending.extend(self.producer(next).into_iter().flat_map(|operation| operation.given_inputs()));
            }
            found.extend(same.into_iter().map(|(name, _)| (*name).clone()));
        }
        (!found.is_empty()).then(|| Vec::from_iter(found))
    }

    fn known_at_generation(&self, id: ValueId) -> bool {
        self.is_constant(id) || self.listed_sizes(id).is_some()
    }

    pub(super) fn blocked(&self, nodes: HashMap<String, Wait>, calls: &[&ModelNode]) -> Blocked {
        let mut short_integers = HashMap::new();
        for name in calls.iter().flat_map(|call| call.reads()) {
            if let Ok(Some(id)) = self.lookup(name)
                && matches!(self.dtype(id), DType::I32 | DType::I64)
                && !self.containers.contains_key(&id)
                && let Some(len) = self.numel(id).constant().filter(|&len| len <= MAX_SHAPE_LEN as i64)
            {
                short_integers.insert(name.to_owned(), len as usize);
            }
        }
        let waiting = calls.iter().filter_map(|call| Some((call.results().next()?, call)));
        let waiting = waiting.filter(|(name, _)| matches!(nodes.get(*name), Some(Wait::Operands(_))));
        let measurable = waiting.filter_map(|(name, call)| Some((name.to_owned(), self.measurable(call)?))).collect();
        Blocked { nodes, known: self.known_results(calls), short_integers, measurable }
    }

    fn measurable(&self, call: &ModelNode) -> Option<Measurable> {
        let op = self.ops.get(&call.op).filter(|_| call.half.is_none())?;
        let (measurer, attrs) = (Measurer::of(op)?, op.complete_attrs(self.attrs_of(call).ok()?).ok()?);
        let inputs = call.inputs.iter().map(|name| self.lookup(name).ok()).collect::<Option<_>>()?;
        let args = Args { opset: self.opset_of(call).ok()?, ..Args::new(op, inputs, attrs, 1) };
        let is_computed = |&&place: &&usize| args.optional(place).is_some_and(|id| !self.known_at_generation(id));
        let operands = measurer.operands.iter().filter(is_computed).map(|&place| call.inputs[place].clone());
        Some(Measurable { operands: operands.collect(), axes: (measurer.axes)(self, &args).ok()? })
    }

    /// The results of those of `calls` that the host worked out.
    pub(super) fn known_results(&self, calls: &[&ModelNode]) -> HashSet<String> {
        let value = |name: &str| self.lookup(name).ok().flatten();
        let is_known = |name: &str| value(name).is_some_and(|id| self.known_at_generation(id));
        let is_empty = |name: &str| value(name).is_some_and(|id| self[id].ty.is_empty());
        // An empty result counts as a constant whatever it comes from, but it may not be empty in the next run.
        let is_worked_out = |call: &ModelNode| {
            call.results().all(is_known) && (!call.results().any(is_empty) || call.reads().into_iter().all(is_known))
        };
        // Each stage makes a sequence again from its tensors, so that only those that it reads pass to it.
        let is_container = |name: &str| value(name).is_some_and(|id| self.containers.contains_key(&id));
        let stays = |call: &&&ModelNode| is_worked_out(call) || call.results().all(is_container);
        calls.iter().filter(stays).flat_map(|call| call.results()).map(str::to_owned).collect()
    }
}

/// The nodes that do what `call` does, if `graph` is its op's. None if they would depend on its operands' shapes.
pub(crate) fn inlined_op_graph(call: &ModelNode, op: &Op, graph: &OpGraph) -> Option<Subgraph> {
    if !graph.computed.is_empty() {
        return None;
    }
    let attrs = op.complete_attrs(call.attrs.clone()).ok()?;
    let (mut body, mut call) = (graph.model.graph.clone(), call.clone());
    let operands = std::mem::take(&mut call.inputs);
    for input in std::mem::take(&mut body.inputs) {
        let position = op.position_of(&input.name, operands.len());
        match attrs.get(&input.name).filter(|_| position.is_none()).and_then(as_operand) {
            Some(tensor) => body.constants.push((input.name, tensor)),
            None => {
                call.inputs.push(position.and_then(|at| operands.get(at).cloned()).unwrap_or_default());
                body.inputs.push(Declared::named(&input.name));
            }
        }
    }
    Some(call.inlined(&body, &attrs, &Callee { opsets: graph.model.opsets.clone(), is_op_graph: true }))
}

/// An attribute as an op's graph sees it among its inputs.
pub(super) fn as_operand(attr: &Attr) -> Option<Tensor> {
    match attr {
        Attr::Float(value) => Tensor::new([], &[*value as f32]).ok(),
        Attr::Int(value) => Tensor::new([], &[*value]).ok(),
        Attr::Ints(values) => Tensor::new([values.len()], values).ok(),
        _ => None,
    }
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} nodes wait for what is known only at run time", self.nodes.len())
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Cause::Counts { .. } => "a length is known only at run time",
            Cause::Items(_) => "a sequence is known only at run time",
            Cause::TooLongToUnroll => "a loop is too long to unroll",
            Cause::Unmeasured => "a shape must be measured at run time",
        })
    }
}

impl std::error::Error for Blocked {}

impl std::error::Error for Cause {}
