//! What to make of a model.

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

use super::{FreeDims, IrDump, MAX_FUNCTIONS, decoder::Context};
use crate::{
    Model, Result, Tensor, TensorType, Tuning,
    build::Bindings,
    ir::{Graph, Memo},
    plan::Layout,
};

/// The type that a model's f32 tensors are stored in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Precision {
    /// The model's own types
    #[default]
    #[cfg_attr(feature = "cli", value(name = "f32"))]
    Original,
    /// Weights and activations in f16, on the matrix units; sums and statistics stay f32
    F16,
}

/// How to compile a model: its sizes and its precision.
///
/// ```
/// let options = kernsmith::Options::new().dim("batch", [1, 8]).precision(kernsmith::Precision::F16);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    dims: BTreeMap<String, Vec<usize>>,
    ranges: BTreeMap<String, RangeInclusive<usize>>,
    bindings: Bindings,
    pub(super) precision: Precision,
    pub(super) keep_f32: Vec<String>,
    pub(super) tuning: Option<Arc<Tuning>>,
    pub(super) decoder: Option<Context>,
    pub(crate) push_sizes: bool,
    pub(crate) no_fusion: bool,
    /// A model that needs stages is refused, with what its nodes wait for.
    pub(super) no_stages: bool,
    pub(crate) layout: Layout,
    pub(crate) dump: bool,
    /// Where the graph goes after each pass.
    pub(crate) ir_dump: Option<Arc<IrDump>>,
}

impl Options {
    /// The model as it is. A dimension that it gives no value stays free: one function serves all its sizes.
    pub fn new() -> Options {
        Options::default()
    }

    /// Gives a named dimension its values. The module gets a function for each combination of them.
    pub fn dim(mut self, name: impl Into<String>, values: impl IntoIterator<Item = usize>) -> Options {
        let known = self.dims.entry(name.into()).or_default();
        known.extend(values);
        known.sort_unstable();
        known.dedup();
        self
    }

    /// Narrows a free dimension to a range, all of which one function serves.
    pub fn dim_range(mut self, name: impl Into<String>, range: RangeInclusive<usize>) -> Options {
        self.ranges.insert(name.into(), range);
        self
    }

    /// Gives an input its whole shape.
    pub fn shape(mut self, input: impl Into<String>, shape: impl Into<Vec<usize>>) -> Options {
        self.bindings.shapes.insert(input.into(), shape.into());
        self
    }

    /// Fixes an input's value, so that it may decide shapes. The module no longer takes it.
    pub fn constant(mut self, input: impl Into<String>, value: Tensor) -> Options {
        self.bindings.constants.insert(input.into(), value);
        self
    }

    /// Takes this tensor as an input instead of computing it, and drops the inputs that are then not needed.
    /// Without a type, it has the one that the model gives it.
    pub fn input(mut self, tensor: impl Into<String>, ty: Option<TensorType>) -> Options {
        self.bindings.inputs.push((tensor.into(), ty));
        self
    }

    /// Computes this tensor, and any others so named, in place of the model's outputs.
    pub fn output(mut self, tensor: impl Into<String>) -> Options {
        self.bindings.outputs.push(tensor.into());
        self
    }

    /// Sets the type that f32 tensors are stored in.
    pub fn precision(mut self, precision: Precision) -> Options {
        self.precision = precision;
        self
    }

    /// Keeps in f32 the nodes whose name or op matches `pattern`, in which `*` stands for any text.
    pub fn keep_f32(mut self, pattern: impl Into<String>) -> Options {
        self.keep_f32.push(pattern.into());
        self
    }

    /// Uses the kernels that `kernsmith tune` found, where it found them on the target's device and driver.
    pub fn tuning(mut self, tuning: Tuning) -> Options {
        self.tuning = Some(Arc::new(tuning));
        self
    }

    /// Compiles a language model for a `Decoder`, with a cache of `context` tokens. By default that is 4,096, or as many
    /// as the model's tables of positions allow.
    pub fn decoder(self, context: Option<usize>) -> Options {
        self.decoder_within(context, None)
    }

    /// As [`decoder`](Self::decoder), for a model that may be known to be made for at most `longest` tokens.
    pub(crate) fn decoder_within(mut self, context: Option<usize>, longest: Option<usize>) -> Options {
        self.decoder = Some(Context::new(context, longest));
        self
    }

    /// The bindings of all a decoder's functions, which share their packed weights.
    pub(super) fn for_decoder(&self) -> Result<Bindings> {
        let Bindings { shapes, inputs, outputs, .. } = &self.bindings;
        let has_sizes = !self.dims.is_empty() || !self.ranges.is_empty() || !shapes.is_empty();
        let has_cuts = !inputs.is_empty() || !outputs.is_empty();
        ensure!(!has_sizes && !has_cuts, Invalid, "a decoder chooses its own sizes, inputs and outputs");
        Ok(Bindings { memo: self.memo().or_new(), ..self.bindings.clone() })
    }

    /// Makes sizes push constants. Near shapes then share shaders and pipelines, which run a little slower.
    pub fn pushed_sizes(mut self) -> Options {
        self.push_sizes = true;
        self
    }

    /// Keeps each kernel's context and GLSL, for [`Compiled::kernels`](super::Compiled::kernels).
    pub fn keep_sources(mut self) -> Options {
        self.dump = true;
        self
    }

