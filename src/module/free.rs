//! Functions whose sizes are free until they are called.

use std::{ops::RangeInclusive, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    CompiledStage, Dim, Guard, PortInfo, Schedule, SizeExpr, SizeId, SizeTable, SizeValues, SizedPort, Symbol,
    steps::Block,
};
use crate::{DType, Result};

/// A function for many shapes. Its dimensions and ports only describe it: its variants decide what it takes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FreeFunction {
    pub name: String,
    pub dims: Vec<NamedDim>,
    /// The axes of its ports. The symbols here are `dims`.
    pub sizes: SizeTable,
    pub inputs: Vec<DeclaredPort>,
    pub outputs: Vec<DeclaredPort>,
    pub variants: Vec<Variant>,
    /// Why no variant has these axes differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ties: Vec<Tie>,
    /// Why no variant was traced for the largest sizes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub too_large: Option<TooLarge>,
    /// What it does in place of any variant, if its shapes or its control flow depend on its data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<Arc<Block<CompiledStage>>>,
    /// Only the steps of another function call it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stage: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TooLarge {
    /// The product of the dimensions from which on it may hold.
    pub work: u64,
    pub reason: String,
}

/// Two axes of one name that a node needs to be equal, unless one is 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tie {
    /// The place of an input, and an axis of it.
    pub axes: [(usize, usize); 2],
    pub node: String,
}

/// A dimension that a name such as `seq=16` binds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NamedDim {
    pub name: String,
    pub range: RangeInclusive<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DeclaredPort {
    pub name: String,
    pub dtype: DType,
    /// `None` is a rank, or an axis, that no one expression gives for all variants.
    pub shape: Option<Vec<Option<SizeId>>>,
}

/// One trace of a free function, which is valid wherever its guards hold. Its ports are the function's, in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Variant {
    /// Each is the whole size of some axis of an input.
    pub symbols: Vec<Symbol>,
    pub sizes: SizeTable,
    /// In the order in which the trace met them.
    pub guards: Vec<Guard>,
    pub schedule: Schedule,
    /// It is there for axes that differ though they have one name, and serves only shapes that no other does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_spare: bool,
}

impl FreeFunction {
    /// Some of its ports, as users see them.
    pub fn describe(&self, ports: &[DeclaredPort]) -> Vec<PortInfo> {
        let names = Vec::from_iter(self.dims.iter().map(|dim| dim.name.as_str()));
        let dim = |axis: &Option<SizeId>| match axis.and_then(|axis| Some((axis, self.sizes.get(axis)?))) {
            Some((_, SizeExpr::Constant(size))) => size.try_into().map_or(Dim::Unknown, Dim::Fixed),
            Some((_, SizeExpr::Symbol(place))) => Dim::Named(names[place as usize].to_owned()),
            Some((axis, _)) => Dim::Named(self.sizes.text(axis, &names)),
            None => Dim::Unknown,
        };
        let describe = |port: &DeclaredPort| PortInfo {
            name: port.name.clone(),
            dtype: Some(port.dtype),
            shape: port.shape.as_ref().map(|shape| shape.iter().map(dim).collect()),
        };
        ports.iter().map(describe).collect()
    }

    /// Adds the variants of another trace of the same model. What the two declare differently becomes unknown.
    pub fn merge(&mut self, other: FreeFunction) -> Result<()> {
        let ports =
            |function: &FreeFunction| [&function.inputs, &function.outputs].map(|ports| function.describe(ports));
        let (mine, theirs) = (ports(self), ports(&other));
        let is_alike = |a: &PortInfo, b: &PortInfo| (&a.name, a.dtype) == (&b.name, b.dtype);
        let agrees =
            mine.iter().zip(&theirs).all(|(a, b)| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_alike(a, b)));
        ensure!(agrees, Internal, "two functions named {:?} differ in their inputs or outputs", self.name);

        let described = mine.iter().flatten().zip(theirs.iter().flatten());
        for (port, (mine, theirs)) in self.inputs.iter_mut().chain(&mut self.outputs).zip(described) {
            let shapes = mine.shape.as_ref().zip(theirs.shape.as_ref()).filter(|(a, b)| a.len() == b.len());
            port.shape = port.shape.take().zip(shapes).map(|(axes, (mine, theirs))| {
                axes.into_iter().zip(mine.iter().zip(theirs)).map(|(axis, (a, b))| axis.filter(|_| a == b)).collect()
            });
        }
        for dim in &mut self.dims {
            if let Some(NamedDim { range, .. }) = other.dims.iter().find(|theirs| theirs.name == dim.name) {
                dim.range = *dim.range.start().min(range.start())..=*dim.range.end().max(range.end());
            }
        }
        self.variants.extend(other.variants);
        Ok(())
    }
}

impl Variant {
    /// Its sizes as they were traced.
    pub fn example(&self) -> SizeValues {
        self.sizes.evaluate(&self.example_symbols())
    }

    pub fn example_symbols(&self) -> Vec<i64> {
        self.symbols.iter().map(|symbol| symbol.example).collect()
    }

    pub fn symbol_names(&self) -> Vec<&str> {
        self.symbols.iter().map(|symbol| symbol.name.as_str()).collect()
    }

    pub fn text(&self, size: SizeId) -> String {
        self.sizes.text(size, &self.symbol_names())
    }

    /// As `i64[batch,seq + 1]`.
    pub fn port_type(&self, port: &SizedPort) -> String {
        format!("{}[{}]", port.dtype, Vec::from_iter(port.shape.iter().map(|&axis| self.text(axis))).join(","))
    }

    /// As `batch=2, seq=16`, given each symbol's value.
    pub fn bindings(&self, values: &[i64]) -> String {
        let binding = |(symbol, value): (&Symbol, &i64)| format!("{}={value}", symbol.name.escape_debug());
        let needed = self.symbols.iter().zip(values).filter(|(symbol, _)| !symbol.is_idle());
        let bindings = Vec::from_iter(needed.map(binding));
        if bindings.is_empty() { "fixed sizes".into() } else { bindings.join(", ") }
    }
}
