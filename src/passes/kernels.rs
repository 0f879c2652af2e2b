//! Gives each operation its kernel, and the kernel its operands in the form that it asks for.
//!
//! An elementwise operation gets the kernel of the `Copy` in which it runs if it fuses into no other.

use foldhash::HashMap;

use super::{PassContext, cut::cut_to_fit, rewrite};
use crate::{
    DType, Result,
    build::Builder,
    ir::{Def, Graph, Operation, Selection, Size, ValueId, ValueType, attrs},
    ops::Choice,
    select::{Problem, Selector},
};

/// The copies and sums that a kernel asks for need kernels too. This bounds how far that may go.
const MAX_ROUNDS: usize = 8;
/// So many partial results are added elementwise, which can fuse into what reads them; more take a reduction.
const MAX_FUSED_PARTS: usize = 16;

pub(super) fn select_kernels(mut graph: Graph, context: &PassContext) -> Result<Graph> {
    let selector = Selector::new(context.ops, context.target, context.pushes_sizes);
    let mut pass = KernelSelection { context, selector, by_signature: HashMap::default(), copies: HashMap::default() };
    for _ in 0..MAX_ROUNDS {
        graph = rewrite(graph, context.ops, |b, operation| pass.select(b, operation))?;
        if graph.operations.iter().all(|operation| operation.selection.is_some()) {
            return Ok(graph);
        }
        graph = cut_to_fit(graph, context)?;
    }
    bail!(Template, "the kernels that copy operands or add partial results ask for more such work without end")
}

struct KernelSelection<'a> {
    context: &'a PassContext<'a>,
    selector: Selector<'a>,
    /// Equal layers choose once.
    by_signature: HashMap<String, Choice>,
    copies: HashMap<ValueType, Choice>,
}

impl KernelSelection<'_> {
    fn select(&mut self, b: &mut Builder, operation: &mut Operation) -> Result<Option<Vec<ValueId>>> {
        if operation.selection.is_some() {
            return Ok(None);
        }
        if operation.op.is_elementwise() {
            operation.selection = Some(Selection { choice: self.choose_copy(b, operation)?, scratch: Vec::new() });
            return Ok(None);
        }
        let choice = self.choose(b, operation)?;
        self.supply_operands(b, operation, &choice)?;
        duplicate_updated(b, operation)?;

        let (kernel, mut scratch, mut parts) = (&choice.kernel, Vec::new(), 1);
        if kernel.split.is_some() || !kernel.scratch.is_empty() {
            let scope = b.kernel_scope(operation, &choice, &self.selector.described_target)?;
            parts = kernel.split.as_ref().map_or(Ok(1), |split| split.integer(&scope))?;
            for declared in &kernel.scratch {
                scratch.push(b.graph.add_value(operation.label.name.clone(), declared.evaluate(&scope)?, Def::Scratch));
            }
        }
        operation.selection = Some(Selection { choice, scratch });
        if parts > 1 { Ok(Some(vec![sum_of_parts(b, operation, parts)?])) } else { Ok(None) }
    }

    fn choose(&mut self, graph: &Graph, operation: &Operation) -> Result<Choice> {
        let (signature, is_symbolic) = (Problem::signature(graph, operation)?, graph.has_symbols(operation));
        if let Some(choice) = self.by_signature.get(&signature).filter(|_| !is_symbolic) {
            return Ok(choice.clone());
        }
        let problem = self.selector.problem(graph, operation)?;
        let choice = match self.by_signature.get(&signature) {
            Some(choice) => choice.clone(),
            None => {
                let chosen = self.context.chooser.map_or(Ok(None), |chooser| chooser(&problem))?;
                chosen.map_or_else(|| problem.default_choice(), Ok)?
            }
        };
        self.by_signature.insert(signature, choice.clone());
        problem.guarded(choice)
    }

    /// Most of these copies never run, so they are not tuned.
    fn choose_copy(&mut self, graph: &Graph, operation: &Operation) -> Result<Choice> {
        let ty = &graph[operation.outputs[0]].ty;
        if let Some(choice) = self.copies.get(ty) {
            return Ok(choice.clone());
        }
        let copy = operation.as_copy_of_result(self.context.ops)?;
        let problem = self.selector.problem(graph, &copy)?;
        let choice = problem.guarded(problem.default_choice()?)?;
        self.copies.insert(ty.clone(), choice.clone());
        Ok(choice)
    }

    /// Copies each input that the kernel cannot address where it lies.
    fn supply_operands(
        &self,
        b: &mut Builder,
        operation: &mut Operation,
        Choice { kernel, .. }: &Choice,
    ) -> Result<()> {
        let mut may_be_plain = false;
        for pass in &kernel.passes {
            may_be_plain |= self.context.ops.templates.outline(&pass.template)?.may_be_plain;
        }
        for (position, input) in operation.inputs.iter_mut().enumerate() {
            let (Some(input), Some(declared)) = (input, operation.op.input_at(position)) else { continue };
            if operation.op.updates(position) {
                continue;
            } else if may_be_plain && !b.is_whole(*input) {
                *input = b.copy(*input)?;
            } else if let Some(&alignment) = kernel.direct.get(&declared.name).filter(|_| !may_be_plain) {
                *input = with_aligned_rows(b, *input, alignment)?;
            }
        }
        Ok(())
    }
}

