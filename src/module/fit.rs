//! Which variant of a free function serves some shapes, and why none does.

use std::collections::BTreeMap;

use super::{
    Guard, InputTypes, SizeExpr, SizeValues, Tie, Variant, axis_label, check_inputs, free::FreeFunction, printable,
};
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
            let within_input = |error: Error| error.within(format_args!("input {:?}", self.inputs[input].name));
            self.dims[dim].check(size).map_err(|error| if self.is_stage { error } else { within_input(error) })?;
        }
        Ok(shapes)
    }

    pub fn fit(&self, inputs: &InputTypes) -> Result<Fit> {
        let shapes = self.check_shapes(inputs)?;
        nearest_variant(&self.variants, &shapes).map_err(|furthest| self.explain(furthest, &shapes))
    }

    /// `furthest` is the variant that came nearest to serving `shapes`.
    fn explain(&self, furthest: Option<(&Variant, Misfit)>, shapes: &[&[usize]]) -> Error {
        let sizes = BTreeMap::from_iter(self.named_axes(shapes).into_iter().map(|(_, dim, size)| (dim, size)));
        let work = sizes.values().fold(1, |work: u64, &size| work.saturating_mul(size.max(1) as u64));
        if let Some(limit) = self.too_large.as_ref().filter(|limit| work >= limit.work) {
            let (sizes, reason) = (self.name_for(shapes), printable(&limit.reason));
            return error!(Limit, "{sizes:?} is too large for this module; at sizes like it, {reason}");
        }
        let given = list(self.inputs.iter().zip(shapes).map(|(port, shape)| {
            let sizes = Vec::from_iter(shape.iter().map(usize::to_string));
            format!("{:?}: {}[{}]", port.name, port.dtype, sizes.join(","))
        }));
        // The caller has never heard of a stage's inputs.
        let given = if self.is_stage { "the sizes".to_owned() } else { format!("the inputs {given}") };
        let of_node =
            |kind, node: &str, why: &str| Error::new(kind, printable(&format!("{given} do not fit {node}: {why}")));
        match furthest {
            None => error!(Invalid, "the function has no variant"),
            Some((variant, Misfit::Guard { place, symbols })) => {
                let guard @ Guard { node, reason, .. } = &variant.guards[place];
                if let Some(reason) = reason {
                    return of_node(ErrorKind::Limit, node, reason);
                }
                let condition = guard.text(&variant.sizes, &variant.symbol_names());
                of_node(
                    ErrorKind::Invalid,
                    node,
                    &format!("it needs {condition}, and has {}", variant.bindings(&symbols)),
                )
            }
            Some((variant, Misfit::Shape { input })) => {
                if let Some((tie, why)) = self.ties.iter().find_map(|tie| Some((tie, self.breach(tie, shapes)?))) {
                    return of_node(ErrorKind::Invalid, &tie.node, &why);
                }
                let error = if self.is_stage {
                    let sizes = list(sizes.iter().map(|(&dim, size)| format!("{}={size}", self.dims[dim].name)));
                    error!(Invalid, "{}", printable(&format!("the module has no code for the sizes {sizes}")))
                } else {
                    let port = &variant.schedule.inputs[input].port;
                    error!(Invalid, "{given} do not fit: {:?} must be {}", port.name, variant.port_type(port))
                };
                error.with_hint(Hint::CompileForShapes)
            }
        }
    }

    /// How `shapes` go against `tie`, if they do.
    fn breach(&self, tie: &Tie, shapes: &[&[usize]]) -> Option<String> {
        let [ours, theirs] = tie.axes.map(|(input, axis)| {
            Some((axis_label(&self.inputs.get(input)?.name, axis), *shapes.get(input)?.get(axis)?))
        });
        let ((ours, our_size), (theirs, their_size)) = ours.zip(theirs)?;
        let is_breached = our_size != their_size && our_size != 1 && their_size != 1;
        is_breached.then(|| format!("it needs {ours} = {theirs}, and has {our_size} and {their_size}"))
    }
}

/// Of the variants that are valid for inputs of these shapes, the one whose example is nearest. Failing that, the one that
/// got furthest.
fn nearest_variant<'a>(variants: &'a [Variant], shapes: &[&[usize]]) -> Result<Fit, Option<(&'a Variant, Misfit)>> {
    let (mut candidates, mut misfits) = (Vec::new(), Vec::new());
    for (index, variant) in variants.iter().enumerate() {
        match variant.bind(shapes) {
            Ok(symbols) => candidates.push((variant.distances(&symbols), index, symbols)),
            Err(misfit) => misfits.push((index, misfit)),
        }
    }
    candidates.sort_by(|(a, ..), (b, ..)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    candidates.sort_by_key(|&(_, index, _)| variants[index].is_spare);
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
    Err(furthest.map(|(index, misfit)| (&variants[index], misfit)))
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
        for (&value, symbol) in symbols.iter().zip(&self.symbols).filter(|(_, symbol)| !symbol.is_idle()) {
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
}
