//! The dispatches of a chosen kernel, before anything is fused into them.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Choice, Selector};
use crate::{
    Result,
    graph::{Attrs, Def, Graph, Label, Operation, ValueId},
    ops::{Op, Pass, describe},
    template::{Outline, Scope, Source},
};

/// The most times that one pass may repeat.
const MAX_REPEAT: usize = 1 << 16;

/// One dispatch.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub label: Label,
    pub op: Arc<Op>,
    pub attrs: Attrs,
    pub choice: Choice,
    pub template: String,
    pub reads: Vec<Read>,
    pub writes: Vec<Write>,
    /// Every tensor of the op, as templates see it.
    pub tensors: Scope,
    pub sizes: Map<String, Value>,
    pub tuning: Scope,
    /// Which turn of a repeated pass this is.
    pub turn: usize,
    pub repeats: bool,
    /// Whether Tera reads `STEP`, and not only GLSL, so that turns may differ in their text.
    pub renders_turn: bool,
    pub grid: Grid,
    pub subgroup_size: Option<u32>,
    pub flops: u64,
    /// Whether it is its kernel's only dispatch.
    pub is_alone: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Read {
    pub name: String,
    pub value: ValueId,
    pub loading: Loading,
}

/// How a kernel reads an input, which decides what can fuse into the load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Loading {
    /// From memory, by strides.
    Direct,
    /// Through `load_x`, perhaps many times an element.
    Repeated,
    /// Through `load_x`, about once an element.
    Once,
}

#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub name: String,
    pub value: ValueId,
    /// It is zeroed before the first dispatch that writes it.
    pub zeroed: bool,
    /// Each element is written once, through `store_y` or `finish_y`.
    pub takes_tail: bool,
    /// And never through `y_data`, so the elements may lie anywhere.
    pub takes_view: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Grid {
    Threads(u64),
    Groups(u64),
    Exactly([u64; 3]),
}

