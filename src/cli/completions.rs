//! `kernsmith completions`

use clap::CommandFactory;
use clap_complete::Shell;

use super::print;
use crate::Result;

/// Prints a script that lets a shell complete kernsmith's commands and options
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith completions bash > ~/.local/share/bash-completion/completions/kernsmith
  kernsmith completions zsh > ~/.zfunc/_kernsmith
  kernsmith completions fish > ~/.config/fish/completions/kernsmith.fish")]
pub(super) struct CompletionsCommand {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl CompletionsCommand {
    pub fn run(self) -> Result<()> {
        // The generator panics if its writer fails, as stdout may.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "kernsmith", &mut script);
        print::raw(script)
    }
}
