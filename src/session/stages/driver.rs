//! Runs a program's steps. It knows nothing of models, or of how a stage comes to be compiled.

use std::collections::{HashMap, HashSet};

use super::{
    program::{Block, If, Loop, StageCall, Step, Trips},
    value::{Stack, StageValue},
};
use crate::{Device, Result, Tensor, TensorType};

/// The most iterations of one loop in one run.
const MAX_ITERATIONS: usize = 1 << 17;

/// The tensors in reach, by name.
pub(super) type Frame<'a> = HashMap<&'a str, StageValue<'a>>;

pub(super) trait Stager {
    type Stage;

    /// Runs a call on its inputs, which are all that `frame` holds.
    fn call<'a>(&self, call: &'a StageCall<Self::Stage>, frame: &Frame<'a>) -> Result<Called<'a, Self::Stage>>;
}

pub(super) enum Called<'a, S> {
    Outputs(Vec<StageValue<'a>>),
    /// Nothing ran, and these steps give the outputs.
    Instead(&'a Block<S>),
}

pub(super) struct Driver<'d, T> {
    pub device: &'d Device,
    pub stages: &'d T,
}

impl<T: Stager> Driver<'_, T> {
    pub fn block<'a>(&self, mut block: &'a Block<T::Stage>, mut frame: Frame<'a>) -> Result<Vec<StageValue<'a>>> {
        // A call's replacement ends in a call that may be replaced in turn, as often as the model has splits. So the
        // blocks that wait for one are kept here, and not on the thread's stack.
        let (mut waiting, mut next) = (Vec::new(), 0);
        loop {
            let results = match block.steps.get(next) {
                Some(step) => {
                    self.device.check_interrupt()?;
                    let operands = take_operands(block, next, &mut frame)?;
                    match step {
                        Step::If(branch) => {
                            self.branch(branch, operands).map_err(|error| error.within(&branch.node))?
                        }
                        Step::Loop(repeat) => {
                            self.repeat(repeat, operands).map_err(|error| error.within(&repeat.node))?
                        }
                        Step::StageCall(call) => match self.stages.call(call, &operands)? {
                            Called::Outputs(outputs) => outputs,
                            Called::Instead(inner) => {
                                waiting.push((block, next, frame));
                                (block, next, frame) = (inner, 0, operands);
                                continue;
                            }
                        },
                    }
                }
                None => {
                    let outputs =
                        block.outputs.iter().map(|name| find(&frame, name).cloned()).collect::<Result<_>>()?;
                    let Some(outer) = waiting.pop() else { return Ok(outputs) };
                    (block, next, frame) = outer;
                    outputs
                }
            };
            frame.extend(block.steps[next].outputs().iter().map(String::as_str).zip(results));
            next += 1;
        }
    }

    fn branch<'a>(&self, branch: &'a If<T::Stage>, frame: Frame<'a>) -> Result<Vec<StageValue<'a>>> {
        let holds = find(&frame, &branch.condition)?.single("the condition")?.is_true();
        self.block(if holds { &branch.then } else { &branch.otherwise }, frame)
    }

    fn repeat<'a>(&self, repeat: &'a Loop<T::Stage>, operands: Frame<'a>) -> Result<Vec<StageValue<'a>>> {
        let trips = trips(&repeat.trips, &operands)?;
        let mut condition = match repeat.condition.as_ref().and_then(|condition| condition.initial.as_ref()) {
            Some(name) => find(&operands, name)?.clone(),
            None => StageValue::Host(Tensor::new([], &[true])?),
        };
        let carried = repeat.carried.iter().map(|carried| find(&operands, &carried.initial).cloned());
        let mut carried = carried.collect::<Result<Vec<_>>>()?;
        let mut captured = Frame::new();
        for name in &repeat.captured {
            captured.insert(name, find(&operands, name)?.clone().settled_on(self.device)?);
        }
        drop(operands);

        // Gives the next condition, if there is one, the next carried values, and the items.
        let iterate = |number: usize, condition: &StageValue<'a>, carried: Vec<StageValue<'a>>| {
            let mut frame = captured.clone();
            frame.insert(&repeat.counter, StageValue::Host(Tensor::new([], &[number as i64])?));
            frame.extend(repeat.condition.iter().map(|own| (own.name.as_str(), condition.clone())));
            frame.extend(repeat.carried.iter().map(|own| own.name.as_str()).zip(carried));
            let mut results = self.block(&repeat.body, frame)?;
            let condition = repeat.condition.as_ref().map(|_| results.remove(0));
            let items = results.split_off(repeat.carried.len());
            Ok((condition, results, items))
        };
        let (mut stacks, mut done) = (Vec::new(), 0);
        while done < trips && condition.single("the condition")?.is_true() {
            ensure!(done < MAX_ITERATIONS, Limit, "it goes past the limit of {MAX_ITERATIONS} iterations");
            self.device.check_interrupt()?;
            let (next_condition, next_carried, items) = iterate(done, &condition, carried)?;
            (condition, carried) = (next_condition.unwrap_or(condition), next_carried);
            if done == 0 {
                stacks.extend(types_of(&items)?.into_iter().map(Stack::new));
            }
            stacks.iter_mut().zip(items).try_for_each(|(stack, item)| stack.push(item, self.device))?;
            done += 1;
        }
        if done == 0 && !repeat.stacked.is_empty() {
            // The empty stacks have the types of a sample iteration, or else those that are stated.
            let stated: Option<Vec<_>> = repeat.stacked.iter().cloned().collect();
            let types = match stated {
                Some(stated) if !stated.iter().any(|ty| ty.is_empty()) => stated,
                _ => match iterate(0, &condition, carried.clone()) {
                    Ok((.., items)) => types_of(&items)?,
                    Err(error) => stated.filter(|_| !is_interruption(&error)).ok_or(error)?,
                },
            };
            stacks.extend(types.into_iter().map(Stack::new));
        }
        let stacks = stacks.into_iter().map(|stack| stack.finish(self.device));
        carried.into_iter().map(Ok).chain(stacks).collect()
    }
}

