//! If, Loop and Scan, where conditions and trip counts are known at generation, so that they leave only their bodies.

use crate::{
    DType, Result, Tensor,
    build::{
        Wait,
        blocked::Cause,
        rules::{Args, Builder, Rules, axis},
    },
    ir::{Attr, Size, ValueId, attrs},
    model::{Declared, DeclaredDim, Subgraph},
};

pub(super) const RULES: Rules = &[("if", branch), ("loop", repeat), ("scan", scan)];

/// The most iterations of one Loop or Scan. Each is a copy of its body.
const MAX_UNROLLED: usize = 4096;

/// The step for a node with this rule that cannot be unrolled. There is none for a batch of scans.
pub(in crate::build::rules) fn control(rule: &str, opset: i64) -> Option<Wait> {
    match rule {
        "if" => Some(Wait::If),
        "loop" => Some(Wait::Loop),
        "scan" if opset >= 9 => Some(Wait::Scan),
        _ => None,
    }
}

impl Args {
    pub(crate) fn graph(&self, name: &str) -> Result<&Subgraph> {
        if let Some(Attr::Graph(graph)) = self.attrs.get(name) {
            Ok(graph)
        } else {
            Err(crate::build::rules::missing(name))
        }
    }
}

fn branch(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let taken = if b.single(args.input(0)?)?.is_true() { "then_branch" } else { "else_branch" };
    b.inline(args.graph(taken)?, &[])
}

fn repeat(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let body = args.graph("body")?;
    if let Some(trips) = args.optional(0).filter(|&trips| b.listed_sizes(trips).is_some()) {
        b.sizes(trips)?.into_iter().try_for_each(check_fixed)?;
    }
    let trips = args.optional(0).map_or(Ok(i128::MAX), |trips| b.single(trips).map(|count| count.int()))?;
    let mut condition = args.optional(1).map_or_else(|| b.scalar(DType::Bool, 1.0), Ok)?;
    let mut carried = (2..args.inputs.len()).map(|position| args.input(position)).collect::<Result<Vec<_>>>()?;
    let first_collected = 1 + carried.len();
    check_body(body, 2 + carried.len(), first_collected)?;
    let iteration = |b: &mut Builder, number: usize, condition: ValueId, carried: &[ValueId]| {
        let number = b.add_constant(Tensor::new([], &[number as i64])?);
        b.inline(body, &[number, condition].iter().chain(carried).copied().map(Some).collect::<Vec<_>>())
    };

    // A loop that its condition ends may state any count.
    let is_counted = args.optional(1).is_none() || trips <= MAX_UNROLLED as i128;
    let mut iterations = Vec::new();
    while (iterations.len() as i128) < trips && b.single(condition)?.is_true() {
        check_unrollable(iterations.len() + 1)?;
        let left = if is_counted { trips.min(MAX_UNROLLED as i128) as usize - iterations.len() - 1 } else { 0 };
        let mut results = with_more_to_come(b, left, |b| iteration(b, iterations.len(), condition, &carried))?;
        iterations.push(results.split_off(first_collected));
        (carried, condition) = (results.split_off(1), results[0]);
    }
    let declared = &body.outputs[first_collected..];
    let collected = match iterations.is_empty() && !declared.is_empty() {
        true => {
            let sample = iteration(b, 0, condition, &carried).map(|mut results| results.split_off(first_collected));
            no_iterations(b, sample, declared)?
        }
        false => stack_each(b, &iterations)?,
    };
    Ok([carried, collected].concat())
}

fn scan(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let is_batched = args.opset < 9;
    if let Some(name) = args.attrs.keys().find(|name| name.contains("scan_") && !name.starts_with("num")) {
        ensure!(!is_batched, Invalid, "Scan has no attribute `{name}` before opset 9");
    }
    ensure!(is_batched || !args.has("directions"), Invalid, "Scan has no attribute `directions` since opset 9");
    let inputs = (usize::from(is_batched)..args.inputs.len()).map(|position| args.input(position));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let scanned = args.count("num_scan_inputs")?;
    ensure!(scanned <= inputs.len(), Invalid, "`num_scan_inputs` is {scanned}, with {} inputs", inputs.len());
    let (state, sequences) = inputs.split_at(inputs.len() - scanned);
    if is_batched { scan_batch(b, args, state, sequences) } else { scan_one(b, args, state, sequences) }
}