/// Gives `operation` a copy of each input that it updates. Unlike other operations, two of these are never merged.
fn duplicate_updated(b: &mut Builder, operation: &mut Operation) -> Result<()> {
    for (declared, &output) in operation.op.outputs().iter().zip(&operation.outputs) {
        let Some(Some(input)) = declared.updates.map(|position| &mut operation.inputs[position]) else { continue };
        if !b[output].ty.is_empty() {
            // Half precision may have given the two different types.
            let original = b.store_as(*input, b.dtype(output))?;
            let op = b.ops.find_for_pass("ks.Duplicate")?.clone();
            let copy = Operation::new(operation.label.clone(), op, attrs! {}, vec![Some(original)]);
            *input = b.keep_with_results(Operation { outputs: vec![output], ..copy }, vec![b[output].ty.clone()])[0];
        }
    }
    Ok(())
}

/// Lets `operation` write `parts` partial results, and returns their sum.
fn sum_of_parts(b: &mut Builder, operation: &Operation, parts: usize) -> Result<ValueId> {
    let (dtype, len) = (b.dtype(operation.outputs[0]), b.numel(operation.outputs[0]));
    let partial = if dtype.is_float() && dtype.size() < 4 { DType::F32 } else { dtype };
    let stacked = b.keep_with_results(operation.clone(), vec![ValueType::new(partial, &[parts.into(), len])?])[0];
    let sum = if parts <= MAX_FUSED_PARTS {
        let parts = (0..parts).map(|part| b.slice(stacked, 0, part, 1, 1)).collect::<Result<Vec<_>>>()?;
        b.op("Sum", &parts, attrs! {})?
    } else {
        b.op("ReduceSum", &[stacked], attrs! { axes: vec![0usize] })?
    };
    b.store_as(sum, dtype)
}

/// `x`, or a copy of it, with contiguous rows that each start at a multiple of `alignment`.
fn with_aligned_rows(b: &mut Builder, x: ValueId, alignment: usize) -> Result<ValueId> {
    let (shape, view) = (b.dims(x).to_vec(), b.access(x).view);
    let Some((&width, outer)) = shape.split_last().filter(|_| !view.is_empty()) else { return Ok(x) };
    let is_aligned = |size: Size| size >= 0 && size.exact_div(alignment).is_some();
    let has_aligned_rows = |strides: Vec<Size>| {
        (width.is(1) || strides[outer.len()].is(1)) && strides[..outer.len()].iter().copied().all(is_aligned)
    };
    if is_aligned(view.offset()) && view.strides(&shape).is_some_and(has_aligned_rows) {
        return Ok(x);
    }
    let distinct = b.without_repeats(&[x])?[0];
    let distinct = b.broadcast(distinct, &[&b.dims(distinct)[..outer.len()], &[width]].concat())?;
    let mut after = vec![Size::ZERO; shape.len()];
    after[outer.len()] = width.next_multiple_of(alignment) - width;
    let padded = b.pad_with_zeros(distinct, &vec![0; shape.len()], &after)?;
    let padded = if b.is_whole(padded) { padded } else { b.copy(padded)? };
    let rows = b.slice(padded, outer.len(), 0, width, 1)?;
    b.broadcast(rows, &shape)
}
