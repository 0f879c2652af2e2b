//! `kernsmith op list --markdown`, the generated part of docs/ops.md.

use std::sync::Arc;

use super::list::types;
use crate::{Result, build::NEVER_RUN, import::NEWEST_OPSET, ops::Op};

pub(super) fn print(ops: &[&Arc<Op>]) -> Result<()> {
    say!("| op | opsets | inputs | attributes | limits |\n|---|---|---|---|---|")?;
    for op in ops.iter().filter(|op| !op.name.starts_with("ks.")) {
        let limits: Vec<&str> = op.requirements.iter().map(|requirement| requirement.refusal.as_str()).collect();
        let cells = [op.name.to_string(), opsets(op), types(op), attributes(op), limits.join("; ")];
        say!("| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))?;
    }
    say!("\n## Never run\n\n| ops | cause |\n|---|---|")?;
    NEVER_RUN.iter().try_for_each(|(cause, ops)| say!("| {} | {cause} |", ops.join(", ")))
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
        let values = declared.one_of.iter().map(|value| value.to_value().to_string().replace('"', ""));
        if declared.one_of.is_empty() {
            name.clone()
        } else {
            format!("{name} ({})", Vec::from_iter(values).join(", "))
        }
    });
    Vec::from_iter(described).join(", ")
}
