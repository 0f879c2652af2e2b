//! What each input and output of a language model is for. Exporters agree on the names of all but the cache's.

use std::collections::HashSet;

use super::positions::casts_to_angles;
use crate::{
    DType, Model, Options, Precision, Result,
    build::{Bindings, build},
    ir::Graph,
    model::{Declared, DeclaredDim},
    ops::{Ops, Primitive},
    spelling::quoted,
};

/// An input that the decoder supplies.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Tokens,
    /// Ones for the tokens, the past's included, and zeros for padding.
    Mask,
    Positions,
    /// A flag or a count that is always 1.
    One,
}

const INPUT_IDS: &str = "input_ids";
const ATTENTION_MASK: &str = "attention_mask";
const POSITION_IDS: &str = "position_ids";
const ROLES: [(&str, Role); 7] = [
    (INPUT_IDS, Role::Tokens),
    (ATTENTION_MASK, Role::Mask),
    (POSITION_IDS, Role::Positions),
    ("cache_position", Role::Positions),
    ("use_cache_branch", Role::One),
    ("num_logits_to_keep", Role::One),
    ("logits_to_keep", Role::One),
];

pub(super) struct Roles<'a> {
    pub model: &'a Model,
    pub supplied: Vec<(&'a Declared, Role)>,
    pub caches: Vec<CacheRole<'a>>,
    pub logits: &'a str,
    /// If it takes no positions: the nodes that make angles of those that it counts itself.
    pub casts_to_angles: Vec<usize>,
}

pub(super) struct CacheRole<'a> {
    pub past: &'a str,
    pub present: &'a str,
    /// The type in which the model sees it, and that in which it is kept.
    pub seen_as: DType,
    pub kept_as: DType,
    /// Zero until they are known.
    pub heads: usize,
    pub channels: usize,
}

impl<'a> Roles<'a> {
    pub fn of(model: &'a Model, bindings: &Bindings, ops: &Ops, options: &Options) -> Result<Roles<'a>> {
        let (mut supplied, mut pasts) = (Vec::new(), Vec::new());
        let inputs = || quoted(model.graph.inputs.iter().map(|input| input.name.as_str()));
        let has_tokens = model.graph.inputs.iter().any(|input| input.name == INPUT_IDS);
        ensure!(has_tokens, Invalid, "it has no input {INPUT_IDS:?}; its inputs are {}", inputs());
        for input in model.graph.inputs.iter().filter(|input| !bindings.constants.contains_key(&input.name)) {
            match ROLES.iter().find(|(name, _)| *name == input.name) {
                Some(&(_, role)) => supplied.push((input, role)),
                None if is_cache(input) => pasts.push(input),
                None => bail!(Unsupported, "the input {:?} is no cache of four axes, and has no known use", input.name),
            }
        }
        ensure!(!pasts.is_empty(), Invalid, "it takes no past keys and values; export it with its cache");

        let outputs = &model.graph.outputs;
        let logits = outputs.iter().find(|output| output.name == "logits").or(outputs.first());
        let Some(logits) = logits.filter(|logits| !is_cache(logits)) else { bail!(Invalid, "it gives no logits") };
        let may_be_present =
            |output: &&Declared| output.name != logits.name && (output.shape.is_none() || is_cache(output));
        let presents = paired(&pasts, Vec::from_iter(outputs.iter().filter(may_be_present)))?;
        let caches = pasts.iter().zip(presents).map(|(past, present)| CacheRole::new(past, present, options)).collect();

        let mut roles = Roles { model, supplied, caches, logits: &logits.name, casts_to_angles: Vec::new() };
        if !roles.takes(POSITION_IDS) {
            let padded = pasts.iter().map(|past| past.name.as_str()).chain([ATTENTION_MASK]);
            roles.casts_to_angles = casts_to_angles(&model.graph, padded);
        }
        if roles.caches.iter().any(|cache| cache.heads * cache.channels == 0) {
            roles.infer_caches(bindings, ops).map_err(|error| error.within("finding the sizes of its cache"))?;
        }
        Ok(roles)
    }

    /// The sizes that the model does not declare show in what it gives for one token with no past.
    fn infer_caches(&mut self, bindings: &Bindings, ops: &Ops) -> Result<()> {
        let graph = build(&self.without_past(), bindings, ops)?;
        for (cache, &(_, present)) in self.caches.iter_mut().zip(&graph.outputs) {
            let &[1, heads, 1, channels] = graph.fixed_shape(present) else {
                bail!(Invalid, "{:?} is {} for one token", cache.present, graph[present].ty)
            };
            (cache.heads, cache.channels) = (heads, channels);
        }
        Ok(())
    }

    /// A model that reads its past as a plain tensor sees it padded, so it must be told where its tokens are.
    pub fn check_positions(&self, step: &Graph) -> Result<()> {
        if !step.operations.iter().any(|operation| operation.op.computes(Primitive::LatestRows)) {
            return Ok(());
        }
        let has_positions = self.takes(POSITION_IDS) || !self.casts_to_angles.is_empty();
        for (name, is_told) in [(ATTENTION_MASK, self.takes(ATTENTION_MASK)), (POSITION_IDS, has_positions)] {
            ensure!(is_told, Unsupported, "it concatenates its cache, and so must be exported with the input {name:?}");
        }
        Ok(())
    }

    fn takes(&self, name: &str) -> bool {
        self.supplied.iter().any(|(input, _)| input.name == name)
    }
}

impl<'a> CacheRole<'a> {
    fn new(past: &'a Declared, present: &'a Declared, options: &Options) -> CacheRole<'a> {
        let size = |axis: usize| match past.shape.as_ref().map(|shape| &shape[axis]) {
            Some(&DeclaredDim::Fixed(size)) => size,
            _ => 0,
        };
        let seen_as = past.dtype.unwrap_or(DType::F32);
        let kept_as = if seen_as == DType::F32 && options.precision == Precision::F16 { DType::F16 } else { seen_as };
        CacheRole { past: &past.name, present: &present.name, seen_as, kept_as, heads: size(1), channels: size(3) }
    }
}

fn is_cache(port: &Declared) -> bool {
    port.dtype.is_some_and(DType::is_float) && port.shape.as_ref().is_some_and(|shape| shape.len() == 4)
}

/// The output for each of `pasts`: by what follows the first digit of their names, as in `present.3.key`, or else in order.
fn paired<'a>(pasts: &[&Declared], outputs: Vec<&'a Declared>) -> Result<Vec<&'a Declared>> {
    fn layer(port: &Declared) -> &str {
        port.name.trim_start_matches(|letter: char| !letter.is_ascii_digit())
    }
    let namesake = |past: &&Declared| outputs.iter().copied().find(|output| layer(output) == layer(past));
    let are_distinct = HashSet::<&str>::from_iter(pasts.iter().map(|past| layer(past))).len() == pasts.len();
    if let Some(named) = pasts.iter().map(namesake).collect::<Option<Vec<_>>>().filter(|_| are_distinct) {
        return Ok(named);
    }
    ensure!(outputs.len() == pasts.len(), Invalid, "it takes {} caches, and gives {}", pasts.len(), outputs.len());
    Ok(outputs)
}
