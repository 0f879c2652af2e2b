//! Makes a loop of a Scan.

use super::{
    StageGraph,
    split::Splitter,
    subgraphs::{carried_values, check_outputs, closed, stated_type, subgraph},
};
use crate::{
    Result,
    model::{Attr, Declared, ModelNode, attrs},
    module::steps::{Loop, Step, Trips},
};

/// The numbers of values that it carries, and of those that it scans.
fn counts(node: &ModelNode) -> Result<(usize, usize)> {
    match node.attrs.get("num_scan_inputs") {
        Some(&Attr::Int(scanned)) if (1..=node.inputs.len() as i64).contains(&scanned) => {
            Ok((node.inputs.len() - scanned as usize, scanned as usize))
        }
        _ => bail!(Invalid, "`num_scan_inputs` does not fit its {} inputs", node.inputs.len()),
    }
}

/// Makes a Scan read and write forward along first axes. Adds to `before` the nodes that arrange its inputs, and
/// returns those that arrange its outputs.
pub(super) fn along_first_axes(node: &mut ModelNode, before: &mut Vec<ModelNode>) -> Result<Vec<ModelNode>> {
    let (carried, _) = counts(node)?;
    node.name = node.label().name.to_string();
    let stem = node.results().next().unwrap_or_default().to_owned();
    let listed = |list: &str, position: usize| match node.attrs.get(list) {
        Some(Attr::Ints(values)) => {
            values.get(position).copied().ok_or_else(|| error!(Invalid, "`{list}` is too short"))
        }
        _ => Ok(0),
    };
    let moved = |input: &str, output: &str, attrs| ModelNode {
        name: node.name.clone(),
        attrs,
        ..ModelNode::new("ks.MoveAxis", vec![input.to_owned()], output)
    };
    for (position, input) in node.inputs.iter_mut().skip(carried).enumerate() {
        let (from, reverse) = (listed("scan_input_axes", position)?, listed("scan_input_directions", position)?);
        let ordered = format!("{stem}#sequence{position}");
        before.push(moved(input, &ordered, attrs! { from: from, reverse: reverse }));
        *input = ordered;
    }
    let mut after = Vec::new();
    for (position, output) in node.outputs.iter_mut().skip(carried).enumerate() {
        let (to, reverse) = (listed("scan_output_axes", position)?, listed("scan_output_directions", position)?);
        if !output.is_empty() && (to, reverse) != (0, 0) {
            let stack = format!("{output}#stack");
            after.push(moved(&stack, output, attrs! { to: to, reverse: reverse }));
            *output = stack;
        }
    }
    Ok(after)
}

/// A Scan that goes [`along_first_axes`], as a loop whose body starts by picking its items.
pub(super) fn step(around: &Splitter, node: &ModelNode) -> Result<Step<StageGraph>> {
    let ((carried, scanned), mut body) = (counts(node)?, subgraph(around, node, "body")?);
    let fits = body.inputs.len() == carried + scanned && body.outputs.len() >= carried;
    ensure!(fits, Invalid, "its body's inputs and outputs do not fit its own");
    check_outputs(node, body.outputs.len())?;
    let (initial, sequences) = node.inputs.split_at(carried);
    let counter = format!("{}#counter", sequences[0]);
    let pick = |(item, sequence): (Declared, &String)| {
        ModelNode::new("Gather", vec![sequence.clone(), counter.clone()], &item.name)
    };
    let picks = Vec::from_iter(body.inputs.split_off(carried).into_iter().zip(sequences).map(pick));
    body.nodes.splice(0..0, picks);
    body.inputs.push(Declared::named(&counter));
    let (block, captured) = closed(around, &body);
    Ok(Step::Loop(Loop {
        node: node.label().to_string(),
        trips: Trips::Length(sequences.to_vec()),
        counter,
        condition: None,
        carried: carried_values(&body.inputs, initial),
        stacked: body.outputs[carried..].iter().map(stated_type).collect(),
        body: block,
        captured,
        outputs: node.outputs.clone(),
    }))
}
