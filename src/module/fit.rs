//! Which variant of a free function serves some shapes, and why none does.

use std::collections::BTreeMap;

use super::{Guard, InputTypes, SizeExpr, SizeValues, Variant, check_inputs, free::FreeFunction};
use crate::{Error, ErrorKind, Hint, Result, spelling::list};

/// A variant that is valid for some shapes.
pub(crate) struct Fit {
    pub index: usize,
    /// The ratio between the product of its symbols here and at its example, whichever is larger on top.
    pub distance: f64,
    pub symbols: Vec<i64>,
    pub values: SizeValues,
}

enum Misfit {
    /// This input has another rank, or an axis that the variant does not allow.
    Shape { input: usize },
    /// The guard at this place is the first to fail.
    Guard { place: usize, symbols: Vec<i64> },
}

impl FreeFunction {
    /// Checks the inputs' names, element types, ranks and fixed axes.
    pub fn check_ports(&self, inputs: &InputTypes) -> Result<()> {
        check_inputs(&self.describe(&self.inputs), inputs, Some(&Hint::CompileForShapes))
    }

    /// Checks the ports and the dimensions' ranges, and gives the inputs' shapes in order.
    pub fn check_shapes<'a>(&self, inputs: &InputTypes<'a>) -> Result<Vec<&'a [usize]>> {
        self.check_ports(inputs)?;
        let shapes = Vec::from_iter(self.inputs.iter().map(|port| inputs[port.name.as_str()].shape()));
        for (input, dim, size) in self.named_axes(&shapes) {
            self.dims[dim]
                .check(size)
                .map_err(|error| error.within(format_args!("input {:?}", self.inputs[input].name)))?;
        }
        Ok(shapes)
    }

    pub fn fit(&self, inputs: &InputTypes) -> Result<Fit> {
        let shapes = self.check_shapes(inputs)?;
        nearest_variant(&self.variants, &shapes).map_err(|misfit| {
            let sizes = BTreeMap::from_iter(self.named_axes(&shapes).into_iter().map(|(_, dim, size)| (dim, size)));
            let work = sizes.values().fold(1, |work: u64, &size| work.saturating_mul(size.max(1) as u64));
            match self.too_large.as_ref().filter(|limit| work >= limit.work) {
                Some(limit) => {
                    let (sizes, reason) = (self.name_for(&shapes), super::printable(&limit.reason));
                    error!(Limit, "{sizes:?} is too large for this module; at sizes like it, {reason}")
                }
                None => misfit,
            }
        })
    }
}

/// Of the variants that are valid for inputs of these shapes, the one whose example is nearest.
pub(crate) fn nearest_variant(variants: &[Variant], shapes: &[&[usize]]) -> Result<Fit> {
    let (mut candidates, mut misfits) = (Vec::new(), Vec::new());
    for (index, variant) in variants.iter().enumerate() {
        match variant.bind(shapes) {
            Ok(symbols) => candidates.push((variant.distances(&symbols), index, symbols)),
            Err(misfit) => misfits.push((index, misfit)),
        }
    }
    candidates.sort_by(|(a, ..), (b, ..)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    for ((distance, _), index, symbols) in candidates {
        let (variant, values) = (&variants[index], variants[index].sizes.evaluate(&symbols));
        if let Some(input) = variant.first_input_unlike(shapes, &values) {
            misfits.push((index, Misfit::Shape { input }));
        } else if let Some(place) = variant.guards.iter().position(|guard| !guard.holds(&values)) {
            misfits.push((index, Misfit::Guard { place, symbols }));
        } else {
            return Ok(Fit { index, distance, symbols, values });
        }
    }

    // Traces agree until a guard parts them, so the one that got furthest took the path that these shapes take.
    let progress = |(_, misfit): &(usize, Misfit)| match *misfit {
        Misfit::Shape { input } => (0, input),
        Misfit::Guard { place, .. } => (1, place),
    };
    let furthest = misfits.into_iter().rev().max_by_key(progress);
    let (index, misfit) = furthest.ok_or_else(|| error!(Invalid, "the function has no variant"))?;
    Err(variants[index].explain(&misfit, shapes))
}

impl Variant {
    /// Each symbol's value: the size of the first axis that it stands for.
    fn bind(&self, shapes: &[&[usize]]) -> Result<Vec<i64>, Misfit> {
        let mut symbols = vec![None; self.symbols.len()];
        for (input, scheduled) in self.schedule.inputs.iter().enumerate() {
            let axes = &scheduled.port.shape;
            let shape = shapes.get(input).filter(|shape| shape.len() == axes.len()).ok_or(Misfit::Shape { input })?;
            for (&axis, &size) in axes.iter().zip(*shape) {
                let Some(SizeExpr::Symbol(place)) = self.sizes.get(axis) else { continue };
                let symbol = &self.symbols[place as usize];
                let size = i64::try_from(size).ok().filter(|size| (symbol.min..=symbol.max).contains(size));
                symbols[place as usize].get_or_insert(size.ok_or(Misfit::Shape { input })?);
            }
        }
        Ok(symbols.into_iter().zip(&self.symbols).map(|(value, symbol)| value.unwrap_or(symbol.example)).collect())
    }

    /// [`Fit::distance`], and to break ties the product of each symbol's own ratio.
    fn distances(&self, symbols: &[i64]) -> (f64, f64) {
        let (mut whole, mut each) = (1.0, 1.0);
        for (&value, symbol) in symbols.iter().zip(&self.symbols) {
            let ratio = value as f64 / symbol.example as f64;
            whole *= ratio;
            each *= ratio.max(ratio.recip());
        }
        (f64::max(whole, whole.recip()), each)
    }

    fn first_input_unlike(&self, shapes: &[&[usize]], values: &SizeValues) -> Option<usize> {
        self.schedule.inputs.iter().zip(shapes).position(|(input, shape)| {
            input.port.shape.iter().zip(*shape).any(|(&axis, &size)| values.get(axis) != i64::try_from(size).ok())
        })
    }

    fn explain(&self, misfit: &Misfit, shapes: &[&[usize]]) -> Error {
        let ports = self.schedule.inputs.iter().map(|input| &input.port);
        let given = list(ports.zip(shapes).map(|(port, shape)| {
            let sizes = Vec::from_iter(shape.iter().map(usize::to_string));
            format!("{:?}: {}[{}]", port.name, port.dtype, sizes.join(","))
        }));
        match misfit {
            Misfit::Shape { input } => {
                let port = &self.schedule.inputs[*input].port;
                let expected = self.port_type(port);
                error!(Invalid, "the inputs {given} do not fit: {:?} must be {expected}", port.name)
                    .with_hint(Hint::CompileForShapes)
            }
            Misfit::Guard { place, symbols } => {
                let guard @ Guard { node, reason, .. } = &self.guards[*place];
                let (kind, why) = match reason {
                    Some(reason) => (ErrorKind::Limit, reason.clone()),
                    None => {
                        let condition = guard.text(&self.sizes, &self.symbol_names());
                        (ErrorKind::Invalid, format!("it needs {condition}, and has {}", self.bindings(symbols)))
                    }
                };
                Error::new(kind, super::printable(&format!("the inputs {given} do not fit {node}: {why}")))
            }
        }
    }
}
