//! The host's evaluator, for shape arithmetic and for packing weights. An entry's `fold` names a case here.
//!
//! Whatever it declines, such as a division by zero, is left to the op's kernel.

use super::Args;
use crate::{
    Result, Tensor, TensorType,
    ir::{Graph, pack},
    ops::Fold,
    tensor::Scalar::{self, Float, Int},
};

/// The most elements that the host computes for one operation.
pub(super) const MAX_LEN: usize = 1 << 16;
/// The most that copying or concatenating constants may add to them, by spelling out what they repeat.
const MAX_GROWTH_BYTES: usize = 1 << 26;

fn evaluate(function: Fold, args: &Args, operands: &[Scalar]) -> Option<Scalar> {
    let truth = |holds: bool| Int(holds.into());
    let fmod = || args.int("fmod").is_ok_and(|fmod| fmod != 0);
    Some(match (function, operands) {
        (Fold::Cast, &[x]) => x,
        (Fold::Where, &[condition, a, b]) => {
            if condition.is_true() {
                a
            } else {
                b
            }
        }
        (Fold::Equal, &[a, b]) => truth(a == b),
        (Fold::Less, &[a, b]) => truth(a < b),
        (Fold::LessOrEqual, &[a, b]) => truth(a <= b),
        (Fold::Greater, &[a, b]) => truth(a > b),
        (Fold::GreaterOrEqual, &[a, b]) => truth(a >= b),
        (Fold::Not, &[x]) => truth(!x.is_true()),
        (Fold::And, &[Int(a), Int(b)]) => Int(a & b),
        (Fold::Or, &[Int(a), Int(b)]) => Int(a | b),
        (Fold::Xor, &[Int(a), Int(b)]) => Int(a ^ b),
        (Fold::Min, &[a, b]) => {
            if a.partial_cmp(&b)?.is_le() {
                a
            } else {
                b
            }
        }
        (Fold::Max, &[a, b]) => {
            if a.partial_cmp(&b)?.is_ge() {
                a
            } else {
                b
            }
        }
        (Fold::Add, &[Int(a), Int(b)]) => Int(a.wrapping_add(b)),
        (Fold::Sub, &[Int(a), Int(b)]) => Int(a - b),
        (Fold::Mul, &[Int(a), Int(b)]) => Int(a.wrapping_mul(b)),
        (Fold::Div, &[Int(a), Int(b)]) => Int(a.checked_div(b)?),
        (Fold::Mod, &[Int(a), Int(b)]) if fmod() => Int(a.checked_rem(b)?),
        (Fold::Mod, &[Int(a), Int(b)]) => Int((a.checked_rem(b)? + b) % b),
        (Fold::Pow, &[Int(a), Int(b @ ..0)]) => {
            evaluate(function, args, &[Int(1i128.checked_div(a)?), Int(b % 2 + 2)])?
        }
        (Fold::Pow, &[Int(a), Int(b)]) => Int(a.wrapping_pow(b.try_into().ok()?)),
        (Fold::Pow, &[Int(a), Float(b)]) if b.fract() == 0.0 => evaluate(function, args, &[Int(a), Int(b as i128)])?,
        (Fold::Pow, &[Int(a), Float(0.5)]) => Int(a.checked_isqrt()?),
        (Fold::Pow, &[Int(a @ 1..), Float(b)]) => Int(((a as f64).powf(b) as i64).into()),
        (Fold::Relu, &[Int(x)]) => Int(x.max(0)),
        (Fold::Sign, &[Int(x)]) => Int(x.signum()),
        (Fold::Shift, &[Int(a), Int(b @ 0..64)]) => {
            Int(if args.text("direction").ok()? == "LEFT" { a << b } else { a >> b })
        }
        (Fold::Neg, &[Int(x)]) => Int(-x),
        (Fold::Abs, &[Int(x)]) => Int(x.abs()),
        (Fold::Add, &[Float(a), Float(b)]) => Float(a + b),
        (Fold::Sub, &[Float(a), Float(b)]) => Float(a - b),
        (Fold::Mul, &[Float(a), Float(b)]) => Float(a * b),
        (Fold::Div, &[Float(a), Float(b)]) => Float(a / b),
        (Fold::Mod, &[Float(a), Float(b)]) if fmod() => Float(a % b),
        (Fold::Mod, &[Float(a), Float(b)]) if a >= 0.0 && b > 0.0 => Float(a.abs() % b),
        (Fold::Pow, &[Float(a), Float(b)]) => Float(a.powf(b)),
        // An odd power keeps the sign, though it may be too large for a float to tell.
        (Fold::Pow, &[Float(a), Int(b)]) => Float(a.abs().powf(b as f64).copysign(if b % 2 == 0 { 1.0 } else { a })),
        (Fold::Neg, &[Float(x)]) => Float(-x),
        (Fold::Abs, &[Float(x)]) => Float(x.abs()),
        (Fold::Floor, &[Float(x)]) => Float(x.floor()),
        (Fold::Ceil, &[Float(x)]) => Float(x.ceil()),
        (Fold::Round, &[Float(x)]) => Float(x.round_ties_even()),
        (Fold::Sqrt, &[Float(x)]) => Float(x.sqrt()),
        (Fold::Relu, &[Float(x)]) => Float(if x < 0.0 { 0.0 } else { x }),
        (Fold::Sign, &[Float(x)]) => Float(if x == 0.0 { x } else { x.signum() }),
        (Fold::Exp, &[Float(x)]) => Float(x.exp()),
        (Fold::Log, &[Float(x)]) => Float(x.ln()),
        (Fold::Clip, &[x, ref bounds @ ..]) => {
            let mut bounds = bounds.iter().copied();
            let mut bound = |position: usize, name: &str| match args.optional(position) {
                Some(_) => bounds.next(),
                None => {
                    args.float(name).ok().map(|bound| if let Int(_) = x { Int(bound as i128) } else { Float(bound) })
                }
            };
            let raised = bound(1, "min").map_or(Some(x), |low| evaluate(Fold::Max, args, &[x, low]))?;
            bound(2, "max").map_or(Some(raised), |high| evaluate(Fold::Min, args, &[raised, high]))?
        }
        (Fold::Reciprocal, &[Float(x)]) => Float(x.recip()),
        _ => return None,
    })
}

