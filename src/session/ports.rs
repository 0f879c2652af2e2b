//! What a session takes and gives, as far as that is known before a run.

use indexmap::IndexMap;

use crate::{Dim, Module, PortInfo};
#[cfg(feature = "compiler")]
use crate::{Model, Options, Result, model};

/// The inputs and outputs, with what all of the module's functions agree on.
pub(super) fn of_module(module: &Module) -> (Vec<PortInfo>, Vec<PortInfo>) {
    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    for function in module.functions().map(|signature| signature.0) {
        inputs.extend(function.inputs.iter().map(PortInfo::of));
        outputs.extend(function.outputs.iter().map(PortInfo::of));
    }
    for function in module.free_functions() {
        inputs.extend(function.inputs());
        outputs.extend(function.outputs());
    }
    (merge(inputs), merge(outputs))
}

/// One port of each name, with what all of that name agree on.
pub(super) fn merge(ports: Vec<PortInfo>) -> Vec<PortInfo> {
    let mut merged = IndexMap::new();
    for port in ports {
        let known = merged.entry(port.name.clone()).or_insert_with(|| port.clone());
        known.dtype.take_if(|dtype| Some(*dtype) != port.dtype);
        known.shape.take_if(|shape| Some(shape.len()) != port.shape.as_ref().map(Vec::len));
        for (dim, other) in known.shape.iter_mut().flatten().zip(port.shape.iter().flatten()) {
            if dim != other {
                *dim = Dim::Unknown;
            }
        }
    }
    merged.into_values().collect()
}

/// The inputs and outputs that the model declares, less what the options fix or replace.
#[cfg(feature = "compiler")]
pub(super) fn of_model(model: &Model, options: &Options) -> Result<(Vec<PortInfo>, Vec<PortInfo>)> {
    let listed = options.clone().listing_ranges();
    let mut functions = listed.functions();
    let (Some((_, bindings)), None) = (functions.next(), functions.next()) else {
        bail!(Invalid, "a session follows its inputs' shapes; give a dimension one value, or none")
    };
    let describe = |declared: &model::Declared| {
        let mut port = declared.port();
        for dim in port.shape.iter_mut().flatten() {
            if let Dim::Named(name) = dim
                && let Some(&size) = bindings.dims.get(name)
            {
                *dim = Dim::Fixed(size);
            }
        }
        let given = bindings.shapes.get(&port.name).map(|shape| shape.iter().copied().map(Dim::Fixed).collect());
        PortInfo { shape: given.or(port.shape), ..port }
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
