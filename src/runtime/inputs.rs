//! Matching a caller's tensors to a function, and saying what was expected where they fit none.

use std::{borrow::Borrow, collections::BTreeSet, sync::Arc};

use crate::{
    Hint, Result, Tensor, TensorType,
    module::{Function, InputTypes, Port, PortInfo, check_inputs},
};

/// A name and a tensor, owned or borrowed: what iterating over an array, a slice or a map of inputs gives.
pub trait NamedTensor {
    /// The name and the tensor.
    fn parts(&self) -> (&str, &Tensor);
}

impl<N: AsRef<str>, T: Borrow<Tensor>> NamedTensor for (N, T) {
    fn parts(&self) -> (&str, &Tensor) {
        (self.0.as_ref(), self.1.borrow())
    }
}

impl<T: NamedTensor> NamedTensor for &T {
    fn parts(&self) -> (&str, &Tensor) {
        T::parts(self)
    }
}

pub(super) fn by_name<'a>(inputs: impl Iterator<Item = (&'a str, &'a TensorType)>) -> Result<InputTypes<'a>> {
    let mut named = InputTypes::new();
    for (name, ty) in inputs {
        ensure!(named.insert(name, ty).is_none(), Invalid, "input {name:?} is given twice");
    }
    Ok(named)
}

/// The index of the one function that takes `inputs`.
pub(super) fn choose(functions: &[Arc<Function>], inputs: &InputTypes) -> Result<usize> {
    let functions = || functions.iter().map(Arc::as_ref);
    let taking = |same: fn(&TensorType, &TensorType) -> bool| {
        functions().enumerate().filter(move |(_, function)| {
            let given = |port: &Port| inputs.get(port.name.as_str()).is_some_and(|given| same(given, &port.ty));
            function.inputs.len() == inputs.len() && function.inputs.iter().all(given)
        })
    };
    let fitting: Vec<_> = taking(TensorType::eq).collect();
    if fitting.len() > 1 {
        let names = fitting.iter().map(|(_, function)| function.name.clone()).collect();
        return Err(error!(Invalid, "several functions take these inputs").with_hint(Hint::NameFunction(names)));
    }
    if let [(index, _)] = fitting[..] {
        return Ok(index);
    }

    let near: Vec<_> = taking(|a, b| a.dtype() == b.dtype() && a.shape().len() == b.shape().len()).collect();
    if near.len() > 1 {
        let near: Vec<_> = near.into_iter().map(|(_, function)| function).collect();
        let given: Vec<_> =
            near[0].inputs.iter().map(|port| describe(&port.name, inputs[port.name.as_str()])).collect();
        let taken: Vec<_> = near[0].inputs.iter().map(|port| describe(&port.name, shapes(&near, port))).collect();
        let (given, taken) = (given.join(", "), taken.join(", "));
        return Err(error!(Invalid, "no function takes {given}; they take {taken}").with_hint(Hint::CompileForShapes));
    }
    // The nearest function says what is wrong.
    let nearest = near.into_iter().chain(taking(|_, _| true)).map(|(_, function)| function).chain(functions()).next();
    check(nearest.ok_or_else(|| error!(Invalid, "the module has no function"))?, inputs)?;
    bail!(Internal, "a function accepts the inputs, yet is not among those that fit")
}

pub(super) fn check(function: &Function, inputs: &InputTypes) -> Result<()> {
    let ports = Vec::from_iter(function.inputs.iter().map(PortInfo::of));
    check_inputs(&ports, inputs, Some(&Hint::CompileForShapes))
}

/// The shapes that one input takes over functions that agree on its rank, such as `i64[1|8,1..128]`.
fn shapes(functions: &[&Function], port: &Port) -> String {
    let ports = || functions.iter().flat_map(|function| &function.inputs).filter(|found| found.name == port.name);
    let axis = |axis: usize| {
        let sizes = Vec::from_iter(ports().map(|found| found.ty.shape()[axis]).collect::<BTreeSet<_>>());
        let runs = sizes.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}..{last}"),
            _ => run[0].to_string(),
        });
        runs.collect::<Vec<_>>().join("|")
    };
    format!("{}[{}]", port.ty.dtype(), (0..port.ty.shape().len()).map(axis).collect::<Vec<_>>().join(","))
}

fn describe(name: &str, ty: impl std::fmt::Display) -> String {
    format!("{name:?}: {ty}")
}