fn types_of(tensors: &[StageValue]) -> Result<Vec<TensorType>> {
    tensors.iter().map(|tensor| tensor.ty().cloned()).collect()
}

fn is_interruption(error: &crate::Error) -> bool {
    error.kind() == crate::ErrorKind::Interrupted
}

pub(super) fn find<'f, 'a>(frame: &'f Frame<'a>, name: &str) -> Result<&'f StageValue<'a>> {
    frame.get(name).ok_or_else(|| error!(Invalid, "no tensor is named {name:?}"))
}

/// What the step at `position` reads. `frame` keeps only what is read later, so that memory is let go early.
fn take_operands<'a, S>(block: &'a Block<S>, position: usize, frame: &mut Frame<'a>) -> Result<Frame<'a>> {
    let reads = block.steps[position].reads().into_iter();
    let operands = reads.map(|name| Ok((name.as_str(), find(frame, name)?.clone()))).collect();
    let later: HashSet<&str> = block.reads_from(position + 1).into_iter().map(String::as_str).collect();
    frame.retain(|name, _| later.contains(name));
    operands
}

fn trips(trips: &Trips, frame: &Frame) -> Result<usize> {
    match trips {
        Trips::Unlimited => Ok(usize::MAX),
        Trips::Count(name) => {
            Ok(find(frame, name)?.single("the trip count")?.int().max(0).try_into().unwrap_or(usize::MAX))
        }
        Trips::Length(names) => {
            let length = |name: &String| Ok(find(frame, name)?.ty()?.shape().first().copied().unwrap_or(0));
            let lengths = names.iter().map(length).collect::<Result<Vec<_>>>()?;
            ensure!(lengths.iter().all(|length| *length == lengths[0]), Invalid, "its sequences differ in length");
            Ok(lengths.first().copied().unwrap_or(0))
        }
    }
}
