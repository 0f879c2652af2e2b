//! The ops on sequences and optionals.

use std::sync::Arc;

use crate::{
    DType, Result, Tensor,
    build::{
        containers::check_length,
        rules::{Args, Builder, Rules, axis, dims},
    },
    ir::{Size, ValueId, attrs},
};

pub(in crate::build::rules) const RULES: Rules = &[
    ("concat_from_sequence", concat_from_sequence),
    ("get_element", get_element),
    ("has_element", has_element),
    ("optional", |b, args| Ok(vec![args.optional(0).map_or_else(|| b.empty_optional(), Ok)?])),
    ("sequence_at", sequence_at),
    ("sequence_construct", |b, args| Ok(vec![b.sequence(b.dtype(args.input(0)?), args.given())?])),
    ("sequence_empty", |b, args| Ok(vec![b.sequence(DType::from_onnx(args.int("dtype")?)?, Vec::new())?])),
    ("sequence_erase", sequence_erase),
    ("sequence_insert", sequence_insert),
    ("sequence_length", sequence_length),
    ("sequence_map", sequence_map),
    ("split_to_sequence", split_to_sequence),
];

fn has_element(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let has_element = args.optional(0).is_some_and(|optional| !b.is_empty_optional(optional));
    Ok(vec![b.add_constant(Tensor::new([], &[has_element])?)])
}

fn get_element(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let optional = args.input(0)?;
    ensure!(!b.is_empty_optional(optional), Invalid, "{:?} is empty", b[optional].name);
    Ok(vec![optional])
}

/// The tensors of the node's first input.
fn given_items(b: &mut Builder, args: &Args) -> Result<Arc<[ValueId]>> {
    let sequence = args.input(0)?;
    b.spell_out(sequence)?;
    b.items(sequence).ok_or_else(|| error!(Invalid, "{:?} is not a sequence", b[sequence].name))
}

/// A position that counts from the end of `length` items if it is negative, as one of the first `places`.
fn place(b: &Builder, position: ValueId, length: usize, places: usize) -> Result<usize> {
    let given = b.single(position)?.int();
    let place = if given < 0 { given + length as i128 } else { given };
    ensure!((0..places as i128).contains(&place), Invalid, "a sequence of {length} has no position {given}");
    Ok(place as usize)
}

fn sequence_length(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let length = match b.stack_of(args.input(0)?)? {
        Some(stack) => b.dims(stack)[0],
        None => given_items(b, args)?.len().into(),
    };
    Ok(vec![b.size_scalar(length)?])
}

fn sequence_at(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let position = args.input(1)?;
    let pick = |b: &mut Builder, stack: ValueId| {
        let operands = [stack, b.without_axes(position)?];
        Ok(vec![b.op("Gather", &operands, attrs! {})?])
    };
    if let Some(stack) = b.stack_of(args.input(0)?)? {
        return pick(b, stack);
    }
    let items = given_items(b, args)?;
    let are_alike = !items.is_empty() && items.iter().all(|&item| b[item].ty == b[items[0]].ty);
    if are_alike && !b.is_constant(position) {
        let stack = stack(b, &items, 0)?;
        return pick(b, stack);
    }
    Ok(vec![items[place(b, position, items.len(), items.len())?]])
}

fn sequence_insert(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    if args.optional(2).is_none()
        && let Some(longer) = b.extend_further(args.input(0)?, args.input(1)?)?
    {
        return Ok(vec![longer]);
    }
    let mut items = given_items(b, args)?.to_vec();
    let at = match args.optional(2) {
        Some(position) => place(b, position, items.len(), items.len() + 1)?,
        None => items.len(),
    };
    items.insert(at, args.input(1)?);
    Ok(vec![b.sequence(b.dtype(args.input(0)?), items)?])
}

fn sequence_erase(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let mut items = given_items(b, args)?.to_vec();
    ensure!(!items.is_empty(), Invalid, "its sequence is empty");
    let at = match args.optional(1) {
        Some(position) => place(b, position, items.len(), items.len())?,
        None => items.len() - 1,
    };
    items.remove(at);
    Ok(vec![b.sequence(b.dtype(args.input(0)?), items)?])
}

