//! Reads back the trace that `bench --profile` writes.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    Result, files,
    module::{Command, Dispatch, Function, ModuleKernel},
};

pub(super) struct Timeline(Vec<Timed>);

#[derive(Deserialize)]
struct Timed {
    kernel: String,
    nodes: Vec<String>,
    groups: [u32; 3],
    us: f64,
}

impl Timeline {
    pub fn open(path: &Path) -> Result<Timeline> {
        let read = |trace: Value| {
            let slices = trace["traceEvents"].as_array()?.iter().filter(|event| event["ph"] == "X");
            slices.map(|slice| Timed::deserialize(&slice["args"]).ok()).collect()
        };
        let timed = files::read_text(path)?.parse().ok().and_then(read);
        timed.map(Timeline).ok_or_else(|| error!(Invalid, "{} is not a trace from `bench --profile`", path.display()))
    }

    /// The microseconds of each dispatch of a run, if this is a trace of `function`.
    pub fn times_of(&self, function: &Function, kernels: &[ModuleKernel]) -> Option<Vec<f64>> {
        let dispatches: Vec<&Dispatch> = function.commands.iter().filter_map(Command::as_dispatch).collect();
        let time = |(dispatch, timed): (&&Dispatch, &Timed)| {
            let own = (&kernels[dispatch.kernel as usize].name, &dispatch.nodes[..], dispatch.groups);
            (own == (&timed.kernel, &timed.nodes[..], timed.groups)).then_some(timed.us)
        };
        (dispatches.len() == self.0.len()).then(|| dispatches.iter().zip(&self.0).map(time).collect())?
    }
}
