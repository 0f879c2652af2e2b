//! The inputs that an op is tried on: its examples, and awkward shapes made from them.

use std::fmt;

use indexmap::IndexSet;

use super::{Settings, values};
use crate::{
    Result, Tensor, TensorType,
    ir::{Attr, Attrs},
    ops::{Example, ExampleInput, Op, Truth},
    spelling::suggestion,
};

/// The most elements of an input whose shape is made up.
const MAX_LEN: usize = 1 << 16;
const PRIMES: [usize; 6] = [131, 37, 7, 5, 3, 2];
/// Multiples of four take the paths that load vectors. The first is one vector past a tile.
const ALIGNED: [usize; 6] = [260, 32, 8, 4, 4, 4];
/// One past a tile of any power of two up to 256, and up to 1024.
const PAST_TILE: [usize; 2] = [257, 1025];

#[derive(Clone, PartialEq)]
pub(super) struct Case {
    pub inputs: Vec<Option<CaseInput>>,
    pub attrs: Attrs,
    pub outputs: usize,
    /// The outputs, where a file states them.
    pub stored: Option<Vec<Tensor>>,
    pub is_made_up: bool,
    /// It is an example without one of its optional inputs.
    pub omits_input: bool,
    /// Its sizes are all primes.
    pub is_ragged: bool,
    pub pushes_sizes: bool,
    /// Its inputs are transposed views, and its float outputs have an epilogue.
    pub is_fused: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct CaseInput {
    pub name: String,
    /// In a fused case, its elements are laid out with the last two axes swapped.
    pub tensor: Tensor,
    pub is_constant: bool,
}

pub(super) fn cases(op: &Op, settings: &Settings) -> Result<Vec<Case>> {
    let is_tuned = |name: &String| op.kernels().iter().any(|kernel| kernel.parameters.contains_key(name.as_str()));
    if let Some(name) = settings.values.keys().find(|name| !op.attrs.contains_key(*name) && !is_tuned(name)) {
        let parameters = op.kernels().iter().flat_map(|kernel| kernel.parameters.keys()).map(AsRef::as_ref);
        let known = op.attrs.keys().map(String::as_str).chain(parameters);
        bail!(Invalid, "`{name}` is neither an attribute nor a tuning parameter{}", suggestion(name, known));
    }
    for (name, value) in settings.values.iter().filter(|(name, _)| is_tuned(name)) {
        let known: IndexSet<i64> =
            op.kernels().iter().filter_map(|k| k.parameters.get(name.as_str())).flatten().copied().collect();
        let is_known = known.iter().any(|&known| *value == Attr::Int(known));
        ensure!(is_known, Invalid, "`{name}` must be one of {:?}, its values in `tune`", Vec::from_iter(known));
    }
    let set = || settings.values.clone().into_iter().filter(|(name, _)| op.attrs.contains_key(name));
    let with = |example: &Example, attrs: &Attrs| -> Result<Example> {
        let attrs = op.complete_attrs(example.attrs.clone().into_iter().chain(attrs.clone()).chain(set()).collect())?;
        Ok(Example { attrs, ..example.clone() })
    };
    values::check_ranges(op)?;
    let mut cases = Vec::new();
    let Some(example) = op.example()? else { return Ok(cases) };
    if !settings.shapes.is_empty() {
        return Ok(vec![Case::new(op, &reshaped(op, with(&example, &Attrs::new())?, &settings.shapes)?, None)?]);
    }
    let graphs = op.references.iter().filter(|reference| reference.graph().is_some());
    for attrs in [&Attrs::new()].into_iter().chain(graphs.map(|reference| &reference.attrs)) {
        let example = with(&example, attrs)?;
        let case = Case::new(op, &example, None)?;
        if cases.contains(&case) {
            continue;
        }
        cases.push(case.clone());
        let has_kernels = !op.outputs().is_empty();
        cases.extend(has_kernels.then_some(Case { pushes_sizes: true, ..case }));
        // The edges of other ops' kernels are for those ops' checks.
        cases.extend(made_up(op, &example)?.into_iter().filter(|case| has_kernels || case.is_ragged));
    }
    for further in &op.check.examples {
        cases.push(Case::new(op, &with(&op.read_example(further)?, &Attrs::new())?, None)?);
    }
    cases.extend(without_optional_inputs(op, &cases));
    for reference in op.references.iter().filter(|_| set().next().is_none()) {
        if let Truth::Arrays(file) = &reference.truth {
            let case = stored(op, &with(&example, &reference.attrs)?, file.get_ref());
            cases.push(case.map_err(|error| op.origin.file.error(op.origin.file.line_at(file.span().start), error))?);
        }
    }
    Ok(cases)
}

/// For each optional input, the first example that has it, without it.
fn without_optional_inputs(op: &Op, cases: &[Case]) -> Vec<Case> {
    let mut shorter = Vec::new();
    for (position, _) in op.inputs.iter().enumerate().filter(|(_, input)| input.optional) {
        if let Some(case) = cases.iter().find(|case| case.has_input(position)) {
            let mut case = Case { is_made_up: true, omits_input: true, pushes_sizes: true, ..case.clone() };
            case.inputs[position] = None;
            if op.inputs[position].variadic {
                case.inputs.truncate(position);
            }
            shorter.push(case);
        }
    }
    shorter
}

/// Sizes that are equal in the example change together, and a size of 1, or of a constant input, stays.
fn made_up(op: &Op, example: &Example) -> Result<Vec<Case>> {
    let mut sizes: Vec<usize> = example.types().flat_map(|ty| ty.shape().to_vec()).collect();
    sizes.retain(|size| *size > 1 && op.check.vary.as_ref().is_none_or(|varied| varied.contains(size)));
    let known = example
        .inputs
        .iter()
        .filter_map(|input| if let Some(ExampleInput::Known(tensor)) = input { Some(tensor) } else { None });
    known.for_each(|tensor| sizes.retain(|size| op.check.vary.is_some() || !tensor.shape().contains(size)));
    sizes.sort_unstable_by(|a, b| b.cmp(a));
    sizes.dedup();
    let all = |new: &[usize]| sizes.iter().copied().zip(new.iter().copied()).collect::<Vec<_>>();
    let mut changes = vec![(all(&PRIMES), true), (all(&PRIMES), false), (all(&ALIGNED), false), (all(&[1; 16]), false)];
    for (rank, &size) in sizes.iter().enumerate() {
        let values = [0, 1, PAST_TILE[0], PAST_TILE[1]].into_iter().take(if rank == 0 { 4 } else { 3 });
        changes.extend(values.map(|new| (vec![(size, new)], false)));
    }
    let mut cases = Vec::new();
    for (change, is_fused) in changes {
        let changed = example.resized(&change).filter(|changed| changed.types().all(|ty| ty.len() <= MAX_LEN));
        // Integers may be indices, which must stay in range.
        let limit = op.fault().as_ref().and(change.iter().map(|&(_, new)| new.max(1)).min());
        let is_ragged = !is_fused && change == all(&PRIMES);
        let Some(changed) = changed.filter(|_| is_fused || !change.is_empty()) else { continue };
        let case =
            Case { is_made_up: true, is_ragged, pushes_sizes: true, is_fused, ..Case::new(op, &changed, limit)? };
        if !cases.contains(&case) {
            cases.push(case);
        }
    }
    Ok(cases)
}

/// The example with these shapes, and with its other sizes following those that they were equal to.
fn reshaped(op: &Op, example: Example, shapes: &[(String, Vec<usize>)]) -> Result<Example> {
    let names: Vec<String> = (0..example.inputs.len()).map(|position| op.operand_name(position)).collect();
    let (mut change, mut given) = (Vec::new(), Vec::new());
    for (name, shape) in shapes {
        let position = names.iter().position(|known| known == name);
        let Some((position, Some(ExampleInput::Given(ty)))) = position.map(|at| (at, &example.inputs[at])) else {
            bail!(Invalid, "the example has no input `{name}` to give a shape{}", suggestion(name, &names));
        };
        let pairs = ty.shape().iter().rev().copied().zip(shape.iter().rev().copied());
        change.extend(pairs.filter(|(old, _)| *old != 1));
        given.push((position, TensorType::new(ty.dtype(), shape.clone())?));
    }
    let mut example = example.resized(&change).ok_or_else(|| error!(Limit, "the shapes are too large"))?;
    given.into_iter().for_each(|(position, ty)| example.inputs[position] = Some(ExampleInput::Given(ty)));
    ensure!(example.types().all(|ty| ty.len() < 1 << 31), Limit, "an input is past the limit of 2^31 elements");
    Ok(example)
}

fn stored(op: &Op, example: &Example, file: &str) -> Result<Case> {
    let arrays = op.origin.read_arrays(file)?;
    let array = |name: &str| {
        let found = arrays.iter().find(|(known, _)| known == name).map(|(_, tensor)| tensor.clone());
        found.ok_or_else(|| error!(Template, "{file} holds no array named {name:?}"))
    };
    let mut case = Case::new(op, example, None)?;
    case.inputs.resize(case.inputs.len().max(op.inputs.len()), None);
    for (position, input) in case.inputs.iter_mut().enumerate() {
        let name = op.operand_name(position);
        let is_constant = input.as_ref().map_or(op.needs_value_of(position), |input| input.is_constant);
        match array(&name) {
            Ok(tensor) => *input = Some(CaseInput { name, tensor, is_constant }),
            Err(_) if is_constant => {}
            Err(_) if op.input_at(position).is_some_and(|declared| declared.optional) => *input = None,
            Err(error) => return Err(error),
        }
    }
    case.stored = Some((0..case.outputs).map(|k| array(&op.output_name(k))).collect::<Result<_>>()?);
    Ok(case)
}

impl Example {
    fn types(&self) -> impl Iterator<Item = &TensorType> {
        self.inputs.iter().filter_map(|input| if let Some(ExampleInput::Given(ty)) = input { Some(ty) } else { None })
    }

