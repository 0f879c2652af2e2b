//! What a kernel's report means.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredFault")]
pub(crate) struct Fault {
    pub message: String,
    /// Where a value overflowed f16: the nodes to keep in f32.
    pub keep_f32: Vec<String>,
}

impl Fault {
    pub fn new(message: impl Into<String>) -> Fault {
        Fault { message: message.into(), keep_f32: Vec::new() }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredFault {
    Format1(String),
    Format2 { message: String, keep_f32: Vec<String> },
}

impl From<StoredFault> for Fault {
    fn from(stored: StoredFault) -> Fault {
        match stored {
            StoredFault::Format1(message) => Fault::new(message),
            StoredFault::Format2 { message, keep_f32 } => Fault { message, keep_f32 },
        }
    }
}
