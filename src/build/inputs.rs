//! Gives each of a model's inputs its type.

use std::collections::{BTreeMap, BTreeSet};

use super::{Bindings, Builder};
use crate::{
    Hint, Result,
    ir::{Def, Size, ValueId, ValueType},
    model::{Declared, DeclaredDim, Subgraph},
    size::sizes_of,
    spelling::suggestion,
};

/// The value of each of the graph's inputs, or `None` for those that are not kept.
pub(super) fn declare_inputs(
    builder: &mut Builder,
    graph: &Subgraph,
    bindings: &Bindings,
    keeps: impl Fn(&Declared) -> bool,
) -> Result<Vec<Option<ValueId>>> {
    let dims = named_dims(graph, bindings)?;
    let (mut open_dims, mut open_inputs) = (BTreeSet::new(), BTreeSet::new());
    let mut ids = Vec::new();
    for input in &graph.inputs {
        if !keeps(input) {
            ids.push(None);
            continue;
        }
        let name = &input.name;
        let dtype = input.dtype.ok_or_else(|| error!(Invalid, "the input {name:?} has no element type"))?;
        if let Some(tensor) = bindings.constants.get(name) {
            ensure!(tensor.dtype() == dtype, Invalid, "the input {name:?} is {dtype}, and its value {}", tensor.ty());
            ids.push(Some(builder.add_constant(tensor.clone())));
            continue;
        }
        let mut size = |dim: &DeclaredDim| match dim {
            DeclaredDim::Fixed(size) => *size,
            DeclaredDim::Named(dim) if dims.contains_key(dim) => dims[dim],
            DeclaredDim::Named(dim) => usize::from(open_dims.insert(dim.clone())),
            DeclaredDim::Unknown => usize::from(open_inputs.insert(name.clone())),
        };
        let shape = match (bindings.free_shapes.get(name), bindings.shapes.get(name), &input.shape) {
            (Some(free), ..) => free.clone(),
            (_, Some(given), _) => sizes_of(given),
            (.., Some(declared)) => declared.iter().map(size).map(Size::from).collect(),
            (.., None) => vec![size(&DeclaredDim::Unknown).into()],
        };
        let ty = ValueType::new(dtype, &shape).map_err(|error| error.within(format!("the input {name:?}")))?;
        let id = builder.graph.add_value(name.as_str().into(), ty, Def::Input);
        builder.graph.inputs.push(id);
        ids.push(Some(id));
    }
    if !open_dims.is_empty() || !open_inputs.is_empty() {
        let hint = Hint::GiveSizes { dims: Vec::from_iter(open_dims), inputs: Vec::from_iter(open_inputs) };
        return Err(error!(Invalid, "the model's inputs have dimensions without a value").with_hint(hint));
    }
    Ok(ids)
}

/// The value of each named dimension: as given, or as the first given shape that has it implies. A name is only a hint,
/// so other shapes may differ from that one, though not from a value that is given.
fn named_dims(graph: &Subgraph, bindings: &Bindings) -> Result<BTreeMap<String, usize>> {
    let names: BTreeSet<&String> = graph.inputs.iter().flat_map(names_in).collect();
    if let Some(name) = bindings.dims.keys().find(|name| !names.contains(name)) {
        bail!(Invalid, "no input has a dimension named {name:?}; the names are {names:?}{}", suggestion(name, &names));
    }
    let (inputs, mut dims) = (graph.inputs_by_name(), bindings.dims.clone());
    let constants = bindings.constants.iter().map(|(name, tensor)| (name, tensor.shape()));
    for (name, given) in bindings.shapes.iter().map(|(name, shape)| (name, &shape[..])).chain(constants) {
        let Some(input) = inputs.get(name.as_str()) else {
            let inputs: Vec<&String> = graph.inputs.iter().map(|input| &input.name).collect();
            bail!(Invalid, "no input is named {name:?}; the inputs are {inputs:?}{}", suggestion(name, &inputs));
        };
        let Some(declared) = &input.shape else { continue };
        let rank = declared.len();
        ensure!(given.len() == rank, Invalid, "the input {name:?} has {rank} axes, so it cannot be {given:?}");
        for (axis, (dim, &size)) in declared.iter().zip(given).enumerate() {
            let (needed, why) = match dim {
                DeclaredDim::Fixed(fixed) => (*fixed, "fixed at".to_owned()),
                DeclaredDim::Named(dim) if bindings.dims.contains_key(dim) => (dims[dim], format!("{dim:?}, which is")),
                DeclaredDim::Named(dim) => {
                    dims.entry(dim.clone()).or_insert(size);
                    continue;
                }
                DeclaredDim::Unknown => continue,
            };
            ensure!(size == needed, Invalid, "axis {axis} of the input {name:?} is {why} {needed}, not {size}");
        }
    }
    Ok(dims)
}

fn names_in(input: &Declared) -> impl Iterator<Item = &String> {
    input.shape.iter().flatten().filter_map(|dim| if let DeclaredDim::Named(name) = dim { Some(name) } else { None })
}