    fn resized(&self, change: &[(usize, usize)]) -> Option<Example> {
        let mut example = self.clone();
        for input in example.inputs.iter_mut().flatten() {
            if let ExampleInput::Given(ty) = input {
                let size = |size: &usize| change.iter().find(|(old, _)| old == size).map_or(*size, |&(_, new)| new);
                *ty = TensorType::new(ty.dtype(), ty.shape().iter().map(size).collect::<Vec<_>>()).ok()?;
            }
        }
        Some(example)
    }
}

impl Case {
    pub fn has_input(&self, position: usize) -> bool {
        self.inputs.get(position).is_some_and(Option::is_some)
    }

    /// Whether it is larger than any that is made up, and has no stored results.
    pub fn is_large(&self) -> bool {
        self.stored.is_none() && self.inputs.iter().flatten().any(|input| input.tensor.ty().len() > MAX_LEN)
    }

    /// The example on random values, with integers below `limit`.
    fn new(op: &Op, example: &Example, limit: Option<usize>) -> Result<Case> {
        let mut inputs = Vec::new();
        for (position, operand) in example.inputs.iter().enumerate() {
            let name = op.operand_name(position);
            inputs.push(match operand {
                Some(ExampleInput::Given(ty)) => {
                    Some(CaseInput { name, tensor: values::random(op, position, ty, limit)?, is_constant: false })
                }
                Some(ExampleInput::Known(tensor)) => {
                    Some(CaseInput { name, tensor: tensor.clone(), is_constant: true })
                }
                None => None,
            });
        }
        Ok(Case {
            inputs,
            attrs: example.attrs.clone(),
            outputs: example.outputs,
            stored: None,
            is_made_up: false,
            omits_input: false,
            is_ragged: false,
            pushes_sizes: false,
            is_fused: false,
        })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs = self.inputs.iter().flatten().map(|input| format!("{}={}", input.name, input.tensor.ty()));
        let attrs = self.attrs.iter().map(|(name, attr)| format!("{name}={}", attr.to_value()));
        let manners = [
            (self.stored.is_some(), "(stored arrays)"),
            (self.is_fused, "(inputs transposed, 1 - output fused)"),
            (self.pushes_sizes, "(sizes pushed)"),
        ];
        let manners = manners.into_iter().filter(|(holds, _)| *holds).map(|(_, words)| words.to_owned());
        f.write_str(&inputs.chain(attrs).chain(manners).collect::<Vec<_>>().join(" "))
    }
}
