//! How the parts of commands are written in dumps and pages.

use std::fmt;

use super::{
    CompiledStage, Region, ScheduledLaunch, SizeExpr, SizeId, Space, Stages, Variant, Word, Workgroups,
    steps::{Block, Step},
};
use crate::spirv::Reflection;

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}..{}]", self.space, self.offset, self.offset.saturating_add(self.len))
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Space::Weight(index) => write!(f, "weight{index}"),
            Space::Scratch(index) => write!(f, "scratch{index}"),
            Space::State(index) => write!(f, "state{index}"),
            Space::Input(index) => write!(f, "input{index}"),
            Space::Output(index) => write!(f, "output{index}"),
            Space::Status => f.write_str("status"),
            Space::Generator => f.write_str("generator"),
        }
    }
}

impl fmt::Display for Stages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = [(self.compute, "compute"), (self.transfer, "transfer"), (self.host, "host")];
        let names: Vec<&str> = named.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| *name).collect();
        f.write_str(&names.join(" and "))
    }
}

impl Variant {
    /// Each guard, as `seq >= 2, for node "y"`.
    pub fn conditions(&self) -> Vec<String> {
        let names = self.symbol_names();
        self.guards
            .iter()
            .map(|guard| printable(&format!("{}, for {}", guard.text(&self.sizes, &names), guard.node)))
            .collect()
    }

    /// A line for each number of a dispatch that depends on a symbol, as `groups = (seq + 63) // 64`.
    pub fn free_sizes(&self, launch: &ScheduledLaunch, grid: usize, kernel: &Reflection) -> Vec<String> {
        let is_free = |size: &SizeId| !matches!(self.sizes.get(*size), Some(SizeExpr::Constant(_)));
        let mut lines = Vec::new();
        let counts = match &launch.grids[grid] {
            Workgroups::Line { count, .. } => std::slice::from_ref(count),
            Workgroups::Exactly(counts) => counts,
        };
        if counts.iter().any(is_free) {
            lines.push(format!("groups = {}", Vec::from_iter(counts.iter().map(|&count| self.text(count))).join(", ")));
        }
        lines.extend(launch.repeat.map(|count| format!("repeat = {}", self.text(count))));
        for constant in &kernel.push_constants {
            if let Some(Word::Size(size)) = launch.push.get(constant.offset as usize / 4)
                && is_free(size)
            {
                lines.push(format!("{} = {}", printable(&constant.name), self.text(*size)));
            }
        }
        for binding in &launch.bindings {
            for window in binding.windows.iter().filter(|window| is_free(&window.start) || is_free(&window.end)) {
                lines.push(format!(
                    "binding {} covers {} .. {}",
                    binding.slot,
                    self.text(window.start),
                    self.text(window.end)
                ));
            }
        }
        lines
    }
}

/// Text that comes from a file must not reach a terminal with control characters in it.
pub(crate) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

impl Block<CompiledStage> {
    /// A line for each step, with those of inner blocks indented.
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "it serves `inspect`"))]
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for step in &self.steps {
            let (what, blocks) = match step {
                Step::StageCall(call) => {
                    let names = Vec::from_iter(call.stage.functions.iter().map(|function| function.name.as_str()));
                    (format!("{}({})", names.join(" or "), call.inputs.join(", ")), Vec::new())
                }
                Step::If(branch) => (branch.node.clone(), vec![("then", &branch.then), ("else", &branch.otherwise)]),
                Step::Loop(repeat) => (repeat.node.clone(), vec![("body", &repeat.body)]),
            };
            lines.push(printable(&format!("{} = {what}", step.outputs().join(", "))));
            for (name, block) in blocks {
                lines.push(format!("  {name}:"));
                lines.extend(block.lines().into_iter().map(|line| format!("    {line}")));
            }
        }
        lines.push(printable(&format!("gives {}", self.outputs.join(", "))));
        lines
    }
}
