//! The keys of an entry in `ops.def`. docs/ops-def.md is their reference.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;

use super::{AttrDecl, Input, Reference, Types, example::Table};
use crate::{
    target::Feature,
    template::{Cache, Expression, Source},
};

pub(crate) type Expressions = IndexMap<String, Expression>;

/// An op. Exactly one of `expr`, `kernels`, `graph` and `rule` says what it computes.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Op {
    #[serde(skip)]
    pub name: Arc<str>,
    #[serde(skip, default = "no_file")]
    pub file: Arc<Source>,
    /// Where the entry starts in its file.
    #[serde(skip)]
    pub offset: usize,
    #[serde(skip)]
    pub is_built_in: bool,

    /// The first version of its ONNX domain that has it. Only the manual uses this.
    pub since: Option<i64>,
    #[serde(default = "one_input")]
    pub inputs: Vec<Input>,
    pub types: Option<Types>,
    #[serde(default)]
    pub attrs: IndexMap<String, AttrDecl>,
    /// Conditions on a node, each with the refusal that follows when it fails.
    #[serde(default)]
    pub require: Vec<Requirement>,
    /// Inputs' types or constant values, and attributes, by name.
    pub example: Option<Table>,
    /// What `op check` compares it with, and perhaps what it replaces in models.
    #[serde(default, deserialize_with = "super::reference::one_or_many")]
    pub reference: Vec<Reference>,
    #[serde(default)]
    pub check: Check,
    /// The host function that evaluates the op on constants.
    pub fold: Option<String>,

    /// Elementwise: a GLSL expression, or a table of them by class of type.
    pub expr: Option<Spanned<toml::Value>>,
    /// Elementwise: the type of the result, if it is not that of the first input.
    pub result: Option<Expression>,
    /// Elementwise: the op takes any number of inputs, and combines them from the left.
    #[serde(default)]
    pub chain: bool,
    /// Elementwise: it is better computed again by each reader than stored.
    #[serde(default)]
    pub cheap: bool,
    /// Elementwise: half precision leaves its result in f32, since that may be far larger than its inputs.
    #[serde(default)]
    pub wide: bool,

    /// The op as a JSON graph of other ops.
    pub graph: Option<Spanned<serde_json::Value>>,
    /// The Rust rule that writes the op in terms of others.
    pub rule: Option<String>,

    #[serde(default)]
    pub outputs: IndexMap<String, TensorDecl>,
    #[serde(default)]
    pub sizes: Expressions,
    /// Sizes that are always constants in GLSL.
    #[serde(default)]
    pub fixed: Vec<String>,
    /// Inputs that must be known at generation; expressions see their `values`.
    #[serde(default)]
    pub constant: Vec<String>,
    /// Inputs that half precision converts to f16, for the matrix units.
    #[serde(default)]
    pub narrow: Vec<String>,
    /// Inputs that are a layer's activations, for which f16 serves whatever they were computed from.
    #[serde(default)]
    pub activations: Vec<String>,
    /// Inputs that are positions, angles or the like, which half precision leaves in f32.
    #[serde(default)]
    pub exact: Vec<String>,
    /// Inputs and attributes that scale the result, and so may take it beyond f16's range.
    #[serde(default)]
    pub factors: Vec<String>,
    /// Inputs that scale the result inversely.
    #[serde(default)]
    pub divisors: Vec<String>,
    /// Ways to cut it where its operands need too many bindings: an axis of each output, and of each input that is cut.
    #[serde(default)]
    pub separable: Vec<Expressions>,
    /// What it means when a kernel calls `report_fault()`.
    pub fault: Option<String>,
    pub flops: Option<Expression>,
    #[serde(default)]
    pub kernels: Vec<Arc<Kernel>>,
    /// Another op whose kernels follow this one's own.
    pub kernels_from: Option<String>,
}

fn no_file() -> Arc<Source> {
    Arc::new(Source { path: String::new(), text: String::new() })
}

fn one_input() -> Vec<Input> {
    vec![Input { name: "x".to_owned(), optional: false, variadic: false }]
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Requirement {
    pub that: Expression,
    pub r#else: String,
}

/// How `op check` treats an op.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(not(feature = "runtime"), allow(dead_code))]
pub(crate) struct Check {
    /// The example's sizes that it may change; by default, all.
    pub vary: Option<Vec<usize>>,
    /// More examples, which it runs as they are.
    pub examples: Vec<Table>,
    /// The relative error that floats may have.
    pub tolerance: Option<f64>,
}

/// An output, or a kernel's scratch tensor.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TensorDecl {
    pub shape: Expression,
    /// The name of a type, or an expression that gives one.
    pub r#type: Expression,
    /// It holds zeros when the first pass starts.
    #[serde(default)]
    pub zeroed: bool,
    /// Half precision leaves it in f32.
    #[serde(default)]
    pub wide: bool,
}

