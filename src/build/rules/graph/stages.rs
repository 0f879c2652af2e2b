//! The ops that join a model's stages: those that stand at either side of a split.

use super::control::directed;
use crate::{
    DType, Result,
    build::{
        Count, Extension,
        rules::{Args, Builder, Rules, axis},
    },
    ir::{Size, ValueId},
};

pub(super) const RULES: Rules =
    &[("cut", cut), ("from_sizes", from_sizes), ("move_axis", move_axis), ("sequence_input", sequence_input)];

fn cut(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (value, count) = (args.input(0)?, args.input(1)?);
    let axis = axis(args.int("axis")?, b.rank(value))?;
    Ok(vec![b.cut(Count { value, axis, count })?])
}

fn from_sizes(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let factors = b.known(args.input(0)?)?;
    let mut sizes = Vec::from_iter(factors.scalars().map(|factor| Size::from(factor.int() as i64)));
    for (size, carrier) in sizes.iter_mut().zip(&args.inputs[1..]) {
        *size *= carrier.and_then(|carrier| b.dims(carrier).first().copied()).unwrap_or(Size::ONE);
    }
    Ok(vec![b.size_tensor(factors.ty(), sizes)?])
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
    let stack = args.optional(0);
    ensure!(stack.is_none_or(|stack| b.rank(stack) > 0), Invalid, "its stack has no axes");
    let extension = Extension { input: args.text("name")?.into(), stack, appended: Vec::new() };
    Ok(vec![b.extended(DType::from_onnx(args.int("dtype")?)?, extension)?])
}
