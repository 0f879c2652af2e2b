//! Why a model cannot run: one message that counts its nodes by op, and fits a screen.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::{Blocked, Builder, Wait};
use crate::{Attr, Error, ErrorKind, Hint, Model, Result, model::ModelNode};

/// The most lines that each give a cause. Further ops are only counted.
const MOST_CAUSES: usize = 10;
/// The most ops that are only counted, and still named.
const MOST_OTHER_OPS: usize = 8;
/// An op with more causes than this shows only the first.
const MOST_CAUSES_OF_AN_OP: usize = 2;
/// A cut at more tensors than this is no way out that anyone would take.
const MOST_CUTS: usize = 4;
/// The most characters of a name, and of a cause.
const NAME_WIDTH: usize = 48;
const CAUSE_WIDTH: usize = 200;

/// The ops that no entry can provide, by cause.
pub(crate) const NEVER_RUN: [(&str, &[&str]); 6] = [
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
    (
        "it is laid out for one kind of CPU; use the model from before ONNX Runtime's level ORT_ENABLE_ALL",
        &[
            "com.microsoft.nchwc.AveragePool",
            "com.microsoft.nchwc.Conv",
            "com.microsoft.nchwc.GlobalAveragePool",
            "com.microsoft.nchwc.GlobalMaxPool",
            "com.microsoft.nchwc.MaxPool",
            "com.microsoft.nchwc.ReorderInput",
            "com.microsoft.nchwc.ReorderOutput",
            "com.microsoft.nchwc.Upsample",
        ],
    ),
    ("it holds code for another provider; use the model that it was compiled from", &["com.microsoft.EPContext"]),
];

pub(super) fn cause(op: &str) -> Option<&'static str> {
    NEVER_RUN.iter().find(|(_, ops)| ops.contains(&op)).map(|(cause, _)| *cause)
}

#[derive(Default)]
pub(super) struct Refusals<'a> {
    /// What no run would overcome.
    obstacles: Tally,
    /// What a run would, as `waits` tells.
    waiting: Tally,
    /// What each node waits for, by its first result.
    waits: HashMap<String, Wait>,
    /// The last tensors that can be computed.
    frontier: IndexSet<&'a str>,
    searched_functions: HashSet<&'a str>,
    /// Those that were found within functions and subgraphs.
    inner_causes: HashSet<String>,
    /// Whether a folder of ops could provide one that is missing.
    lacks_an_op: bool,
    /// The model's inputs that must be fixed, as they decide shapes.
    inputs_to_fix: IndexSet<String>,
}

/// Nodes by op and then by cause, in the model's order. The model's inputs stand under no op.
#[derive(Default)]
struct Tally(IndexMap<Option<String>, IndexMap<String, Group>>);

struct Group {
    first: String,
    count: usize,
}

impl<'a> Refusals<'a> {
    pub fn add_input(&mut self, name: &str, cause: &str) {
        self.obstacles.add(None, name, cause.to_owned());
    }

    /// Its [callees](Self::add_callees) come first, so that none counts twice.
    pub fn add_node(&mut self, builder: &Builder, call: &ModelNode, error: &Error, wait: Option<Wait>) {
        for hint in error.hints() {
            if let Hint::FixInputs(inputs) = hint {
                self.inputs_to_fix.extend(inputs.iter().cloned());
            }
        }
        if let Some(wait) = wait {
            self.waiting.add(Some(&call.op), &call.label().name, error.without_hints());
            self.waits.extend(call.results().next().map(|result| (result.to_owned(), wait)));
        } else if error.place().is_none() || !self.inner_causes.contains(error.message()) {
            self.add_obstacle(builder, call, error);
        }
    }

    fn add_obstacle(&mut self, builder: &Builder, call: &ModelNode, error: &Error) {
        self.lacks_an_op |= builder.lacks(&call.op) && cause(&call.op).is_none();
        self.obstacles.add(Some(&call.op), &call.label().name, error.without_hints());
    }

    pub fn suggest_outputs(&mut self, names: impl IntoIterator<Item = &'a str>) {
        self.frontier.extend(names);
    }