/// One way to compute an op.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Kernel {
    #[serde(skip, default = "no_file")]
    pub file: Arc<Source>,
    /// By default, its first template's file name without the extension.
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub needs: Vec<Feature>,
    pub when: Option<Expression>,

    /// Tuning parameters and the values that each may take.
    #[serde(default)]
    pub tune: IndexMap<String, Vec<i64>>,
    /// If there are any: a combination must agree with one of these, in the parameters that it names.
    #[serde(default)]
    pub shortlist: Vec<IndexMap<String, i64>>,
    /// The values of `tune` that `shortlist` keeps, worked out on first use.
    #[serde(skip)]
    pub combinations: OnceLock<Vec<Vec<i64>>>,
    /// The places of the combinations that `where` allows, the cheapest first, by what the expressions read.
    #[serde(skip)]
    pub rankings: Cache<Vec<usize>, 1>,
    /// Values derived from the parameters, in order.
    #[serde(default)]
    pub r#let: Expressions,
    /// Which combinations of parameters are allowed.
    pub r#where: Option<Expression>,
    /// The default combination is the one for which this is least, or else the first.
    pub cost: Option<Expression>,

    /// Inputs that it addresses by strides, with the alignment of their rows in elements.
    #[serde(default)]
    pub direct: IndexMap<String, usize>,
    /// Inputs whose elements it loads about once each, so that arithmetic can fuse into the loads.
    #[serde(default)]
    pub inline: Vec<String>,
    /// When over 1, it writes this many partial results in f32, one after another, and the generator adds them.
    pub split: Option<Expression>,
    pub subgroup_size: Option<Expression>,
    #[serde(default)]
    pub scratch: IndexMap<String, TensorDecl>,

    #[serde(default)]
    pub passes: Vec<Pass>,
    // The keys of a kernel's only pass. Loading moves them into `passes`.
    pub(super) template: Option<Spanned<String>>,
    pub(super) groups: Option<Expression>,
    pub(super) threads: Option<Expression>,
}

/// One dispatch of a kernel, or several of one template.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pass {
    pub template: Spanned<String>,
    /// The number of workgroups, or a list of up to three numbers.
    pub groups: Option<Expression>,
    /// The number of invocations; by default, one for each element of the first tensor written.
    pub threads: Option<Expression>,
    /// By default, the op's inputs.
    pub reads: Option<Vec<String>>,
    /// By default, the op's outputs.
    pub writes: Option<Vec<String>>,
    /// How many times it runs, with `STEP` counting from 0.
    pub repeat: Option<Expression>,
    /// More sizes, which may depend on tuning parameters and on `STEP`.
    #[serde(default)]
    pub sizes: Expressions,
}

impl Op {
    /// The key that says what it computes.
    pub fn form(&self) -> &'static str {
        let forms = [(self.expr.is_some(), "expr"), (self.graph.is_some(), "graph"), (self.rule.is_some(), "rule")];
        forms.into_iter().find_map(|(is_it, key)| is_it.then_some(key)).unwrap_or("kernels")
    }

    /// The expressions outside its kernels.
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let outputs = self.outputs.values().flat_map(|output| [&output.shape, &output.r#type]);
        let required = self.require.iter().map(|requirement| &requirement.that);
        let axes = self.separable.iter().flat_map(Expressions::values);
        outputs.chain(required).chain(axes).chain(self.sizes.values()).chain(&self.result).chain(&self.flops)
    }
}

impl Kernel {
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let own = [&self.when, &self.r#where, &self.cost, &self.split, &self.subgroup_size].into_iter().flatten();
        let scratch = self.scratch.values().flat_map(|tensor| [&tensor.shape, &tensor.r#type]);
        let passes = self.passes.iter();
        let launches = passes.flat_map(|p| p.sizes.values().chain(&p.groups).chain(&p.threads).chain(&p.repeat));
        own.chain(self.r#let.values()).chain(scratch).chain(launches)
    }
}
