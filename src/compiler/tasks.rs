//! Compiles a function's dispatches in parallel, with one rendering for all that are alike.

use foldhash::HashMap;
use rayon::prelude::*;

use super::{Compiler, drop_aside};
use crate::{
    Result, Shader,
    lower::{Likeness, Lowered},
    plan::Task,
};

/// Shaders are compiled this many at a time, so that the first mistake is both found soon and always the same.
const BATCH: usize = 256;

impl Compiler {
    /// Each dispatch's task and, with `keep_shaders`, its shader.
    pub(super) fn tasks(&self, lowered: &[Lowered], keep_shaders: bool) -> Result<(Vec<Task>, Vec<Option<Shader>>)> {
        // The turns of a repeated pass differ only in what is pushed.
        let runs: Vec<&[Lowered]> = lowered.chunk_by(|earlier, later| later.only_counts_on_from(earlier)).collect();
        let likenesses: Vec<Likeness> = runs.iter().map(|turns| Likeness::of(&turns[0])).collect();
        let (mut known, mut originals) = (HashMap::default(), Vec::new());
        let mut kinds = Vec::new();
        for (run, likeness) in likenesses.iter().enumerate() {
            kinds.push(*known.entry(&likeness.key).or_insert_with(|| {
                originals.push(run);
                originals.len() - 1
            }));
        }
        let compile = |&run: &usize| {
            let Lowered { node, step, .. } = &runs[run][0];
            self.compile_shader(node, &step.template, &step.tuning.to_json().into())
        };
        let batches = originals.chunks(BATCH).flat_map(|batch| batch.par_iter().map(compile).collect::<Vec<_>>());
        let shaders = batches.collect::<Result<Vec<_>>>()?;

        let mut tasks = (Vec::new(), Vec::new());
        for ((turns, likeness), kind) in runs.iter().zip(&likenesses).zip(kinds) {
            let (shader, original) = (&shaders[kind], &likenesses[originals[kind]]);
            for turn in *turns {
                let mut task = self.task(turn, shader)?;
                for value in task.wiring.memories.iter_mut().filter_map(|memory| memory.value.as_mut()) {
                    let place = original.values.iter().position(|known| known == value);
                    *value = place.map_or(*value, |place| likeness.values[place]);
                }
                tasks.extend([(task, keep_shaders.then(|| shader.clone()))]);
            }
        }
        drop_aside(shaders);
        Ok(tasks)
    }

    fn task(&self, Lowered { node, step, labels, runs_once, faults }: &Lowered, shader: &Shader) -> Result<Task> {
        let counts = step.grid.counts(shader.workgroup_size(), self.target.limits.workgroup_count);
        let (groups, is_folded) = counts.map_err(|error| error.within(&step.label))?;
        ensure!(
            !(is_folded && (shader.wiring.uses_grid || shader.wiring.is_plain)),
            Limit,
            "{}: its workgroups are past the target's {}; only a template that uses THREAD_INDEX or GROUP_INDEX, in \
             place of GLSL's own variables, can have more",
            step.label,
            self.target.limits.workgroup_count[0]
        );
        Ok(Task {
            kernel_name: format!("{}/{}", step.op.name, step.choice),
            label: step.label.clone(),
            nodes: labels.clone(),
            binary: shader.binary.clone(),
            wiring: if step.repeats {
                shader.wiring.at_turn(step.turn, node.folded_groups)
            } else {
                shader.wiring.clone()
            },
            subgroup_size: step.subgroup_size,
            groups,
            flops: step.flops,
            zeroed: step.writes.iter().filter(|write| write.zeroed).map(|write| write.value).collect(),
            faults: faults.clone(),
            is_later_turn: step.turn > 0,
            runs_once: *runs_once,
        })
    }
}
