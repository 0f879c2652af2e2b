//! What a session takes and gives, as far as that is known before a run.

use indexmap::IndexMap;

use crate::{Dim, Module, PortInfo, module::Port};
#[cfg(feature = "compiler")]
use crate::{Model, Options, Result, model};

/// The inputs and outputs, with what all of the module's functions agree on.
pub(super) fn of_module(module: &Module) -> (Vec<PortInfo>, Vec<PortInfo>) {
    let functions = || module.functions().map(|signature| signature.0);
    (merge(functions().flat_map(|each| &each.inputs)), merge(functions().flat_map(|each| &each.outputs)))
}

fn merge<'a>(ports: impl Iterator<Item = &'a Port>) -> Vec<PortInfo> {
    let mut merged = IndexMap::new();
    for port in ports {
        let known = merged.entry(&port.name).or_insert_with(|| PortInfo::of(port));
        known.dtype.take_if(|dtype| *dtype != port.ty.dtype());
        known.shape.take_if(|shape| shape.len() != port.ty.shape().len());
        for (dim, &size) in known.shape.iter_mut().flatten().zip(port.ty.shape()) {
            if *dim != Dim::Fixed(size) {
                *dim = Dim::Unknown;
            }
        }
    }
    merged.into_values().collect()
}

/// The inputs and outputs that the model declares, less what the options fix or replace.
#[cfg(feature = "compiler")]
pub(super) fn of_model(model: &Model, options: &Options) -> Result<(Vec<PortInfo>, Vec<PortInfo>)> {
    let mut functions = options.functions();
    let (Some((_, bindings)), None) = (functions.next(), functions.next()) else {
        bail!(Invalid, "a session follows its inputs' shapes; give a dimension one value, or none")
    };
    ensure!(
        bindings.inputs.is_empty(),
        Unsupported,
        "a session takes a model's own inputs; to cut it at others, compile a module and open that"
    );
    let dim = |dim: &model::Dim| match dim {
        model::Dim::Fixed(size) => Dim::Fixed(*size),
        model::Dim::Named(name) => bindings.dims.get(name).map_or(Dim::Named(name.clone()), |&size| Dim::Fixed(size)),
        model::Dim::Unknown => Dim::Unknown,
    };
    let describe = |model::Declared { name, dtype, shape, .. }: &model::Declared| {
        let given = bindings.shapes.get(name).map(|shape| shape.iter().copied().map(Dim::Fixed).collect());
        let shape = given.or_else(|| shape.as_ref().map(|shape| shape.iter().map(dim).collect()));
        PortInfo { name: name.clone(), dtype: *dtype, shape }
    };
    let inputs = model
        .graph
        .inputs
        .iter()
        .filter(|input| input.obstacle.is_none() && !bindings.constants.contains_key(&input.name));
    let outputs = match &bindings.outputs[..] {
        [] => model.graph.outputs.iter().map(describe).collect(),
        names => names.iter().map(|name| PortInfo { name: name.clone(), dtype: None, shape: None }).collect(),
    };
    Ok((inputs.map(describe).collect(), outputs))
}