    /// Takes from `inputs` each shape that the model leaves open and these options do not give.
    #[cfg(feature = "runtime")]
    pub(crate) fn with_shapes_of<'a>(
        mut self,
        model: &Model,
        inputs: impl IntoIterator<Item = (&'a String, &'a Tensor)>,
    ) -> Options {
        use crate::model::DeclaredDim;
        let is_open = |dim: &DeclaredDim| match dim {
            DeclaredDim::Fixed(_) => false,
            DeclaredDim::Named(name) => !self.dims.contains_key(name) && !self.ranges.contains_key(name),
            DeclaredDim::Unknown => true,
        };
        let declared = model.graph.inputs_by_name();
        for (name, tensor) in inputs {
            let declared = declared.get(name.as_str());
            if declared.is_some_and(|input| input.shape.as_ref().is_none_or(|shape| shape.iter().any(is_open))) {
                self.bindings.shapes.entry(name.clone()).or_insert_with(|| tensor.shape().to_vec());
            }
        }
        self
    }

    /// Keeps of each dimension's values or range only the one that `inputs` have. One from a range is still pushed.
    #[cfg(all(feature = "runtime", feature = "cli"))]
    pub(crate) fn narrowed_to(mut self, model: &Model, inputs: &[(&str, &Tensor)]) -> Result<Options> {
        let declared = model.graph.inputs_by_name();
        for (input, tensor) in inputs {
            let dims = declared.get(input).and_then(|input| input.shape.as_ref()).into_iter().flatten();
            for (dim, &size) in dims.zip(tensor.shape()) {
                let crate::model::DeclaredDim::Named(name) = dim else { continue };
                let (is_allowed, allowed) = match (self.ranges.remove(name), self.dims.get(name)) {
                    (Some(range), _) => {
                        self.push_sizes = true;
                        (range.contains(&size), format!("{}..{}", range.start(), range.end()))
                    }
                    (None, Some(values)) => (values.contains(&size), format!("{values:?}")),
                    (None, None) => continue,
                };
                ensure!(is_allowed, Invalid, "input {input:?} has {size} for {name:?}, which must be in {allowed}");
                self.dims.insert(name.clone(), vec![size]);
            }
        }
        Ok(self)
    }

    /// These options for a stage of the model, without what they say of the model's own inputs and outputs.
    pub(crate) fn for_stage(&self) -> Options {
        let bindings = Bindings { memo: self.bindings.memo.shared(), is_stage: true, ..Bindings::default() };
        Options { dims: BTreeMap::new(), bindings, ..self.clone() }
    }

    /// For a caller that needs one list of commands, or that splits a model itself.
    #[cfg(feature = "runtime")]
    pub(crate) fn unsplit(self) -> Options {
        Options { no_stages: true, ..self }
    }

    /// Keeps packed weights and their hashes from one lowering to the next, in every clone of the result.
    pub(crate) fn remembering_weights(mut self) -> Options {
        self.bindings.memo = self.bindings.memo.or_new();
        self
    }

    /// The bindings of the first function, which in a session is the only one.
    pub(crate) fn only_function(&self) -> Bindings {
        self.functions().next().map(|(_, bindings)| bindings).unwrap_or_default()
    }

    /// For a session, which applies some of them to the model itself.
    #[cfg(feature = "runtime")]
    pub(crate) fn bindings_mut(&mut self) -> &mut Bindings {
        &mut self.bindings
    }

    /// Forgets the values of the dimensions that a cut has left behind.
    #[cfg(feature = "runtime")]
    pub(crate) fn retain_dims(&mut self, stays: impl Fn(&str) -> bool) {
        self.dims.retain(|name, _| stays(name));
    }

    pub(super) fn memo(&self) -> Memo {
        self.bindings.memo.clone()
    }

    /// With a function of fixed sizes for each value in each range.
    pub(crate) fn listing_ranges(mut self) -> Options {
        for (name, range) in std::mem::take(&mut self.ranges) {
            self = self.dim(name, range.take(MAX_FUNCTIONS + 1)).pushed_sizes();
        }
        self
    }

    pub(crate) fn allows_stages(&self) -> bool {
        !self.no_stages && !self.has_cuts()
    }

    /// A tensor that is made an input has a fixed type, and so no dimension can stay free.
    pub(super) fn has_cuts(&self) -> bool {
        !self.bindings.inputs.is_empty()
    }

    /// The dimensions that the function with these bindings leaves free.
    pub(super) fn free_dims(&self, model: &Model, bindings: &Bindings) -> Result<FreeDims> {
        if let Some((name, range)) = self.ranges.iter().find(|(_, range)| range.is_empty()) {
            bail!(Invalid, "the range {range:?} of the dimension {name:?} is empty");
        }
        if self.has_cuts() { Ok(FreeDims::default()) } else { FreeDims::declared(model, bindings, &self.ranges) }
    }

    /// Adds `graph`, as `stage` leaves it, to any dump of the IR.
    pub(super) fn observe(&self, stage: &str, graph: &Graph) {
        self.ir_dump.iter().for_each(|dump| dump.add(stage, graph));
    }

    pub(super) fn function_count(&self) -> usize {
        self.dims.values().fold(1, |count, values| count.saturating_mul(values.len()))
    }

    /// Each function's name and bindings. One alone is `main`; several are named after the dimensions that differ.
    pub(crate) fn functions(&self) -> impl Iterator<Item = (String, Bindings)> + '_ {
        (0..self.function_count()).map(|combination| {
            let (mut bindings, mut name, mut place) = (self.bindings.clone(), Vec::new(), self.function_count());
            for (dim, values) in &self.dims {
                place /= values.len();
                let value = values[combination / place % values.len()];
                bindings.dims.insert(dim.clone(), value);
                name.extend((values.len() > 1).then(|| format!("{dim}={value}")));
            }
            (if name.is_empty() { "main".to_owned() } else { name.join(",") }, bindings)
        })
    }
}
