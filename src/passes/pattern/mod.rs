//! Puts an op in the place of its reference graph, wherever a model spells that out.
//!
//! Building a graph lowers it, in ways that depend on its shapes. So a match takes two steps. The reference, built on
//! the op's example, is laid over the model by its outline alone, which suggests the op's inputs and attributes. Then
//! the reference is built on just those, and must be the same as the model's own operations in every view and number.

mod outline;
mod product;
mod replace;
mod unify;

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use self::{
    outline::PatternOutline,
    product::{ProductTerm, Side},
    replace::{Match, replace},
    unify::{Mode, Overlay, Search},
};
use super::PassContext;
use crate::{
    Result,
    build::{Args, Builder},
    ir::{Graph, Label, ValueId, View},
    ops::Ops,
};

/// The most overlays of one outline on one result that are put to the test.
const MAX_OVERLAYS: usize = 16;
/// Fewer do not repay waking another thread.
const RESULTS_PER_JOB: usize = 32;
/// Each job takes a copy of the graph.
const TRIAL_JOBS: usize = 4;

/// One of the model's results, and the ways in which an outline lies over it.
type Candidate = (ValueId, Vec<Overlay>);

/// Nodes that are kept in f32 stay as they are. [`Graph::matches`] tells what was replaced.
pub(super) fn match_patterns(mut graph: Graph, context: &PassContext) -> Result<Graph> {
    let (ops, is_spared) = (context.ops, |label: &Label| context.keeps_f32(label));
    let (mut users, mut built_in) = (Vec::new(), Vec::new());
    let references = ops.iter().flat_map(|op| op.references.iter().map(move |reference| (op, reference)));
    let patterns = references.filter(|(_, reference)| reference.is_pattern);
    let patterns = Vec::from_iter(patterns.filter_map(|(op, pattern)| Some((op, pattern.graph()?, &pattern.attrs))));
    let outlines =
        patterns.into_par_iter().map(|(op, pattern, attrs)| (op, PatternOutline::new(op, pattern, attrs, ops)));
    for (op, outline) in outlines.collect::<Vec<_>>() {
        if op.origin.is_built_in {
            // It would pass over a user's own version of an op that it is written in.
            built_in.extend(outline.ok().filter(|o| o.graph.operations.iter().all(|o| o.op.origin.is_built_in)));
        } else {
            users.push(outline.map_err(|error| error.within(format!("the reference of {}", op.name)))?);
        }
    }
    for outlines in [&mut users, &mut built_in] {
        outlines.sort_by_key(|outline| std::cmp::Reverse(outline.graph.operations.len()));
    }
    // A user's pattern may spell out what a built-in one stands for, or name it.
    for outlines in [&users, &built_in, &users].into_iter().filter(|outlines| !outlines.is_empty()) {
        let mut finder = Finder::new(&graph, ops, &is_spared);
        let matches: Vec<Match> = outlines.iter().flat_map(|outline| finder.find_all(outline)).collect();
        if !matches.is_empty() {
            graph = replace(graph, ops, matches)?;
        }
    }
    Ok(graph)
}

struct Finder<'a> {
    model: &'a Graph,
    ops: &'a Ops,
    private: HashSet<ValueId>,
    readers: HashMap<ValueId, Vec<usize>>,
    positions: HashMap<ValueId, usize>,
    /// By position: the operation is spared, or is part of a match.
    taken: Vec<bool>,
}