fn scan_one(b: &mut Builder, args: &Args, state: &[ValueId], sequences: &[ValueId]) -> Result<Vec<ValueId>> {
    let body = args.graph("body")?;
    check_body(body, state.len() + sequences.len(), state.len())?;
    let declared = &body.outputs[state.len()..];
    let list = |name: &str, len: usize| {
        let given = args.ints(name).map_or(vec![0; len], <[i64]>::to_vec);
        ensure!(given.len() == len, Invalid, "`{name}` has {} numbers, not {len}", given.len());
        Ok(given)
    };
    let backward = list(if args.has("directions") { "directions" } else { "scan_input_directions" }, sequences.len())?;
    let mut ordered = Vec::new();
    for ((&sequence, along), backward) in sequences.iter().zip(list("scan_input_axes", sequences.len())?).zip(backward)
    {
        let sequence = b.move_axis(sequence, axis(along, b.rank(sequence))?, 0)?;
        ordered.push(directed(b, sequence, backward)?);
    }
    check_fixed(b.dims(ordered[0])[0])?;
    let length = b.dims(ordered[0])[0].fixed() as usize;
    ensure!(ordered.iter().all(|&other| b.dims(other)[0] == length), Invalid, "its sequences differ in length");
    check_unrollable(length)?;

    let iteration = |b: &mut Builder, state: &[ValueId], items: Vec<ValueId>| -> Result<_> {
        let mut results = b.inline(body, &state.iter().copied().chain(items).map(Some).collect::<Vec<_>>())?;
        let collected = results.split_off(state.len());
        Ok((results, collected))
    };
    let (mut state, mut iterations) = (state.to_vec(), vec![Vec::new(); length]);
    for (number, collected) in iterations.iter_mut().enumerate() {
        let items = items(b, &ordered, number)?;
        (state, *collected) = with_more_to_come(b, length - number - 1, |b| iteration(b, &state, items))?;
    }
    let collected = match length {
        0 => {
            let blank = |&sequence: &ValueId| b.filled(b.dtype(sequence), &b[sequence].ty.clone().dims()[1..], 0.0);
            let blanks = ordered.iter().map(blank).collect::<Result<_>>()?;
            let sample = iteration(b, &state, blanks).map(|(_, collected)| collected);
            no_iterations(b, sample, declared)?
        }
        _ => stack_each(b, &iterations)?,
    };
    let (axes, backward) = (list("scan_output_axes", declared.len())?, list("scan_output_directions", declared.len())?);
    for ((sequence, along), backward) in collected.into_iter().zip(axes).zip(backward) {
        let sequence = directed(b, sequence, backward)?;
        state.push(b.move_axis(sequence, 0, axis(along, b.rank(sequence))?)?);
    }
    Ok(state)
}

/// Opset 8 scans each member of a batch for its own length. We fill the rest of its results with zeros.
fn scan_batch(b: &mut Builder, args: &Args, state: &[ValueId], sequences: &[ValueId]) -> Result<Vec<ValueId>> {
    let &[batch @ 1..=MAX_UNROLLED, longest, ..] = b.fixed_shape(sequences[0]) else {
        bail!(Unsupported, "{} is not a batch of 1 to {MAX_UNROLLED} sequences", b[sequences[0]].ty);
    };
    let lengths =
        args.optional(0).map_or(Ok(vec![longest; batch]), |given| crate::build::rules::sizes(&b.ints(given)?))?;
    ensure!(lengths.len() == batch, Invalid, "there are {} lengths for {batch} sequences", lengths.len());
    let mut members = Vec::new();
    for (member, length) in lengths.into_iter().enumerate() {
        let (state, sequences) = (items(b, state, member)?, items(b, sequences, member)?);
        let sequences = sequences.into_iter().map(|x| b.slice(x, 0, 0, length, 1)).collect::<Result<Vec<_>>>()?;
        let mut results = scan_one(b, args, &state, &sequences)?;
        for result in &mut results[state.len()..] {
            let rest = [&[longest - length], &b.fixed_shape(*result)[1..]].concat();
            let parts = [*result, b.filled(b.dtype(*result), &rest, 0.0)?];
            *result = b.op("Concat", &parts, attrs! { axis: 0 })?;
        }
        members.push(results);
    }
    stack_each(b, &members)
}

