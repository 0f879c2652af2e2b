//! What an op's results should be, by means other than its own kernels.

use std::sync::Arc;

use super::{OpChecker, cases::Case, graph::apply, is_refusal};
use crate::{
    DType, ErrorKind, Result, Tensor,
    ops::{Op, OpGraph},
};

pub(super) struct Expectation {
    pub source: &'static str,
    pub outputs: Vec<Tensor>,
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
            let (graph, _) = case.graph(op, &self.compiler.ops, true, apply)?;
            let outputs: Option<_> = graph.outputs.iter().map(|&(_, id)| graph.constant(id)).collect::<Result<_>>()?;
            truths.extend(outputs.map(|outputs| Expectation { source: "the host's evaluator", outputs }));
        }
        Ok(truths)
    }

    /// `None` if the device cannot run it, or if it comes down to the op itself. It computes in at least f32.
    fn run_reference(&self, op: &Arc<Op>, case: &Case, reference: &OpGraph) -> Result<Option<Vec<Tensor>>> {
        let (graph, inputs) = case.graph(op, &self.compiler.ops, false, |b, mut args| {
            for input in args.inputs.iter_mut().flatten() {
                if matches!(b.dtype(*input), DType::F16 | DType::BF16) {
                    *input = b.cast(*input, DType::F32)?;
                }
            }
            b.op_graph(reference, &args)
        })?;
        ensure!(
            graph.outputs.len() == case.outputs,
            Template,
            "it has {} outputs, not {}",
            graph.outputs.len(),
            case.outputs
        );
        if graph.operations.iter().any(|operation| *operation.op == **op) {
            return Ok(None);
        }
        // Pushed sizes let the cases share the reference's shaders.
        let case = Case { pushes_sizes: true, ..case.clone() };
        let inputs = inputs.iter().map(|(name, tensor)| (name.as_str(), tensor));
        match self.trial(graph, &case, None, None).and_then(|mut trial| trial.runner.run(inputs)) {
            Ok(outputs) => Ok(Some(outputs.into_values().collect())),
            Err(error) if is_refusal(&error) || error.kind() == ErrorKind::NoDevice => Ok(None),
            Err(error) => Err(error),
        }
    }
}
