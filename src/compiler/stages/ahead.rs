//! Compiles all of a model's stages for a module, by following its steps with [outlines](super::outline) for values.

use std::{collections::HashMap, sync::Arc};

use super::{
    StageGraph,
    outline::{DataSizes, Items, Merger, Outline, Outlines},
    results::StageOutputs,
};
use crate::{
    DType, Error, Hint, Model, Result,
    build::Blocked,
    compiler::{Options, Sink, Tracer},
    model::DeclaredDim,
    module::{
        CompiledStage, DeclaredPort, FreeFunction, SizeExpr, SizeId, SizeTable,
        steps::{Block, If, Loop, Step, Trips},
    },
};

/// The most times that a loop's body is compiled before its carried values' outlines settle.
const MAX_ROUNDS: usize = 8;
/// The most stages of one function.
const MAX_STAGES: usize = 4096;

/// A value in reach.
#[derive(Clone)]
pub(super) struct Outlined {
    pub outlines: Outlines,
    /// Shared only by values that are always equal. All the stages that await them name their elements alike.
    pub number: usize,
}

pub(super) type Frame = HashMap<String, Outlined>;

pub(super) struct AheadCompiler<'a, 's> {
    /// Of the whole model.
    pub tracer: &'a Tracer<'a>,
    pub sink: &'a mut Sink<'s>,
    pub surroundings: Model,
    pub options: Options,
    pub stages: Vec<FreeFunction>,
    pub sizes: DataSizes,
    /// The model's dimensions whose axes may differ. All other names in outlines are known to be true.
    pub untied_dims: Vec<String>,
    /// The name of each awaited element: by its value's number, its position, and whether it is negated.
    pub elements: HashMap<(usize, usize, bool), DeclaredDim>,
    value_count: usize,
}

/// The function of a model that could not be built whole, as `error` says, followed by its stages.
pub(in crate::compiler) fn staged_functions(
    tracer: &Tracer,
    error: &Error,
    sink: &mut Sink,
) -> Result<Vec<FreeFunction>> {
    let Some(blocked) = error.source_as::<Blocked>() else { return Err(error.clone()) };
    let (whole, mut function) = (StageGraph::whole(tracer.model, tracer.bindings), declare_inputs(tracer)?);
    let names = Vec::from_iter(tracer.free.dims.iter().map(|dim| dim.name.as_str()));
    let mut compiler = AheadCompiler {
        tracer,
        sink,
        surroundings: tracer.model.surroundings(),
        options: tracer.options.clone().remembering_weights().for_stage(),
        stages: Vec::new(),
        sizes: DataSizes::new(&tracer.free.dims),
        untied_dims: tracer.untied_dims(),
        elements: HashMap::new(),
        value_count: 0,
    };
    let mut frame = Frame::new();
    for port in &function.inputs {
        let axes = port.shape.iter().flatten().flatten().map(|&axis| axis_of(axis, &function.sizes, &names));
        compiler.define(&mut frame, &port.name, Outlines::tensor(port.dtype, axes.collect()));
    }
    let compiled = whole.split(blocked).and_then(|steps| compiler.block(&steps, frame));
    let (mut steps, results) = compiled.map_err(|refusal| with_ways_out(refusal, error))?;
    for (name, outlines) in std::mem::take(&mut steps.outputs).into_iter().zip(&results) {
        if !steps.outputs.contains(&name) {
            function.outputs.push(declare_output(&name, outlines, &names, &mut function.sizes)?);
            steps.outputs.push(name);
        }
    }
    function.steps = Some(Arc::new(steps));
    Ok([function].into_iter().chain(compiler.stages).collect())
}

/// A stage's hints speak of its own inputs, and the caller knows only the model's.
fn with_ways_out(refusal: Error, unsplit: &Error) -> Error {
    let is_general =
        |hint: &&Hint| !matches!(hint, Hint::FixInputs(_) | Hint::CutAtOutputs(_) | Hint::GiveSizes { .. });
    let mut hints = Vec::from_iter(refusal.hints().iter().filter(is_general).cloned());
    hints.extend(unsplit.hints().iter().filter(|hint| !is_general(hint)).cloned());
    refusal.with_hints(hints)
}

