//! A random graph as it grows, with the right value of each of its tensors.

use serde_json::{Map, Value, json};

use super::{
    array::{Array, Near},
    steps::STEPS,
};
use crate::{
    DType::{self, *},
    Tensor,
    tests::Dice,
};

/// Sizes around the widths of words, vectors and tiles.
pub const SIZES: [usize; 14] = [1, 1, 2, 3, 3, 4, 4, 5, 7, 8, 12, 16, 17, 33];
const MAX_LEN: usize = 2400;
/// A step is left out if its result could overflow f16, or is too uncertain to tell a wrong one from.
const MAX_VALUE: f64 = 2000.0;
const MAX_ERROR: f64 = 0.05;

#[derive(Clone)]
pub struct Known {
    pub name: String,
    pub array: Array,
}

#[derive(Clone, Default)]
pub struct Draft {
    /// Whether f32 tensors may be stored as f16.
    halved: bool,
    /// The tensors that a step may take, oldest first.
    pub pool: Vec<Known>,
    pub inputs: Vec<(String, Tensor)>,
    constants: Map<String, Value>,
    nodes: Vec<Value>,
    /// Each node's result, and whether it is an output.
    results: Vec<(Known, bool)>,
    forced: Vec<String>,
}

impl Draft {
    /// Each seed adds one step, so that dropping seeds shrinks the graph.
    pub fn grow(seeds: &[u64], halved: bool) -> Draft {
        let mut draft = Draft { halved, ..Draft::default() };
        for &seed in seeds {
            let dice = &mut Dice(seed);
            let attempt = |_| {
                let mut next = draft.clone();
                let x = next.operand(dice);
                let result = dice.pick(STEPS)(&mut next, dice, x)?;
                next.forced.extend(dice.one_in(8).then_some(result.name));
                Some(next)
            };
            draft = (0..20).find_map(attempt).unwrap_or(draft);
        }
        draft
    }

    /// Most often the newest tensor, which makes chains; else any, which makes branches.
    fn operand(&mut self, dice: &mut Dice) -> Known {
        if self.pool.is_empty() || dice.one_in(12) {
            let size = |dice: &mut Dice| if dice.one_in(60) { 0 } else { dice.pick(&SIZES) };
            let mut shape: Vec<usize> = (0..dice.pick(&[0, 1, 2, 2, 2, 3, 3, 4, 4, 6])).map(|_| size(dice)).collect();
            while shape.iter().product::<usize>() > MAX_LEN {
                shape.iter_mut().for_each(|size| *size = size.div_ceil(2));
            }
            let dtype = dice.pick(&[F32, F32, F32, F32, F16, F16, I32, I64, I8, U8]);
            return self.source(dice, dtype, &shape);
        }
        if dice.one_in(3) { dice.pick(&self.pool) } else { self.pool[self.pool.len() - 1].clone() }
    }

    /// A tensor of `dtype` whose shape `suits`: one that the graph has, or else a new one of `shape`.
    pub fn partner(
        &mut self,
        dice: &mut Dice,
        dtype: DType,
        shape: &[usize],
        suits: impl Fn(&[usize]) -> bool,
    ) -> Known {
        let suitable = self.pool.iter().filter(|known| known.array.dtype == dtype && suits(&known.array.shape));
        let suitable: Vec<&Known> = suitable.collect();
        if suitable.is_empty() || dice.one_in(3) {
            self.source(dice, dtype, shape)
        } else {
            dice.pick(&suitable).clone()
        }
    }

    /// A new input or weight, of small values that every type holds exactly.
    pub fn source(&mut self, dice: &mut Dice, dtype: DType, shape: &[usize]) -> Known {
        let (first, step) = match dtype {
            U8 => (0.0, 1.0),
            _ if dtype.is_float() => (-1.0, 0.25),
            _ => (-4.0, 1.0),
        };
        let array = Array::new(dtype, shape, |_| Near::exactly(first + step * dice.below(9) as f64));
        let known = self.given(array, !self.pool.is_empty() && dice.one_in(2));
        self.pool.push(known.clone());
        known
    }

    pub fn given(&mut self, array: Array, is_constant: bool) -> Known {
        let name = format!("{}{}", if is_constant { "c" } else { "x" }, self.inputs.len() + self.constants.len());
        if is_constant {
            self.constants.insert(name.clone(), json!({ "type": array.ty(), "values": array.tensor().to_f64() }));
        } else {
            self.inputs.push((name.clone(), array.tensor()));
        }
        Known { name, array }
    }

    pub fn list(&mut self, values: impl IntoIterator<Item = i64>) -> Known {
        let cells: Vec<Near> = values.into_iter().map(|value| Near::exactly(value as f64)).collect();
        self.given(Array { dtype: I64, shape: vec![cells.len()], cells }, true)
    }

    /// Adds a node whose result is `each` element of `shape`.
    pub fn node(
        &mut self,
        (op, attrs): (&str, Value),
        inputs: &[&Known],
        (dtype, shape): (DType, &[usize]),
        each: impl Fn(&[usize]) -> Near,
    ) -> Option<Known> {
        let stored = if self.halved && dtype == F32 { F16 } else { dtype };
        let fits = shape.iter().map(|size| size.max(&1)).product::<usize>() <= MAX_LEN;
        let array = fits.then(|| Array::new(dtype, shape, |index| each(index).stored(stored)))?;
        if !array.cells.iter().all(|cell| cell.value.abs() <= MAX_VALUE && cell.error <= MAX_ERROR) {
            return None;
        }
        let (name, names) = (format!("t{}", self.nodes.len()), Vec::from_iter(inputs.iter().map(|input| &input.name)));
        self.nodes.push(json!({ "op": op, "inputs": names, "outputs": [name], "attrs": attrs }));
        self.results.iter_mut().for_each(|(known, is_output)| *is_output &= !names.contains(&&known.name));
        let known = Known { name, array };
        self.results.push((known.clone(), true));
        self.pool.extend((dtype != Bool).then(|| known.clone()));
        Some(known)
    }

    /// The results that nothing reads, and a few that something does.
    pub fn outputs(&self) -> impl Iterator<Item = &Known> {
        let wanted = |(known, is_output): &&(Known, bool)| *is_output || self.forced.contains(&known.name);
        self.results.iter().filter(wanted).map(|(known, _)| known)
    }

    pub fn json(&self) -> Value {
        let inputs: Map<_, _> = self.inputs.iter().map(|(name, tensor)| (name.clone(), json!(tensor.ty()))).collect();
        let outputs: Vec<&String> = self.outputs().map(|known| &known.name).collect();
        json!({ "inputs": inputs, "nodes": self.nodes, "outputs": outputs, "constants": self.constants })
    }
}
