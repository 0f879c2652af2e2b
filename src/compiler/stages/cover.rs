//! Compiles one stage for every form and size that its inputs can have.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::{
    StageGraph,
    ahead::{AheadCompiler, Compiled, Frame, find},
    outline::{Items, Outline, TensorOutline},
    results::StageOutputs,
};
use crate::{
    DType, Error, Hint, Model, Result,
    build::Blocked,
    compiler::{
        FreeDims, Tracer,
        free::{ANY_SIZE, is_contradiction},
    },
    model::DeclaredDim,
    module::{
        Awaited, CompiledStage, ElementForm, FreeFunction, StageFunction, ValueForm, ValuePiece, can_be_carried,
        steps::StageCall,
    },
};

/// The most functions of one stage. Each awaited integer doubles their number, as it may be negative.
const MAX_FUNCTIONS: usize = 1 << MAX_SIGNED_INTEGERS;
pub(super) const MAX_SIGNED_INTEGERS: usize = 6;

/// One way in which some inputs can come.
#[derive(Clone, Default)]
pub(super) struct Arrival {
    pub forms: Vec<ValueForm>,
    /// Of the tensors that stand for them.
    pub shapes: BTreeMap<String, Vec<DeclaredDim>>,
}

impl Arrival {
    fn of(form: ValueForm, shapes: impl IntoIterator<Item = (String, Vec<DeclaredDim>)>) -> Arrival {
        Arrival { forms: vec![form], shapes: shapes.into_iter().collect() }
    }

    fn and(&self, other: &Arrival) -> Arrival {
        let shapes = self.shapes.clone().into_iter().chain(other.shapes.clone()).collect();
        Arrival { forms: [&self.forms[..], &other.forms].concat(), shapes }
    }
}

impl AheadCompiler<'_, '_> {
    pub fn stage(&mut self, call: &StageCall<StageGraph>, frame: &Frame) -> Result<Compiled> {
        let (stage, mut choices) = (&call.stage, Vec::new());
        for name in &call.inputs {
            choices.push(self.arrivals(name, frame, stage.awaited.get(name))?);
        }
        let usual = choices.iter().filter_map(|own| own.first()).fold(Arrival::default(), |all, own| all.and(own));
        if let Some(parts) = self.narrowed(call, &usual)? {
            return Ok(Compiled::Instead(parts));
        }

        let stages_before = self.stages.len();
        let (mut functions, mut results, mut first_error) = (Vec::new(), None::<StageOutputs>, None);
        for arrival in combinations(stage, &choices)? {
            let name = format!("{}#{}", self.tracer.name, self.stages.len());
            let (function, free) = match self.function(stage, &arrival, &name) {
                Ok(compiled) => compiled,
                // No valid run has such inputs, as where a length is negative.
                Err(error) if is_contradiction(&error) => {
                    first_error.get_or_insert(error);
                    continue;
                }
                Err(error) => {
                    let Some(blocked) = error.source_as::<Blocked>() else { return Err(error) };
                    self.stages.truncate(stages_before);
                    return Ok(Compiled::Instead(stage.split(blocked)?.steps));
                }
            };
            let own = StageOutputs::of(&function, &free, call, frame, &mut self.sizes)?;
            results = Some(match results {
                Some(known) => known.or(own, &mut self.sizes),
                None => own,
            });
            self.stages.push(function);
            functions.push(StageFunction { forms: arrival.forms, name });
        }
        let no_function = || first_error.unwrap_or_else(|| error!(Internal, "a stage's inputs have no form"));
        Ok(Compiled::Stage(
            CompiledStage { awaited: stage.awaited.clone(), functions },
            results.ok_or_else(no_function)?,
        ))
    }

    fn function(&mut self, stage: &StageGraph, arrival: &Arrival, name: &str) -> Result<(FreeFunction, FreeDims)> {
        let (model, free) = self.model(stage, arrival)?;
        let (options, bindings) = (&self.options, &self.options.only_function());
        log::info!("compiling the stage {name:?}, of {} nodes", stage.graph.nodes.len());
        let tracer = Tracer { model: &model, options, name, bindings, free: &free, compiler: self.tracer.compiler };
        let is_hint = |name: &str| self.untied_dims.iter().any(|dim| name.contains(dim));
        let function = FreeFunction { is_stage: true, ..tracer.function(&is_hint, self.sink)? };
        Ok((function, free))
    }

    /// The stage as a model, and the dimensions that this leaves free.
    pub fn model(&self, stage: &StageGraph, arrival: &Arrival) -> Result<(Model, FreeDims)> {
        let mut graph = stage.declared(&arrival.forms)?;
        for input in &mut graph.inputs {
            input.shape = arrival.shapes.get(&input.name).cloned();
        }
        let model = Model { graph, ..self.surroundings.clone() };
        let mut free = FreeDims::declared(&model, &self.options.only_function(), &BTreeMap::new())?;
        for dim in &mut free.dims {
            dim.range = self.sizes.range(&dim.name);
            if let Some(own) = self.tracer.free.dims.iter().find(|own| own.name == dim.name) {
                dim.clone_from(own);
            }
        }
        Ok((model, free))
    }