/// A function with the model's dimensions and inputs, and nothing else yet.
fn declare_inputs(tracer: &Tracer) -> Result<FreeFunction> {
    let (bindings, mut sizes, mut inputs) = (tracer.bindings, SizeTable::default(), Vec::new());
    let point = Vec::from_iter(tracer.free.dims.iter().map(|dim| *dim.range.end().min(dim.range.start().max(&2))));
    let mut open = tracer.open_shapes(&point, &mut sizes)?;
    for input in tracer.model.graph.inputs.iter().filter(|input| input.obstacle.is_none()) {
        let name = &input.name;
        if bindings.constants.contains_key(name) {
            continue;
        }
        let fixed = |dim: &DeclaredDim| if let DeclaredDim::Fixed(size) = dim { Some(*size) } else { None };
        let declared = input.shape.iter().flatten().filter_map(fixed).collect();
        let given = bindings.shapes.get(name).unwrap_or(&declared).iter();
        let constants = || given.map(|&size| sizes.intern(SizeExpr::Constant(size as i64))).collect();
        let shape = open.remove(name).unwrap_or_else(constants).into_iter().map(Some).collect();
        let dtype = input.dtype.ok_or_else(|| error!(Invalid, "the input {name:?} has no element type"))?;
        inputs.push(DeclaredPort { name: name.clone(), dtype, shape: Some(shape) });
    }
    Ok(FreeFunction {
        name: tracer.name.to_owned(),
        dims: tracer.named_dims(),
        sizes,
        inputs,
        ..FreeFunction::default()
    })
}

fn declare_output(name: &str, outlines: &Outlines, dims: &[&str], sizes: &mut SizeTable) -> Result<DeclaredPort> {
    let tensors = Vec::from_iter(outlines.tensors());
    let is_tensor = tensors.len() == outlines.0.len() && tensors.iter().all(|it| it.dtype == tensors[0].dtype);
    let Some(first) = tensors.first().filter(|_| is_tensor) else {
        bail!(Unsupported, "the output {name:?} is not always a tensor of one element type")
    };
    let size = |axis: &DeclaredDim| {
        let expr = match axis {
            DeclaredDim::Fixed(size) => SizeExpr::Constant(*size as i64),
            DeclaredDim::Named(name) => SizeExpr::Symbol(dims.iter().position(|dim| dim == name)? as u32),
            DeclaredDim::Unknown => return None,
        };
        Some(sizes.intern(expr))
    };
    let shape = (tensors.len() == 1).then(|| first.axes.iter().map(size).collect());
    Ok(DeclaredPort { name: name.to_owned(), dtype: first.dtype, shape })
}

/// `size` as a model would declare it, given the names of the table's symbols.
pub(super) fn axis_of(size: SizeId, table: &SizeTable, names: &[&str]) -> DeclaredDim {
    match table.get(size) {
        Some(SizeExpr::Constant(size)) => DeclaredDim::Fixed(size.max(0) as usize),
        Some(SizeExpr::Symbol(place)) => DeclaredDim::Named(names[place as usize].to_owned()),
        _ => DeclaredDim::Named(format!("({})", table.text(size, names))),
    }
}

pub(super) fn find<'f>(frame: &'f Frame, name: &str) -> Result<&'f Outlined> {
    frame.get(name).ok_or_else(|| error!(Invalid, "no tensor is named {name:?}"))
}

impl AheadCompiler<'_, '_> {
    fn define(&mut self, frame: &mut Frame, name: &str, outlines: Outlines) {
        self.value_count += 1;
        frame.insert(name.to_owned(), Outlined { outlines, number: self.value_count });
    }

    /// The compiled steps, and the outlines of their outputs.
    fn block(&mut self, block: &Block<StageGraph>, mut frame: Frame) -> Result<(Block<CompiledStage>, Vec<Outlines>)> {
        let (mut pending, mut steps) = (Vec::from_iter(block.steps.iter().rev().cloned()), Vec::new());
        while let Some(step) = pending.pop() {
            ensure!(self.stages.len() < MAX_STAGES, Limit, "the model needs over {MAX_STAGES} stages");
            let mut twins = Vec::new();
            let (compiled, results) = match &step {
                Step::If(branch) => self.branch(branch, &frame).map_err(|error| error.within(&branch.node))?,
                Step::Loop(repeat) => self.repeat(repeat, &frame).map_err(|error| error.within(&repeat.node))?,
                Step::StageCall(call) => match self.stage(call, &frame)? {
                    Compiled::Stage(stage, results) => {
                        twins = results.twins;
                        (Step::StageCall(call.of(stage)), results.outlines)
                    }
                    Compiled::Instead(parts) => {
                        pending.extend(parts.into_iter().rev());
                        continue;
                    }
                },
            };
            for (name, outlines) in step.outputs().iter().zip(results) {
                self.define(&mut frame, name, outlines);
            }
            for (earlier, later) in twins {
                frame.insert(step.outputs()[later].clone(), find(&frame, &step.outputs()[earlier])?.clone());
            }
            steps.push(compiled);
        }
        let results =
            block.outputs.iter().map(|name| Ok(find(&frame, name)?.outlines.clone())).collect::<Result<_>>()?;
        Ok((Block { steps, outputs: block.outputs.clone() }, results))
    }

