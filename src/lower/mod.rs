//! Turns each fused dispatch into the arguments of `compile_shader`, and a grid that the target allows.

mod likeness;
mod node;
mod overflow;

use foldhash::HashSet;

pub(crate) use likeness::Likeness;
pub use node::Node;
pub(crate) use node::{Home, Operand, Pushed};
use overflow::Overflows;

use crate::{
    Result, Target,
    fuse::{Formula, Fused},
    graph::{Graph, Label, ValueId},
    ops::describe_attrs,
    select::{Grid, Loading, Step},
};

pub(crate) struct Lowered {
    pub node: Node,
    pub step: Step,
    /// The model's nodes that it computes, in whole or in part.
    pub labels: Vec<Label>,
    /// Whether it depends on weights alone, and so runs once, at load.
    pub runs_once: bool,
    /// What each of its status words means.
    pub faults: Vec<String>,
}

impl Lowered {
    /// Whether this is the turn after `earlier`, and differs from it in nothing but `STEP` and its grid.
    pub fn only_counts_on_from(&self, earlier: &Lowered) -> bool {
        let (step, before) = (&self.step, &earlier.step);
        let written = |step: &Step| step.writes.first().map(|write| write.value);
        step.turn == before.turn + 1
            && !step.renders_turn
            && (written(step), &step.template, &step.sizes, self.node.folded_groups.is_some())
                == (written(before), &before.template, &before.sizes, earlier.node.folded_groups.is_some())
    }
}

pub(crate) fn lower(graph: &Graph, fused: Vec<Fused>, target: &Target, push_sizes: bool) -> Result<Vec<Lowered>> {
    let mut state = HashSet::default();
    let overflows = Overflows::new(graph, &fused);
    let lower_one = |fused: Fused| {
        let is_fixed = |id: ValueId| graph.is_constant(id) || state.contains(&id);
        let runs_once =
            fused.step.is_alone && fused.formulas().flat_map(Formula::reads).all(|read| is_fixed(read.base));
        state.extend(fused.stores.iter().filter(|_| runs_once).map(|store| store.value));
        let home = |id: ValueId| match id {
            _ if graph.is_constant(id) => Home::Weight,
            _ if state.contains(&id) => Home::State,
            _ => Home::Scratch,
        };
        let operand = |name: &str, value: ValueId, formula: &Formula, memory: Option<ValueId>| Operand {
            name: name.to_owned(),
            ty: graph[value].ty.clone(),
            formula: formula.clone(),
            homes: formula.reads().map(|read| home(read.base)).collect(),
            memory: memory.map(|id| (graph.access(id), home(graph.base(id)))),
            is_narrowed: false,
        };
        let labels = labels(graph, &fused);
        let own_fault = fused.step.op.fault.as_ref().map(|fault| format!("{}: {fault}", fused.step.label));
        let faults = Vec::from_iter(own_fault.into_iter().chain(overflows.message(&fused)));
        let Fused { step, loads, stores } = fused;
        let inputs = step.reads.iter().zip(&loads).map(|(read, load)| {
            operand(&read.name, read.value, load, (read.loading == Loading::Direct).then_some(read.value))
        });
        let outputs = step.writes.iter().zip(&stores);
        let outputs = outputs.map(|(write, store)| Operand {
            is_narrowed: store.is_narrowed(graph, &step),
            ..operand(&write.name, write.value, &store.tail, Some(store.value))
        });

        let mut context = step.tensors.clone();
        context.set("attrs", &describe_attrs(&step.attrs, step.op.attrs.keys())?);
        let mut sizes = step.sizes.clone();
        let mut except = if push_sizes { step.op.fixed.clone() } else { Vec::new() };
        if !step.is_alone {
            // Every turn of a pass shares one kernel, so what may differ between turns is pushed.
            sizes.insert("STEP".into(), step.turn.into());
            let by_turn = sizes.keys().filter(|name| !push_sizes && step.repeats && !step.op.sizes.contains_key(*name));
            except.extend(by_turn.cloned());
        }
        let folded_groups = match step.grid {
            Grid::Groups(count) if count > target.limits.workgroup_count[0].into() => u32::try_from(count).ok(),
            _ => None,
        };
        let node = Node {
            name: step.label.name.to_string(),
            op: step.op.name.to_string(),
            attrs: step.attrs.clone(),
            inputs: inputs.collect(),
            outputs: outputs.collect(),
            sizes,
            context,
            pushed: Pushed { by_default: push_sizes, except },
            folded_groups,
            has_fault: step.op.fault.is_some(),
            status: (!faults.is_empty()).then_some(if runs_once { Home::State } else { Home::Scratch }),
            mistake: None,
        };
        Ok(Lowered { node, step, labels, runs_once, faults })
    };
    fused.into_iter().map(lower_one).collect()
}

fn labels(graph: &Graph, fused: &Fused) -> Vec<Label> {
    let loads = fused.loads.iter().flat_map(Formula::operations).map(|operation| &operation.label);
    let tails = fused.stores.iter().flat_map(|store| store.tail.operations()).map(|operation| &operation.label);
    let mut labels: Vec<Label> = Vec::new();
    for label in loads.chain([&fused.step.label]).chain(tails).flat_map(|label| graph.nodes_of(label)) {
        if !labels.contains(label) {
            labels.push(label.clone());
        }
    }
    labels
}

impl Grid {
    /// Workgroup counts within `limits`, and whether a line of groups was folded to fit them.
    pub fn counts(&self, workgroup: [u32; 3], limits: [u32; 3]) -> Result<([u32; 3], bool)> {
        let threads: u64 = workgroup.iter().map(|&size| u64::from(size)).product();
        let line = match *self {
            Grid::Threads(count) => count.div_ceil(threads.max(1)),
            Grid::Groups(count) => count,
            Grid::Exactly(counts) => {
                let fits = counts.iter().zip(limits).all(|(&count, limit)| count <= limit.into());
                ensure!(
                    fits,
                    Limit,
                    "{counts:?} workgroups are past {limits:?}; one number in `groups` is folded to fit"
                );
                return Ok((counts.map(|count| count as u32), false));
            }
        };
        let rows = line.div_ceil(limits[0].into()).max(1);
        let width = line.div_ceil(rows);
        let invocations = if let Grid::Threads(_) = self { threads } else { 1 }.saturating_mul(width * rows);
        let fits = rows <= limits[1].into() && invocations <= u32::MAX.into();
        ensure!(fits, Limit, "{line} workgroups of {threads} threads are past what 32-bit indices reach");
        Ok(([width as u32, rows as u32, 1], rows > 1))
    }
}