/// Concatenates along a new axis.
fn stack(b: &mut Builder, items: &[ValueId], new_axis: i64) -> Result<ValueId> {
    let axes = b.list([new_axis])?;
    let parts = items.iter().map(|&item| b.op("Unsqueeze", &[item, axes], attrs! {})).collect::<Result<Vec<_>>>()?;
    b.op("Concat", &parts, attrs! { axis: new_axis })
}

fn concat_from_sequence(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let along = args.int("axis")?;
    if let Some(stack) = b.stack_of(args.input(0)?)? {
        return Ok(vec![concat_from_stack(b, stack, along, args.flag("new_axis")?)?]);
    }
    let items = given_items(b, args)?;
    ensure!(!items.is_empty(), Invalid, "its sequence is empty");
    let y =
        if args.flag("new_axis")? { stack(b, &items, along) } else { b.op("Concat", &items, attrs! { axis: along }) };
    Ok(vec![y?])
}

fn concat_from_stack(b: &mut Builder, stack: ValueId, along: i64, is_new_axis: bool) -> Result<ValueId> {
    let along = axis(along, b.rank(stack) - usize::from(!is_new_axis))?;
    let stacked = b.move_axis(stack, 0, along)?;
    let mut shape = b.dims(stacked).to_vec();
    if !is_new_axis {
        let count = shape.remove(along);
        shape[along] *= count;
    }
    b.reshape(stacked, &shape)
}

fn split_to_sequence(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, split) = (args.input(0)?, args.optional(1));
    args.given().into_iter().try_for_each(|input| b.check_tensor(input))?;
    let along = axis(args.int("axis")?, b.rank(x))?;
    let drops_axis = split.is_none() && !args.flag("keepdims")?;

    let (mut items, mut start) = (Vec::new(), Size::ZERO);
    for length in part_lengths(b, split, b.dims(x)[along])? {
        let mut part = b.slice(x, along, start, length, 1)?;
        if drops_axis {
            let mut shape = b.dims(part).to_vec();
            shape.remove(along);
            part = b.reshape(part, &shape)?;
        }
        items.push(part);
        start += length;
    }
    Ok(vec![b.sequence(b.dtype(x), items)?])
}

/// `split` lists the parts' lengths, or is the length of all but the last. That is 1 by default.
fn part_lengths(b: &Builder, split: Option<ValueId>, total: Size) -> Result<Vec<Size>> {
    let given = split.map_or(Ok(vec![Size::ONE]), |split| dims(b.sizes(split)?))?;
    if split.is_some_and(|split| b.rank(split) > 0) {
        let fits = given.iter().copied().sum::<Size>() == total;
        ensure!(fits, Invalid, "the lengths {given:?} do not add up to {total}");
        return Ok(given);
    }
    let each = given[0];
    ensure!(each > 0, Invalid, "its parts have a length of 0");
    let count = total.div_ceil(each).fixed() as usize;
    check_length(count)?;
    let length = |part: usize| if part + 1 < count { each } else { total - each * part };
    Ok((0..count).map(length).collect())
}

/// The body gets an item of each sequence, and the whole of each tensor.
fn sequence_map(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (body, length, inputs) = (args.graph("body")?, given_items(b, args)?.len(), args.given());
    inputs.iter().try_for_each(|&input| b.spell_out(input))?;
    let fits = body.inputs.len() == inputs.len();
    ensure!(fits, Invalid, "its body has {} inputs, not {}", body.inputs.len(), inputs.len());
    let agree = inputs.iter().filter_map(|&input| b.items(input)).all(|items| items.len() == length);
    ensure!(agree, Invalid, "its sequences differ in length");

    let mut results = vec![Vec::new(); body.outputs.len()];
    for position in 0..length {
        let operand = |&input: &ValueId| Some(b.items(input).map_or(input, |items| items[position]));
        let operands = Vec::from_iter(inputs.iter().map(operand));
        for (items, item) in results.iter_mut().zip(b.inline(body, &operands)?) {
            items.push(item);
        }
    }
    let mut sequences = Vec::new();
    for (items, declared) in results.into_iter().zip(&body.outputs) {
        let dtype = items.first().map(|&item| b.dtype(item)).or(declared.dtype);
        sequences.push(b.sequence(dtype.unwrap_or(b.dtype(inputs[0])), items)?);
    }
    Ok(sequences)
}
