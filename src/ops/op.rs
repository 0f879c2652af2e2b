//! An op, once its entry has been checked and all that it names has been found.

use std::{
    fmt::Display,
    hash::{Hash, Hasher},
    sync::Arc,
};

use foldhash::HashMap;
use indexmap::IndexMap;
use serde::Deserialize;

use super::{AttrDecl, Fold, InputDecl, Kernel, Primitive, Reference, Types, classes, example::Table};
use crate::{DType, Error, Model, expr::Expression, source::Source};

#[derive(Debug)]
pub(crate) struct Op {
    pub name: Arc<str>,
    pub origin: Origin,
    /// The first version of its ONNX domain that has it.
    pub since: Option<i64>,

    pub inputs: Vec<InputDecl>,
    pub types: Option<Types>,
    pub attrs: IndexMap<String, AttrDecl>,
    pub requirements: Vec<Requirement>,
    /// Inputs that must be known at generation; expressions see their `values`.
    pub constant: Vec<String>,
    pub sizes: Vec<Definition>,

    pub body: Body,
    pub properties: Properties,

    /// Inputs' types or constant values, and attributes, by name.
    pub example: Option<Table>,
    /// What `op check` compares it with, and perhaps what it replaces in models.
    pub references: Vec<Reference<OpGraph>>,
    pub check: CheckSettings,
}

/// Where an entry stands.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub file: Arc<Source>,
    pub offset: usize,
    pub is_built_in: bool,
}

/// What an op computes.
#[derive(Debug)]
pub(crate) enum Body {
    Elementwise(Elementwise),
    Kernels(KernelOp),
    Graph(OpGraph),
    /// A function that writes it in terms of other ops, by its place among the rules that the ops were loaded with.
    Rule(usize),
}

/// All that passes may assume of an op. They never go by its name, so an op that replaces another has only its own.
#[derive(Debug)]
pub(crate) struct Properties {
    pub computes: Option<Primitive>,
    pub is_commutative: bool,
    /// The host function that evaluates it on constants.
    pub fold: Option<Fold>,
    /// Inputs that half precision converts to f16, for the matrix units.
    pub narrow: Vec<String>,
    /// Inputs of a layer, for which f16 serves whatever they were computed from.
    pub activations: Vec<String>,
    /// Inputs that are positions, angles or the like, and stay f32.
    pub exact: Vec<String>,
    /// Inputs and attributes that scale the result, and so may take it beyond f16's range.
    pub factors: Vec<String>,
    /// Inputs that scale the result inversely.
    pub divisors: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Elementwise {
    /// By type or class of type.
    pub code: Vec<(String, Arc<Code>)>,
    /// The type of the result, if it is not that of the first input.
    pub result: Option<Expression>,
    /// It takes any number of inputs, and combines them from the left.
    pub is_chain: bool,
    /// It is better computed again by each reader than stored.
    pub is_cheap: bool,
    /// Half precision leaves its result in f32.
    pub is_wide: bool,
}

/// A template for one GLSL expression, and where it starts.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Code {
    pub text: String,
    pub path: String,
    pub line: usize,
}

#[derive(Debug)]
pub(crate) struct KernelOp {
    pub outputs: Vec<TensorDecl>,
    /// Sizes that are always constants in GLSL.
    pub fixed: Vec<String>,
    /// Sizes that GLSL sees as `int`.
    pub signed: Vec<String>,
    pub hooks: Vec<(String, Hook)>,
    /// Ways to cut it: by operand, an axis of each output and of each input that is cut.
    pub separable: Vec<Vec<Definition>>,
    /// What it means when a kernel calls `report_fault()`.
    pub fault: Option<String>,
    pub flops: Option<Expression>,
    /// Its own, and then those that it borrows.
    pub kernels: Vec<Arc<Kernel>>,
}

/// A part of a kernel that each op which uses the kernel supplies for itself.
#[derive(Debug)]
pub(crate) enum Hook {
    Value(Expression),
    Template(String),
}

/// A graph in an entry.
#[derive(Debug)]
pub(crate) struct OpGraph {
    pub model: Model,
    /// Where it starts in the entry's file.
    pub offset: usize,
    /// The expressions among its nodes' attributes, by their text with its `=`.
    pub computed: HashMap<String, Expression>,
}

#[derive(Debug)]
pub(crate) struct Requirement {
    pub condition: Expression,
    pub refusal: String,
}

#[derive(Debug)]
pub(crate) struct Definition {
    pub name: Arc<str>,
    pub value: Expression,
}

