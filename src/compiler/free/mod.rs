//! Compiles a model with free dimensions: a variant from each trace, and a function from enough variants.

mod coverage;
mod dims;
mod namesakes;
mod ports;
mod samples;
mod spares;

pub(super) use coverage::is_contradiction;
pub(super) use dims::ANY_SIZE;
pub(crate) use dims::{FreeDim, FreeDims};

use super::{Compiler, Functions, Options, Sink};
use crate::{
    Hint, Model, Result,
    build::Bindings,
    ir::Size,
    module::{Symbol, Variant},
    plan,
    size::{Domain, FixedSymbol, Trace},
};

/// One function of a model, with the dimensions that it leaves free.
pub(crate) struct Tracer<'a> {
    pub compiler: &'a Compiler,
    pub model: &'a Model,
    pub options: &'a Options,
    pub name: &'a str,
    pub bindings: &'a Bindings,
    pub free: &'a FreeDims,
}

/// Where a length is a multiple of one of these, kernels may load it in runs, and strided layers divide it evenly.
const STEPS: [usize; 2] = [32, 8];

/// What a trace may assume of its example, beyond the guards that it must have.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Specialise {
    /// Nothing. It fails where a node needs a dimension as a number.
    Never,
    /// The same, but for which lengths are multiples of [`STEPS`].
    ToSteps,
    /// The value of each dimension that a node needs as a number.
    WhereNeeded,
    Wholly,
}

/// The values of the free dimensions for which a trace would go as one did.
pub(crate) struct FreeRegion {
    /// For each dimension, its value if the trace took it for a constant.
    constants: Vec<Option<usize>>,
    domain: Domain,
}

impl FreeRegion {
    pub fn contains(&self, point: &[usize]) -> bool {
        self.symbols_at(point).is_some_and(|symbols| self.domain.contains(&symbols))
    }

    /// The points near `point`, its example, that it leaves out because two sizes are equal there.
    fn coincidences(&self, point: &[usize]) -> Vec<Vec<usize>> {
        let whole = |symbols: Vec<i64>| {
            let mut symbols = symbols.into_iter().map(|value| value as usize);
            self.constants.iter().filter_map(|constant| constant.or_else(|| symbols.next())).collect()
        };
        self.domain.coincidences(&self.symbols_at(point).unwrap_or_default()).into_iter().map(whole).collect()
    }

    /// The node of a guard that fails at `point`.
    fn obstacle(&self, point: &[usize]) -> Option<&str> {
        self.domain.failed_guard(&self.symbols_at(point)?).map(|guard| guard.node.as_str())
    }

    /// `None` if `point` differs in a dimension that the trace took for a constant.
    fn symbols_at(&self, point: &[usize]) -> Option<Vec<i64>> {
        let mut symbols = Vec::new();
        for (&value, &constant) in point.iter().zip(&self.constants) {
            match constant {
                None if value > 0 => symbols.push(value as i64),
                _ if constant == Some(value) => {}
                _ => return None,
            }
        }
        Some(symbols)
    }
}

