//! A random graph as it grows, with the right value of each of its tensors.

use serde_json::{Map, Value, json};

use super::{
    array::{Array, Near},
    steps::{EXTREME_STEPS, STEPS},
};
use crate::{
    DType::{self, *},
    Tensor,
    tests::Dice,
};

/// Sizes around the widths of words, vectors and tiles.
pub const SIZES: [usize; 14] = [1, 1, 2, 3, 3, 4, 4, 5, 7, 8, 12, 16, 17, 33];
const MAX_LEN: usize = 2400;
/// The largest finite value of any type but f32, which keeps the next step within f16.
pub const MAX_NARROW_VALUE: f64 = 2000.0;
/// A result that is less certain than these allow could not be told from a wrong one.
const MAX_ERROR: f64 = 0.05;
const MAX_RELATIVE_ERROR: f64 = 1e-5;

/// What a graph's values are drawn from, and must allow for.
#[derive(Clone, Copy, Default)]
pub struct Arithmetic {
    /// f32 tensors may be stored as f16.
    pub is_halved: bool,
    /// The target promises to keep infinities.
    pub has_infinities: bool,
    /// The graph is in f32, and mostly of steps whose order matters.
    pub is_extreme: bool,
}

#[derive(Clone)]
pub struct Known {
    pub name: String,
    pub array: Array,
}

#[derive(Clone, Default)]
pub struct GraphDraft {
    arithmetic: Arithmetic,
    /// The tensors that a step may take, oldest first.
    pub pool: Vec<Known>,
    pub inputs: Vec<(String, Tensor)>,
    constants: Map<String, Value>,
    nodes: Vec<Value>,
    /// Each node's result, and whether it is an output.
    results: Vec<(Known, bool)>,
    forced: Vec<String>,
}

impl GraphDraft {
    /// Each seed adds one step, so that dropping seeds shrinks the graph.
    pub fn grow(seeds: &[u64], arithmetic: Arithmetic) -> GraphDraft {
        let mut draft = GraphDraft { arithmetic, ..GraphDraft::default() };
        let steps = if arithmetic.is_extreme { EXTREME_STEPS } else { STEPS };
        for &seed in seeds {
            let dice = &mut Dice(seed);
            let attempt = |_| {
                let mut next = draft.clone();
                let x = next.operand(dice);
                let result = dice.pick(steps)(&mut next, dice, x)?;
                next.forced.extend(dice.one_in(if arithmetic.is_extreme { 2 } else { 8 }).then_some(result.name));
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
            return self.source(dice, if self.arithmetic.is_extreme { F32 } else { dtype }, &shape);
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

    /// A new input or weight, most often of small values that every type holds exactly.
    pub fn source(&mut self, dice: &mut Dice, dtype: DType, shape: &[usize]) -> Known {
        let (first, step) = match dtype {
            U8 => (0.0, 1.0),
            _ if dtype.is_float() => (-1.0, 0.25),
            _ => (-4.0, 1.0),
        };
        let has_wide_range = dtype == F32 && !self.arithmetic.is_halved && dice.one_in(4);
        // A convolution's padding would make a NaN of an infinite filter, in one way of computing it and not in another.
        let has_infinities = dtype.is_float() && self.arithmetic.has_infinities && shape.len() != 4 && dice.one_in(6);
        let array = Array::new(dtype, shape, |_| {
            let sign = dice.pick(&[-1.0, 1.0]);
            Near::exactly(if has_infinities && dice.one_in(8) {
                sign * f64::INFINITY
            } else if has_wide_range {
                sign * dice.below(1 << 24) as f64 * 2f64.powi(dice.below(60) as i32 - 54)
            } else {
                first + step * dice.below(9) as f64
            })
        });
        let known = self.given(array, !self.pool.is_empty() && dice.one_in(2));
        self.pool.push(known.clone());
        known
    }

    pub fn given(&mut self, array: Array, is_constant: bool) -> Known {
        let name = format!("{}{}", if is_constant { "c" } else { "x" }, self.inputs.len() + self.constants.len());
        if is_constant {
            let spell = |value: f64| if value.is_finite() { json!(value) } else { json!(value.to_string()) };
            let values: Vec<Value> = array.tensor().to_f64().into_iter().map(spell).collect();
            self.constants.insert(name.clone(), json!({ "type": array.ty(), "values": values }));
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
        let stored = if self.arithmetic.is_halved && dtype == F32 { F16 } else { dtype };
        let fits = shape.iter().map(|size| size.max(&1)).product::<usize>() <= MAX_LEN;
        let array = fits.then(|| Array::new(dtype, shape, |index| each(index).stored(stored)))?;
        if !array.cells.iter().all(|cell| self.can_check(*cell, stored)) {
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

    /// Whether every right device gives much the same for `cell`, stored as `dtype`.
    fn can_check(&self, cell: Near, dtype: DType) -> bool {
        let size = cell.value.abs();
        if size.is_infinite() {
            return self.arithmetic.has_infinities;
        }
        let limit = if dtype == F32 { f32::MAX.into() } else { MAX_NARROW_VALUE };
        size + cell.error <= limit && cell.error <= MAX_ERROR + MAX_RELATIVE_ERROR * size
    }

    pub fn has_infinities(&self) -> bool {
        self.arithmetic.has_infinities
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
