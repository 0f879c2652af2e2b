//! An entry of `ops.def` as it is written. docs/ops-def.md is the reference for its keys.

use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;

use super::{AttrDecl, CheckSettings, Fold, InputDecl, Primitive, Reference, Types, example::Table};
use crate::target::Feature;

/// An expression's text, or a number, a boolean or a list in its place.
pub(super) type Spelt = Spanned<toml::Value>;
/// A name that must be found among others.
pub(super) type Mention = Spanned<String>;
pub(super) type ByName<T> = IndexMap<Mention, T>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Entry {
    pub since: Option<i64>,
    pub inputs: Option<Vec<InputDecl>>,
    pub types: Option<Spanned<Types>>,
    pub attrs: IndexMap<String, AttrDecl>,
    pub require: Vec<RequirementEntry>,
    pub sizes: ByName<Spelt>,
    pub constant: Vec<Mention>,

    pub example: Option<Table>,
    #[serde(deserialize_with = "super::reference::one_or_many")]
    pub reference: Vec<Reference>,
    pub check: CheckSettings,

    pub computes: Option<Spanned<Primitive>>,
    pub commutative: bool,
    pub fold: Option<Spanned<Fold>>,
    pub narrow: Vec<Mention>,
    pub activations: Vec<Mention>,
    pub exact: Vec<Mention>,
    pub factors: Vec<Mention>,
    pub divisors: Vec<Mention>,

    pub expr: Option<Spelt>,
    pub result: Option<Spelt>,
    pub chain: bool,
    pub cheap: bool,
    pub wide: bool,

    pub graph: Option<Spanned<serde_json::Value>>,
    pub rule: Option<Mention>,

    pub outputs: ByName<TensorEntry>,
    pub fixed: Vec<Mention>,
    pub signed: Vec<Mention>,
    pub hooks: ByName<Spelt>,
    pub separable: Vec<ByName<Spelt>>,
    pub fault: Option<String>,
    pub flops: Option<Spelt>,
    pub kernels: Vec<Spanned<KernelEntry>>,
    pub kernels_from: Option<Mention>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RequirementEntry {
    pub that: Spelt,
    pub r#else: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TensorEntry {
    pub shape: Spelt,
    pub r#type: Spelt,
    #[serde(default)]
    pub zeroed: bool,
    #[serde(default)]
    pub wide: bool,
    pub counted: Option<CountedEntry>,
    pub updates: Option<Mention>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CountedEntry {
    pub axis: Spelt,
    pub by: Mention,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct KernelEntry {
    pub name: Option<String>,
    pub needs: Vec<Feature>,
    pub when: Option<Spelt>,
    pub pays: Option<Spelt>,

    pub tune: ByName<Vec<i64>>,
    pub shortlist: Vec<ByName<i64>>,
    pub r#let: ByName<Spelt>,
    pub r#where: Option<Spelt>,
    pub cost: Option<Spelt>,

    pub direct: ByName<usize>,
    pub inline: Vec<Mention>,
    pub split: Option<Spelt>,
    pub subgroup_size: Option<Spelt>,
    pub scratch: ByName<TensorEntry>,

    pub passes: Vec<PassEntry>,
    // The keys of a kernel's only pass.
    pub template: Option<Mention>,
    pub groups: Option<Spelt>,
    pub threads: Option<Spelt>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PassEntry {
    pub template: Mention,
    pub groups: Option<Spelt>,
    pub threads: Option<Spelt>,
    pub reads: Option<Vec<Mention>>,
    pub writes: Option<Vec<Mention>>,
    pub repeat: Option<Spelt>,
    #[serde(default)]
    pub sizes: ByName<Spelt>,
}
