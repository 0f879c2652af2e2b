//! What a module's functions take and give.

use std::{fmt, ops::RangeInclusive};

use super::{DeclaredPort, FreeFunction, Function, Module, Port, PortInfo};
use crate::TensorType;

/// A function's name, inputs and outputs.
#[derive(Clone, Copy)]
pub struct Signature<'a>(pub(crate) &'a Function);

impl Module {
    /// The module's functions of fixed sizes, which are the same for each of its targets.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Signature<'_>> {
        self.programs.first().map_or(&[][..], |program| &program.functions).iter().map(Signature)
    }

    /// The module's functions of free sizes.
    pub fn free_functions(&self) -> impl ExactSizeIterator<Item = FreeSignature<'_>> {
        FreeSignature::of_each(self.programs.first().map_or(&[][..], |program| &program.free_functions))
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

/// The name, dimensions, inputs and outputs of a function whose sizes are free until it is called.
///
/// A name such as `batch=2,seq=16` stands for it at those sizes.
#[derive(Clone, Copy)]
pub struct FreeSignature<'a>(pub(crate) &'a FreeFunction);

impl<'a> FreeSignature<'a> {
    /// Leaves out the stages.
    pub(crate) fn of_each(functions: &'a [FreeFunction]) -> impl ExactSizeIterator<Item = FreeSignature<'a>> {
        Vec::from_iter(functions.iter().filter(|function| !function.is_stage).map(FreeSignature)).into_iter()
    }

    /// Whether it must read a size or a condition midway. It then takes several submits, and cannot be embedded.
    pub fn runs_in_stages(self) -> bool {
        self.0.steps.is_some()
    }

    /// The function's name: `main`, or if it is one of several the sizes that it fixes, such as `batch=8`.
    pub fn name(self) -> &'a str {
        &self.0.name
    }

    /// The name of each free dimension, and the sizes that it may have.
    pub fn dims(self) -> impl ExactSizeIterator<Item = (&'a str, RangeInclusive<usize>)> {
        let size = |size: &i64| usize::try_from(*size.max(&0)).unwrap_or(usize::MAX);
        self.0.dims.iter().map(move |dim| (dim.name.as_str(), size(dim.range.start())..=size(dim.range.end())))
    }

    /// Its inputs.
    pub fn inputs(self) -> Vec<PortInfo> {
        self.0.describe(&self.0.inputs)
    }

    /// Its outputs.
    pub fn outputs(self) -> Vec<PortInfo> {
        self.0.describe(&self.0.outputs)
    }
}

/// Written as `main(x: f32[n]) -> (y: f32[2 * n]) for n=1..128`.
impl fmt::Display for FreeSignature<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let FreeFunction { name, dims, inputs, outputs, .. } = self.0;
        let list = |ports: &[DeclaredPort]| {
            let text = |port: PortInfo| format!("{}: {}", port.name.escape_debug(), port.type_text());
            Vec::from_iter(self.0.describe(ports).into_iter().map(text)).join(", ")
        };
        write!(f, "{}({}) -> ({})", name.escape_debug(), list(inputs), list(outputs))?;
        for (index, dim) in dims.iter().enumerate() {
            let before = if index == 0 { " for" } else { "," };
            write!(f, "{before} {}={}", dim.name.escape_debug(), dim.range_text())?;
        }
        Ok(())
    }
}

impl fmt::Debug for FreeSignature<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
