//! The variants that a session has traced of its model. One serves every shape near its own, with no compiling.

use std::sync::{Mutex, OnceLock};

use crate::{
    Compiler, ErrorKind, Model, Options, Result, Runner,
    compiler::{FreeDims, FreeRegion},
    runtime::{InputTypes, lock},
};

const FUNCTION: &str = "main";
/// A variant's kernels suit shapes with up to this many times more or less work than its example.
const MAX_DISTANCE: f64 = 3.0;
/// Past this many traces, a session makes do with the variants that it has.
const MAX_TRACES: usize = 256;

#[derive(Default)]
pub(super) struct Variants {
    runner: OnceLock<Mutex<Runner>>,
    traces: Mutex<Traces>,
}

#[derive(Default)]
struct Traces {
    count: usize,
    /// Where a trace failed, and so would again.
    failures: Vec<(FreeDims, FreeRegion)>,
}

impl Variants {
    /// The runner, once it has a variant for `types`. `None` if they need a function of their own, which also has the
    /// last word on whether they are wrong.
    pub fn runner_for(
        &self,
        types: &InputTypes,
        (compiler, model, options): (&Compiler, &Model, &Options),
        new_runner: impl FnOnce() -> Result<Runner>,
    ) -> Result<Option<&Mutex<Runner>>> {
        if self.distance(types).is_some_and(|distance| distance <= MAX_DISTANCE) {
            return Ok(self.runner.get());
        }
        let shapes = types.iter().map(|(&name, ty)| (name.to_owned(), ty.shape().to_vec())).collect();
        let (dims, point) = FreeDims::new(model, &options.only_function(), &shapes);
        if !point.is_empty() && lock(&self.traces).may_trace(&dims, &point) {
            // What is not free is a constant, which is faster than pushing it.
            let mut options = options.clone();
            options.push_sizes = false;
            match compiler.compile_near(model, &options, &dims, &point) {
                (Ok(module), _) => {
                    let runner = new_runner()?;
                    lock(self.runner.get_or_init(|| runner.into())).extend(&module)?;
                }
                (Err(error), _) if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::Forked) => {
                    return Err(error);
                }
                (Err(_), region) => lock(&self.traces).failures.extend(region.map(|region| (dims, region))),
            }
        }
        Ok(self.distance(types).and(self.runner.get()))
    }

    fn distance(&self, types: &InputTypes) -> Option<f64> {
        lock(self.runner.get()?).distance(FUNCTION, types)
    }
}

impl Traces {
    fn may_trace(&mut self, dims: &FreeDims, point: &[usize]) -> bool {
        let would_fail = self.failures.iter().any(|(known, region)| known == dims && region.contains(point));
        self.count += usize::from(!would_fail);
        !would_fail && self.count <= MAX_TRACES
    }
}
