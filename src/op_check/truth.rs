//! What an op's results should be, by means other than its own kernels.

use std::sync::Arc;

use super::{
    OpChecker,
    cases::{Case, CaseInput},
    compare, function,
    graph::{CaseGraph, apply},
    is_refusal,
};
use crate::{
    DType, ErrorKind, Model, Result, Session, Tensor, TensorType,
    build::{inlined_op_graph, is_wait},
    model::{Declared, ModelNode},
    ops::{Op, OpGraph},
};

pub(super) struct Expectation {
    pub source: &'static str,
    pub outputs: Vec<Tensor>,
}

impl Expectation {
    /// How `got` differs from it, if at all.
    pub fn difference(&self, op: &Op, case: &Case, got: &[Tensor]) -> Option<String> {
        if self.source != function::SOURCE {
            return compare::outputs(op, got, &self.outputs, self.source);
        }
        let wanted = self.outputs.iter().zip(got).map(|(want, got)| function::as_stored(want, got, case.is_fused));
        match wanted.collect::<Result<Vec<_>>>() {
            Ok(wanted) => compare::values(op, got, &wanted, self.source),
            Err(error) => Some(error.without_hints()),
        }
    }
}

impl OpChecker<'_> {
    pub(super) fn truths(&self, op: &Arc<Op>, case: &Case) -> Result<Vec<Expectation>> {
        let mut truths =
            Vec::from_iter(case.stored.clone().map(|outputs| Expectation { source: "its stored arrays", outputs }));
        let holding = op.references.iter().filter(|reference| reference.holds_for(&case.attrs));
        for graph in holding.filter_map(|reference| reference.graph()) {
            let outputs = self.run_reference(op, case, graph).map_err(|error| error.within("the reference"))?;
            truths.extend(outputs.map(|outputs| Expectation { source: "its reference graph", outputs }));
        }
        if truths.is_empty() && op.properties.fold.is_some() {
            let graph = case.graph(op, &self.compiler.ops, true, apply)?.graph;
            let outputs: Option<_> = graph.outputs.iter().map(|&(_, id)| graph.constant(id)).collect::<Result<_>>()?;
            truths.extend(outputs.map(|outputs| Expectation { source: "the host's evaluator", outputs }));
        }
        Ok(truths)
    }

    /// `None` if the device cannot run it, or if it comes down to the op itself. It computes in at least f32.
    fn run_reference(&self, op: &Arc<Op>, case: &Case, reference: &OpGraph) -> Result<Option<Vec<Tensor>>> {
        let built = case.graph(op, &self.compiler.ops, false, |b, mut args| {
            for input in args.inputs.iter_mut().flatten() {
                if matches!(b.dtype(*input), DType::F16 | DType::BF16) {
                    *input = b.cast(*input, DType::F32)?;
                }
            }
            b.op_graph(reference, &args)
        });
        let built = match built {
            Err(error) if is_wait(&error) => return self.run_reference_in_stages(op, case, reference),
            built => built?,
        };
        let CaseGraph { graph, inputs, .. } = &built;
        ensure!(
            built.result_count == case.outputs,
            Template,
            "it has {} outputs, not {}",
            built.result_count,
            case.outputs
        );
        if graph.operations.iter().any(|operation| *operation.op == **op) {
            return Ok(None);
        }
        // Pushed sizes let the cases share the reference's shaders.
        let case = Case { pushes_sizes: true, ..case.clone() };
        let inputs = inputs.iter().map(|(name, tensor)| (name.as_str(), tensor));
        match self.compile(graph.clone(), &case, None, None).and_then(|(module, _)| self.load(&module)?.run(inputs)) {
            Ok(outputs) => built.results(outputs.into_values().collect(), &self.compiler.ops).map(Some),
            Err(error) if is_refusal(&error) || error.kind() == ErrorKind::NoDevice => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Runs a reference whose shapes depend on its data, as a session would.
    fn run_reference_in_stages(&self, op: &Op, case: &Case, reference: &OpGraph) -> Result<Option<Vec<Tensor>>> {
        let call = ModelNode {
            inputs: case
                .inputs
                .iter()
                .map(|input| input.as_ref().map_or(String::new(), |it| it.name.clone()))
                .collect(),
            outputs: (0..case.outputs).map(|k| op.output_name(k)).collect(),
            attrs: case.attrs.clone(),
            ..ModelNode::default()
        };
        let Some(mut graph) = inlined_op_graph(&call, op, reference).filter(|_| !case.is_fused) else {
            return Ok(None);
        };
        let mut inputs = Vec::new();
        for CaseInput { name, tensor, .. } in case.inputs.iter().flatten() {
            let dtype = if matches!(tensor.dtype(), DType::F16 | DType::BF16) { DType::F32 } else { tensor.dtype() };
            inputs.push((name, Tensor::from_scalars(TensorType::new(dtype, tensor.shape())?, tensor.scalars())?));
            graph.inputs.push(Declared { dtype: Some(dtype), ..Declared::named(name) });
        }
        graph.outputs = call.outputs.iter().map(|name| Declared::named(name)).collect();
        let model = Model { graph, ..reference.model.clone() };
        let (device, compiler) = (self.bench.device().clone(), self.compiler.with_empty_cache());
        let session = Session::options().with_compiler(device, compiler, model);
        match session.and_then(|session| session.run(inputs)) {
            Err(error) if is_refusal(&error) => Ok(None),
            outputs => Ok(Some(outputs?.into_values().collect())),
        }
    }
}
