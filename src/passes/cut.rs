//! Cuts an operation into pieces, where its operands need more bindings than the target has or it would outlast a
//! watchdog. Copies put the pieces' results together in one assembled value.
//!
//! A kernel's op is cut along the axes that its entry calls `separable`. Copies and elementwise ops can be cut along
//! any axis, and a concat is a copy of each part.

use std::collections::BTreeSet;

use super::{PassContext, rewrite};
use crate::{
    Result, Target,
    build::Builder,
    ir::{Def, Graph, MAX_ELEMENTS, Operation, Size, ValueId},
    module::ALIGNMENT,
    ops::{Definition, Primitive},
};

/// The most pieces of one operation, its copies included.
const MAX_PIECES: usize = 1 << 13;
/// Long axes are cut at a multiple of this, which keeps rows aligned for matrix loads and vector stores.
const GRAIN: usize = 8;

pub(super) fn cut_to_fit(graph: Graph, context: &PassContext) -> Result<Graph> {
    let mut cutter = Cutter { target: context.target, pieces: 0 };
    if !graph.operations.iter().any(|operation| cutter.must_cut(&graph, operation)) {
        return Ok(graph);
    }
    rewrite(graph, context.ops, |b, operation| {
        if !cutter.must_cut(b, operation) {
            return Ok(None);
        }
        ensure!(
            !b.has_symbols(operation),
            Limit,
            "its tensors are too large to bind whole, and cutting needs fixed sizes"
        );
        cutter.pieces = 0;
        if !moves_elements(operation) && cutter.is_small_enough(b, operation)? {
            cutter.pack_inputs(b, operation)?;
            return Ok(None);
        }
        let mut whole = operation.clone();
        for output in &mut whole.outputs {
            *output = b.graph.add_value(b[*output].name.clone(), b[*output].ty.clone(), Def::Assembled);
        }
        // What cannot be cut stays, and is refused when its bindings are counted.
        Ok(cutter.assemble(b, whole.clone())?.then_some(whole.outputs))
    })
}

/// One way to cut an operation. Along its axis, each operand that has one is `units` equal stretches.
struct Cut {
    /// For each input and then each output.
    axes: Vec<Option<usize>>,
    units: usize,
    /// How much memory the axes reach over.
    bytes: u64,
}

struct Cutter<'a> {
    target: &'a Target,
    pieces: usize,
}

