//! Khronos's assembly text.

mod names;
mod number;
mod print;

pub use print::{disassemble, disassemble_exact};