impl<'a> Finder<'a> {
    fn new(model: &'a Graph, ops: &'a Ops, is_spared: &impl Fn(&Label) -> bool) -> Finder<'a> {
        let numbered = model.operations.iter().enumerate();
        Finder {
            model,
            ops,
            private: private_results(model),
            readers: readers(model),
            positions: numbered.flat_map(|(at, operation)| operation.outputs.iter().map(move |&id| (id, at))).collect(),
            taken: model.operations.iter().map(|operation| is_spared(&operation.label)).collect(),
        }
    }

    fn find_all(&mut self, outline: &PatternOutline) -> Vec<Match> {
        let (root, model) = (outline.graph.base(outline.graph.outputs[outline.root].1), self.side());
        let pattern = Side { graph: &outline.graph, private: &outline.private };
        let search = Search { pattern, model, mode: Mode::PatternOutline(&outline.markers) };
        let results = self.model.operations.par_iter().with_min_len(RESULTS_PER_JOB).flat_map_iter(|it| &it.outputs);
        let overlays = |&result: &ValueId| (result, Vec::from_iter(search.overlays(root, result).take(MAX_OVERLAYS)));
        let candidates: Vec<_> = results.map(overlays).filter(|(_, overlays)| !overlays.is_empty()).collect();
        let try_all = |candidates: &[Candidate]| {
            let mut trials = self.workbench();
            Vec::from_iter(candidates.iter().map(|candidate| self.try_candidate(&mut trials, outline, candidate)))
        };
        let found: Vec<_> =
            candidates.par_chunks(candidates.len().div_ceil(TRIAL_JOBS).max(1)).flat_map_iter(try_all).collect();

        let (mut matches, mut trials) = (Vec::new(), None);
        for (candidate, mut found) in candidates.iter().zip(found) {
            if found.as_ref().is_some_and(|found| found.covered.iter().any(|&position| self.taken[position])) {
                // An earlier match has taken a part of this one, which may leave it another way.
                found = self.try_candidate(trials.get_or_insert_with(|| self.workbench()), outline, candidate);
            }
            found.iter().flat_map(|found| &found.covered).for_each(|&position| self.taken[position] = true);
            matches.extend(found);
        }
        matches
    }

    fn side(&self) -> Side<'_> {
        Side { graph: self.model, private: &self.private }
    }

    /// A copy of the model, on whose values patterns are built to be compared with it.
    fn workbench(&self) -> Builder<'a> {
        Builder::new(self.model.clone(), self.ops)
    }

    fn try_candidate(
        &self,
        trials: &mut Builder,
        outline: &PatternOutline,
        (root, overlays): &Candidate,
    ) -> Option<Match> {
        let is_free = |overlay: &&Overlay| overlay.covered.iter().all(|result| !self.taken[self.positions[result]]);
        overlays.iter().filter(is_free).find_map(|overlay| {
            trials.trial(|b| outline.suggest_inputs(b, overlay)).into_iter().find_map(|inputs| {
                let args = outline.args(inputs, overlay.attrs.clone().into_iter());
                trials.trial(|b| self.verify(b, outline, args, *root))
            })
        })
    }

    fn verify(&self, b: &mut Builder, outline: &PatternOutline, args: Args, root: ValueId) -> Option<Match> {
        let outputs = outline.build(b, &args).ok()?;
        b.graph.outputs = outputs.iter().map(|&output| (String::new(), output)).collect();
        let private = private_results(b);
        let pattern = Side { graph: b, private: &private };
        let search = Search { pattern, model: self.side(), mode: Mode::Exact(self.model.value_count()) };
        let overlay = search.overlays(b.base(*outputs.get(outline.root)?), root).next()?;

        let locate = |&output: &ValueId| {
            let access = b.access(output);
            Some((*overlay.values.get(&access.base)?, access.view.inverse(b.numel(access.base))?))
        };
        let results: Vec<(ValueId, View)> = outputs.iter().map(locate).collect::<Option<_>>()?;
        let covered = overlay.covered.iter().map(|result| self.positions[result]).collect();
        let position = self.position(&covered, &results, args.given().into_iter().map(|input| b.base(input)))?;

        // The op's own types and requirements have the last word.
        let fused = b.call(Args { outputs: outputs.len(), ..args.clone() }).ok()?;
        let operand = |id: ValueId| {
            let made_here = b.constant_base(id).filter(|_| b.base(id).index() >= self.model.value_count());
            (ProductTerm { access: b.access(id), shape: b.dims(id).to_vec() }, made_here.cloned())
        };
        let operands = args.inputs.iter().map(|input| input.map(operand)).collect();
        let agrees = outputs.iter().zip(&fused).all(|(&ours, &theirs)| b[ours].ty == b[theirs].ty);
        agrees.then_some(Match { args, operands, results, covered, position })
    }

    /// A position after the op's inputs and before its readers, if nothing else reads what it would not compute.
    fn position(
        &self,
        covered: &BTreeSet<usize>,
        results: &[(ValueId, View)],
        inputs: impl Iterator<Item = ValueId>,
    ) -> Option<usize> {
        let mut position = *covered.last()?;
        for result in covered.iter().flat_map(|&at| &self.model.operations[at].outputs) {
            let Some(&reader) = self.readers.get(result).into_iter().flatten().find(|at| !covered.contains(at)) else {
                continue;
            };
            results.iter().find(|(kept, _)| kept == result)?;
            position = position.min(reader);
        }
        // Another match may compute an input, and no sooner than its first reader stood.
        let late_operands = covered.range(position + 1..).flat_map(|&at| self.model.operations[at].given_inputs());
        let source = |id: ValueId| self.positions.get(&self.model.base(id));
        let is_ready = late_operands.filter_map(source).all(|at| covered.contains(at));
        let is_apart = inputs.filter_map(|input| self.positions.get(&input)).all(|at| !covered.contains(at));
        (is_ready && is_apart && covered.iter().all(|&at| !self.taken[at])).then_some(position)
    }
}

/// The positions of the operations that read each value, in order. The graph's outputs count as one past the last.
fn readers(graph: &Graph) -> HashMap<ValueId, Vec<usize>> {
    let operands = graph.operations.iter().enumerate().flat_map(|(at, o)| o.given_inputs().map(move |id| (id, at)));
    let mut readers: HashMap<ValueId, Vec<usize>> = HashMap::default();
    for (id, position) in operands.chain(graph.outputs.iter().map(|&(_, id)| (id, graph.operations.len()))) {
        let known = readers.entry(graph.base(id)).or_default();
        known.extend((known.last() != Some(&position)).then_some(position));
    }
    readers
}

/// The results that one operation reads, and nothing else does.
fn private_results(graph: &Graph) -> HashSet<ValueId> {
    let readers = readers(graph);
    let is_private =
        |id: &ValueId| matches!(readers.get(id).map(Vec::as_slice), Some(&[at]) if at < graph.operations.len());
    graph.operations.iter().flat_map(|operation| operation.outputs.iter().copied()).filter(is_private).collect()
}
