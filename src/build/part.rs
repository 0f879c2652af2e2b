//! Builds the part of a model that lies between the chosen inputs and outputs.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::{Builder, budget::inlined_nodes, inputs::declare_inputs, refusal::Refusals};
use crate::{
    ErrorKind, Hint, Model, Result, Tensor, TensorType,
    ir::{Def, Graph, Memo, Size},
    module::Generator,
    ops::Ops,
    spelling::suggestion,
};

/// What makes a model's shapes concrete, and which part of it to build.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bindings {
    pub dims: BTreeMap<String, usize>,
    pub shapes: BTreeMap<String, Vec<usize>>,
    /// The shapes that depend on free dimensions.
    pub free_shapes: BTreeMap<String, Vec<Size>>,
    /// Inputs whose values are fixed.
    pub constants: BTreeMap<String, Tensor>,
    /// Tensors to take as inputs instead of computing them, each with its type if that is stated.
    pub inputs: Vec<(String, Option<TensorType>)>,
    /// Tensors to compute in place of the model's outputs.
    pub outputs: Vec<String>,
    /// Whether an output may be a container, which becomes its [pieces](crate::module::ValuePiece).
    pub is_stage: bool,
    /// Whether a node that would need a free size as a number should rather wait to be measured, where it can.
    pub prefers_stages: bool,
    pub memo: Memo,
}

pub(crate) fn build(model: &Model, bindings: &Bindings, ops: &Ops) -> Result<Graph> {
    let declared: Vec<String> = model.graph.outputs.iter().map(|output| output.name.clone()).collect();
    let outputs = if bindings.outputs.is_empty() { &declared } else { &bindings.outputs };
    ensure!(!outputs.is_empty(), Invalid, "the model has no outputs");
    check_names(model, bindings)?;
    let cut = cut_types(model, bindings, ops)?;
    let cut_names: HashSet<&str> = cut.iter().map(|(name, _)| name.as_str()).collect();
    let is_cut = |name: &str| cut_names.contains(name);
    let (calls, read) = model.graph.needed(outputs.iter().map(String::as_str), is_cut);

    let mut builder = Builder::new(Graph::default(), ops);
    builder.prefers_stages = bindings.prefers_stages;
    bindings.memo.age();
    builder.graph.memo = bindings.memo.clone();
    builder.budget.foresee_nodes(inlined_nodes(model))?;
    let mut refusals = Refusals::default();
    // Cutting off only the end leaves the inputs as they were, so that the same files feed the part and the whole.
    let inputs = declare_inputs(&mut builder, &model.graph, bindings, |input| {
        let is_read = read.contains(input.name.as_str()) && !is_cut(&input.name);
        input.obstacle.is_none() && (is_read || cut.is_empty())
    })?;
    builder.enter_model(model, &inputs);
    let mut given = BTreeMap::new();
    for (name, ty) in &cut {
        ensure!(read.contains(name.as_str()), Invalid, "the outputs do not depend on {name:?}, or only through a cut");
        let id = builder.graph.add_value(name.as_str().into(), ty.clone(), Def::Input);
        builder.graph.inputs.push(id);
        builder.define(name, id);
        given.insert(name, id);
    }
    let mut missing = HashSet::default();
    for input in model.graph.inputs.iter().filter(|input| read.contains(input.name.as_str()) && !is_cut(&input.name)) {
        if let Some(cause) = &input.obstacle {
            refusals.add_input(&input.name, cause);
            missing.insert(input.name.as_str());
        }
    }

    for &call in &calls {
        builder.label = call.label();
        let is_blocked = !missing.is_empty() && call.reads().iter().any(|name| missing.contains(name));
        let built = if is_blocked { builder.check_node(call) } else { builder.node(call) };
        let is_missing = is_blocked || built.is_err();
        if is_missing {
            refusals.add_callees(&builder, model, call);
        }
        if let Err(error) = built {
            let wait = builder.wait_of(call, &error);
            if wait.is_none() && error.kind() != ErrorKind::Unsupported {
                return Err(error.within(call.label()));
            }
            refusals.add_node(&builder, call, &error, wait);
        }
        if is_missing {
            let computed = |name: &&str| matches!(builder.lookup(name), Ok(Some(id)) if builder.producer(id).is_some());
            refusals.suggest_outputs(call.reads().into_iter().filter(computed));
            missing.extend(call.results().filter(|name| !is_cut(name)));
        }
        // A node may be needed for one of its outputs while another is cut.
        call.outputs
            .iter()
            .filter_map(|name| given.get_key_value(name))
            .for_each(|(name, &id)| builder.define(name, id));
    }
    refusals.into_result(|waits| builder.blocked(waits, &calls))?;
    finish(builder, model, outputs, bindings.is_stage)
}

