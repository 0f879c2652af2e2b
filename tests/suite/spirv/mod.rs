//! The SPIR-V toolkit, held against Khronos's `spirv-as`, `spirv-dis` and `spirv-val`.

mod commands;
mod damage;
mod link;
mod reflect;
mod split;
mod text;

use std::fmt::Debug;

use assert_cmd::Command;
use kernsmith::{Result, spirv};

pub const ACCESS: &str = include_str!("../../fixtures/spirv/access.spvasm");
pub const ENTRIES: &str = include_str!("../../fixtures/spirv/entries.spvasm");
pub const KINDS: &str = include_str!("../../fixtures/spirv/kinds.spvasm");
pub const LIBRARY: &str = include_str!("../../fixtures/spirv/library.spvasm");
pub const MATRICES: &str = include_str!("../../fixtures/spirv/matrices.spvasm");
pub const OPERANDS: &str = include_str!("../../fixtures/spirv/operands.spvasm");
pub const PROGRAM: &str = include_str!("../../fixtures/spirv/program.spvasm");
const ALL: [&str; 7] = [ACCESS, ENTRIES, KINDS, LIBRARY, MATRICES, OPERANDS, PROGRAM];

/// The output of one of Khronos's tools, which must be on PATH.
#[track_caller]
fn khronos(tool: &str, args: &[&str], input: impl Into<Vec<u8>>) -> Vec<u8> {
    Command::new(tool).args(args).arg("-").write_stdin(input).assert().success().get_output().stdout.clone()
}

#[track_caller]
fn khronos_as(text: &str) -> Vec<u32> {
    spirv::from_bytes(&khronos("spirv-as", &["--preserve-numeric-ids", "-o", "-"], text)).unwrap()
}

#[track_caller]
fn validate(words: &[u32]) {
    khronos("spirv-val", &[], spirv::to_bytes(words));
}

/// The text after each replacement, each of which must apply.
#[track_caller]
pub fn edited(text: &str, edits: &[(&str, &str)]) -> String {
    let mut text = text.to_owned();
    for (old, new) in edits {
        assert!(text.contains(old), "no {old:?} to replace");
        text = text.replace(old, new);
    }
    text
}

#[track_caller]
pub fn module(text: &str, edits: &[(&str, &str)]) -> Vec<u32> {
    spirv::assemble(&edited(text, edits)).unwrap()
}

/// How often an instruction is in a module.
fn count(words: &[u32], opcode: &str) -> usize {
    spirv::disassemble_exact(words).unwrap().split_whitespace().filter(|word| *word == opcode).count()
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, phrases: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "expected {phrases:?} in: {message}");
}
