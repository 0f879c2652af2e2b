//! What a module's functions take and give.

use std::fmt;

use super::{Function, Module, Port};
use crate::TensorType;

/// A function's name, inputs and outputs.
#[derive(Clone, Copy)]
pub struct Signature<'a>(pub(crate) &'a Function);

impl Module {
    /// The module's functions, which are the same for each of its targets.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Signature<'_>> {
        self.programs.first().map_or(&[][..], |program| &program.functions).iter().map(Signature)
    }
}

impl<'a> Signature<'a> {
    /// The function's name.
    pub fn name(self) -> &'a str {
        &self.0.name
    }

    /// The name and type of each input.
    pub fn inputs(self) -> impl ExactSizeIterator<Item = (&'a str, &'a TensorType)> {
        self.0.inputs.iter().map(|port| (port.name.as_str(), &port.ty))
    }

    /// The name and type of each output.
    pub fn outputs(self) -> impl ExactSizeIterator<Item = (&'a str, &'a TensorType)> {
        self.0.outputs.iter().map(|port| (port.name.as_str(), &port.ty))
    }
}

impl PartialEq for Signature<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name && self.0.inputs == other.0.inputs && self.0.outputs == other.0.outputs
    }
}

/// Written as `main(x: f32[4]) -> (y: f32[4])`.
impl fmt::Display for Signature<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |ports: &[Port]| {
            ports.iter().map(|port| format!("{}: {}", port.name.escape_debug(), port.ty)).collect::<Vec<_>>().join(", ")
        };
        write!(f, "{}({}) -> ({})", self.0.name.escape_debug(), list(&self.0.inputs), list(&self.0.outputs))
    }
}

impl fmt::Debug for Signature<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
