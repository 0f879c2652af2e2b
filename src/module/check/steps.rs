//! Checks that a function's steps are well formed. The functions that they call are checked like any other.

use std::collections::HashSet;

use crate::{
    Result,
    module::{
        CompiledStage, FreeFunction, Program, StageFunction,
        steps::{Block, Step},
    },
};

pub(super) fn check_steps(program: &Program, function: &FreeFunction) -> Result<()> {
    let Some(steps) = &function.steps else { return Ok(()) };
    let gives_outputs = steps.outputs.iter().eq(function.outputs.iter().map(|port| &port.name));
    ensure!(gives_outputs, Invalid, "its steps do not give its outputs");
    let stages = program.free_functions.iter().filter(|function| function.is_stage && function.steps.is_none());
    let stages = HashSet::from_iter(stages.map(|function| &function.name));
    check_block(steps, function.inputs.iter().map(|port| &port.name).collect(), &stages)
}

fn check_block<'a>(
    block: &'a Block<CompiledStage>,
    mut defined: HashSet<&'a String>,
    stages: &HashSet<&String>,
) -> Result<()> {
    for (index, step) in block.steps.iter().enumerate() {
        let checked = check_defined(step.reads(), &defined).and_then(|()| check_step(step, stages));
        checked.map_err(|error| error.within(format_args!("step {index}")))?;
        defined.extend(step.outputs());
    }
    check_defined(&block.outputs, &defined)
}

fn check_step(step: &Step<CompiledStage>, stages: &HashSet<&String>) -> Result<()> {
    match step {
        Step::StageCall(call) => {
            for StageFunction { forms, name } in &call.stage.functions {
                ensure!(stages.contains(name), Invalid, "there is no stage {name:?}");
                ensure!(forms.len() == call.inputs.len(), Invalid, "{name:?} does not have a form for each input");
            }
            Ok(())
        }
        Step::If(branch) => {
            check_block(&branch.then, step.reads().into_iter().collect(), stages)?;
            check_block(&branch.otherwise, step.reads().into_iter().collect(), stages)
        }
        Step::Loop(repeat) => {
            let results = usize::from(repeat.condition.is_some()) + repeat.carried.len() + repeat.stacked.len();
            ensure!(repeat.body.outputs.len() == results, Invalid, "its body does not give {results} outputs");
            let mut defined = HashSet::from_iter(repeat.captured.iter().chain([&repeat.counter]));
            defined.extend(repeat.condition.iter().map(|condition| &condition.name));
            defined.extend(repeat.carried.iter().map(|carried| &carried.name));
            check_block(&repeat.body, defined, stages)
        }
    }
}

fn check_defined<'a>(names: impl IntoIterator<Item = &'a String>, defined: &HashSet<&String>) -> Result<()> {
    match names.into_iter().find(|name| !defined.contains(name)) {
        Some(name) => bail!(Invalid, "{name:?} is read before it has a value"),
        None => Ok(()),
    }
}
