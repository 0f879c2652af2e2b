//! Checks the invariants that the [parent module](super) lists. A graph that breaks one shows a bug in a pass.

use super::{Access, Def, Graph, Operation, Selection, ValueId};
use crate::{
    DType, Result,
    ops::{Body, Elementwise, Primitive},
    size::{ValueType, are_same},
};

impl Graph {
    pub fn verify(&self) -> Result<()> {
        let mut verifier = Verifier { graph: self, written: vec![0; self.value_count()], parts: Vec::new() };
        for &input in &self.inputs {
            ensure!(matches!(self[input].def, Def::Input), Internal, "the input {:?} is not one", self[input].name);
            verifier.write(input)?;
        }
        let has_kernels = self.operations.iter().any(|operation| operation.selection.is_some());
        for operation in &self.operations {
            verifier.operation(operation, has_kernels).map_err(|error| error.within(&operation.label))?;
        }
        let uses = self.use_counts();
        for (_, input) in self.operations.iter().filter(|_| has_kernels).flat_map(|operation| operation.updates()) {
            let is_private = self[input].ty.is_empty() || self.is_whole(input) && uses[self.base(input).index()] == 1;
            ensure!(is_private, Internal, "{:?} is updated, and is not its operation's alone", self[input].name);
        }
        self.outputs.iter().try_for_each(|(name, id)| verifier.read(*id).map_err(|error| error.within(name)))
    }
}

struct Verifier<'a> {
    graph: &'a Graph,
    /// How many of each value's elements are defined so far.
    written: Vec<usize>,
    /// The parts of assembled values that are.
    parts: Vec<ValueId>,
}

