//! Names such as `batch=2,seq=16`, which choose a free function and bind its dimensions.
//!
//! A function that is one of several is itself named after the dimensions that tell them apart, as `batch=2`. The rest
//! of the name binds its free ones, in any order.

use super::{FreeFunction, InputTypes, NamedDim, SizeExpr};
use crate::{Hint, Result, TensorType, spelling::quoted};

/// The name of a function that is alone, which a name with sizes can leave out.
const SOLE_FUNCTION: &str = "main";

/// The value that a name gives each of a function's dimensions, if any.
pub(crate) struct NamedSizes(Vec<Option<i64>>);

impl NamedDim {
    pub(super) fn check(&self, size: i64) -> Result<()> {
        if self.range.contains(&size) {
            return Ok(());
        }
        let error = error!(Invalid, "{:?} is {size}, and the function takes only {}", self.name, self.range_text());
        Err(error.with_hint(Hint::CompileForShapes))
    }

    /// As `1..128`, or `0..` where only the device sets an end.
    pub fn range_text(&self) -> String {
        let (start, end) = (self.range.start(), *self.range.end());
        if end >= i32::MAX.into() { format!("{start}..") } else { format!("{start}..{end}") }
    }
}

impl FreeFunction {
    /// What `name` binds, or `None` if it means another function.
    pub fn parse_name(&self, name: &str) -> Result<Option<NamedSizes>> {
        let mut parts = Vec::from_iter(name.split(','));
        for own in self.name.split(',') {
            match parts.iter().position(|part| *part == own) {
                Some(place) => _ = parts.remove(place),
                None if self.name == SOLE_FUNCTION => {}
                None => return Ok(None),
            }
        }
        let mut sizes = vec![None; self.dims.len()];
        for part in parts {
            let Some((dim, value)) = part.rsplit_once('=') else { return Ok(None) };
            let Some(place) = self.dims.iter().position(|known| known.name == dim) else { return Ok(None) };
            let value = value.parse().map_err(|_| error!(Invalid, "{part:?} gives {dim:?} no whole number"))?;
            self.dims[place].check(value)?;
            ensure!(sizes[place].replace(value).is_none(), Invalid, "{name:?} gives {dim:?} twice");
        }
        Ok(Some(NamedSizes(sizes)))
    }

    /// Its names, as `batch=N,seq=N`.
    pub fn name_pattern(&self) -> String {
        self.name_with(self.dims.iter().map(|dim| format!("{}=N", dim.name)))
    }

    /// Its name for inputs of these shapes.
    pub fn name_for(&self, shapes: &[&[usize]]) -> String {
        let axes = self.named_axes(shapes);
        self.name_with(self.dims.iter().enumerate().filter_map(|(place, dim)| {
            let (.., size) = axes.iter().find(|(_, named, _)| *named == place)?;
            Some(format!("{}={size}", dim.name))
        }))
    }

    fn name_with(&self, sizes: impl Iterator<Item = String>) -> String {
        // No caller names a stage.
        let own = (self.name != SOLE_FUNCTION && !self.is_stage).then(|| self.name.clone());
        let parts = Vec::from_iter(own.into_iter().chain(sizes));
        if parts.is_empty() { self.name.clone() } else { parts.join(",") }
    }

    /// The input, the dimension and the size of each axis that is declared as just a dimension.
    pub(super) fn named_axes(&self, shapes: &[&[usize]]) -> Vec<(usize, usize, i64)> {
        let mut axes = Vec::new();
        for (input, (port, shape)) in self.inputs.iter().zip(shapes).enumerate() {
            for (axis, &size) in port.shape.iter().flatten().zip(*shape) {
                if let Some(SizeExpr::Symbol(dim)) = axis.and_then(|axis| self.sizes.get(axis)) {
                    axes.push((input, dim as usize, size.try_into().unwrap_or(i64::MAX)));
                }
            }
        }
        axes
    }

    /// The type of each input, for a name that binds every dimension.
    pub fn input_types(&self, sizes: &NamedSizes) -> Result<Vec<TensorType>> {
        let unbound = self.dims.iter().zip(&sizes.0).filter(|(_, size)| size.is_none());
        let unbound = Vec::from_iter(unbound.map(|(dim, _)| &dim.name));
        ensure!(
            unbound.is_empty(),
            Invalid,
            "the name gives no size for {}; it must be like {:?}",
            quoted(&unbound),
            self.name_pattern()
        );
        let (values, mut types) = (self.sizes.evaluate_some(&sizes.0), Vec::new());
        for port in &self.inputs {
            let axes: Option<Vec<_>> = port.shape.as_ref().and_then(|shape| shape.iter().copied().collect());
            let axes = axes.ok_or_else(|| error!(Invalid, "no name gives the shape of input {:?}", port.name))?;
            let shape: Result<Vec<usize>> = axes.into_iter().map(|axis| values.count(axis)).collect();
            let ty = shape.and_then(|shape| TensorType::new(port.dtype, shape));
            types.push(ty.map_err(|error| error.within(format_args!("input {:?}", port.name)))?);
        }
        Ok(types)
    }

    /// Fails where an input's axis is not what the name makes it.
    pub fn check_named_sizes(&self, sizes: &NamedSizes, inputs: &InputTypes) -> Result<()> {
        let values = self.sizes.evaluate_some(&sizes.0);
        for port in &self.inputs {
            let Some(given) = inputs.get(port.name.as_str()) else { continue };
            for (axis, (declared, &size)) in port.shape.iter().flatten().zip(given.shape()).enumerate() {
                if let Some(named) = declared.and_then(|declared| values.get(declared)) {
                    let name = &port.name;
                    ensure!(named == size as i64, Invalid, "input {name:?} is {given}; axis {axis} must be {named}");
                }
            }
        }
        Ok(())
    }
}
