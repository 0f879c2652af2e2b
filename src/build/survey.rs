//! Builds as much of a model as can be built before any run, to learn its outputs' types and what can never run.

use foldhash::HashSet;

use super::{
    Bindings, Blocked, Builder, budget::inlined_nodes, inputs::declare_inputs, is_wait, part::check_names,
    refusal::Refusals,
};
use crate::{
    Error, ErrorKind, Model, Result,
    ir::{Graph, ValueType},
    ops::{Ops, UnmetRequirement},
};

pub(crate) struct Survey {
    /// Of each output that was asked for, where it shows.
    pub types: Vec<Option<ValueType>>,
    /// The results that the host worked out, from constants and shapes.
    pub known: std::collections::HashSet<String>,
}

/// The free sizes in `bindings` are only examples, so a node that fails
/// at them is passed over, as is one that waits for a run. The error is a refusal that no input would overcome.
pub(crate) fn survey(model: &Model, bindings: &Bindings, outputs: &[&str], ops: &Ops) -> Result<Survey> {
    check_names(model, bindings)?;
    let (calls, read) = model.graph.needed(outputs.iter().copied(), |_| false);
    let mut builder = Builder::new(Graph::default(), ops);
    builder.graph.memo = bindings.memo.clone();
    builder.budget.foresee_nodes(inlined_nodes(model))?;
    let inputs = declare_inputs(&mut builder, &model.graph, bindings, |input| input.obstacle.is_none())?;
    builder.enter_model(model, &inputs);

    // The tensors that have no value here, and those of them that would have none in any run.
    let (mut missing, mut refused) = (HashSet::default(), HashSet::default());
    let mut refusals = Refusals::default();
    for input in model.graph.inputs.iter().filter(|input| read.contains(input.name.as_str())) {
        if let Some(cause) = &input.obstacle {
            refusals.add_input(&input.name, cause);
            refused.insert(input.name.as_str());
        }
        let is_of_any_rank = input.shape.is_none() && bindings.free_shapes.contains_key(&input.name);
        if input.obstacle.is_some() || is_of_any_rank {
            missing.insert(input.name.as_str());
        }
    }

    let mut computed = HashSet::default();
    for &call in &calls {
        builder.label = call.label();
        let reads = call.reads();
        let is_blocked = reads.iter().any(|name| missing.contains(name));
        let built = if is_blocked { builder.check_node(call) } else { builder.node(call) };
        let mut is_refused = reads.iter().any(|name| refused.contains(name));
        if is_blocked || built.is_err() {
            missing.extend(call.results());
            is_refused |= refusals.add_callees(&builder, model, call);
        }
        if let Some(error) = built.err().filter(|error| holds_for_any_input(error, bindings)) {
            refusals.add_node(&builder, call, &error, None);
            is_refused = true;
        }
        if is_refused {
            refusals.suggest_outputs(reads.into_iter().filter(|name| computed.contains(name)));
            refused.extend(call.results());
        } else {
            let is_computed = |name: &&str| match builder.lookup(name) {
                Ok(Some(id)) => builder.producer(id).is_some() && !builder.is_widened(id),
                _ => true,
            };
            computed.extend(call.results().filter(is_computed));
        }
    }
    refusals.into_result(|_| Blocked::default())?;

    for declared in model.graph.outputs.iter().filter(|declared| outputs.contains(&declared.name.as_str())) {
        if let Some(cause) = &declared.obstacle {
            bail!(Unsupported, "output {:?}: {cause}", declared.name);
        }
    }
    let type_of = |name: &&str| {
        let id = builder.lookup(name).ok()?.filter(|_| !missing.contains(name))?;
        builder.check_tensor(id).is_ok().then(|| builder[id].ty.clone())
    };
    Ok(Survey { types: outputs.iter().map(type_of).collect(), known: builder.known_results(&calls) })
}

fn holds_for_any_input(error: &Error, bindings: &Bindings) -> bool {
    let may_be_of_sizes = error.source_as::<UnmetRequirement>().is_some() && !bindings.free_shapes.is_empty();
    error.kind() == ErrorKind::Unsupported && !is_wait(error) && !may_be_of_sizes
}