impl Verifier<'_> {
    fn operation(&mut self, operation: &Operation, has_kernels: bool) -> Result<()> {
        let (graph, Operation { op, outputs, .. }) = (self.graph, operation);
        operation.given_inputs().try_for_each(|input| self.read(input))?;
        for &output in outputs {
            let is_its_own = match &graph[output].def {
                _ if graph.is_assembled(output) => op.computes(Primitive::Copy),
                Def::Result(producer) => producer.op == *op && producer.outputs == *outputs,
                _ => false,
            };
            ensure!(is_its_own, Internal, "it writes {:?}, which is not its own to write", graph[output].name);
            self.write(output)?;
        }
        let against_entry =
            |error: crate::Error| error!(Internal, "it does not fit the entry of {}", op.name).caused_by(error);
        self.check_types(operation).map_err(against_entry)?;
        match &operation.selection {
            Some(selection) => self.check_selection(operation, selection),
            None if has_kernels => bail!(Internal, "it has no kernel, and others have"),
            None => Ok(()),
        }
    }

    fn read(&self, id: ValueId) -> Result<()> {
        self.check_view(id)?;
        let (base, value) = (self.graph.base(id), &self.graph[self.graph.base(id)]);
        let is_defined = match &value.def {
            Def::Constant(tensor) => tensor.ty() == value.ty.example() && !value.ty.is_symbolic(),
            Def::Input | Def::Result(_) | Def::Assembled => self.written[base.index()] == value.ty.example().len(),
            Def::View(_) | Def::Scratch | Def::Removed => false,
        };
        let is_defined = is_defined || self.ends_in_parts(id);
        ensure!(is_defined, Internal, "it reads {:?}, which is not defined there", value.name);
        Ok(())
    }

    /// Whether both ends of `id` lie in columns of an assembled matrix that are written.
    fn ends_in_parts(&self, id: ValueId) -> bool {
        let (graph, Access { base, view }) = (self.graph, self.graph.access(id));
        let &[_, pitch] = graph[base].ty.example().shape() else { return false };
        let columns = |part: ValueId| {
            let first = graph.access(part).view.offset().example() as usize;
            first..first + graph[part].ty.example().len() * pitch / graph[base].ty.example().len()
        };
        let is_written = |index: i64| {
            let mut parts = self.parts.iter().rev().filter(|&&part| graph.base(part) == base);
            parts.any(|&part| columns(part).contains(&(index as usize % pitch)))
        };
        is_written(view.extent().start.example()) && is_written(view.extent().end.example() - 1)
    }

    fn write(&mut self, id: ValueId) -> Result<()> {
        self.check_view(id)?;
        let (graph, base) = (self.graph, self.graph.base(id));
        self.written[base.index()] += graph[id].ty.example().len();
        self.parts.extend(graph.is_assembled(id).then_some(id));
        let is_once = self.written[base.index()] <= graph[base].ty.example().len();
        ensure!(is_once, Internal, "{:?} is defined twice", graph[base].name);
        Ok(())
    }

    fn check_view(&self, id: ValueId) -> Result<()> {
        let (graph, value) = (self.graph, &self.graph[id]);
        let Def::View(Access { base, view }) = &value.def else { return Ok(()) };
        let (name, ty) = (&graph[*base].name, &graph[*base].ty);
        ensure!(!matches!(graph[*base].def, Def::View(_)), Internal, "{name:?} is a view, and has one of its own");
        let is_inside =
            view.len().example() == value.ty.numel().example() && view.extent().end.example() <= ty.numel().example();
        ensure!(
            is_inside && value.ty.dtype() == ty.dtype(),
            Internal,
            "{} is no view of {name:?}, which is {ty}",
            value.ty
        );
        Ok(())
    }

    fn check_types(&self, operation: &Operation) -> Result<()> {
        let (graph, Operation { op, attrs, inputs, outputs, label, .. }) = (self.graph, operation);
        ensure!(op.complete_attrs(attrs.clone())?.len() == attrs.len(), Invalid, "an attribute lacks its default");
        let is_narrowed = graph.narrowed.contains(label);
        let computed_as = |dtype: DType| if is_narrowed && dtype == DType::F16 { DType::F32 } else { dtype };
        let dtypes =
            |map: &dyn Fn(DType) -> DType| Vec::from_iter(inputs.iter().map(|id| id.map(|id| map(graph.dtype(id)))));
        op.check_inputs(&dtypes(&|dtype| dtype)).or_else(|_| op.check_inputs(&dtypes(&computed_as)))?;

        let expected = match &op.body {
            Body::Elementwise(body) => vec![self.elementwise_result(operation, body)?],
            Body::Kernels(_) => op.output_types(graph.bind(op, attrs, inputs)?)?,
            Body::Graph(_) | Body::Rule(_) => bail!(Invalid, "it should have been written in terms of other ops"),
        };
        ensure!(expected.len() == outputs.len(), Invalid, "it has {} results, not {}", outputs.len(), expected.len());
        let may_be_split =
            operation.selection.as_ref().is_some_and(|selection| selection.choice.kernel.split.is_some());
        for (expected, found) in expected.iter().zip(outputs.iter().map(|&id| &graph[id].ty)) {
            let is_whole = found.example().shape() == expected.example().shape()
                && computed_as(found.dtype()) == computed_as(expected.dtype());
            let is_stack = may_be_split && matches!(found.dims(), &[_, len] if len.is(expected.numel()));
            ensure!(is_whole || is_stack, Invalid, "a result is {found}, not {expected}");
        }
        Ok(())
    }

    fn elementwise_result(&self, operation: &Operation, body: &Elementwise) -> Result<ValueType> {
        let (graph, Operation { op, attrs, inputs, .. }) = (self.graph, operation);
        let Some(first) = operation.given_inputs().next() else { bail!(Invalid, "it has no input") };
        let is_of_one_shape = operation.given_inputs().all(|input| are_same(graph.dims(input), graph.dims(first)));
        ensure!(is_of_one_shape, Invalid, "its inputs differ in shape");
        Ok(match &body.result {
            Some(result) => graph[first].ty.with_dtype(result.dtype(&graph.scope(op, attrs, inputs)?)?),
            None => graph[first].ty.clone(),
        })
    }

    fn check_selection(&self, operation: &Operation, Selection { choice, scratch }: &Selection) -> Result<()> {
        let is_own = operation.op.kernels().iter().any(|kernel| std::sync::Arc::ptr_eq(kernel, &choice.kernel));
        ensure!(is_own || operation.op.is_elementwise(), Internal, "its kernel, `{choice}`, is another op's");
        let is_scratch = |&id: &ValueId| matches!(self.graph[id].def, Def::Scratch);
        let has_scratch = scratch.len() == choice.kernel.scratch.len() && scratch.iter().all(is_scratch);
        ensure!(has_scratch, Internal, "it lacks the scratch tensors of `{choice}`");
        Ok(())
    }
}
