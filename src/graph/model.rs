//! A model as its file states it: names and attributes, with no types inferred and no op looked up.

use std::collections::BTreeMap;

use super::Attrs;
use crate::{DType, Tensor};

/// A model read from an ONNX file or a JSON graph.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) graph: Subgraph,
    /// The version of each domain; ONNX's own domain is "".
    pub(crate) opsets: BTreeMap<String, i64>,
    /// Model-local functions, by the op name that calls them.
    pub(crate) functions: BTreeMap<String, LocalFunction>,
}

/// A list of nodes in an order that defines each name before its use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subgraph {
    /// Without those that an initializer gives a value.
    pub(crate) inputs: Vec<Declared>,
    pub(crate) constants: Vec<(String, Tensor)>,
    pub(crate) nodes: Vec<Call>,
    pub(crate) outputs: Vec<Declared>,
}

/// A graph's input or output, with as much of its type as the file states.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Declared {
    pub name: String,
    pub dtype: Option<DType>,
    pub shape: Option<Vec<Dim>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Dim {
    Fixed(usize),
    Named(String),
    Unknown,
}

/// One use of an op. An empty input or output name stands for one that is left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Call {
    /// May be empty, and need not be unique.
    pub name: String,
    /// `Type` in ONNX's own domain, and `domain.Type` in any other.
    pub op: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attrs: Attrs,
    /// In a function's body: attributes that take their value from the caller's attribute of the given name.
    pub forwarded: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub(crate) struct LocalFunction {
    pub body: Subgraph,
    pub defaults: Attrs,
    pub opsets: BTreeMap<String, i64>,
}
