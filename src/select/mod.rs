//! Chooses each operation's kernel, and gives the kernel its operands in the form that it asks for.

mod choice;
mod step;
mod tuning;

use std::{cell::RefCell, sync::Arc};

use foldhash::HashMap;
use serde_json::{Value, json};

pub(crate) use choice::{Choice, Chooser, Problem};
pub(crate) use step::{Grid, Loading, Step};
#[cfg(feature = "runtime")]
pub(crate) use tuning::Entry;
pub use tuning::Tuning;

use crate::{
    DType, Result, Target, TensorType,
    build::Builder,
    graph::{Def, Graph, Label, Operation, Situation, ValueId, attrs},
    ops::{Ops, describe_attrs},
    rewrite::rewrite,
    target::Feature,
    template::Scope,
};

/// Multiprocessors assumed where the target does not say.
const DEFAULT_UNITS: u32 = 16;

/// So many partial results are added elementwise, which can fuse into what reads them; more take a reduction.
const MAX_FUSED_PARTS: usize = 16;

pub(crate) enum Work {
    Elementwise(Arc<Operation>),
    Dispatch(Box<Step>),
}

/// The target as expressions and templates see it.
pub(crate) fn describe_target(target: &Target) -> Value {
    let for_halves = |input: DType, sum: DType| (input, sum) == (DType::F16, DType::F32);
    let matrices = target.matrices.iter().filter(|shape| for_halves(shape.input, shape.sum));
    let workgroup_matrices = target.workgroup_matrices.iter().filter(|shape| for_halves(shape.input, shape.sum));
    json!({
        "has": Feature::ALL.iter().map(|&feature| (feature.to_string(), target.has(feature).into())).collect::<serde_json::Map<_, _>>(),
        "limits": target.limits,
        "subgroup": target.subgroup,
        "units": target.compute_units.unwrap_or(DEFAULT_UNITS),
        "matrix": matrices.max_by_key(|shape| (shape.m * shape.n, std::cmp::Reverse(shape.k))),
        "workgroup_matrices": workgroup_matrices.collect::<Vec<_>>(),
    })
}

pub(crate) struct Selector<'a> {
    ops: &'a Ops,
    target: &'a Target,
    chooser: Option<&'a Chooser<'a>>,
    scope: Scope,
    has_pushed_sizes: bool,
    by_signature: RefCell<HashMap<String, Choice>>,
    /// What [`defined`](Self::defined) gave, with the choice that it was for.
    scopes: RefCell<HashMap<Situation, (Choice, Scope)>>,
}

