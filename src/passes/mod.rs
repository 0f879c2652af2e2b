//! The passes, which alone edit a graph once it is built. Each is run once, in the order of the lists here.
//!
//! A pass knows an op by its [properties](crate::ops::Properties), and never by its name. `tests/passes` has a folder
//! of files for each, with an input and its printed result.

mod assemble_concats;
mod attention;
mod cut;
#[cfg(test)]
mod file_tests;
mod gating;
mod kernels;
mod matvec;
mod merge_matmuls;
mod merge_moves;
mod outputs;
mod pattern;
mod precision;
mod rewrite;

use rewrite::rewrite;

use crate::{
    Result, Target,
    ir::{Graph, Label},
    ops::Ops,
    select::Chooser,
};

pub(crate) struct Pass {
    pub name: &'static str,
    pub run: fn(Graph, &PassContext) -> Result<Graph>,
    pub is_wanted: fn(&PassContext) -> bool,
}

/// These make a graph faster.
pub(crate) const OPTIMISE: &[Pass] = &[
    Pass { name: "match-patterns", run: pattern::match_patterns, is_wanted: |_| true },
    Pass { name: "merge-moves", run: merge_moves::merge_moves, is_wanted: |context| context.fuses },
    Pass { name: "find-attention", run: attention::find_attention, is_wanted: |context| context.fuses },
    Pass { name: "attend-to-caches", run: attention::attend_to_caches, is_wanted: |context| context.fuses },
    Pass { name: "fuse-cache-writes", run: attention::fuse_cache_writes, is_wanted: |context| context.fuses },
    Pass { name: "expand-attention", run: attention::expand_attention, is_wanted: |_| true },
    Pass { name: "find-mask-extents", run: attention::find_mask_extents, is_wanted: |context| context.fuses },
    Pass { name: "half-precision", run: precision::halve, is_wanted: |context| context.halves },
    Pass { name: "merge-matmuls", run: merge_matmuls::merge_matmuls, is_wanted: |context| context.fuses },
    Pass { name: "find-matvecs", run: matvec::find_matvecs, is_wanted: |context| context.fuses },
    Pass { name: "assemble-concats", run: assemble_concats::assemble_concats, is_wanted: |context| context.fuses },
];

/// These make it one that the target can run.
pub(crate) const LEGALISE: &[Pass] = &[
    Pass { name: "copy-outputs", run: outputs::copy_outputs, is_wanted: |_| true },
    Pass { name: "cut-to-fit", run: cut::cut_to_fit, is_wanted: |_| true },
    Pass { name: "select-kernels", run: kernels::select_kernels, is_wanted: |_| true },
];

/// All that a pass may depend on besides its graph.
pub(crate) struct PassContext<'a> {
    pub ops: &'a Ops,
    pub target: &'a Target,
    /// Whether f32 tensors are to be stored as f16, but for the nodes that `keep_f32` names.
    pub halves: bool,
    pub keep_f32: &'a [String],
    pub fuses: bool,
    pub pushes_sizes: bool,
    pub chooser: Option<&'a Chooser<'a>>,
}

/// Runs those of `passes` that are wanted. `observe` is shown each one's name and result.
pub(crate) fn run(
    passes: &[Pass],
    mut graph: Graph,
    context: &PassContext,
    mut observe: impl FnMut(&str, &Graph),
) -> Result<Graph> {
    for pass in passes.iter().filter(|pass| (pass.is_wanted)(context)) {
        graph = (pass.run)(graph, context)?;
        observe(pass.name, &graph);
        if cfg!(debug_assertions) {
            graph.verify().map_err(|error| error.within(format!("after the pass {}", pass.name)))?;
        }
    }
    Ok(graph)
}

impl PassContext<'_> {
    /// Whether half precision must leave this node alone.
    fn keeps_f32(&self, label: &Label) -> bool {
        let names_it = |pattern: &String| matches_glob(pattern, &label.name) || matches_glob(pattern, &label.op);
        self.halves && self.keep_f32.iter().any(names_it)
    }
}

/// In `pattern`, `*` stands for any text.
fn matches_glob(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(end));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}
