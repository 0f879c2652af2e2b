//! What a session does with its model before any run: applies the options that change the model itself, refuses what can
//! never run, and infers what the model does not say of its outputs.

use std::collections::BTreeMap;

use super::ports;
use crate::{
    Compiler, Dim, Hint, Model, Options, PortInfo, Result,
    build::{Bindings, survey},
    compiler::FreeDims,
    ir::{Size, ValueType},
    model::{Declared, DeclaredDim},
    module::{Port, Symbol},
    size::Trace,
};

/// The values that all free dimensions take in turn. The first suits networks that halve their images several times.
/// The others lie far to each side, and so show up a size that is constant only near it.
const EXAMPLES: [usize; 3] = [64, 3, 352];

/// Sizes for free dimensions that a model may or may not have.
#[derive(Clone, Debug, Default)]
pub(super) struct Overrides {
    pub by_name: BTreeMap<String, usize>,
    pub by_denotation: BTreeMap<String, usize>,
}

/// A model as the options have it, with the options that remain.
pub(super) struct Opened {
    pub model: Model,
    pub options: Options,
    pub inputs: Vec<PortInfo>,
    pub outputs: Vec<PortInfo>,
}

pub(super) fn open(compiler: &Compiler, mut model: Model, options: Options, overrides: &Overrides) -> Result<Opened> {
    let mut options = overrides.apply(&mut model, options.remembering_weights());
    ports::of_model(&model, &options)?;
    replace_initializers(&mut model, &mut options)?;
    cut(compiler, &mut model, &mut options)?;
    let (inputs, declared) = ports::of_model(&model, &options)?;
    let outputs = infer(compiler, &model, &options, declared)?;
    Ok(Opened { model, options, inputs, outputs })
}

impl Overrides {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty() && self.by_denotation.is_empty()
    }

    fn apply(&self, model: &mut Model, mut options: Options) -> Options {
        for denotation in &model.origin.denotations {
            let Some(&size) = self.by_denotation.get(&denotation.meaning) else { continue };
            let input = model.graph.inputs.iter_mut().find(|input| input.name == denotation.input);
            match input.and_then(|input| input.shape.as_mut()?.get_mut(denotation.axis)) {
                Some(DeclaredDim::Named(name)) => options = options.dim(name.clone(), [size]),
                Some(unnamed @ DeclaredDim::Unknown) => *unnamed = DeclaredDim::Fixed(size),
                Some(DeclaredDim::Fixed(_)) | None => {}
            }
        }
        for (name, &size) in self.by_name.iter().filter(|(name, _)| has_dim(model, name)) {
            options = options.dim(name, [size]);
        }
        options
    }
}

fn has_dim(model: &Model, name: &str) -> bool {
    let mut dims = model.graph.inputs.iter().flat_map(|input| input.shape.iter().flatten());
    dims.any(|dim| matches!(dim, DeclaredDim::Named(own) if own == name))
}

/// A value that is fixed for an initializer takes its place.
fn replace_initializers(model: &mut Model, options: &mut Options) -> Result<()> {
    for (name, tensor) in &mut model.graph.constants {
        if let Some(given) = options.bindings_mut().constants.remove(name) {
            let (own, new) = (tensor.ty(), given.ty());
            ensure!(own.dtype() == new.dtype(), Invalid, "the initializer {name:?} is {own}, and its new value {new}");
            *tensor = given;
        }
    }
    Ok(())
}

/// Makes inputs of the tensors that the options name. Unlike a module's, their dimensions stay free.
fn cut(compiler: &Compiler, model: &mut Model, options: &mut Options) -> Result<()> {
    let named = std::mem::take(&mut options.bindings_mut().inputs);
    if named.is_empty() {
        return Ok(());
    }
    let mut cuts = Vec::new();
    for (name, stated) in named {
        let declared = model.graph.inputs.iter().chain(&model.origin.defaulted).find(|input| input.name == name);
        cuts.push(match (stated, declared) {
            (Some(ty), _) => Declared::of_port(&PortInfo::of(&Port { name, ty })),
            (None, Some(declared)) => declared.clone(),
            (None, None) => inferred_cut(compiler, model, options, &name)?,
        });
    }
    let outputs = ports::of_model(model, options)?.1;
    let graph = model.graph.cut(&cuts, &Vec::from_iter(outputs.iter().map(|port| port.name.as_str())))?;
    let whole = std::mem::replace(&mut model.graph, graph);
    let is_dropped = |name: &str| {
        let is_among = |inputs: &[Declared]| inputs.iter().any(|input| input.name == name);
        is_among(&whole.inputs) && !is_among(&model.graph.inputs)
    };
    options.bindings_mut().constants.retain(|name, _| !is_dropped(name));
    options.bindings_mut().shapes.retain(|name, _| !is_dropped(name));
    options.retain_dims(|name| has_dim(model, name));
    Ok(())
}

