//! The `kernsmith` program.

use std::process::ExitCode;

fn main() -> ExitCode {
    kernsmith::cli::main(std::env::args_os()).into()
}
