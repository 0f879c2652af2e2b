//! Half precision: stores a model's f32 tensors as f16 wherever that is safe and saves time.
//!
//! Kernels compute in f32 whatever the storage, so this changes only types and converts weights. f16 starts at large
//! weights and at the factors of matmuls, and flows on until it meets a wide operand: an input, an index, an
//! exponential or a large constant. What is computed from that stays f32 up to the next activation. [`Uses`] says what
//! each value is for, and an [`Estimate`] what it is made of.

mod estimate;
mod faint;
mod growth;
mod uses;

use foldhash::HashMap;
use half::{f16, slice::HalfFloatSliceExt};
use rayon::prelude::*;

use self::{estimate::Estimate, uses::Uses};
use super::{PassContext, rewrite};
use crate::{
    DType::{self, F16, F32},
    Result, Tensor,
    build::Builder,
    ir::{Graph, Operation, ValueId},
    ops::{Op, Ops},
};

/// Constants with fewer elements stay f32, unless a matmul takes them.
const LARGE_WEIGHT: usize = 1 << 16;
/// A factor of at most this many elements may be a transform of coordinates rather than a layer's weight.
const SMALL_FACTOR: usize = 1 << 10;

/// Nodes that are kept in f32 narrow neither what they read nor what they write.
pub(super) fn halve(graph: Graph, context: &PassContext) -> Result<Graph> {
    let (ops, uses) = (context.ops, Uses::of(&graph, context));
    let mut halver = Halver { uses, estimates: HashMap::default(), weights: HashMap::default() };
    rewrite(graph, ops, |b, operation| {
        let op = &operation.op.clone();
        let is_kept = context.keeps_f32(&operation.label);
        let is_opaque = addresses_memory_itself(op, ops);
        let is_f16_in_model = operation.outputs.iter().any(|&output| b.dtype(output) == F16);

        let mut operands = halver.operands(b, op, operation);
        let is_magnified = halver.uses.magnifies_results(operation);
        if is_magnified {
            mark_faint_constants(b, op, &mut operands);
        }
        let narrows = !is_kept && halver.can_narrow_factors(b, operation, &operands);
        for operand in &mut operands {
            if narrows && halver.should_narrow(b, operand, is_opaque) {
                halver.narrow(b, operand)?;
            } else if is_opaque && operand.estimate.is_half {
                operand.value = b.store_as(operand.value, F32)?;
            }
            operation.inputs[operand.position] = Some(operand.value);
        }
        if !is_f16_in_model && operands.iter().any(|operand| operand.estimate.is_half) {
            b.graph.narrowed.insert(operation.label.clone());
        }

        let mut result = Estimate::of_result(op, &operation.attrs, &operands);
        result.is_wide |= is_kept;
        result.is_faint &= is_magnified;
        let mut types = Vec::new();
        for (position, &output) in operation.outputs.iter().enumerate() {
            let must_stay = is_kept || is_opaque || op.has_wide_result(position) || b.dtype(output) != F32;
            let is_narrowed = !must_stay && halver.suits_f16(output, result, &operands);
            types.push(if is_narrowed { b[output].ty.with_dtype(F16) } else { b[output].ty.clone() });
            halver.estimates.insert(output, result);
        }
        if types.iter().eq(operation.outputs.iter().map(|&output| &b[output].ty)) {
            return Ok(None);
        }
        b.graph.narrowed.insert(operation.label.clone());
        let outputs = b.keep_with_results(operation.clone(), types);
        for (&new, &old) in outputs.iter().zip(&operation.outputs) {
            halver.estimates.insert(new, if b.dtype(new) == b.dtype(old) { result } else { result.narrowed() });
        }
        Ok(Some(outputs))
    })
}

/// Marks the constants that may make a part of the result faint.
fn mark_faint_constants(graph: &Graph, op: &Op, operands: &mut [TypedInput]) {
    let follows_layer = operands.iter().any(|operand| operand.estimate.follows_half);
    for TypedInput { value, estimate, is_factor, is_for_matrix_units, .. } in operands {
        let has_faint_column = || faint::has_faint_column(graph, *value);
        estimate.is_faint |= if *is_for_matrix_units {
            // The last axis is summed. A layer's results have ordinary terms beside a faint one; a raw input may not.
            faint::has_faint_row(graph, *value) || !follows_layer && has_faint_column()
        } else if op.is_elementwise() {
            *is_factor && faint::has_faint_element(graph, *value)
        } else {
            faint::has_faint_row(graph, *value) || has_faint_column()
        };
    }
}

/// Whether a kernel of `op` writes a buffer past the generated code, which then cannot see an overflow.
fn addresses_memory_itself(op: &Op, ops: &Ops) -> bool {
    let passes = op.kernels().iter().flat_map(|kernel| &kernel.passes);
    let mut outlines = passes.filter_map(|pass| ops.templates.outline(&pass.template).ok());
    outlines.any(|outline| {
        let names = |word: String| outline.words.contains(&word);
        let is_finished = |output: &str| names(format!("finish_{output}")) || names(format!("finish4_{output}"));
        let is_addressed =
            |output: &str| names(format!("{output}_data")) || outline.pastes_words && names("_data".to_owned());
        outline.may_be_plain
            || op
                .outputs()
                .iter()
                .map(|output| &*output.name)
                .any(|output| is_addressed(output) && !is_finished(output))
    })
}