    fn branch(&mut self, branch: &If<StageGraph>, frame: &Frame) -> Result<(Step<CompiledStage>, Vec<Outlines>)> {
        let (then, if_true) = self.block(&branch.then, frame.clone())?;
        let (otherwise, if_false) = self.block(&branch.otherwise, frame.clone())?;
        let results = Merger::merge_once(&if_true, &if_false, &mut self.sizes);
        Ok((Step::If(branch.between(then, otherwise)), results))
    }

    /// Compiles the body for ever wider outlines of what it carries, until it gives nothing outside them.
    fn repeat(&mut self, repeat: &Loop<StageGraph>, frame: &Frame) -> Result<(Step<CompiledStage>, Vec<Outlines>)> {
        let (stages_before, sizes_before) = (self.stages.len(), self.sizes.count());
        let (mut names, mut carried) = (Vec::new(), Vec::new());
        if let Some(condition) = &repeat.condition {
            names.push(&condition.name);
            carried.push(match &condition.initial {
                Some(initial) => find(frame, initial)?.outlines.clone(),
                None => Outlines::tensor(DType::Bool, Vec::new()),
            });
        }
        for own in &repeat.carried {
            names.push(&own.name);
            carried.push(find(frame, &own.initial)?.outlines.clone());
        }

        let mut merger = Merger::default();
        for _ in 0..MAX_ROUNDS {
            let mut inner = frame.clone();
            self.define(&mut inner, &repeat.counter, Outlines::tensor(DType::I64, Vec::new()));
            names.iter().zip(&carried).for_each(|(name, outlines)| self.define(&mut inner, name, outlines.clone()));
            let (body, mut results) = self.block(&repeat.body, inner)?;
            let items = results.split_off(carried.len());
            results.iter_mut().for_each(|outlines| self.mix_changing_items(outlines, sizes_before));
            let wider = merger.merge_each(&carried, &results, &mut self.sizes);
            if wider == carried {
                let mut results = carried.split_off(usize::from(repeat.condition.is_some()));
                results.extend(self.stacks(&items, &repeat.trips, frame, sizes_before)?);
                let outlined = items.iter().map(|item| item.tensors().next()?.least_type());
                let stacked = repeat.stacked.iter().zip(outlined).map(|(stated, outlined)| outlined.or(stated.clone()));
                return Ok((Step::Loop(Loop { stacked: stacked.collect(), ..repeat.over(body) }), results));
            }
            (carried, merger) = (wider, merger.again());
            self.stages.truncate(stages_before);
        }
        Err(error!(Unsupported, "what it carries has ever more axes").with_hint(Hint::RunInSession))
    }

    /// A size that an iteration makes may differ in the next, though its name is the same.
    fn mix_changing_items(&self, outlines: &mut Outlines, sizes_before: usize) {
        for outline in &mut outlines.0 {
            if let Outline::Sequence { items, .. } = outline
                && matches!(items, Items::Alike(axes) if axes.iter().any(|axis| self.sizes.is_after(sizes_before, axis)))
            {
                *items = Items::Mixed;
            }
        }
    }

    fn stacks(
        &mut self,
        items: &[Outlines],
        trips: &Trips,
        frame: &Frame,
        sizes_before: usize,
    ) -> Result<Vec<Outlines>> {
        let scanned = match trips {
            Trips::Length(sequences) => sequences.first().map(|name| find(frame, name)).transpose()?,
            Trips::Unlimited | Trips::Count(_) => None,
        };
        let length = scanned.and_then(|sequence| sequence.outlines.tensors().next()?.axes.first().cloned());
        let length = length.unwrap_or_else(|| self.sizes.fresh());
        // The body's names stand for sizes in one iteration, and not for those after the last.
        let (mut renamed, mut stacks) = (HashMap::new(), items.to_vec());
        for outline in stacks.iter_mut().flat_map(|outlines| &mut outlines.0) {
            let Outline::Tensor(item) = outline else { bail!(Invalid, "it stacks what is no tensor") };
            for axis in &mut item.axes {
                if self.sizes.is_after(sizes_before, axis) {
                    *axis = renamed.entry(axis.clone()).or_insert_with(|| self.sizes.fresh()).clone();
                }
            }
            item.axes.insert(0, length.clone());
        }
        Ok(stacks)
    }
}

pub(super) enum Compiled {
    Stage(CompiledStage, StageOutputs),
    /// These steps must be compiled in its place.
    Instead(Vec<Step<StageGraph>>),
}
