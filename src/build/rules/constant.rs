//! Ops whose results are known at generation, and casts to another tensor's type.

use super::{Args, Builder, Rules, sizes};
use crate::{
    DType, Result, Tensor,
    graph::{Attr, ValueId},
};

pub(super) const RULES: Rules = &[
    ("cast_like", |b, args| Ok(vec![b.cast(args.input(0)?, b.dtype(args.input(1)?))?])),
    ("constant", constant),
    ("constant_of_shape", constant_of_shape),
    ("shape", shape),
    ("size", |b, args| Ok(vec![b.add_constant(Tensor::new([], &[b.len(args.input(0)?) as i64])?)])),
];

fn constant(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let tensor = match Vec::from_iter(args.attrs.values())[..] {
        [Attr::Tensor(tensor)] => tensor.clone(),
        [Attr::Int(value)] => Tensor::new([], &[*value])?,
        [Attr::Float(value)] => Tensor::new([], &[*value as f32])?,
        [Attr::Ints(values)] => Tensor::new([values.len()], values)?,
        [Attr::Floats(values)] => Tensor::new([values.len()], &values.iter().map(|&v| v as f32).collect::<Vec<_>>())?,
        _ => bail!(Invalid, "a constant has exactly one value attribute"),
    };
    Ok(vec![b.add_constant(tensor)])
}

fn constant_of_shape(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let value = match args.attrs.get("value") {
        Some(Attr::Tensor(tensor)) => b.add_constant(tensor.clone()),
        _ => b.scalar(DType::F32, 0.0)?,
    };
    let (value, shape) = (b.reshape(value, &[])?, sizes(&b.ints(args.input(0)?)?)?);
    Ok(vec![b.broadcast(value, &shape)?])
}

fn shape(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let shape = b.shape(args.input(0)?).to_vec();
    let rank = shape.len() as i64;
    let place = |given: i64| (if given < 0 { given + rank } else { given }).clamp(0, rank) as usize;
    let (start, end) = (place(args.int("start")?), place(args.int("end").unwrap_or(rank)));
    Ok(vec![b.list(shape[start..end.max(start)].iter().map(|&size| size as i64))?])
}