impl<'a> Selector<'a> {
    pub fn new(ops: &'a Ops, target: &'a Target, chooser: Option<&'a Chooser<'a>>) -> Selector<'a> {
        let mut scope = Scope::default();
        scope.set("target", &describe_target(target));
        let (by_signature, scopes) = Default::default();
        Selector { ops, target, chooser, scope, has_pushed_sizes: false, by_signature, scopes }
    }

    pub fn with_pushed_sizes(self, has_pushed_sizes: bool) -> Self {
        Selector { has_pushed_sizes, ..self }
    }

    /// The graph's work, in order. Afterwards each of the graph's outputs is contiguous.
    pub fn select(&self, graph: Graph) -> Result<(Graph, Vec<Work>)> {
        let mut chosen = HashMap::default();
        let graph = rewrite(graph, self.ops, |b, operation| {
            if self.ops.find(&operation.op)?.expr.is_some() {
                return Ok(None);
            }
            let choice = self.choose(b, operation)?;
            self.supply_operands(b, operation, &choice)?;
            let (kept, sum) =
                self.split(b, operation, &choice)?.map_or((operation.outputs[0], None), |(a, b)| (a, Some(vec![b])));
            chosen.insert(kept, choice);
            Ok(sum)
        })?;
        let mut b = Builder::new(graph, self.ops);
        for position in 0..b.outputs.len() {
            let (name, id) = b.outputs[position].clone();
            if !b.access(id).view.is_contiguous() {
                b.label = Label { name: name.into(), op: "Copy".into() };
                b.graph.outputs[position].1 = b.copy(id)?;
            }
        }
        let mut graph = b.graph;
        let mut work = Vec::new();
        for operation in graph.operations.clone() {
            if self.ops.find(&operation.op)?.expr.is_some() {
                work.push(Work::Elementwise(operation));
                continue;
            }
            let choice = chosen.remove(&operation.outputs[0]).map_or_else(|| self.choose(&graph, &operation), Ok);
            let steps = choice.and_then(|choice| self.steps(&mut graph, &operation, &choice));
            work.extend(
                steps.map_err(|error| error.within(&operation.label))?.into_iter().map(Box::new).map(Work::Dispatch),
            );
        }
        Ok((graph, work))
    }

    /// See [`Problem::signature`].
    pub fn signature(&self, graph: &Graph, operation: &Operation) -> Result<String> {
        let op = self.ops.find(&operation.op)?;
        let operand = |id: &Option<ValueId>| {
            id.map(|id| (graph[id].ty.to_string(), graph.access(id).view.strides(graph.shape(id))))
        };
        let known = |(position, id): (usize, &Option<ValueId>)| {
            let is_constant = op.constant.contains(&op.input_at(position)?.name);
            graph.constant(id.filter(|_| is_constant)?).ok()?.map(|tensor| tensor.to_f64())
        };
        let operands: Vec<_> = operation.inputs.iter().map(operand).collect();
        let values: Vec<_> = operation.inputs.iter().enumerate().filter_map(known).collect();
        Ok(json!([op.name, describe_attrs(&operation.attrs, [])?, operands, values]).to_string())
    }

    pub fn choose(&self, graph: &Graph, operation: &Operation) -> Result<Choice> {
        let (op, signature) = (self.ops.find(&operation.op)?, self.signature(graph, operation)?);
        if let Some(choice) = self.by_signature.borrow().get(&signature) {
            return Ok(choice.clone());
        }
        let scope = op.scope(self.scope.clone(), graph, &operation.attrs, &operation.inputs)?;
        let problem = Problem {
            graph,
            operation,
            op,
            signature: &signature,
            ops: self.ops,
            target: self.target,
            scope,
            has_pushed_sizes: self.has_pushed_sizes,
        };
        let choice = match self.chooser.map(|chooser| chooser(&problem)).transpose()?.flatten() {
            Some(choice) => choice,
            None => problem.default_choice()?,
        };
        self.by_signature.borrow_mut().insert(signature, choice.clone());
        Ok(choice)
    }

    /// What the chosen kernel's expressions see. Equal layers work it out once.
    fn defined(&self, graph: &Graph, operation: &Operation, choice: &Choice) -> Result<Scope> {
        let Operation { op, attrs, inputs, .. } = operation;
        let op = self.ops.find(op)?;
        let situation = op.constant.is_empty().then(|| graph.situation(&op.name, attrs, inputs));
        let mut scopes = self.scopes.borrow_mut();
        if let Some((known, scope)) = situation.as_ref().and_then(|situation| scopes.get(situation))
            && Arc::ptr_eq(&known.kernel, &choice.kernel)
            && known.tuning == choice.tuning
        {
            return Ok(scope.clone());
        }
        let mut scope = op.scope(self.scope.clone(), graph, attrs, inputs)?;
        choice.define(&mut scope)?;
        scopes.extend(situation.map(|situation| (situation, (choice.clone(), scope.clone()))));
        Ok(scope)
    }

    /// Copies each input that the kernel cannot address where it lies.
    fn supply_operands(&self, b: &mut Builder, operation: &mut Operation, choice: &Choice) -> Result<()> {
        let (op, kernel) = (self.ops.find(&operation.op)?, &choice.kernel);
        let has_plain_pass = kernel.passes.iter().any(|pass| self.outline(pass).is_ok_and(|found| found.is_plain));
        for (position, input) in operation.inputs.iter_mut().enumerate() {
            let (Some(input), Some(declared)) = (input, op.input_at(position)) else { continue };
            if has_plain_pass && !b.is_whole(*input) {
                *input = b.copy(*input)?;
            } else if let Some(&alignment) = kernel.direct.get(&declared.name).filter(|_| !has_plain_pass) {
                *input = with_aligned_rows(b, *input, alignment)?;
            }
        }
        Ok(())
    }

    /// Where the kernel writes partial results: keeps the operation, and returns them and their sum.
    fn split(&self, b: &mut Builder, operation: &Operation, choice: &Choice) -> Result<Option<(ValueId, ValueId)>> {
        let Some(split) = &choice.kernel.split else { return Ok(None) };
        let scope = self.defined(b, operation, choice)?;
        let (count, ty) = (split.evaluate::<usize>(&choice.kernel.file, &scope)?, b[operation.outputs[0]].ty.clone());
        if count <= 1 {
            return Ok(None);
        }
        let dtype = if ty.dtype().is_float() && ty.dtype().size() < 4 { DType::F32 } else { ty.dtype() };
        let stacked = TensorType::new(dtype, [count, ty.len()])?;
        let stacked = b.graph.add_value(operation.label.name.clone(), stacked, Def::Scratch);
        b.keep(Operation { outputs: vec![stacked], ..operation.clone() });
        let sum = if count <= MAX_FUSED_PARTS {
            let parts = (0..count).map(|part| b.slice(stacked, 0, part, 1, 1)).collect::<Result<Vec<_>>>()?;
            b.op("Sum", &parts, attrs! {})?
        } else {
            b.op("ReduceSum", &[stacked], attrs! { axes: vec![0usize] })?
        };
        Ok(Some((stacked, b.store_as(sum, ty.dtype())?)))
    }
}

/// `x`, or a copy of it, with contiguous rows that each start at a multiple of `alignment`.
fn with_aligned_rows(b: &mut Builder, x: ValueId, alignment: usize) -> Result<ValueId> {
    let (shape, view) = (b.shape(x).to_vec(), b.access(x).view);
    let Some((&width, outer)) = shape.split_last().filter(|_| view.len() > 0) else { return Ok(x) };
    let aligned = |strides: Vec<i64>| {
        (width == 1 || strides[outer.len()] == 1)
            && strides[..outer.len()].iter().all(|&stride| stride >= 0 && stride % alignment as i64 == 0)
    };
    if view.offset().is_multiple_of(alignment) && view.strides(&shape).is_some_and(aligned) {
        return Ok(x);
    }
    let distinct = b.without_repeats(&[x])?[0];
    let distinct = b.broadcast(distinct, &[&b.shape(distinct)[..outer.len()], &[width]].concat())?;
    let mut after = vec![0; shape.len()];
    after[outer.len()] = width.next_multiple_of(alignment) - width;
    let padded = b.pad_with_zeros(distinct, &vec![0; shape.len()], &after)?;
    let padded = if b.is_whole(padded) { padded } else { b.copy(padded)? };
    let rows = b.slice(padded, outer.len(), 0, width, 1)?;
    b.broadcast(rows, &shape)
}
