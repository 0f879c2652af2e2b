//! `kernsmith verify --trace`: finds the first node whose result differs from a reference.

use super::{Judge, compare::ToleranceArgs};
use crate::{
    Result,
    cli::{load::LoadArgs, tensors::Tensors},
};

pub(super) fn trace(load: &LoadArgs, references: &Tensors, tolerance: &ToleranceArgs, judge: &mut Judge) -> Result<()> {
    let model = load.model()?;
    let made = model.graph.nodes.iter().flat_map(|call| call.outputs.iter().map(move |name| (name, call)));
    let traced: Vec<_> = made.filter_map(|(name, call)| Some((name, call, references.get(name)?))).collect();
    ensure!(!traced.is_empty(), Invalid, "no reference has the name of a node's result, so there is nothing to trace");
    let outputs = load.load_part(&model, &Vec::from_iter(traced.iter().map(|(name, ..)| name.as_str())))?.run()?;

    for (position, &(name, call, want)) in traced.iter().enumerate() {
        let Some(problem) = judge.judge(&outputs, name, want, &tolerance.or_by_norm(want.dtype()))? else { continue };
        // A result that has no reference may have gone wrong earlier, unseen.
        let is_unseen = |read: &&str| {
            let maker = model.graph.nodes.iter().find(|node| node.outputs.iter().any(|output| output == read));
            !references.contains_key(*read) && maker.is_some_and(|node| !node.reads().is_empty())
        };
        let unseen: Vec<&str> = call.reads().into_iter().filter(is_unseen).collect();
        let doubt =
            if unseen.is_empty() { String::new() } else { format!("; its inputs {unseen:?} have no reference") };
        let first = call.label();
        bail!(Data, "{first} is the first to go wrong, after {position} tensors that agree: {name:?} {problem}{doubt}");
    }
    say!("all {} traced tensors agree", traced.len())
}
