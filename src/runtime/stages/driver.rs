//! Runs a program's steps. It knows nothing of models, or of how a stage comes to be compiled.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use super::{
    ports::{StageArguments, StageResults},
    value::{Stack, StageValue},
};
use crate::{
    Error, ErrorKind, Result, Tensor, TensorType,
    module::{
        AwaitedInputs,
        steps::{Block, If, Loop, StageCall, Step, Trips},
    },
    runtime::gpu::DeviceContext,
    spelling::list,
};

/// The most iterations of one loop in one run.
const MAX_ITERATIONS: usize = 1 << 17;

/// The tensors in reach, by name.
pub(super) type Frame<'a> = HashMap<&'a str, StageValue<'a>>;

pub(crate) trait Stager {
    type Stage;

    fn awaited(stage: &Self::Stage) -> &AwaitedInputs;

    /// The steps that are known to take the stage's place.
    fn replacement(_: &Self::Stage) -> Option<&Block<Self::Stage>> {
        None
    }

    fn call<'a>(
        &mut self,
        call: &'a StageCall<Self::Stage>,
        arguments: StageArguments<'a>,
    ) -> Result<Called<'a, Self::Stage>>;
}

pub(crate) enum Called<'a, S> {
    Results(StageResults<'a>),
    /// Nothing ran, and these steps give the outputs.
    #[cfg_attr(not(feature = "compiler"), allow(dead_code, reason = "only a session splits stages as they run"))]
    Instead(&'a Block<S>),
}

pub(super) struct Driver<'d, T> {
    pub context: &'d Arc<DeviceContext>,
    pub stages: T,
}

impl<T: Stager> Driver<'_, T> {
    pub fn block<'a>(&mut self, mut block: &'a Block<T::Stage>, mut frame: Frame<'a>) -> Result<Vec<StageValue<'a>>> {
        // A call's replacement ends in a call that may be replaced in turn, as often as the model has splits. So the
        // blocks that wait for one are kept here, and not on the thread's stack.
        let (mut waiting, mut next) = (Vec::new(), 0);
        loop {
            let results = match block.steps.get(next) {
                Some(step) => {
                    self.context.interrupt.check()?;
                    let operands = take_operands(block, next, &mut frame)?;
                    match step {
                        Step::If(branch) => {
                            self.branch(branch, operands).map_err(|error| error.within(&branch.node))?
                        }
                        Step::Loop(repeat) => {
                            self.repeat(repeat, operands).map_err(|error| error.within(&repeat.node))?
                        }
                        Step::StageCall(call) => match self.call(call, &operands)? {
                            Called::Results(mut results) => {
                                call.outputs.iter().map(|name| results.take(name, &operands)).collect::<Result<_>>()?
                            }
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

    fn call<'a>(&mut self, call: &'a StageCall<T::Stage>, frame: &Frame<'a>) -> Result<Called<'a, T::Stage>> {
        if let Some(steps) = T::replacement(&call.stage) {
            return Ok(Called::Instead(steps));
        }
        let awaited = T::awaited(&call.stage);
        let arguments = StageArguments::new(&call.inputs, awaited, frame, self.context)?;
        self.stages.call(call, arguments).map_err(|error| blame(awaited, error))
    }

    fn branch<'a>(&mut self, branch: &'a If<T::Stage>, frame: Frame<'a>) -> Result<Vec<StageValue<'a>>> {
        let holds = find(&frame, &branch.condition)?.single("the condition")?.is_true();
        self.block(if holds { &branch.then } else { &branch.otherwise }, frame)
    }

    fn repeat<'a>(&mut self, repeat: &'a Loop<T::Stage>, operands: Frame<'a>) -> Result<Vec<StageValue<'a>>> {
        let (context, trips) = (self.context, trips(&repeat.trips, &operands)?);
        let mut condition = match repeat.condition.as_ref().and_then(|condition| condition.initial.as_ref()) {
            Some(name) => find(&operands, name)?.clone(),
            None => StageValue::Host(Tensor::new([], &[true])?),
        };
        let carried = repeat.carried.iter().map(|carried| find(&operands, &carried.initial).cloned());
        let mut carried = carried.collect::<Result<Vec<_>>>()?;
        let mut captured = Frame::new();
        for name in &repeat.captured {
            captured.insert(name, find(&operands, name)?.clone().settled_on(context)?);
        }
        drop(operands);

        // Gives the next condition, if there is one, the next carried values, and the items.
        let mut iterate = |number: usize, condition: &StageValue<'a>, carried: Vec<StageValue<'a>>| {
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
            context.interrupt.check()?;
            let (next_condition, next_carried, items) = iterate(done, &condition, carried)?;
            (condition, carried) = (next_condition.unwrap_or(condition), next_carried);
            if done == 0 {
                stacks.extend(types_of(&items)?.into_iter().map(Stack::new));
            }
            stacks.iter_mut().zip(items).try_for_each(|(stack, item)| stack.push(item, context))?;
            done += 1;
        }
        if done == 0 && !repeat.stacked.is_empty() {
            // The empty stacks have the types of a sample iteration, or else those that are stated.
            let stated: Option<Vec<_>> = repeat.stacked.iter().cloned().collect();
            let types = match stated {
                Some(stated) if !stated.iter().any(|ty| ty.is_empty()) => stated,
                _ => match iterate(0, &condition, carried.clone()) {
                    Ok((.., items)) => types_of(&items)?,
                    Err(error) => stated.filter(|_| error.kind() != ErrorKind::Interrupted).ok_or(error)?,
                },
            };
            stacks.extend(types.into_iter().map(Stack::new));
        }
        let stacks = stacks.into_iter().map(|stack| stack.finish(context));
        carried.into_iter().map(Ok).chain(stacks).collect()
    }
}

/// Names the nodes whose sizes came from data, in an error that a size too large would give.
fn blame(awaited: &AwaitedInputs, error: Error) -> Error {
    let nodes = BTreeSet::from_iter(awaited.values().map(|input| input.node.clone()));
    let is_of_size = matches!(error.kind(), ErrorKind::Limit | ErrorKind::OutOfMemory | ErrorKind::Device);
    let is_named = nodes.iter().any(|node| error.without_hints().contains(node));
    if !is_of_size || nodes.is_empty() || is_named {
        return error;
    }
    error.within(format!("with the sizes that the data gives to {}", list(nodes.into_iter())))
}

fn types_of(tensors: &[StageValue]) -> Result<Vec<TensorType>> {
    tensors.iter().map(|tensor| tensor.ty().cloned()).collect()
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