/// The op's host function, if it has one and every input is constant.
fn function(graph: &Graph, args: &Args) -> Option<Fold> {
    args.op.properties.fold.filter(|_| args.given().iter().all(|&input| graph.is_known(input)))
}

fn scalars(graph: &Graph, args: &Args) -> Result<Vec<Vec<Scalar>>> {
    args.given().into_iter().map(|input| Ok(graph.known(input)?.scalars().collect())).collect()
}

pub(super) fn elementwise(graph: &Graph, args: &Args, ty: &TensorType) -> Result<Option<Tensor>> {
    let Some(function) = function(graph, args).filter(|_| ty.len() <= MAX_LEN) else { return Ok(None) };
    let inputs = scalars(graph, args)?;
    let at = |index: usize| evaluate(function, args, &inputs.iter().map(|input| input[index]).collect::<Vec<_>>());
    let values: Option<Vec<Scalar>> = (0..ty.len()).map(at).collect();
    values.map(|values| Tensor::from_scalars(ty.clone(), values)).transpose()
}

pub(super) fn kernel_op(graph: &Graph, args: &Args, ty: &TensorType) -> Result<Option<Tensor>> {
    let Some(function) = function(graph, args) else { return Ok(None) };
    let inputs = args.given();
    let stored: usize = inputs.iter().map(|&input| graph[graph.base(input)].ty.example().byte_len()).sum();
    let packs = ty.byte_len() <= stored + MAX_GROWTH_BYTES;
    match (function, &inputs[..]) {
        (Fold::Copy, &[x]) if packs => graph.constant(x),
        (Fold::Concat, parts) if packs && ty.shape().len() == 2 => {
            let parts = parts.iter().map(|&part| graph.known(part)).collect::<Result<Vec<_>>>()?;
            let (sources, concat) = (parts.iter().map(Tensor::shared_bytes), || pack::concatenate(&parts, 1, ty));
            graph.memo.try_get(format_args!("concat as {ty}"), sources, concat).map(Some)
        }
        (Fold::Gather, &[data, indices]) if ty.len() <= MAX_LEN => {
            let (&[_, size, inner], access) = (graph.fixed_shape(data), graph.access(data)) else { return Ok(None) };
            let (base, width) = (graph.known(access.base)?, ty.dtype().size());
            let rows: Vec<i128> = graph.known(indices)?.scalars().map(Scalar::int).collect();
            let mut bytes = crate::memory::with_capacity(ty.byte_len())?;
            for index in 0..ty.len() {
                let (row, size) = (rows[index / inner % rows.len()], size as i128);
                ensure!((-size..size).contains(&row), Invalid, "the index {row} is outside an axis of size {size}");
                let row = index / inner / rows.len() * size as usize + row.rem_euclid(size) as usize;
                bytes.extend_from_slice(
                    &base.bytes()[access.view.locate(row * inner + index % inner) * width..][..width],
                );
            }
            Tensor::from_bytes(ty.clone(), bytes).map(Some)
        }
        (Fold::Reduce, &[x]) if args.int("parts")? == 1 && graph.fixed_len(x).max(ty.len()) <= MAX_LEN => {
            let (&[_, size, inner], values) = (graph.fixed_shape(x), &scalars(graph, args)?[0]) else {
                return Ok(None);
            };
            let divisor = args.int("divisor")?;
            let (function, identity) = match args.text("combine")? {
                "add" => (Fold::Add, Some(Int(0))),
                "mul" => (Fold::Mul, Some(Int(1))),
                "min" => (Fold::Min, None),
                "max" => (Fold::Max, None),
                _ => return Ok(None),
            };
            let reduce = |index: usize| {
                let mut line = (0..size).map(|k| values[(index / inner * size + k) * inner + index % inner]);
                let first = line.next().or(identity.filter(|_| !ty.dtype().is_float()))?;
                let total = line.try_fold(first, |a, b| evaluate(function, args, &[a, b]))?;
                let divisor = if let Int(_) = total { Int(divisor.into()) } else { Float(divisor as f64) };
                evaluate(Fold::Div, args, &[total, divisor])
            };
            let values: Option<Vec<Scalar>> = (0..ty.len()).map(reduce).collect();
            values.map(|values| Tensor::from_scalars(ty.clone(), values)).transpose()
        }
        _ => Ok(None),
    }
}
