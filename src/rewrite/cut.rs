//! Cuts an operation along axes that its entry calls `separable`, and joins the results, where its operands need more
//! bindings than the target has or it would outlast a watchdog. Copies and elementwise ops need no such axes: `fuse`
//! cuts them.

use super::rewrite;
use crate::{
    Result, Target, TensorType,
    build::Builder,
    graph::{Def, Graph, MAX_ELEMENTS, Operation, ValueId, attrs},
    module::ALIGNMENT,
    ops::{Expressions, Op, Ops, describe},
    template::{Scope, suggestion},
};

/// How often an operation may be halved.
const MAX_DEPTH: usize = 12;
/// Long axes are cut at a multiple of this, which keeps rows aligned for matrix loads.
const GRAIN: usize = 8;

pub(crate) fn cut_to_fit(graph: Graph, ops: &Ops, target: &Target) -> Result<Graph> {
    let needs_cutting = |graph: &Graph, operation: &Operation| {
        // No piece could index such a tensor, and the whole is refused sooner than thousands of pieces.
        let mut operands = operation.given_inputs().chain(operation.outputs.iter().copied());
        let is_in_reach = operands.all(|id| graph.len(graph.base(id)) < MAX_ELEMENTS);
        let separable = ops.get(&operation.op).filter(|op| is_in_reach && !op.separable.is_empty());
        let cutter = separable.map(|op| Cutter { op, target });
        cutter.is_some_and(|cutter| !cutter.fits(graph, operation, span) || cutter.is_too_long(graph, operation))
    };
    if !graph.operations.iter().any(|operation| needs_cutting(&graph, operation)) {
        return Ok(graph);
    }
    rewrite(graph, ops, |b, operation| match needs_cutting(b, operation) {
        true => Cutter { op: ops.find(&operation.op)?, target }.in_pieces(b, operation.clone(), 0),
        false => Ok(None),
    })
}

fn span(graph: &Graph, id: ValueId) -> u64 {
    graph.access(id).view.span(graph.dtype(id))
}

/// The span of `id` or of a copy of it, whichever is less.
fn packed_span(graph: &Graph, id: ValueId) -> u64 {
    span(graph, id).min((graph[id].ty.byte_len() as u64).next_multiple_of(ALIGNMENT))
}

/// One way to cut an operation. Along its axis, each operand that has one is `units` equal stretches.
struct Cut {
    inputs: Vec<Option<usize>>,
    outputs: Vec<usize>,
    units: usize,
    /// The size of the operands that it cuts.
    bytes: u64,
}

struct Cutter<'a> {
    op: &'a Op,
    target: &'a Target,
}