/// An input of an operation, with what the entry says of it.
struct TypedInput {
    position: usize,
    value: ValueId,
    /// Its type before this operation converts it.
    dtype: DType,
    estimate: Estimate,
    /// The entry lists it in `narrow`.
    is_for_matrix_units: bool,
    /// The entry lists it in `narrow` or in `factors`.
    is_factor: bool,
    /// The entry lists it in `divisors`.
    is_divisor: bool,
    /// The entry lists it in `activations`.
    is_activation: bool,
}

struct Halver {
    uses: Uses,
    /// By the value that has the memory.
    estimates: HashMap<ValueId, Estimate>,
    /// Each constant's copy in f16.
    weights: HashMap<ValueId, ValueId>,
}

impl Halver {
    fn operands(&mut self, graph: &Graph, op: &Op, operation: &Operation) -> Vec<TypedInput> {
        let mut operands = Vec::new();
        for (position, input) in operation.inputs.iter().enumerate() {
            let (&Some(value), Some(declared)) = (input, op.input_at(position)) else { continue };
            let base = graph.base(value);
            let is_for_matrix_units = op.properties.narrow.contains(&declared.name);
            operands.push(TypedInput {
                position,
                value,
                dtype: graph.dtype(value),
                estimate: *self.estimates.entry(base).or_insert_with(|| Estimate::of_source(graph, base)),
                is_for_matrix_units,
                is_factor: is_for_matrix_units || op.properties.factors.contains(&declared.name),
                is_divisor: op.properties.divisors.contains(&declared.name),
                is_activation: op.properties.activations.contains(&declared.name),
            });
        }
        operands
    }

    /// A matmul stays f32 if f16 cannot hold a factor, or if it transforms positions that have lost nothing so far.
    fn can_narrow_factors(&self, graph: &Graph, operation: &Operation, operands: &[TypedInput]) -> bool {
        let factors = || operands.iter().filter(|operand| operand.is_for_matrix_units);
        let transforms_positions = operation.outputs.iter().any(|output| self.uses.exact.contains(output))
            && factors().all(|factor| !factor.estimate.follows_half)
            && factors().any(|factor| graph[graph.base(factor.value)].ty.example().len() <= SMALL_FACTOR);
        !transforms_positions && factors().all(|factor| factor.estimate.fits_f16())
    }

    fn should_narrow(&self, graph: &Graph, operand: &TypedInput, is_opaque: bool) -> bool {
        let (base, estimate) = (graph.base(operand.value), operand.estimate);
        let is_large_weight = graph.is_constant(base) && graph.numel(base) >= LARGE_WEIGHT;
        let is_harmless = !is_opaque && !estimate.is_wide && estimate.fits_f16() && !self.uses.exact.contains(&base);
        graph.dtype(base) == F32 && (operand.is_for_matrix_units || is_large_weight && is_harmless)
    }

    fn narrow(&mut self, b: &mut Builder, operand: &mut TypedInput) -> Result<()> {
        let (access, shape) = (b.access(operand.value), b.dims(operand.value).to_vec());
        operand.estimate = operand.estimate.narrowed();
        let weight = match (self.weights.get(&access.base), b.constant_base(access.base)) {
            (Some(&weight), _) => weight,
            (None, Some(tensor)) => {
                let recipe = format_args!("halve {}", tensor.ty());
                let halved = b.memo.try_get(recipe, [tensor.shared_bytes()], || to_f16(tensor))?;
                b.add_constant(halved)
            }
            (None, None) => {
                operand.value = b.store_as(operand.value, F16)?;
                return Ok(());
            }
        };
        self.weights.insert(access.base, weight);
        operand.value = b.view(weight, &access.view, &shape)?;
        Ok(())
    }

    /// Whether `output`, which nothing obliges to stay f32, is better stored as f16.
    fn suits_f16(&self, output: ValueId, result: Estimate, operands: &[TypedInput]) -> bool {
        if self.uses.exact.contains(&output) || self.uses.outputs.contains(&output) || !result.fits_f16() {
            return false;
        }
        if self.uses.activations.contains(&output) {
            let has_wide_weight = operands.iter().any(|operand| operand.estimate.is_wide && operand.estimate.is_fixed);
            return result.follows_half && !has_wide_weight;
        }
        !result.is_wide && operands.iter().any(|operand| operand.estimate.is_half)
    }
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> + '_ {
    bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
}

fn to_f16(tensor: &Tensor) -> Result<Tensor> {
    const BLOCK: usize = 1 << 12;
    let mut bytes = crate::memory::zeros(tensor.bytes().len() / 2)?;
    bytes.par_chunks_mut(BLOCK * 2).zip(tensor.bytes().par_chunks(BLOCK * 4)).for_each(|(to, from)| {
        let wide: Vec<f32> = floats(from).collect();
        let mut narrow = vec![f16::ZERO; wide.len()];
        narrow.convert_from_f32_slice(&wide);
        to.copy_from_slice(bytemuck::cast_slice(&narrow));
    });
    Tensor::from_bytes(tensor.ty().with_dtype(F16), bytes)
}
