//! `kernsmith op`.

#[cfg(feature = "runtime")]
mod check;
mod list;
mod manual;
mod new;
mod schema;

use crate::Result;

/// Lists ops, starts a new one, and checks their kernels
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith op list
  kernsmith op new acme.RowScale --ops my_ops
  kernsmith op check acme.RowScale --ops my_ops --watch")]
pub(super) struct OpCommand {
    #[command(subcommand)]
    command: OpSubcommand,
}

#[derive(clap::Subcommand)]
enum OpSubcommand {
    List(list::OpListCommand),
    New(new::OpNewCommand),
    Schema(schema::OpSchemaCommand),
    #[cfg(feature = "runtime")]
    Check(check::OpCheckCommand),
}

impl OpCommand {
    pub fn run(self) -> Result<()> {
        match self.command {
            OpSubcommand::List(args) => args.run(),
            OpSubcommand::New(args) => args.run(),
            OpSubcommand::Schema(args) => args.run(),
            #[cfg(feature = "runtime")]
            OpSubcommand::Check(args) => args.run(),
        }
    }
}