impl Cutter<'_> {
    fn fits(&self, graph: &Graph, operation: &Operation, span: fn(&Graph, ValueId) -> u64) -> bool {
        let operands = operation.given_inputs().chain(operation.outputs.iter().copied());
        let can_overflow = operation.outputs.iter().any(|&output| graph.is_narrowed(output, &operation.label));
        let faults = u64::from(self.op.fault.is_some()) + u64::from(can_overflow);
        let status = (faults > 0).then_some(faults * ALIGNMENT);
        self.target.limits.can_bind(operands.map(|id| span(graph, id)).chain(status))
    }

    /// A mistake in `flops` is left for `select` to report.
    fn is_too_long(&self, graph: &Graph, operation: &Operation) -> bool {
        let op = self.op;
        let flops = op.flops.as_ref().and_then(|flops| {
            let mut scope = op.scope(Scope::default(), graph, &operation.attrs, &operation.inputs).ok()?;
            for (name, &id) in op.outputs.keys().zip(&operation.outputs) {
                scope.set(name, &describe(name, &graph[id].ty, &graph.access(id).view));
            }
            flops.evaluate::<u64>(&op.file, &scope).ok()
        });
        flops.is_some_and(|flops| flops > self.target.work_per_submit())
    }

    /// Values that stand for the operation's outputs, or `None` if no cutting makes it fit.
    fn in_pieces(&self, b: &mut Builder, mut operation: Operation, depth: usize) -> Result<Option<Vec<ValueId>>> {
        let cuts = self.op.separable.iter().map(|axes| self.cut(b, &operation, axes)).collect::<Result<Vec<_>>>()?;
        let best = cuts.into_iter().flatten().rev().max_by_key(|cut| cut.bytes).filter(|_| depth < MAX_DEPTH);
        if self.fits(b, &operation, packed_span) && (best.is_none() || !self.is_too_long(b, &operation)) {
            if !self.fits(b, &operation, span) {
                for input in operation.inputs.iter_mut().flatten() {
                    if packed_span(b, *input) < span(b, *input) {
                        *input = b.copy(*input)?;
                    }
                }
            }
            b.keep(operation.clone());
            return Ok(Some(operation.outputs));
        }
        let Some(cut) = best else { return Ok(None) };

        let middle = if cut.units > 2 * GRAIN { (cut.units / 2).next_multiple_of(GRAIN) } else { cut.units / 2 };
        let mut halves = Vec::new();
        for (start, count) in [(0, middle), (middle, cut.units - middle)] {
            let half = piece(b, &operation, &cut, start, count)?;
            let Some(outputs) = self.in_pieces(b, half, depth + 1)? else { return Ok(None) };
            halves.push(outputs);
        }
        let join = |(k, &axis): (usize, &usize)| b.op("Concat", &[halves[0][k], halves[1][k]], attrs! { axis: axis });
        cut.outputs.iter().enumerate().map(join).collect::<Result<_>>().map(Some)
    }

    /// The cut along `axes`, if the operands have them and they are long enough.
    fn cut(&self, graph: &Graph, operation: &Operation, axes: &Expressions) -> Result<Option<Cut>> {
        let op = self.op;
        let names = || op.inputs.iter().map(|input| &input.name).chain(op.outputs.keys());
        if let Some(name) = axes.keys().find(|name| !names().any(|known| known == *name)) {
            return Err(
                op.error(format!("`separable` names `{name}`, which is no operand{}", suggestion(name, names())))
            );
        }
        if let Some(name) = op.outputs.keys().find(|name| !axes.contains_key(*name)) {
            return Err(op.error(format!("`separable` must give an axis of each output, and lacks `{name}`")));
        }
        let scope = op.scope(Scope::default(), graph, &operation.attrs, &operation.inputs)?;
        let (mut sizes, mut bytes) = (Vec::new(), 0);
        let mut axis_of = |name: Option<&String>, id: Option<ValueId>| -> Result<Option<usize>> {
            let Some((axis, id)) = name.and_then(|name| axes.get(name)).zip(id) else { return Ok(None) };
            let (axis, shape) = (axis.evaluate::<isize>(&op.file, &scope)?, graph.shape(id));
            let axis = if axis < 0 { shape.len().wrapping_add_signed(axis) } else { axis as usize };
            sizes.push(shape.get(axis).copied().unwrap_or(1));
            bytes += packed_span(graph, id);
            Ok(Some(axis))
        };
        let inputs = operation.inputs.iter().enumerate();
        let inputs = inputs.map(|(position, &id)| axis_of(op.input_at(position).map(|input| &input.name), id));
        let inputs = inputs.collect::<Result<_>>()?;
        let outputs = op.outputs.keys().zip(&operation.outputs);
        let outputs = outputs.filter_map(|(name, &id)| axis_of(Some(name), Some(id)).transpose());
        let outputs = outputs.collect::<Result<_>>()?;
        let units = sizes.iter().copied().min().unwrap_or(0);
        let is_even = units > 1 && sizes.iter().all(|size| size % units == 0);
        Ok(is_even.then_some(Cut { inputs, outputs, units, bytes }))
    }
}

/// The operation on `count` of the cut's units from `start`, with new values for its outputs.
fn piece(b: &mut Builder, operation: &Operation, cut: &Cut, start: usize, count: usize) -> Result<Operation> {
    let mut piece = operation.clone();
    for (input, &axis) in piece.inputs.iter_mut().zip(&cut.inputs) {
        if let (Some(input), Some(axis)) = (input, axis) {
            let unit = b.shape(*input)[axis] / cut.units;
            *input = b.slice(*input, axis, start * unit, count * unit, 1)?;
        }
    }
    for (output, &axis) in piece.outputs.iter_mut().zip(&cut.outputs) {
        let mut shape = b.shape(*output).to_vec();
        shape[axis] = shape[axis] / cut.units * count;
        let (name, ty) = (b[*output].name.clone(), TensorType::new(b.dtype(*output), shape)?);
        *output = b.graph.add_value(name, ty, Def::Scratch);
    }
    Ok(piece)
}
