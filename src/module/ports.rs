//! What a function or a model expects of its inputs, and the one check of a caller's tensors against that.

use std::{collections::HashSet, fmt};

use indexmap::IndexMap;

use crate::{DType, Hint, Result, TensorType, module::Port, spelling::list};

/// The type of each input that a caller gives.
pub(crate) type InputTypes<'a> = IndexMap<&'a str, &'a TensorType>;

/// An input or output of a session or of a free function. It is written as `"ids": i64[batch,?]`.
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
    /// Free, under this name. Axes of one name may differ. In a module it may be an expression of names.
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
        write!(f, "{:?}: {}", self.name, self.type_text())
    }
}

impl PortInfo {
    pub(crate) fn of(Port { name, ty }: &Port) -> PortInfo {
        let shape = ty.shape().iter().copied().map(Dim::Fixed).collect();
        PortInfo { name: name.clone(), dtype: Some(ty.dtype()), shape: Some(shape) }
    }

    /// The one type that it takes, if so.
    pub(crate) fn fixed_type(&self) -> Option<TensorType> {
        let size = |dim: &Dim| if let Dim::Fixed(size) = dim { Some(*size) } else { None };
        TensorType::new(self.dtype?, self.shape.as_ref()?.iter().map(size).collect::<Option<Vec<_>>>()?).ok()
    }

    /// Written as `i64[batch,?]`.
    pub(crate) fn type_text(&self) -> String {
        let axes = self.shape.as_ref().map(|shape| Vec::from_iter(shape.iter().map(Dim::to_string)).join(","));
        format!("{}[{}]", self.dtype.map_or("?", DType::name), axes.as_deref().unwrap_or(".."))
    }

    fn check(&self, given: &TensorType, resize: Option<&Hint>) -> Result<()> {
        let mismatch = || format!("input {:?} is {given} where {} is expected", self.name, self.type_text());
        if let Some(dtype) = self.dtype.filter(|&dtype| dtype != given.dtype()) {
            return Err(error!(Invalid, "{}", mismatch())
                .with_hint(Hint::ConvertInput { name: dtype.name(), numpy_name: dtype.numpy_name() }));
        }
        let Some(shape) = &self.shape else { return Ok(()) };
        let rank = given.shape().len();
        ensure!(shape.len() == rank, Invalid, "{}; its rank must be {}, not {rank}", mismatch(), shape.len());
        for (axis, (dim, size)) in shape.iter().zip(given.shape()).enumerate() {
            if matches!(dim, Dim::Fixed(fixed) if fixed != size) {
                let error = error!(Invalid, "{}; axis {axis} must be {dim}", mismatch());
                return Err(match resize {
                    Some(hint) => error.with_hint(hint.clone()),
                    None => error,
                });
            }
        }
        Ok(())
    }
}

/// Checks each input by itself; whether they suit one another is the compiler's to find. `resize` is the way out of a wrong
/// size, where there is one.
pub(crate) fn check_inputs(ports: &[PortInfo], given: &InputTypes, resize: Option<&Hint>) -> Result<()> {
    let expected = || list(ports.iter().map(PortInfo::to_string));
    let known: HashSet<&str> = ports.iter().map(|port| port.name.as_str()).collect();
    if let Some(name) = given.keys().find(|name| !known.contains(*name)) {
        bail!(Invalid, "there is no input {name:?}; the inputs are {}", expected());
    }
    for port in ports {
        let Some(ty) = given.get(port.name.as_str()) else {
            bail!(Invalid, "input {:?} is missing; the inputs are {}", port.name, expected())
        };
        port.check(ty, resize)?;
    }
    Ok(())
}