fn inferred_cut(compiler: &Compiler, model: &Model, options: &Options, name: &str) -> Result<Declared> {
    let unknown = vec![Declared::named(name).port()];
    let inferred = infer(compiler, model, &options.clone().output(name), unknown).and_then(|ports| {
        ensure!(ports[0].dtype.is_some(), Unsupported, "only a run would show it");
        Ok(Declared::of_port(&ports[0]))
    });
    inferred.map_err(|error| {
        error.within(format!("inferring the type of {name:?}")).with_hint(Hint::StateType(name.to_owned()))
    })
}

/// `outputs`, with what they leave open filled in as far as the model's nodes tell. It refuses what can never run.
fn infer(compiler: &Compiler, model: &Model, options: &Options, mut outputs: Vec<PortInfo>) -> Result<Vec<PortInfo>> {
    let bindings = options.only_function();
    let (free, _) = FreeDims::new(model, &bindings, &BTreeMap::new());
    let is_settled = |dim: &Dim| match dim {
        Dim::Fixed(_) => true,
        Dim::Named(name) => has_dim(model, name),
        Dim::Unknown => false,
    };
    let has_shape = |port: &PortInfo| port.shape.as_ref().is_some_and(|shape| shape.iter().all(is_settled));
    let surveys = if free.dims.is_empty() || outputs.iter().all(has_shape) { 1 } else { EXAMPLES.len() };

    let names = Vec::from_iter(outputs.iter().map(|port| port.name.as_str()));
    let mut findings = vec![Vec::new(); outputs.len()];
    for &example in &EXAMPLES[..surveys] {
        let found = ports_at(compiler, model, &bindings, &free, example, &names)?;
        findings.iter_mut().zip(found).for_each(|(all, port)| all.extend(port));
    }
    for (output, found) in outputs.iter_mut().zip(findings) {
        let is_confirmed = found.len() > 1 || free.dims.is_empty();
        let Some(PortInfo { dtype, shape, .. }) = ports::merge(found).pop() else { continue };
        output.dtype = output.dtype.or(dtype);
        let Some(shape) = shape else { continue };
        let stated = output.shape.get_or_insert_with(|| vec![Dim::Unknown; shape.len()]);
        if is_confirmed && stated.len() == shape.len() {
            for (stated, inferred) in stated.iter_mut().zip(shape) {
                if *stated == Dim::Unknown || !is_settled(stated) && matches!(inferred, Dim::Fixed(_)) {
                    *stated = inferred;
                }
            }
        }
    }
    Ok(outputs)
}

/// What a survey finds of the tensors `names`, with `example` standing for each free dimension.
fn ports_at(
    compiler: &Compiler,
    model: &Model,
    bindings: &Bindings,
    free: &FreeDims,
    example: usize,
    names: &[&str],
) -> Result<Vec<Option<PortInfo>>> {
    let trace = Trace::begin();
    let mut symbols = Vec::new();
    for dim in &free.dims {
        let symbol = Symbol { name: dim.name.clone(), min: 1, max: *dim.range.end() as i64, example: example as i64 };
        symbols.push(trace.symbol(symbol, 1));
    }
    let bindings = Bindings { free_shapes: free.shapes(&symbols)?, ..bindings.clone() };
    let types = survey(model, &bindings, names, &compiler.ops)?.types;

    let dim = |size: &Size| match (size.constant(), symbols.iter().position(|symbol| symbol.is(*size))) {
        (Some(constant), _) => Dim::Fixed(constant as usize),
        (None, Some(place)) if free.dims[place].unnamed_in.is_none() => Dim::Named(free.dims[place].name.clone()),
        _ => Dim::Unknown,
    };
    let port = |name: &str, ty: ValueType| PortInfo {
        name: name.to_owned(),
        dtype: Some(ty.dtype()),
        shape: Some(ty.dims().iter().map(dim).collect()),
    };
    Ok(names.iter().zip(types).map(|(name, ty)| ty.map(|ty| port(name, ty))).collect())
}