impl Selector<'_> {
    pub(super) fn outline(&self, pass: &Pass) -> Result<&Outline> {
        self.ops.templates.outline(pass.template.get_ref()).map(Arc::as_ref)
    }

    /// Adds the kernel's scratch tensors to the graph, and returns its dispatches.
    pub fn steps(&self, graph: &mut Graph, operation: &Operation, choice: &Choice) -> Result<Vec<Step>> {
        let (op, kernel) = (self.ops.find(&operation.op)?, &choice.kernel);
        let mut scope = self.defined(graph, operation, choice)?;
        let mut tensors = scope.only(op.inputs.iter().map(|input| &input.name));
        let sizes = scope.only(op.sizes.keys()).to_json();
        let tuning = scope.only(choice.tuning.keys().chain(kernel.r#let.keys()));

        let mut written: Vec<_> = op.outputs.iter().zip(operation.outputs.iter().copied()).collect();
        for declared in &kernel.scratch {
            let ty = declared.1.evaluate(&kernel.file, &scope)?;
            written.push((declared, graph.add_value(operation.label.name.clone(), ty, Def::Scratch)));
        }
        for &((name, _), id) in &written {
            let described = describe(name, &graph[id].ty, &graph.access(id).view);
            tensors.set(name, &described);
            scope.set(name, &described);
        }
        let flops = op.flops.as_ref().map_or(Ok(0), |flops| flops.evaluate(&op.file, &scope))?;
        let subgroup_size =
            kernel.subgroup_size.as_ref().map(|size| size.evaluate(&kernel.file, &scope)).transpose()?;

        let mut steps: Vec<Step> = Vec::new();
        for (number, pass) in kernel.passes.iter().enumerate() {
            let outline = self.outline(pass)?;
            let reads_name = |name: &String| pass.reads.as_ref().is_some_and(|names| names.contains(name));
            let writes_in = |pass: &Pass, name: &String| {
                pass.writes.as_ref().map_or(op.outputs.contains_key(name), |names| names.contains(name))
            };
            let loading = |name: &String| match name {
                _ if outline.is_plain || kernel.direct.contains_key(name) => Loading::Direct,
                _ if kernel.inline.contains(name) => Loading::Once,
                _ => Loading::Repeated,
            };
            let inputs = operation.inputs.iter().enumerate().filter_map(|(position, id)| {
                let declared = &op.input_at(position)?.name;
                let is_read = (pass.reads.is_none() || reads_name(declared)) && !op.constant.contains(declared);
                is_read.then_some(Read { name: op.operand_name(position), value: (*id)?, loading: loading(declared) })
            });
            let earlier = written.iter().filter(|((name, _), _)| reads_name(name) && !writes_in(pass, name));
            let earlier = earlier.map(|&((name, _), value)| Read { name: name.clone(), value, loading: loading(name) });
            let reads: Vec<Read> = inputs.chain(earlier).collect();

            let is_last = number + 1 == kernel.passes.len() && pass.repeat.is_none();
            let writes =
                written.iter().filter(|((name, _), _)| writes_in(pass, name)).map(|&((name, declared), value)| {
                    let writers = kernel.passes.iter().filter(|pass| writes_in(pass, name)).count();
                    let takes_tail = is_last && writers == 1 && !declared.zeroed && !reads_name(name);
                    let (only_stores, uses_buffer) = how_written(outline, name);
                    Write {
                        name: name.clone(),
                        value,
                        zeroed: declared.zeroed,
                        takes_tail: takes_tail && only_stores,
                        takes_view: takes_tail && only_stores && !uses_buffer,
                    }
                });
            let writes: Vec<Write> = writes.collect();

            let turns = pass.repeat.as_ref().map_or(Ok(1), |repeat| repeat.evaluate(&kernel.file, &scope))?;
            ensure!(turns <= MAX_REPEAT, Limit, "a pass repeats {turns} times; the limit is {MAX_REPEAT}");
            let renders_turn = turns > 1 && outline.reads.includes("STEP");
            for turn in 0..turns {
                let mut scope = scope.clone();
                scope.set("STEP", &turn);
                scope.define(&kernel.file, &pass.sizes)?;
                let sizes = sizes.clone().into_iter().chain(scope.only(pass.sizes.keys()).to_json()).collect();
                steps.push(Step {
                    label: operation.label.clone(),
                    op: op.clone(),
                    attrs: operation.attrs.clone(),
                    choice: choice.clone(),
                    template: pass.template.get_ref().clone(),
                    grid: grid(pass, &kernel.file, &scope, writes.first().map_or(0, |write| graph.len(write.value)))?,
                    reads: reads.clone(),
                    writes: writes.clone(),
                    tensors: tensors.clone(),
                    sizes,
                    tuning: tuning.clone(),
                    turn,
                    repeats: pass.repeat.is_some(),
                    renders_turn,
                    subgroup_size,
                    flops: if steps.is_empty() { flops } else { 0 },
                    is_alone: kernel.passes.len() == 1 && pass.repeat.is_none(),
                });
            }
        }
        Ok(steps)
    }
}

/// Whether the templates put the output `name` in memory only in ways that apply a tail, and never read it; and
/// whether they name its buffer.
fn how_written(outline: &Outline, name: &str) -> (bool, bool) {
    let words = || outline.words.iter();
    let verbs: Vec<&str> = words().filter_map(|word| word.strip_suffix(name)?.strip_suffix('_')).collect();
    let uses_buffer = words().any(|word| word.strip_prefix(name) == Some("_data"));
    let only_stores = verbs.iter().any(|verb| verb.starts_with("store") && !uses_buffer || *verb == "finish")
        && !verbs.iter().any(|verb| verb.starts_with("load") || verb.starts_with("atomic"));
    (only_stores, uses_buffer)
}

fn grid(pass: &Pass, file: &Source, scope: &Scope, elements: usize) -> Result<Grid> {
    let Some(groups) = &pass.groups else {
        return pass
            .threads
            .as_ref()
            .map_or(Ok(elements as u64), |count| count.evaluate(file, scope))
            .map(Grid::Threads);
    };
    if !groups.evaluate::<Value>(file, scope)?.is_array() {
        return groups.evaluate(file, scope).map(Grid::Groups);
    }
    match groups.evaluate::<Vec<u64>>(file, scope)?[..] {
        [x] => Ok(Grid::Exactly([x, 1, 1])),
        [x, y] => Ok(Grid::Exactly([x, y, 1])),
        [x, y, z] => Ok(Grid::Exactly([x, y, z])),
        _ => Err(groups.error(file, "`groups` is a number, or a list of one to three")),
    }
}
