//! `kernsmith op list`.

use std::sync::Arc;

use serde_json::json;

use crate::{
    Result, Target,
    cli::{compile::OpsArgs, print},
    ops::Op,
};

/// Shows each op, the types of its inputs, its kernels and where its entry is
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith op list conv
  kernsmith op list --ops my_ops --json")]
pub(super) struct OpListCommand {
    /// Only ops whose names hold this text, in any case
    text: Option<String>,
    /// Prints the tables of docs/ops.md: opsets, types, attributes and limits
    #[arg(long)]
    markdown: bool,
    /// Prints the list as JSON
    #[arg(long, conflicts_with = "markdown")]
    json: bool,
    #[command(flatten)]
    ops: OpsArgs,
}

impl OpListCommand {
    pub fn run(self) -> Result<()> {
        let (ops, text) = (self.ops.compiler(Target::minimum())?.ops, self.text.unwrap_or_default());
        let listed: Vec<&Arc<Op>> =
            ops.iter().filter(|op| op.name.to_lowercase().contains(&text.to_lowercase())).collect();
        ensure!(!listed.is_empty(), Invalid, "no op's name holds {text:?}{}", ops.nearest(&text));
        if self.markdown {
            return super::manual::print(&listed);
        }
        if self.json {
            let described = |op: &&Arc<Op>| {
                let kernels: Vec<&String> = op.kernels().iter().map(|kernel| &kernel.name).collect();
                json!({
                    "name": op.name, "inputs": types(op), "form": op.form(), "kernels": kernels,
                    "built_in": op.origin.is_built_in, "file": op.origin.file.path, "line": op.origin.line(),
                })
            };
            return print::json(&Vec::from_iter(listed.iter().map(described)));
        }
        let row = |op: &&Arc<Op>| {
            let place = format!("{}:{}", op.origin.file.path, op.origin.line());
            let origin = if op.origin.is_built_in { format!("built in, {place}") } else { place };
            vec![op.name.to_string(), types(op), kernels(op), origin]
        };
        print::table(&["op", "inputs", "kernels", "from"], listed.iter().map(row))
    }
}

/// Neighbours of the same types share one mention of them: `a, b: number`.
pub(super) fn types(op: &Op) -> String {
    let allowed = |name: &str| match op.types_of(name) {
        leader if op.inputs.iter().any(|input| input.name == leader) => op.types_of(leader),
        types => types,
    };
    let runs = op.inputs.chunk_by(|a, b| allowed(&a.name) == allowed(&b.name)).map(|run| {
        let names: Vec<String> = run.iter().map(ToString::to_string).collect();
        format!("{}: {}", names.join(", "), allowed(&run[0].name))
    });
    runs.collect::<Vec<_>>().join("; ")
}

pub(super) fn kernels(op: &Op) -> String {
    let names: Vec<&str> = op.kernels().iter().map(|kernel| kernel.name.as_str()).collect();
    if names.is_empty() { format!("({})", op.form()) } else { names.join(", ") }
}