    /// The ways in which the input `name` can come.
    fn arrivals(&mut self, name: &str, frame: &Frame, awaited: Option<&Awaited>) -> Result<Vec<Arrival>> {
        let (value, mut arrivals) = (find(frame, name)?, Vec::new());
        for outline in &value.outlines.0 {
            match (outline, awaited) {
                (Outline::EmptyOptional, _) => arrivals.push(Arrival::of(ValueForm::EmptyOptional, [])),
                (Outline::Tensor(TensorOutline { dtype, axes }), None) => {
                    let form = ValueForm::Data { dtype: *dtype, rank: axes.len() };
                    arrivals.push(Arrival::of(form, [(name.to_owned(), axes.clone())]));
                }
                (Outline::Tensor(tensor), Some(awaited)) => {
                    let most = if tensor.dtype == DType::Bool { Some(1) } else { self.capacity(awaited, frame)? };
                    arrivals.extend(self.signed_arrivals(name, tensor, value.number, most, awaited)?);
                }
                (&Outline::Sequence { dtype, .. }, None) => {
                    arrivals.push(Arrival::of(ValueForm::OpaqueSequence { dtype }, []));
                }
                (Outline::Sequence { items: Items::Mixed, .. }, Some(awaited)) => {
                    return Err(only_in_session(
                        awaited,
                        format!("it reads {name:?}, whose tensors may differ in shape"),
                    ));
                }
                (&Outline::Sequence { dtype, ref items }, Some(_)) => {
                    if let Items::Alike(axes) = items {
                        let length = self.element(value.number, 0, false, 1..=*ANY_SIZE.end());
                        let stack = (ValuePiece::Stack.name_in(name), [&[length], &axes[..]].concat());
                        arrivals
                            .push(Arrival::of(ValueForm::StackedSequence { dtype, item_rank: axes.len() }, [stack]));
                    }
                    arrivals.push(Arrival::of(ValueForm::ListedSequence { dtype, ranks: Vec::new() }, []));
                }
            }
        }
        Ok(arrivals)
    }

    /// The most that `awaited` can be, if it is a count.
    fn capacity(&self, awaited: &Awaited, frame: &Frame) -> Result<Option<usize>> {
        let Some((whole, axis)) = &awaited.counts else { return Ok(None) };
        let axes = find(frame, whole)?.outlines.tensors().filter_map(|tensor| tensor.axes.get(*axis));
        Ok(axes.map(|axis| self.sizes.most(axis)).max())
    }

    /// An arrival for each choice of signs of an awaited tensor's elements, unless they are known to lie from 0 to `most`.
    /// The first has none negative.
    fn signed_arrivals(
        &mut self,
        name: &str,
        tensor: &TensorOutline,
        number: usize,
        most: Option<usize>,
        awaited: &Awaited,
    ) -> Result<Vec<Arrival>> {
        let Some(ty) = tensor.fixed_type().filter(can_be_carried) else {
            return Err(only_in_session(
                awaited,
                format!("its shape depends on {name:?}, which is not a few integers"),
            ));
        };
        let signed = if most.is_some() { 0 } else { ty.len() };
        if signed > MAX_SIGNED_INTEGERS {
            return Err(only_in_session(awaited, format!("its shape depends on all {signed} integers of {name:?}")));
        }
        let mut arrivals = Vec::new();
        for signs in 0..1usize << signed {
            let (mut elements, mut shapes) = (Vec::new(), Vec::new());
            for position in 0..ty.len() {
                let is_negative = position < signed && (signs >> position) & 1 == 1;
                let range = usize::from(is_negative)..=most.unwrap_or(*ANY_SIZE.end());
                let shape = vec![self.element(number, position, is_negative, range), DeclaredDim::Fixed(0)];
                shapes.push((ValuePiece::Carrier(position).name_in(name), shape));
                elements.push(if is_negative { ElementForm::MinusLength } else { ElementForm::Length });
            }
            arrivals.push(Arrival::of(ValueForm::Sizes { ty: ty.clone(), elements }, shapes));
        }
        Ok(arrivals)
    }

    fn element(
        &mut self,
        number: usize,
        position: usize,
        is_negated: bool,
        range: RangeInclusive<usize>,
    ) -> DeclaredDim {
        let name = self.elements.entry((number, position, is_negated)).or_insert_with(|| self.sizes.fresh());
        self.sizes.bound(name, range);
        name.clone()
    }
}

fn combinations(stage: &StageGraph, choices: &[Vec<Arrival>]) -> Result<Vec<Arrival>> {
    let mut all = vec![Arrival::default()];
    for own in choices {
        all = all.iter().flat_map(|before| own.iter().map(|arrival| before.and(arrival))).collect();
        if all.len() > MAX_FUNCTIONS {
            let error =
                error!(Limit, "a stage needs over {MAX_FUNCTIONS} functions, for the signs and ranks of its inputs");
            let node = stage.graph.nodes.first().map(|node| node.label()).unwrap_or_default();
            return Err(error.within(node).with_hint(Hint::RunInSession));
        }
    }
    Ok(all)
}

fn only_in_session(awaited: &Awaited, why: String) -> Error {
    error!(Unsupported, "{why}").within(&awaited.node).with_hint(Hint::RunInSession)
}
