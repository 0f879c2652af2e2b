//! Inputs that a function updates in place.

use serde::{Deserialize, Serialize};

/// An input that is copied into a scratch buffer of its own, updated there, and copied out as an output.
///
/// Where one tensor on the device stands for both ports, kernels bind it in place of that buffer, and nothing is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Carried {
    pub input: u32,
    pub output: u32,
    pub scratch: u32,
}

impl Carried {
    /// A descriptor may reach past the tensor's last byte, up to a multiple of this: a run of four 64-bit elements.
    pub const PADDING: u64 = 32;
}
