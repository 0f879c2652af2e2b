//! Why a model cannot run: one message for all its nodes, each with its cause.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
};

use indexmap::{IndexMap, IndexSet};

use super::{Blocked, Builder, Wait};
use crate::{Attr, Error, ErrorKind, Hint, Model, Result, model::ModelNode};

/// The most names in one list. The rest are counted.
const MOST_NAMED: usize = 100;

/// ONNX's ops that no entry can provide, by cause.
pub(crate) const NEVER_RUN: [(&str, &[&str]); 4] = [
    (
        "it works on strings, and a device holds only numbers",
        &[
            "RegexFullMatch",
            "StringConcat",
            "StringNormalizer",
            "StringSplit",
            "ai.onnx.ml.CategoryMapper",
            "ai.onnx.ml.DictVectorizer",
        ],
    ),
    ("it works on maps, and only dense tensors are supported", &["ai.onnx.ml.CastMap", "ai.onnx.ml.ZipMap"]),
    ("it reads an image file, which is work for the host", &["ImageDecoder"]),
    ("it trains a model, and a module only runs one", &["ai.onnx.preview.training.Gradient"]),
];

pub(super) fn cause(op: &str) -> Option<&'static str> {
    NEVER_RUN.iter().find(|(_, ops)| ops.contains(&op)).map(|(cause, _)| *cause)
}

#[derive(Default)]
pub(super) struct Refusals<'a> {
    /// The places that each cause applies to, in the model's order.
    causes: IndexMap<String, Vec<String>>,
    /// The last tensors that can be computed.
    frontier: IndexSet<&'a str>,
    searched_functions: HashSet<&'a str>,
    /// What each node waits for, of those that a session can run, by its first result.
    waits: HashMap<String, Wait>,
    /// How many of the places lie within functions and subgraphs, which a run may never reach.
    inner_places: usize,
    /// The model's inputs that must be fixed, as they decide shapes.
    inputs_to_fix: IndexSet<String>,
}

impl<'a> Refusals<'a> {
    pub fn add(&mut self, place: impl Display, cause: impl Display) {
        self.causes.entry(cause.to_string()).or_default().push(place.to_string());
    }

    pub fn add_node(&mut self, call: &ModelNode, error: &Error, wait: Option<Wait>) {
        self.add(call.label(), error.without_hints());
        self.waits.extend(call.results().next().map(str::to_owned).zip(wait));
        for hint in error.hints() {
            if let Hint::FixInputs(inputs) = hint {
                self.inputs_to_fix.extend(inputs.iter().cloned());
            }
        }
    }

    pub fn suggest_outputs(&mut self, names: impl IntoIterator<Item = &'a str>) {
        self.frontier.extend(names);
    }

    /// Building a function or a subgraph stops at its first obstacle. This adds the others that show without types.
    pub fn add_callees(&mut self, builder: &Builder, model: &'a Model, call: &'a ModelNode) {
        let mut pending = vec![call];
        while let Some(outer) = pending.pop() {
            let mut bodies = Vec::new();
            let function = model.functions.get(&outer.op).filter(|_| builder.ops.get(&outer.op).is_none());
            if let Some(function) = function.filter(|_| self.searched_functions.insert(&outer.op)) {
                bodies.push((format!("{:?}", outer.op), &function.body));
            }
            for attr in outer.attrs.values() {
                if let Attr::Graph(subgraph) = attr {
                    bodies.push((outer.label().to_string(), subgraph));
                }
            }
            for (name, body) in bodies {
                for inner in &body.nodes {
                    pending.push(inner);
                    if let Some(error) = builder.check_op(inner).err().filter(|e| e.kind() == ErrorKind::Unsupported) {
                        self.add(format!("{} in {name}", inner.label()), error.without_hints());
                        self.inner_places += 1;
                    }
                }
            }
        }
    }

    /// `known` gives the results that the host worked out.
    pub fn into_result(self, known: impl FnOnce() -> HashSet<String>) -> Result<()> {
        if self.causes.is_empty() {
            return Ok(());
        }
        let mut message = String::from("the model has nodes that cannot run:");
        for (cause, places) in &self.causes {
            message += &format!("\n  {}: {cause}", listed(places));
        }
        let mut error = error!(Unsupported, "{message}");
        let only_waits = self.waits.len() + self.inner_places == self.causes.values().map(Vec::len).sum::<usize>();
        if only_waits {
            error = error.with_source(Blocked { nodes: self.waits, known: known() }).with_hint(Hint::RunInSession);
        }
        if !self.inputs_to_fix.is_empty() {
            error = error.with_hint(Hint::FixInputs(Vec::from_iter(self.inputs_to_fix)));
        }
        if !self.frontier.is_empty() {
            let outputs = self.frontier.into_iter().take(MOST_NAMED).map(String::from);
            error = error.with_hint(Hint::CutAtOutputs(outputs.collect()));
        }
        Err(if only_waits && self.inner_places == 0 { error } else { error.with_hint(Hint::AddOps) })
    }
}

fn listed(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMED) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