    /// Building a function or a subgraph stops at its first obstacle. This adds all that show without types, and tells
    /// whether there are any. A function's nodes count once, however often it is called.
    pub fn add_callees(&mut self, builder: &Builder, model: &'a Model, call: &'a ModelNode) -> bool {
        let (mut pending, mut has_found) = (vec![call], false);
        while let Some(outer) = pending.pop() {
            let mut bodies = Vec::new();
            let function = model.functions.get(&outer.op).filter(|_| builder.ops.get(&outer.op).is_none());
            if let Some(function) = function.filter(|_| self.searched_functions.insert(&outer.op)) {
                bodies.push(&function.body);
            }
            for attr in outer.attrs.values() {
                if let Attr::Graph(subgraph) = attr {
                    bodies.push(subgraph);
                }
            }
            for body in bodies {
                for inner in body.needed(body.outputs.iter().map(|output| output.name.as_str()), |_| false).0 {
                    pending.push(inner);
                    if let Some(error) = builder.check_node(inner).err().filter(|e| e.kind() == ErrorKind::Unsupported)
                    {
                        self.inner_causes.insert(error.message().to_owned());
                        self.add_obstacle(builder, inner, &error);
                        has_found = true;
                    }
                }
            }
        }
        has_found
    }

    /// `blocked` completes the account of what the nodes wait for.
    pub fn into_result(self, blocked: impl FnOnce(HashMap<String, Wait>) -> Blocked) -> Result<()> {
        if self.obstacles.count() + self.waiting.count() == 0 {
            return Ok(());
        }
        let mut error =
            error!(Unsupported, "the model has nodes that cannot run:{}", describe([&self.obstacles, &self.waiting]));
        if self.obstacles.count() == 0 {
            error = error.with_source(blocked(self.waits)).with_hint(Hint::RunInSession);
        }
        if !self.inputs_to_fix.is_empty() {
            error = error.with_hint(Hint::FixInputs(Vec::from_iter(self.inputs_to_fix)));
        }
        if (1..=MOST_CUTS).contains(&self.frontier.len()) {
            error = error.with_hint(Hint::CutAtOutputs(self.frontier.into_iter().map(String::from).collect()));
        }
        Err(if self.lacks_an_op { error.with_hint(Hint::AddOps) } else { error })
    }
}

impl Tally {
    fn add(&mut self, op: Option<&str>, name: &str, cause: String) {
        let causes = self.0.entry(op.map(str::to_owned)).or_default();
        causes.entry(cause).or_insert_with(|| Group { first: name.to_owned(), count: 0 }).count += 1;
    }

    fn count(&self) -> usize {
        self.0.values().map(count_of).sum()
    }
}

fn count_of(causes: &IndexMap<String, Group>) -> usize {
    causes.values().map(|group| group.count).sum()
}

/// A line for each op and cause, while there is room, and then one for all the rest.
fn describe(tallies: [&Tally; 2]) -> String {
    let (mut lines, mut others) = (Vec::new(), Vec::new());
    for (op, causes) in tallies.into_iter().flat_map(|tally| &tally.0) {
        let op = op.as_deref();
        if lines.len() >= MOST_CAUSES {
            others.push((op.unwrap_or("inputs"), count_of(causes)));
        } else if causes.len() <= MOST_CAUSES_OF_AN_OP {
            lines.extend(causes.iter().map(|(cause, group)| line(op, &group.first, group.count, cause)));
        } else {
            lines.extend(causes.first().map(|(cause, group)| line(op, &group.first, count_of(causes), cause)));
        }
    }
    if !others.is_empty() {
        let nodes: usize = others.iter().map(|(_, count)| count).sum();
        let counted = |(op, count): &(&str, usize)| format!("{count} of {}", shortened(op, NAME_WIDTH).escape_debug());
        let named = Vec::from_iter(others.iter().take(MOST_OTHER_OPS).map(counted)).join(", ");
        lines.push(format!("and {nodes} more: {named}{}", if others.len() > MOST_OTHER_OPS { ", .." } else { "" }));
    }
    lines.iter().flat_map(|line| ["\n  ", line]).collect()
}

fn line(op: Option<&str>, first: &str, count: usize, cause: &str) -> String {
    let (first, cause) = (shortened(first, NAME_WIDTH), shortened(cause, CAUSE_WIDTH));
    let (noun, op) = match op {
        Some(op) => ("node", format!(" ({})", shortened(op, NAME_WIDTH).escape_debug())),
        None => ("input", String::new()),
    };
    match count {
        1 => format!("{noun} {first:?}{op}: {cause}"),
        _ => format!("{count} {noun}s like {first:?}{op}: {cause}"),
    }
}

/// `text` in at most `width` characters. The middle goes, as both ends of an exporter's name tell something.
fn shortened(text: &str, width: usize) -> String {
    let length = text.chars().count();
    if length <= width {
        return text.to_owned();
    }
    let kept = (width - 2) / 2;
    text.chars().take(kept).chain("..".chars()).chain(text.chars().skip(length - kept)).collect()
}
