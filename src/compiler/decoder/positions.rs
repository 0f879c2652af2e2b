//! Finds where a model that takes no positions counts them from the length of its past.

use std::collections::HashSet;

use crate::{
    DType,
    model::{Attr, ModelNode, Subgraph},
};

/// Ops that pass on the elements of their first input.
const REARRANGING: [&str; 6] = ["Cast", "Expand", "Identity", "Reshape", "Squeeze", "Unsqueeze"];

/// The places of the nodes that make floats of a range which starts at such a length, as a rotary embedding does.
///
/// That range counts the padding too. A mask compares it with others that do, but an angle needs the true position.
pub(super) fn casts_to_angles<'a>(graph: &'a Subgraph, padded: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let (padded, mut casts) = (HashSet::<&str>::from_iter(padded), Vec::new());
    let (mut lengths, mut positions) = (HashSet::new(), HashSet::new());
    for (place, node) in graph.nodes.iter().enumerate() {
        let starts_with = |names: &HashSet<&str>| node.inputs.first().is_some_and(|name| names.contains(name.as_str()));
        match node.op.as_str() {
            "Shape" if starts_with(&padded) => lengths.extend(node.results()),
            "Shape" => {}
            "Range" if starts_with(&lengths) => positions.extend(node.results()),
            "Cast" if starts_with(&positions) && gives_floats(node) => casts.push(place),
            op if starts_with(&positions) && REARRANGING.contains(&op) => positions.extend(node.results()),
            _ if starts_with(&lengths) => lengths.extend(node.results()),
            _ => {}
        }
    }
    casts
}

fn gives_floats(cast: &ModelNode) -> bool {
    matches!(cast.attrs.get("to"), Some(&Attr::Int(code)) if DType::from_onnx(code).is_ok_and(DType::is_float))
}
