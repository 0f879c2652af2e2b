//! `kernsmith op`.

#[cfg(feature = "runtime")]
mod check;
mod list;
mod manual;
mod new;
#[cfg(feature = "runtime")]
mod report;

use crate::Result;

/// Lists ops, starts a new one, and checks their kernels
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith op list
  kernsmith op new acme.RowScale --ops my_ops
  kernsmith op check acme.RowScale --ops my_ops --watch")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::Args),
    New(new::Args),
    #[cfg(feature = "runtime")]
    Check(check::Args),
}

impl Args {
    pub fn run(self) -> Result<()> {
        match self.command {
            Command::List(args) => args.run(),
            Command::New(args) => args.run(),
            #[cfg(feature = "runtime")]
            Command::Check(args) => args.run(),
        }
    }
}