/// An output, or a kernel's scratch tensor.
#[derive(Debug)]
pub(crate) struct TensorDecl {
    pub name: Arc<str>,
    pub shape: Expression,
    pub dtype: Expression,
    /// It holds zeros when the first pass starts.
    pub is_zeroed: bool,
    /// Half precision leaves it in f32.
    pub is_wide: bool,
    pub counted: Option<Counted>,
    /// The position of the input whose elements it holds when the first pass starts.
    pub updates: Option<usize>,
}

/// Of an output whose shape is only a capacity: the kernel counts how far it is filled along one axis.
#[derive(Debug)]
pub(crate) struct Counted {
    pub axis: Expression,
    /// The position of the output that holds the count.
    pub by: usize,
}

/// How `op check` treats an op.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CheckSettings {
    /// The example's sizes that it may change; by default, all.
    pub vary: Option<Vec<usize>>,
    /// More examples, which it runs as they are.
    pub examples: Vec<Table>,
    /// The relative error that floats may have.
    pub tolerance: Option<f64>,
    /// How far integers may be off.
    pub integer_tolerance: u32,
    /// The least and the greatest value of some inputs.
    pub ranges: IndexMap<String, [f64; 2]>,
}

impl Op {
    pub fn computes(&self, primitive: Primitive) -> bool {
        self.properties.computes == Some(primitive)
    }

    /// Whether it gives its inputs' elements unchanged.
    pub fn only_moves(&self) -> bool {
        self.computes(Primitive::Copy) || self.computes(Primitive::Concat)
    }

    pub fn elementwise(&self) -> Option<&Elementwise> {
        if let Body::Elementwise(body) = &self.body { Some(body) } else { None }
    }

    pub fn is_elementwise(&self) -> bool {
        self.elementwise().is_some()
    }

    pub fn kernel_op(&self) -> Option<&KernelOp> {
        if let Body::Kernels(body) = &self.body { Some(body) } else { None }
    }

    pub fn kernels(&self) -> &[Arc<Kernel>] {
        self.kernel_op().map_or(&[], |body| &body.kernels)
    }

    /// Only an op with kernels declares any.
    pub fn outputs(&self) -> &[TensorDecl] {
        self.kernel_op().map_or(&[], |body| &body.outputs)
    }

    /// The outputs that a node gets. Any others follow them, and hold their counts.
    pub fn results(&self) -> &[TensorDecl] {
        let first_count = self.outputs().iter().filter_map(|output| Some(output.counted.as_ref()?.by)).min();
        &self.outputs()[..first_count.unwrap_or(self.outputs().len())]
    }

    /// Whether half precision leaves the result at `position` in f32.
    pub fn has_wide_result(&self, position: usize) -> bool {
        self.elementwise().is_some_and(|body| body.is_wide) || self.outputs().get(position).is_some_and(|it| it.is_wide)
    }

    /// Whether an output starts as the input at `position`, which kernels then see only as that output.
    pub fn updates(&self, position: usize) -> bool {
        self.outputs().iter().any(|output| output.updates == Some(position))
    }

    /// Whether the input at `position` must be known at generation.
    pub fn needs_value_of(&self, position: usize) -> bool {
        self.input_at(position).is_some_and(|input| self.constant.contains(&input.name))
    }

    /// The name of each hook that is a template, and that template's.
    pub fn template_hooks(&self) -> impl Iterator<Item = (&String, &String)> {
        self.kernel_op().into_iter().flat_map(|body| &body.hooks).filter_map(|(name, hook)| match hook {
            Hook::Template(template) => Some((name, template)),
            Hook::Value(_) => None,
        })
    }

    pub fn fault(&self) -> Option<&str> {
        self.kernel_op()?.fault.as_deref()
    }

    /// The key that says what it computes.
    pub fn form(&self) -> &'static str {
        match self.body {
            Body::Elementwise(_) => "expr",
            Body::Kernels(_) => "kernels",
            Body::Graph(_) => "graph",
            Body::Rule(_) => "rule",
        }
    }

    /// An error that points at the entry.
    pub fn error(&self, message: impl Display) -> Error {
        self.origin.file.error(self.origin.line(), message)
    }
}

/// An op equals only itself, and so not one of the same name that replaces it.
impl PartialEq for Op {
    fn eq(&self, other: &Op) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Op {}

impl Hash for Op {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl Origin {
    pub fn line(&self) -> usize {
        self.file.line_at(self.offset)
    }
}

impl Elementwise {
    /// The code for the narrowest class that holds `dtype`.
    pub fn code_for(&self, dtype: DType) -> Option<&Arc<Code>> {
        let of_class = |class: &&str| self.code.iter().find(|(known, _)| known == class);
        classes(dtype).iter().find_map(of_class).map(|(_, code)| code)
    }
}