/// Builds one iteration, and refuses now if `left` more like it would be too many nodes.
fn with_more_to_come<T>(b: &mut Builder, left: usize, iteration: impl FnOnce(&mut Builder) -> Result<T>) -> Result<T> {
    let before = b.budget.nodes();
    let results = iteration(b)?;
    let foreseen = b.budget.foresee_nodes((b.budget.nodes() - before).saturating_mul(left));
    foreseen.map_err(|error| error.with_source(Cause::TooLongToUnroll))?;
    Ok(results)
}

fn check_fixed(iterations: Size) -> Result<()> {
    if !iterations.is_symbolic() {
        return Ok(());
    }
    Err(error!(Unsupported, "it has {iterations} iterations, and so cannot be unrolled")
        .with_source(Cause::TooLongToUnroll))
}

fn check_unrollable(iterations: usize) -> Result<()> {
    if iterations <= MAX_UNROLLED {
        return Ok(());
    }
    let error = error!(Unsupported, "it is unrolled, and goes past {MAX_UNROLLED} iterations");
    Err(error.with_source(Cause::TooLongToUnroll))
}

fn check_body(body: &Subgraph, inputs: usize, least_outputs: usize) -> Result<()> {
    ensure!(body.inputs.len() == inputs, Invalid, "its body has {} inputs, not {inputs}", body.inputs.len());
    let outputs = body.outputs.len();
    ensure!(outputs >= least_outputs, Invalid, "its body has {outputs} outputs, and needs {least_outputs}");
    Ok(())
}

pub(super) fn directed(b: &mut Builder, sequence: ValueId, backward: i64) -> Result<ValueId> {
    let length = b.dims(sequence)[0];
    match backward {
        0 => Ok(sequence),
        1 => b.slice(sequence, 0, length - 1, length, -1),
        _ => bail!(Invalid, "a direction is {backward}, not 0 or 1"),
    }
}

/// What each of `sequences` holds at `position` of its first axis.
fn items(b: &mut Builder, sequences: &[ValueId], position: usize) -> Result<Vec<ValueId>> {
    let item = |&sequence: &ValueId| {
        let one = b.slice(sequence, 0, position, 1, 1)?;
        b.reshape(one, &b[one].ty.clone().dims()[1..])
    };
    sequences.iter().map(item).collect()
}

/// Joins each result of all `iterations` along a new first axis.
fn stack_each(b: &mut Builder, iterations: &[Vec<ValueId>]) -> Result<Vec<ValueId>> {
    let stack = |result: usize| {
        let ty = b[iterations[0][result]].ty.clone();
        let mut parts = Vec::new();
        for part in iterations.iter().map(|iteration| iteration[result]) {
            b.check_tensor(part)?;
            ensure!(b[part].ty == ty, Invalid, "a result is {ty} in one iteration and {} in another", b[part].ty);
            parts.push(b.reshape(part, &[&[Size::ONE], ty.dims()].concat())?);
        }
        b.op("Concat", &parts, attrs! { axis: 0 })
    };
    (0..iterations.first().map_or(0, Vec::len)).map(stack).collect()
}

/// The empty results of a body that never runs. Their types are those of a sample iteration, or else as declared.
fn no_iterations(b: &mut Builder, sample: Result<Vec<ValueId>>, declared: &[Declared]) -> Result<Vec<ValueId>> {
    let stated = |output: &Declared| {
        let sizes = output.shape.iter().flatten().map(|dim| if let DeclaredDim::Fixed(size) = dim { *size } else { 0 });
        Some((output.dtype?, sizes.collect()))
    };
    let types: Vec<(DType, Vec<usize>)> = match sample {
        Ok(results) => results.into_iter().map(|result| (b.dtype(result), b.fixed_shape(result).to_vec())).collect(),
        Err(error) => declared.iter().map(stated).collect::<Option<_>>().ok_or(error)?,
    };
    types.into_iter().map(|(dtype, shape)| b.filled(dtype, &[&[0], &shape[..]].concat(), 0.0)).collect()
}
