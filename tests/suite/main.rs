//! The integration tests, in one binary because each binary costs a link.

#[cfg(all(feature = "compiler", feature = "runtime"))]
mod decoder;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod device_limits;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod errors;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod free_ops;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod fused_attention;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod generate;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod half_precision;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod harness;
mod inspect_free_module;
mod inspect_module;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod layers;
mod least_target;
#[cfg(feature = "compiler")]
mod manual;
mod modules;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod namesakes;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod ops;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod order;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod parts;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod passes;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod patterns;
#[cfg(feature = "runtime")]
mod running;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod session;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod sizes;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod sketch;
mod spirv;
mod target;
mod tensor_files;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod tuning;
mod usage;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod user_ops;

use assert_cmd::{Command, assert::Assert};

/// The program under test.
fn kernsmith() -> Command {
    Command::new(env!("CARGO_BIN_EXE_kernsmith"))
}

/// Asserts exit status 1, and an error message that holds `words`.
#[track_caller]
fn assert_fails(done: Assert, words: &str) {
    let stderr = String::from_utf8_lossy(&done.code(1).get_output().stderr).into_owned();
    assert!(stderr.split_once("error: ").is_some_and(|(_, message)| message.contains(words)), "{stderr}");
}
