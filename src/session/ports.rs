//! What a session takes and gives, as far as that is known before a run.

use std::fmt;

use indexmap::IndexMap;

use crate::{DType, Module, module::Port};
#[cfg(feature = "compiler")]
use crate::{Model, Options, Result, TensorType, graph::model, runtime::Types};

/// An input or output of a [`Session`](super::Session). It is written as `"ids": i64[batch,?]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortInfo {
    /// Its name in the model.
    pub name: String,
    /// Its element type, which a model need not state for an output.
    pub dtype: Option<DType>,
    /// Its axes, where the model states them.
    pub shape: Option<Vec<Dim>>,
}

/// The size of one axis of a [`PortInfo`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dim {
    /// The same in every run.
    Fixed(usize),
    /// Free, but equal for all the inputs' axes of this name.
    Named(String),
    /// Free, or in a module one of several.
    Unknown,
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Dim::Fixed(size) => write!(f, "{size}"),
            Dim::Named(name) => write!(f, "{}", name.escape_debug()),
            Dim::Unknown => f.write_str("?"),
        }
    }
}

impl fmt::Display for PortInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = self.shape.as_ref().map(|shape| Vec::from_iter(shape.iter().map(Dim::to_string)).join(","));
        write!(f, "{:?}: {}[{}]", self.name, self.dtype.map_or("?", DType::name), axes.as_deref().unwrap_or(".."))
    }
}

/// The inputs and outputs, with what all of the module's functions agree on.
pub(super) fn of_module(module: &Module) -> (Vec<PortInfo>, Vec<PortInfo>) {
    let functions = || module.functions().map(|signature| signature.0);
    (merge(functions().flat_map(|each| &each.inputs)), merge(functions().flat_map(|each| &each.outputs)))
}

fn merge<'a>(ports: impl Iterator<Item = &'a Port>) -> Vec<PortInfo> {
    let mut merged = IndexMap::new();
    for Port { name, ty } in ports {
        let shape: Vec<_> = ty.shape().iter().copied().map(Dim::Fixed).collect();
        let first = || PortInfo { name: name.clone(), dtype: Some(ty.dtype()), shape: Some(shape.clone()) };
        let known = merged.entry(name).or_insert_with(first);
        known.dtype.take_if(|dtype| *dtype != ty.dtype());
        known.shape.take_if(|known| known.len() != shape.len());
        for (known, _) in known.shape.iter_mut().flatten().zip(&shape).filter(|(known, dim)| known != dim) {
            *known = Dim::Unknown;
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

#[cfg(feature = "compiler")]
impl PortInfo {
    /// The one type that it takes, if so.
    pub(super) fn fixed_type(&self) -> Option<TensorType> {
        let size = |dim: &Dim| if let Dim::Fixed(size) = dim { Some(*size) } else { None };
        TensorType::new(self.dtype?, self.shape.as_ref()?.iter().map(size).collect::<Option<Vec<_>>>()?).ok()
    }

    fn objection(&self, given: &TensorType) -> Option<String> {
        if let Some(dtype) = self.dtype.filter(|&dtype| dtype != given.dtype()) {
            return Some(format!("convert it, in NumPy with `.astype(\"{}\")`", dtype.numpy_name()));
        }
        let shape = self.shape.as_ref()?;
        if shape.len() != given.shape().len() {
            return Some(format!("its rank must be {}, not {}", shape.len(), given.shape().len()));
        }
        let differs = |&axis: &usize| matches!(shape[axis], Dim::Fixed(size) if size != given.shape()[axis]);
        (0..shape.len()).find(differs).map(|axis| format!("axis {axis} must be {}", shape[axis]))
    }
}

/// Checks each input by itself. Whether named axes agree is found in lowering.
#[cfg(feature = "compiler")]
pub(super) fn check(ports: &[PortInfo], given: &Types) -> Result<()> {
    let expected = || crate::runtime::list(ports.iter().map(PortInfo::to_string));
    if let Some(name) = given.keys().find(|name| ports.iter().all(|port| port.name != **name)) {
        bail!(Invalid, "there is no input {name:?}; the inputs are {}", expected());
    }
    for port in ports {
        let name = port.name.as_str();
        let Some(ty) = given.get(name) else {
            bail!(Invalid, "input {name:?} is missing; the inputs are {}", expected())
        };
        if let Some(objection) = port.objection(ty) {
            bail!(Invalid, "input {name:?} is {ty} where {port} is expected; {objection}");
        }
    }
    Ok(())
}
