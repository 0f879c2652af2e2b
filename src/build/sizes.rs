//! Shape arithmetic on free dimensions: what `fold` does for constants, this does for short lists of sizes.
//!
//! Such a list is the result of `ks.Sizes`. Most are read only here and by rules, and so never run.

use super::{Args, Builder};
use crate::{
    DType, Result, Tensor, TensorType,
    ir::{Graph, Size, ValueId, attrs},
    ops::Fold,
    tensor::Scalar,
};

/// The most sizes in a list.
const MAX_LISTED: usize = 64;
/// Anything further from zero stands for "no limit", as in a slice's end, and so stays clear of overflow.
const FAR: i64 = 1 << 60;

impl Builder<'_> {
    /// A tensor of integers or booleans. It is a constant if they all are.
    pub fn size_tensor(&mut self, ty: &TensorType, sizes: Vec<Size>) -> Result<ValueId> {
        if sizes.len() > MAX_LISTED || !sizes.iter().any(|size| size.is_symbolic()) {
            let scalars = sizes.iter().map(|size| Scalar::Int(size.fixed().into()));
            return Ok(self.add_constant(Tensor::from_scalars(ty.clone(), scalars)?));
        }
        let list = self.op("ks.Sizes", &[], attrs! { values: sizes, to: ty.dtype() })?;
        self.reshape(list, ty.shape())
    }

    /// A tensor of i64 with one axis.
    pub fn size_list(&mut self, sizes: Vec<Size>) -> Result<ValueId> {
        self.size_tensor(&TensorType::new(DType::I64, [sizes.len()])?, sizes)
    }

    /// A tensor of i64 with no axes.
    pub fn size_scalar(&mut self, size: Size) -> Result<ValueId> {
        self.size_tensor(&TensorType::new(DType::I64, [])?, vec![size])
    }

    /// The one size that the float `id` was cast from, or else `id`. Exporters count floats so.
    pub fn before_cast(&self, id: ValueId) -> ValueId {
        let is_wide_float = matches!(self.dtype(id), DType::F32 | DType::F64);
        let cast = self.producer(id).filter(|it| is_wide_float && it.op.properties.fold == Some(Fold::Cast));
        let size = cast.and_then(|cast| cast.given_inputs().next());
        size.filter(|&size| self.listed_sizes(size).is_some() && self.numel(size).is(1)).unwrap_or(id)
    }

    /// The elements of an integer tensor that decides a shape.
    pub fn sizes(&self, id: ValueId) -> Result<Vec<Size>> {
        match listed(self, id) {
            Some(sizes) => Ok(sizes),
            None => Ok(self.ints(id)?.into_iter().map(|value| value.clamp(-FAR, FAR).into()).collect()),
        }
    }
}

/// The elements of `id`, if it picks a few from a list of sizes.
pub(super) fn listed(graph: &Graph, id: ValueId) -> Option<Vec<Size>> {
    let sizes = graph.listed_sizes(id).filter(|_| !graph.is_symbolic(id) && graph.fixed_len(id) <= MAX_LISTED)?;
    let view = graph.access(id).view;
    Some((0..graph.fixed_len(id)).map(|index| sizes[view.locate(index)]).collect())
}

/// The op's host function and each input's elements, if some are sizes and all others are a few constant integers.
fn operands(graph: &Graph, args: &Args) -> Result<Option<(Fold, Vec<Vec<Size>>)>> {
    let has_sizes = || args.given().iter().any(|&input| graph.listed_sizes(input).is_some());
    let Some(function) = args.op.properties.fold.filter(|_| has_sizes()) else { return Ok(None) };
    let mut operands = Vec::new();
    for input in args.given() {
        let is_short = graph.is_known(input) && !graph.dtype(input).is_float() && graph.fixed_len(input) <= MAX_LISTED;
        let elements = match is_short {
            true => {
                graph.known(input)?.scalars().map(|value| i64::try_from(value.int()).ok().map(Size::from)).collect()
            }
            false => listed(graph, input),
        };
        let Some(elements) = elements else { return Ok(None) };
        operands.push(elements);
    }
    Ok(Some((function, operands)))
}

