//! Khronos's assembly text.

mod assemble;
mod ids;
#[cfg(feature = "compiler")]
mod listing;
mod names;
mod number;
mod print;
mod tokens;

pub use assemble::assemble;
#[cfg(feature = "compiler")]
pub(crate) use listing::{ListedLine, listing};
pub use print::{disassemble, disassemble_exact};