pub(super) fn check_names(model: &Model, bindings: &Bindings) -> Result<()> {
    let names: HashSet<&str> = model.graph.definitions().map(|(name, _)| name).collect();
    ensure!(!names.contains(Generator::NAME), Unsupported, "the name {:?} is reserved", Generator::NAME);
    let chosen = bindings.inputs.iter().map(|(name, _)| name).chain(&bindings.outputs);
    if let Some(name) = chosen.into_iter().find(|name| !names.contains(name.as_str())) {
        let names = model.graph.definitions().map(|(name, _)| name);
        bail!(Invalid, "no tensor is named {name:?}{}", suggestion(name, names));
    }
    let mut seen = HashSet::default();
    match bindings.inputs.iter().find(|(name, _)| !seen.insert(name)) {
        Some((name, _)) => bail!(Invalid, "{name:?} is made an input twice"),
        None => Ok(()),
    }
}

/// The tensors that become inputs. One whose type is not stated has the type that the model before it gives it.
fn cut_types(model: &Model, bindings: &Bindings, ops: &Ops) -> Result<Vec<(String, TensorType)>> {
    let declared = model.graph.inputs_by_name();
    let cut = bindings.inputs.iter().filter(|(name, ty)| ty.is_some() || !declared.contains_key(name.as_str()));
    let typed = |(name, stated): &(String, Option<TensorType>)| {
        if let Some(ty) = stated {
            return Ok((name.clone(), ty.clone()));
        }
        let stated = || bindings.inputs.iter().filter(|(_, ty)| ty.is_some());
        let (_, read) = model.graph.needed([name.as_str()], |name| stated().any(|(own, _)| own == name));
        let inputs = stated().filter(|(name, _)| read.contains(name.as_str())).cloned().collect();
        let before = build(model, &Bindings { inputs, outputs: vec![name.clone()], ..bindings.clone() }, ops);
        let before = before.map_err(|error| {
            error.within(format!("inferring the type of {name:?}")).with_hint(Hint::StateType(name.clone()))
        })?;
        Ok((name.clone(), before[before.outputs[0].1].ty.fixed().clone()))
    };
    cut.map(typed).collect()
}

fn finish(mut builder: Builder, model: &Model, outputs: &[String], is_stage: bool) -> Result<Graph> {
    // Of two declarations of one output, the first holds.
    let declarations: HashMap<_, _> = model.graph.outputs.iter().rev().map(|output| (&output.name, output)).collect();
    let mut seen = HashSet::default();
    for name in outputs.iter().filter(|&name| seen.insert(name)) {
        let id = builder.lookup(name)?.ok_or_else(|| error!(Invalid, "an output has no name"))?;
        if let Some(declared) = declarations.get(name) {
            if let Some(cause) = &declared.obstacle {
                bail!(Unsupported, "output {name:?}: {cause}");
            }
            let (computed, stated) = (builder.dtype(id), declared.dtype.unwrap_or(builder.dtype(id)));
            ensure!(
                stated == computed,
                Invalid,
                "the output {name:?} is declared {stated}, and computed as {computed}"
            );
        }
        if is_stage && let Some(pieces) = builder.pieces(name, id)? {
            builder.graph.outputs.extend(pieces);
            continue;
        }
        builder.check_tensor(id)?;
        builder.graph.outputs.push((name.clone(), id));
    }
    builder.advance_generator()?;
    builder.graph.prune();
    Ok(builder.graph)
}