impl Cutter<'_> {
    fn must_cut(&self, graph: &Graph, operation: &Operation) -> bool {
        // No piece could index such a tensor, and the whole is refused sooner than thousands of pieces.
        let is_in_reach = operation.operands().all(|id| graph.numel(graph.base(id)) < MAX_ELEMENTS);
        let is_separable = operation.op.kernel_op().is_some_and(|body| !body.separable.is_empty());
        let can_cut = is_in_reach && operation.selection.is_none() && (is_separable || moves_elements(operation));
        can_cut && (!self.fits(graph, operation, span) || is_separable && self.is_too_long(graph, operation))
    }

    fn fits(&self, graph: &Graph, operation: &Operation, span: fn(&Graph, ValueId) -> Size) -> bool {
        let can_overflow = operation.outputs.iter().any(|&id| graph.is_narrowed(id, &operation.label));
        let status_words = u64::from(operation.op.fault().is_some()) + u64::from(can_overflow);
        self.target
            .limits
            .can_bind(operation.operands().map(|id| span(graph, id)).chain([(status_words * ALIGNMENT).into()]))
    }

    /// For a watchdog, or for a kernel's indices, as a view that repeats its elements may be. A mistake in `flops` is
    /// reported when the kernel is launched. Symbolic work is cut for a watchdog only as it is recorded.
    fn is_too_long(&self, graph: &Graph, operation: &Operation) -> bool {
        graph.flops(operation).is_ok_and(|flops| !flops.is_symbolic() && flops > self.target.work_per_dispatch())
            || operation.operands().any(|id| graph.numel(id) >= MAX_ELEMENTS)
    }

    /// Whether cutting a kernel's op any further is needless or impossible, once its operands are packed.
    fn is_small_enough(&self, graph: &Graph, operation: &Operation) -> Result<bool> {
        let fits = self.fits(graph, operation, packed_span);
        Ok(fits && (!self.is_too_long(graph, operation) || best_cut(graph, operation)?.is_none()))
    }

    /// Copies the inputs that reach over more memory than they hold, if they would not fit otherwise.
    fn pack_inputs(&mut self, b: &mut Builder, operation: &mut Operation) -> Result<()> {
        if self.fits(b, operation, span) {
            return Ok(());
        }
        for input in operation.inputs.iter_mut().flatten() {
            if packed_span(b, *input) < span(b, *input) {
                let packed = b.graph.add_value(b.label.name.clone(), b[*input].ty.clone(), Def::Assembled);
                if self.copy(b, *input, packed)? {
                    *input = packed;
                }
            }
        }
        Ok(())
    }

    /// Builds pieces that compute `operation`, whose outputs are parts of assembled values. False if none fit.
    fn assemble(&mut self, b: &mut Builder, mut operation: Operation) -> Result<bool> {
        self.pieces += 1;
        if operation.op.computes(Primitive::Concat) {
            return self.concat(b, &operation);
        }
        let is_piece = match moves_elements(&operation) {
            true => self.fits(b, &operation, span),
            false => self.is_small_enough(b, &operation)?,
        };
        if is_piece {
            return self.keep_piece(b, operation);
        }
        if moves_elements(&operation) && !give_common_shape(b, &mut operation)? {
            return Ok(false);
        }
        let Some(cut) = best_cut(b, &operation)?.filter(|_| self.pieces < MAX_PIECES) else { return Ok(false) };
        let middle = if cut.units > 2 * GRAIN { (cut.units / 2).next_multiple_of(GRAIN) } else { cut.units / 2 };
        for (start, count) in [(0, middle), (middle, cut.units - middle)] {
            let half = cut.stretch(b, &operation, start, count)?;
            if !self.assemble(b, half)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Only a copy writes a part itself. `fuse` then lets what it copies be computed in it, or stored there at once.
    fn keep_piece(&mut self, b: &mut Builder, mut piece: Operation) -> Result<bool> {
        if piece.op.computes(Primitive::Copy) {
            b.keep(piece);
            return Ok(true);
        }
        self.pack_inputs(b, &mut piece)?;
        let mut fits = true;
        let (parts, types) = (piece.outputs.clone(), piece.outputs.iter().map(|&id| b[id].ty.clone()).collect());
        for (result, part) in b.keep_with_results(piece, types).into_iter().zip(parts) {
            fits &= self.copy(b, result, part)?;
        }
        Ok(fits)
    }

    fn concat(&mut self, b: &mut Builder, concat: &Operation) -> Result<bool> {
        let (mut start, mut fits) = (0, true);
        for part in concat.given_inputs() {
            let &[_, width] = b.fixed_shape(part) else { return Ok(false) };
            if width > 0 {
                let place = b.slice(concat.outputs[0], 1, start, width, 1)?;
                fits &= self.copy(b, part, place)?;
            }
            start += width;
        }
        Ok(fits)
    }

    fn copy(&mut self, b: &mut Builder, from: ValueId, part: ValueId) -> Result<bool> {
        let copy = Operation::copy(b.ops, b.label.clone(), from, part)?;
        Ok(copy.op.computes(Primitive::Copy) && self.assemble(b, copy)?)
    }
}

/// Whether each element of its result comes from one place in each input.
fn moves_elements(Operation { op, .. }: &Operation) -> bool {
    op.is_elementwise() || op.only_moves()
}

fn span(graph: &Graph, id: ValueId) -> Size {
    graph.access(id).view.span(graph.dtype(id))
}

/// The span of `id` or of a copy of it, whichever is less.
fn packed_span(graph: &Graph, id: ValueId) -> Size {
    span(graph, id).min(graph[id].ty.bytes().next_multiple_of(ALIGNMENT))
}

/// Gives the operands, which are of one length, a shape in which strides express each. False if there is none.
fn give_common_shape(b: &mut Builder, operation: &mut Operation) -> Result<bool> {
    // The number of elements inside each axis of any operand.
    let mut blocks = BTreeSet::from([1]);
    for id in operation.operands() {
        let mut block = 1;
        for axis in b.access(id).view.axes().iter().rev() {
            block *= axis.size.fixed() as usize;
            blocks.insert(block);
        }
    }
    let blocks = Vec::from_iter(blocks);
    let size = |pair: &[usize]| pair[1].is_multiple_of(pair[0]).then(|| pair[1] / pair[0]);
    let Some(shape) = blocks.windows(2).rev().map(size).collect::<Option<Vec<_>>>() else { return Ok(false) };
    for id in operation.inputs.iter_mut().flatten().chain(&mut operation.outputs) {
        *id = b.reshape(*id, &shape)?;
    }
    Ok(true)
}

/// The first of the cuts that divide the most memory.
fn best_cut(graph: &Graph, operation: &Operation) -> Result<Option<Cut>> {
    let mut cuts = Vec::new();
    if moves_elements(operation) {
        cuts.extend((0..graph.rank(operation.outputs[0])).map(|axis| Cut::of_elements(graph, operation, axis)));
    } else {
        for axes in operation.op.kernel_op().into_iter().flat_map(|body| &body.separable) {
            cuts.extend(Cut::declared(graph, operation, axes)?);
        }
    }
    Ok(cuts.into_iter().filter(|cut| cut.units > 1).rev().max_by_key(|cut| cut.bytes))
}

impl Cut {
    fn of_elements(graph: &Graph, operation: &Operation, axis: usize) -> Cut {
        let shape = graph.fixed_shape(operation.outputs[0]);
        let reach = |id: ValueId| {
            let stride = graph.access(id).view.strides(shape).map_or(0, |strides| strides[axis].fixed().unsigned_abs());
            stride * (shape[axis] as u64 - 1) * graph.dtype(id).size() as u64
        };
        let axes = vec![Some(axis); operation.inputs.len() + operation.outputs.len()];
        Cut { axes, units: shape[axis], bytes: operation.operands().map(reach).sum() }
    }

    /// The cut along an entry's `axes`, if the operands have them and they divide evenly.
    fn declared(graph: &Graph, operation: &Operation, axes: &[Definition]) -> Result<Option<Cut>> {
        let op = &operation.op;
        let scope = graph.scope(op, &operation.attrs, &operation.inputs)?;
        let input_name = |position: usize| op.input_at(position).map_or("", |input| input.name.as_str());
        let inputs = operation.inputs.iter().enumerate().map(|(position, &id)| (input_name(position), id));
        let outputs = op.outputs().iter().zip(&operation.outputs).map(|(declared, &id)| (&*declared.name, Some(id)));

        let (mut cut, mut sizes) = (Cut { axes: Vec::new(), units: 0, bytes: 0 }, Vec::new());
        for (name, id) in inputs.chain(outputs) {
            let Some((axis, id)) = axes.iter().find(|axis| *axis.name == *name).zip(id) else {
                cut.axes.push(None);
                continue;
            };
            let (axis, shape) = (axis.value.integer::<isize>(&scope)?, graph.fixed_shape(id));
            let axis = if axis < 0 { shape.len().wrapping_add_signed(axis) } else { axis as usize };
            sizes.push(shape.get(axis).copied().unwrap_or(1));
            cut.axes.push(Some(axis));
            cut.bytes += packed_span(graph, id).fixed() as u64;
        }
        cut.units = sizes.iter().copied().min().unwrap_or(0);
        Ok(sizes.iter().all(|size| size.is_multiple_of(cut.units)).then_some(cut))
    }

    /// `operation` on `count` units from `start`.
    fn stretch(&self, b: &mut Builder, operation: &Operation, start: usize, count: usize) -> Result<Operation> {
        let mut piece = operation.clone();
        let operands = piece.inputs.iter_mut().map(Option::as_mut).chain(piece.outputs.iter_mut().map(Some));
        for (id, axis) in operands.zip(&self.axes) {
            if let (Some(id), &Some(axis)) = (id, axis) {
                let unit = b.fixed_shape(*id)[axis] / self.units;
                *id = b.slice(*id, axis, start * unit, count * unit, 1)?;
            }
        }
        Ok(piece)
    }
}
