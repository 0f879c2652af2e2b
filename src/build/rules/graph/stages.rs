//! The ops that join a model's stages: those that a session puts at either side of a split.

use super::control::directed;
use crate::{
    DType, Result, Tensor,
    build::{
        Count,
        rules::{Args, Builder, Rules, axis},
    },
    ir::ValueId,
    tensor::Scalar,
};

pub(super) const RULES: Rules =
    &[("cut", cut), ("from_sizes", from_sizes), ("move_axis", move_axis), ("sequence_input", sequence_input)];

fn cut(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (value, count) = (args.input(0)?, args.input(1)?);
    if b.len(count) == 0 {
        return Ok(vec![value]);
    }
    let axis = axis(b.shape(count).len() as i64 - 1, b.shape(value).len())?;
    Ok(vec![b.cut(Count { value, axis, count })?])
}

fn from_sizes(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let others = b.known(args.input(0)?)?;
    let mut elements = Vec::from_iter(others.scalars());
    for (element, carrier) in elements.iter_mut().zip(&args.inputs[1..]) {
        if let Some(&size) = carrier.and_then(|carrier| b.shape(carrier).first()) {
            *element = Scalar::Int(size as i128);
        }
    }
    Ok(vec![b.add_constant(Tensor::from_scalars(others.ty().clone(), elements)?)])
}

fn move_axis(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let rank = b.shape(x).len();
    let (from, to) = (axis(args.int("from")?, rank)?, axis(args.int("to")?, rank)?);
    let first = b.move_axis(x, from, 0)?;
    let first = directed(b, first, args.int("reverse")?)?;
    Ok(vec![b.move_axis(first, 0, to)?])
}

fn sequence_input(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    Ok(vec![b.extended(DType::from_onnx(args.int("dtype")?)?, args.text("name")?.into(), Vec::new())?])
}