impl Tracer<'_> {
    /// Adds the whole model as one function, whose sizes are fixed if no dimension is free.
    pub fn add_function(&self, functions: &mut Functions, sink: &mut Sink) -> Result<()> {
        let Tracer { compiler, model, options, name, .. } = *self;
        if self.free.dims.is_empty() {
            let graph = compiler.graph(model, &self.bindings_at(&[])?, options)?;
            let fixed = compiler.function(graph, name.to_owned(), options, sink.chooser, sink.store, sink.dump)?;
            functions.fixed.push(fixed.function);
        } else {
            functions.free.push(self.function(&|_| true, sink)?);
        }
        Ok(())
    }

    /// The variant whose example is `point`. The region is where it is valid, or else where others would fail alike.
    pub fn variant(&self, point: &[usize], specialise: Specialise, sink: &mut Sink) -> (Result<Variant>, FreeRegion) {
        let trace = Trace::begin();
        // Axes of 0 and 1 vanish from views and broadcast, which makes for other and faster code.
        let constant = |&value: &usize| (value <= 1 || specialise == Specialise::Wholly).then_some(value);
        let constants = Vec::from_iter(point.iter().map(constant));
        let mut sizes = Vec::new();
        for ((FreeDim { label, range, is_batch, .. }, &value), constant) in
            self.free.dims.iter().zip(point).zip(&constants)
        {
            let (min, max) = (*range.start().max(&1) as i64, *range.end() as i64);
            let is_stepped = specialise == Specialise::ToSteps && !is_batch;
            let step = STEPS.into_iter().find(|&step| is_stepped && value.is_multiple_of(step)).unwrap_or(1);
            let symbol = || trace.symbol(Symbol { name: label.clone(), min, max, example: value as i64 }, step as i64);
            sizes.push(constant.map_or_else(symbol, Size::from));
        }
        let variant = self.trace(&trace, &sizes, specialise, sink);
        match &variant {
            Ok(variant) => log::info!("traced a variant at {point:?}, with {} guards", variant.guards.len()),
            Err(error) => log::info!("found no variant at {point:?}: {error}"),
        }
        let domain = trace.domain(variant.is_ok());
        (variant, FreeRegion { constants, domain })
    }

    fn trace(&self, trace: &Trace, sizes: &[Size], specialise: Specialise, sink: &mut Sink) -> Result<Variant> {
        let check_symbols = || match trace.fixed_symbol().filter(|_| specialise < Specialise::WhereNeeded) {
            Some(FixedSymbol { symbol, node }) => {
                let error = error!(Unsupported, "{node} needs the dimension {symbol:?} as a number");
                Err(error.with_hint(self.free.hint(Some(&symbol))))
            }
            None => Ok(()),
        };
        let (compiler, symbols) = (self.compiler, trace.symbols());
        let prefers_stages = specialise == Specialise::Never && self.options.allows_stages();
        let bindings = Bindings { prefers_stages, ..self.bindings_at(sizes)? };
        let mut graph = compiler.graph(self.model, &bindings, self.options)?;
        check_symbols()?;
        let example = Vec::from_iter(self.free.dims.iter().zip(sizes).map(|(dim, size)| (&dim.label, size.example())));
        let example = Vec::from_iter(example.into_iter().map(|(name, value)| format!("{name:?} = {value}"))).join(", ");
        graph.title += &format!(", traced at {example}");
        compiler.lower_graph(graph, self.options, &check_symbols, sink, |mut scheduled, matches, sink| {
            let (guards, target) = (trace.guards(&mut scheduled.sizes), &compiler.target);
            let variant =
                Variant { symbols, sizes: scheduled.sizes, guards, schedule: scheduled.schedule, is_spare: false };
            // Only planning shows that a grid or a tensor is past the target's limits.
            plan::at_example(&variant, &target.limits)?;
            if self.options.dump {
                let title =
                    format!("function {:?} for the target {:?}, traced at {example}{matches}", self.name, target.name);
                sink.dump.add_variant(&title, self.name, &variant, &scheduled.launches, target, &sink.store.module)?;
            }
            Ok(variant)
        })
    }

    pub fn bindings_at(&self, sizes: &[Size]) -> Result<Bindings> {
        Ok(Bindings { free_shapes: self.free.shapes(sizes)?, ..self.bindings.clone() })
    }
}

#[cfg(feature = "runtime")]
impl Compiler {
    /// A module of just the variant whose example is `point`, and the region as [`Tracer::variant`] gives it.
    pub(crate) fn compile_near(
        &self,
        model: &Model,
        options: &Options,
        free: &FreeDims,
        point: &[usize],
    ) -> (Result<crate::Module>, Option<FreeRegion>) {
        let (bindings, mut found) = (&options.only_function(), None);
        let compiled = Compiler::assemble(&[self], options, |compiler, sink| {
            let tracer = Tracer { compiler, model, options, name: "main", bindings, free };
            let (variant, region) = tracer.variant(point, Specialise::ToSteps, sink);
            found = Some(region);
            Ok(Functions { fixed: Vec::new(), free: vec![tracer.declare(vec![(point.to_vec(), variant?)])?] })
        });
        (compiled.map(super::Compiled::into_module), found)
    }
}

impl FreeDims {
    /// How to give a value to the dimension `name`, or else to all.
    fn hint(&self, name: Option<&str>) -> Hint {
        let (mut dims, mut inputs) = (Vec::new(), Vec::new());
        for dim in self.dims.iter().filter(|dim| name.is_none_or(|name| dim.label == name)) {
            match &dim.unnamed_in {
                Some(input) if inputs.contains(input) => {}
                Some(input) => inputs.push(input.clone()),
                None => dims.push(dim.name.clone()),
            }
        }
        Hint::GiveSizes { dims, inputs }
    }
}
