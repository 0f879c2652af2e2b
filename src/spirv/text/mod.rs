//! Khronos's assembly text.

mod assemble;
mod ids;
mod names;
mod number;
mod print;
mod tokens;

pub use assemble::assemble;
pub use print::{disassemble, disassemble_exact};
