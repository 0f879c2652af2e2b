//! `kernsmith op list --markdown`, the generated parts of docs/ops.md and docs/internal-ops.md.

use std::sync::Arc;

use super::list::{kernels, types};
use crate::{Result, build::NEVER_RUN, import::NEWEST_OPSET, ops::Op};

pub(super) fn print(ops: &[&Arc<Op>]) -> Result<()> {
    if ops.iter().all(|op| is_internal(op)) {
        say!("| op | computes | inputs | attributes | kernels |\n|---|---|---|---|---|")?;
        return ops
            .iter()
            .try_for_each(|op| row([format!("`{}`", op.name), comment(op), types(op), attributes(op), kernels(op)]));
    }
    say!("| op | opsets | inputs | attributes | limits |\n|---|---|---|---|---|")?;
    for op in ops.iter().filter(|op| !is_internal(op)) {
        let limits: Vec<&str> = op.requirements.iter().map(|requirement| requirement.refusal.as_str()).collect();
        row([op.name.to_string(), opsets(op), inputs(op), attributes(op), limits.join("; ")])?;
    }
    say!("\n## Never run\n\n| ops | cause |\n|---|---|")?;
    NEVER_RUN.iter().try_for_each(|(cause, ops)| say!("| {} | {cause} |", ops.join(", ")))
}

fn is_internal(op: &Op) -> bool {
    op.name.starts_with("ks.")
}

fn row(cells: [String; 5]) -> Result<()> {
    say!("| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

/// The lines of comment right above the entry.
fn comment(op: &Op) -> String {
    let above: Vec<&str> = op.origin.file.text.lines().take(op.origin.line() - 1).collect();
    let start = above.iter().rposition(|line| !line.starts_with('#')).map_or(0, |last_other| last_other + 1);
    Vec::from_iter(above[start..].iter().map(|line| line.trim_start_matches(['#', ' ']))).join(" ")
}

fn inputs(op: &Op) -> String {
    let is_chain = op.elementwise().is_some_and(|body| body.is_chain);
    if is_chain { format!("{}; one input or more", types(op)) } else { types(op) }
}

fn opsets(op: &Op) -> String {
    match op.since {
        None => "not ONNX's".to_owned(),
        Some(first) if op.name.contains('.') => format!("from {first}"),
        Some(NEWEST_OPSET) => NEWEST_OPSET.to_string(),
        Some(first) => format!("{first} to {NEWEST_OPSET}"),
    }
}

fn attributes(op: &Op) -> String {
    let described = op.attrs.iter().map(|(name, declared)| {
        let values = declared.one_of.iter().map(|value| value.to_value().to_string());
        if declared.one_of.is_empty() {
            name.clone()
        } else {
            format!("{name} ({})", Vec::from_iter(values).join(", "))
        }
    });
    Vec::from_iter(described).join(", ")
}
