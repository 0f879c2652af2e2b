//! The ops that join a model's stages: those that a session puts at either side of a split.

use super::control::directed;
use crate::{
    DType, Result, Tensor,
    build::{
        Count,
        rules::{Args, Builder, Rules, axis},
    },
    ir::{Size, ValueId},
    tensor::Scalar,
};

pub(super) const RULES: Rules =
    &[("cut", cut), ("from_sizes", from_sizes), ("move_axis", move_axis), ("sequence_input", sequence_input)];

fn cut(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (value, count) = (args.input(0)?, args.input(1)?);
    if b.numel(count) == 0 {
        return Ok(vec![value]);
    }
    let axis = axis(b.rank(count) as i64 - 1, b.rank(value))?;
    Ok(vec![b.cut(Count { value, axis, count })?])
}

fn from_sizes(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let others = b.known(args.input(0)?)?;
    let mut elements = Vec::from_iter(others.scalars());
    let carried = Vec::from_iter(args.inputs[1..].iter().map(|&carrier| b.dims(carrier?).first().copied()));
    if matches!(others.dtype(), DType::I32 | DType::I64) {
        let mut sizes = Vec::from_iter(elements.iter().map(|element| Size::from(element.int() as i64)));
        sizes.iter_mut().zip(carried).for_each(|(size, carried)| *size = carried.unwrap_or(*size));
        return Ok(vec![b.size_tensor(others.ty(), sizes)?]);
    }
    for (element, carried) in elements.iter_mut().zip(carried) {
        *element = carried.map_or(*element, |size| Scalar::Int(size.fixed().into()));
    }
    Ok(vec![b.add_constant(Tensor::from_scalars(others.ty().clone(), elements)?)])
}

fn move_axis(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let rank = b.rank(x);
    let (from, to) = (axis(args.int("from")?, rank)?, axis(args.int("to")?, rank)?);
    let first = b.move_axis(x, from, 0)?;
    let first = directed(b, first, args.int("reverse")?)?;
    Ok(vec![b.move_axis(first, 0, to)?])
}

fn sequence_input(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    Ok(vec![b.extended(DType::from_onnx(args.int("dtype")?)?, args.text("name")?.into(), Vec::new())?])
}
