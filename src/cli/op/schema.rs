//! `kernsmith op schema`.

use crate::{Result, cli::print, ops};

/// Prints a JSON Schema of ops.def, with which an editor completes and checks its keys
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kernsmith op schema > my_ops/schema.json")]
pub(super) struct OpSchemaCommand {}

impl OpSchemaCommand {
    pub fn run(self) -> Result<()> {
        print::json(&ops::schema())
    }
}
