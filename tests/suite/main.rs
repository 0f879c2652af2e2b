//! The integration tests, in one binary because each binary costs a link.

mod modules;
mod tensor_files;
mod usage;

use assert_cmd::Command;

/// The program under test.
fn kernsmith() -> Command {
    Command::new(env!("CARGO_BIN_EXE_kernsmith"))
}
