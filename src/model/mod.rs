//! A model as its file states it: names and attributes, with no types inferred and no op looked up.

mod attr;
mod cut;
mod inline;
mod origin;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
    sync::Arc,
};

pub use attr::Attr;
pub(crate) use attr::{Attrs, attrs};
pub(crate) use origin::{Denotation, Origin};
pub use origin::{Metadata, ModelFiles};

use crate::{DType, Dim, PortInfo, Tensor};

/// A model read from an ONNX file or a JSON graph.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) graph: Subgraph,
    /// The version of each domain; ONNX's own domain is "".
    pub(crate) opsets: BTreeMap<String, i64>,
    /// Model-local functions, by the op name that calls them.
    pub(crate) functions: BTreeMap<String, LocalFunction>,
    pub(crate) origin: Arc<Origin>,
}

impl Model {
    /// Its opsets and functions, around no nodes.
    pub(crate) fn surroundings(&self) -> Model {
        Model { graph: Subgraph::default(), ..self.clone() }
    }
}

/// A list of nodes in an order that defines each name before its use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subgraph {
    /// Without those that an initializer gives a value.
    pub(crate) inputs: Vec<Declared>,
    pub(crate) constants: Vec<(String, Tensor)>,
    pub(crate) nodes: Vec<ModelNode>,
    pub(crate) outputs: Vec<Declared>,
}

impl Subgraph {
    /// Every definition of a name, repeats included, with the index of the node that makes it, if one does.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = (&str, Option<usize>)> {
        let given = self.inputs.iter().map(|input| &input.name).chain(self.constants.iter().map(|(name, _)| name));
        let nodes = self.nodes.iter().enumerate();
        let made = nodes.flat_map(|(at, node)| node.results().map(move |name| (name, Some(at))));
        let all = given.map(|name| (name.as_str(), None)).chain(made);
        all.filter(|(name, _)| !name.is_empty())
    }

    pub(crate) fn inputs_by_name(&self) -> HashMap<&str, &Declared> {
        self.inputs.iter().map(|input| (input.name.as_str(), input)).collect()
    }

    /// The names that it takes from around it, repeats included.
    pub(crate) fn captured(&self) -> Vec<&str> {
        let local: HashSet<&str> = self.definitions().map(|(name, _)| name).collect();
        let outputs = self.outputs.iter().map(|output| output.name.as_str());
        self.nodes.iter().flat_map(ModelNode::reads).chain(outputs).filter(|name| !local.contains(name)).collect()
    }

    /// The nodes that `outputs` depend on, in order, and every name that is read. Nothing has to make a given name.
    pub(crate) fn needed<'a>(
        &'a self,
        outputs: impl IntoIterator<Item = &'a str>,
        is_given: impl Fn(&str) -> bool,
    ) -> (Vec<&'a ModelNode>, HashSet<&'a str>) {
        let (mut calls, mut read) = (Vec::new(), HashSet::from_iter(outputs));
        for call in self.nodes.iter().rev() {
            if call.results().any(|name| read.contains(name) && !is_given(name)) {
                read.extend(call.reads());
                calls.push(call);
            }
        }
        calls.reverse();
        (calls, read)
    }
}

/// A graph's input or output, with as much of its type as the file states.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Declared {
    pub name: String,
    pub dtype: Option<DType>,
    pub shape: Option<Vec<DeclaredDim>>,
    /// Why no module can take or give it.
    pub obstacle: Option<String>,
}

impl Declared {
    pub fn named(name: &str) -> Declared {
        Declared { name: name.to_owned(), ..Declared::default() }
    }

    pub fn of_port(port: &PortInfo) -> Declared {
        let dim = |dim: &Dim| match dim {
            Dim::Fixed(size) => DeclaredDim::Fixed(*size),
            Dim::Named(name) => DeclaredDim::Named(name.clone()),
            Dim::Unknown => DeclaredDim::Unknown,
        };
        let shape = port.shape.as_ref().map(|shape| shape.iter().map(dim).collect());
        Declared { name: port.name.clone(), dtype: port.dtype, shape, obstacle: None }
    }

    pub fn port(&self) -> PortInfo {
        let dim = |dim: &DeclaredDim| match dim {
            DeclaredDim::Fixed(size) => Dim::Fixed(*size),
            DeclaredDim::Named(name) => Dim::Named(name.clone()),
            DeclaredDim::Unknown => Dim::Unknown,
        };
        let shape = self.shape.as_ref().map(|shape| shape.iter().map(dim).collect());
        PortInfo { name: self.name.clone(), dtype: self.dtype, shape }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DeclaredDim {
    Fixed(usize),
    Named(String),
    Unknown,
}

/// The count of an output that a node gives whole.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NamedCount {
    pub name: String,
    /// The axis that it is taken to be along.
    pub axis: Option<usize>,
}

/// One use of an op. An empty input or output name stands for one that is left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ModelNode {
    /// May be empty, and need not be unique.
    pub name: String,
    /// `Type` in ONNX's own domain, and `domain.Type` in any other.
    pub op: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attrs: Attrs,
    /// In a function's body: attributes that take their value from the caller's attribute of the given name.
    pub forwarded: BTreeMap<String, String>,
    /// Why its attributes could not be read. That matters only if the node is needed.
    pub obstacle: Option<String>,
    /// For each output, a name for its count, or none. An output whose count is named is left at its capacity.
    pub counts: Vec<Option<NamedCount>>,
    /// Where it stood before the graph around it was inlined.
    pub inlined_from: Option<Callee>,
    pub half: Option<Half>,
}

/// A node may be split in two where the device must work out its result's sizes along these axes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Half {
    /// Its result is the list of those sizes.
    Measures(Vec<usize>),
    /// It has that list as one more input.
    Computes(Vec<usize>),
}

/// A function, or an op's graph, as far as that decides what its nodes mean.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Callee {
    pub opsets: BTreeMap<String, i64>,
    pub is_op_graph: bool,
}

impl ModelNode {
    /// A node of one output, and with no attributes as yet.
    pub fn new(op: &str, inputs: Vec<String>, output: &str) -> ModelNode {
        ModelNode { op: op.to_owned(), inputs, outputs: vec![output.to_owned()], ..ModelNode::default() }
    }

    /// A node without a name goes by that of its first output.
    pub fn label(&self) -> Label {
        let name = [&self.name].into_iter().chain(&self.outputs).find(|name| !name.is_empty()).unwrap_or(&self.op);
        Label { name: name.as_str().into(), op: self.op.as_str().into() }
    }

    /// The names that it defines.
    pub fn results(&self) -> impl Iterator<Item = &str> {
        let all = self.outputs.iter().chain(self.counts.iter().flatten().map(|count| &count.name));
        all.map(String::as_str).filter(|name| !name.is_empty())
    }

    /// Its inputs, and the names that its subgraphs take from around it.
    pub fn reads(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.inputs.iter().map(String::as_str).filter(|name| !name.is_empty()).collect();
        for attr in self.attrs.values() {
            if let Attr::Graph(graph) = attr {
                names.extend(graph.captured());
            }
        }
        names
    }
}

/// How people know a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Label {
    pub name: Arc<str>,
    pub op: Arc<str>,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {:?} ({})", self.name, self.op.escape_debug())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct LocalFunction {
    pub body: Subgraph,
    pub defaults: Attrs,
    pub opsets: BTreeMap<String, i64>,
}