pub(super) fn elementwise(graph: &Graph, args: &Args, dtype: DType) -> Result<Option<Vec<Size>>> {
    let Some((function, operands)) = operands(graph, args)? else { return Ok(None) };
    let at = |index: usize| {
        let result = evaluate(function, args, &Vec::from_iter(operands.iter().map(|operand| operand[index])))?;
        stored_as(dtype, result)
    };
    Ok((0..operands[0].len()).map(at).collect())
}

pub(super) fn kernel_op(graph: &Graph, args: &Args) -> Result<Option<Vec<Size>>> {
    let Some((function, operands)) = operands(graph, args)? else { return Ok(None) };
    let first = args.input(0)?;
    Ok(match (function, graph.fixed_shape(first), &operands[..]) {
        (Fold::Copy, _, [x]) => Some(x.clone()),
        (Fold::Concat, &[1, _], parts) => Some(parts.concat()),
        (Fold::Gather, &[1, len, 1], [data, indices]) => {
            let pick =
                |&index: &Size| data.get(usize::try_from(if index < 0 { index + len } else { index }.fixed()).ok()?);
            indices.iter().map(|index| pick(index).copied()).collect()
        }
        (Fold::Reduce, &[1, _, 1], [x]) if args.int("parts")? == 1 && args.int("divisor")? == 1 => {
            let combine: fn(Size, Size) -> Size = match args.text("combine")? {
                "add" => |a, b| a + b,
                "mul" => |a, b| a * b,
                "min" => |a, b| a.min(b),
                "max" => |a, b| a.max(b),
                _ => return Ok(None),
            };
            x.iter()
                .copied()
                .reduce(combine)
                .and_then(|total| stored_as(graph.dtype(first), total))
                .map(|total| vec![total])
        }
        _ => None,
    })
}

fn evaluate(function: Fold, args: &Args, operands: &[Size]) -> Option<Size> {
    let truth = |holds: bool| Size::from(i64::from(holds));
    Some(match (function, operands) {
        (Fold::Cast, &[x]) => x,
        (Fold::Neg, &[x]) => -x,
        (Fold::Abs, &[x]) => x.max(-x),
        (Fold::Relu, &[x]) => x.max(0),
        (Fold::Add, &[a, b]) => a + b,
        (Fold::Sub, &[a, b]) => a - b,
        (Fold::Mul, &[a, b]) => a * b,
        // ONNX rounds towards zero.
        (Fold::Div, &[a, b]) if b != 0 && a >= 0 => a / b,
        (Fold::Div, &[a, b]) if b != 0 => -(-a / b),
        (Fold::Mod, &[a, b]) if b > 0 && (!args.flag("fmod").ok()? || a >= 0) => a % b,
        (Fold::Min, &[a, b]) => a.min(b),
        (Fold::Max, &[a, b]) => a.max(b),
        (Fold::Equal, &[a, b]) => truth(a == b),
        (Fold::Less, &[a, b]) => truth(a < b),
        (Fold::LessOrEqual, &[a, b]) => truth(a <= b),
        (Fold::Greater, &[a, b]) => truth(a > b),
        (Fold::GreaterOrEqual, &[a, b]) => truth(a >= b),
        (Fold::Where, &[condition, a, _]) if condition != 0 => a,
        (Fold::Where, &[_, _, b]) => b,
        _ => return None,
    })
}

/// What `size` becomes in `dtype`. Floats, and whatever would wrap, are left to a kernel.
fn stored_as(dtype: DType, size: Size) -> Option<Size> {
    match dtype {
        DType::Bool => Some(i64::from(size != 0).into()),
        DType::I64 => Some(size).filter(|size| !matches!(size.example(), i64::MIN | i64::MAX)),
        DType::I32 => Some(size).filter(|&size| size.is_within(i32::MIN, i32::MAX)),
        _ => None,
    }
}
