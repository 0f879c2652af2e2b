//! Puts nodes around a language model, which make its inputs from a position and a cache, and sample its logits.
//!
//! The model always sees a sequence as long as the cache's capacity, padded on the left as in a batch. So none of its
//! shapes depends on the position.

use std::collections::BTreeMap;

use super::roles::{CacheRole, Role, Roles};
use crate::{
    DType, Model, Tensor,
    model::{Attrs, Callee, Declared, DeclaredDim, ModelNode, Subgraph, attrs},
    module::decoder::{CACHE, LIMITS, LOGITS, POSITION, SEED, TOKENS, next},
};

impl Roles<'_> {
    /// It takes `count` tokens, and gives only the caches. Their last layer's output is then never computed.
    pub fn fill(&self, count: usize, capacity: usize) -> Model {
        self.with_caches(count, capacity).finish(self.model)
    }

    /// It takes one token, and also gives its logits, the token that is drawn from those, and that one's position.
    pub fn step(&self, capacity: usize) -> Model {
        let mut wrapper = self.with_caches(1, capacity);
        wrapper.input(LIMITS, DType::F32, &[3]);
        wrapper.input(SEED, DType::U32, &[2]);
        let wide = wrapper.node("Cast", &[self.logits], attrs! { to: DType::F32 });
        let flat = wrapper.integers(&[-1]);
        wrapper.output(LOGITS, "Reshape", &[&wide, &flat]);
        wrapper.output(&next(TOKENS), "ks.ChooseToken", &[LOGITS, LIMITS, SEED, POSITION]);
        let one = wrapper.number(1);
        wrapper.output(&next(POSITION), "Add", &[POSITION, &one]);
        wrapper.finish(self.model)
    }

    /// It takes a first token, and gives the model's own outputs for the cache.
    pub fn without_past(&self) -> Model {
        let mut wrapper = self.with_tokens(1, 1);
        for mut node in self.model.graph.nodes.iter().cloned() {
            let pasts = node.inputs.iter_mut().filter(|name| self.caches.iter().any(|cache| cache.past == *name));
            pasts.for_each(String::clear);
            wrapper.graph.nodes.push(node);
        }
        wrapper.graph.outputs.extend(self.caches.iter().map(|cache| Declared::named(cache.present)));
        wrapper.finish(self.model)
    }

    fn with_caches(&self, count: usize, capacity: usize) -> Wrapper {
        let mut wrapper = self.with_tokens(count, capacity);
        let name_of = |cache: &CacheRole| format!("{CACHE}{}", cache.past);
        for cache in &self.caches {
            wrapper.input(&name_of(cache), cache.kept_as, &[1, cache.heads, capacity, cache.channels]);
            let attrs = attrs! { count: capacity - count, to: cache.seen_as };
            wrapper.define(cache.past, "ks.LatestRows", &[&name_of(cache), POSITION], attrs);
        }
        for (place, mut node) in self.model.graph.nodes.iter().cloned().enumerate() {
            if self.casts_to_angles.contains(&place) {
                node.inputs[0] = wrapper.without_padding(&node.inputs[0], capacity - count);
            }
            wrapper.graph.nodes.push(node);
        }
        for cache in &self.caches {
            wrapper.output(&next(&name_of(cache)), "ks.UpdatedCache", &[cache.present, &name_of(cache)]);
        }
        wrapper
    }

    /// Makes the model's inputs but for the caches, for `count` new tokens at the end of `total`.
    fn with_tokens(&self, count: usize, total: usize) -> Wrapper {
        let mut wrapper = Wrapper::default();
        wrapper.input(TOKENS, DType::I32, &[count]);
        wrapper.input(POSITION, DType::I32, &[1]);
        let is_own = |input: &&Declared| {
            self.supplied.iter().all(|(supplied, _)| supplied.name != input.name)
                && self.caches.iter().all(|cache| cache.past != input.name)
        };
        wrapper.graph.inputs.extend(self.model.graph.inputs.iter().filter(is_own).cloned());
        for &(input, role) in &self.supplied {
            let list = match role {
                Role::Tokens => TOKENS.to_owned(),
                Role::Positions => wrapper.counted_from_position(0, count),
                Role::Mask => {
                    let (positions, zero) =
                        (wrapper.counted_from_position(count as i32 - total as i32, total), wrapper.number(0));
                    wrapper.node("GreaterOrEqual", &[&positions, &zero], attrs! {})
                }
                Role::One => wrapper.number(1),
            };
            let mut shape = vec![1; input.shape.as_ref().map_or(2, Vec::len)];
            shape.last_mut().into_iter().for_each(|last| *last = -1);
            let shape = wrapper.integers(&shape);
            let shaped = wrapper.node("Reshape", &[&list, &shape], attrs! {});
            wrapper.define(&input.name, "Cast", &[&shaped], attrs! { to: input.dtype.unwrap_or(DType::I64) });
        }
        wrapper
    }
}

#[derive(Default)]
struct Wrapper {
    graph: Subgraph,
    names: usize,
}

impl Wrapper {
    fn input(&mut self, name: &str, dtype: DType, shape: &[usize]) {
        let shape = shape.iter().copied().map(DeclaredDim::Fixed).collect();
        self.graph.inputs.push(Declared { dtype: Some(dtype), shape: Some(shape), ..Declared::named(name) });
    }

    fn output(&mut self, name: &str, op: &str, inputs: &[&str]) {
        self.define(name, op, inputs, attrs! {});
        self.graph.outputs.push(Declared::named(name));
    }

    /// The node has the meaning of the newest opset, whatever the model's.
    fn define(&mut self, name: &str, op: &str, inputs: &[&str], attrs: Attrs) {
        let inputs = inputs.iter().map(|&input| input.to_owned()).collect();
        let inlined_from = Some(Callee { opsets: BTreeMap::new(), is_op_graph: false });
        self.graph.nodes.push(ModelNode { attrs, inlined_from, ..ModelNode::new(op, inputs, name) });
    }

    fn node(&mut self, op: &str, inputs: &[&str], attrs: Attrs) -> String {
        let name = self.new_name();
        self.define(&name, op, inputs, attrs);
        name
    }

    fn number(&mut self, value: i32) -> String {
        self.constant(Tensor::new([], &[value]).expect("a scalar has one element"))
    }

    fn integers(&mut self, values: &[i64]) -> String {
        self.constant(Tensor::new([values.len()], values).expect("a list has its own length"))
    }

    fn constant(&mut self, value: Tensor) -> String {
        let name = self.new_name();
        self.graph.constants.push((name.clone(), value));
        name
    }

    /// `count` positions, from `offset` past that of the first new token.
    fn counted_from_position(&mut self, offset: i32, count: usize) -> String {
        let [start, end, step] = [offset, offset + count as i32, 1].map(|value| self.number(value));
        let offsets = self.node("Range", &[&start, &end, &step], attrs! {});
        self.node("Add", &[POSITION, &offsets], attrs! {})
    }

    /// True positions for those that a model counts from the end of a past of `rows`.
    fn without_padding(&mut self, positions: &str, rows: usize) -> String {
        let (narrow, rows) = (self.node("Cast", &[positions], attrs! { to: DType::I32 }), self.number(rows as i32));
        let offsets = self.node("Sub", &[&narrow, &rows], attrs! {});
        self.node("Add", &[&offsets, POSITION], attrs! {})
    }

    fn new_name(&mut self) -> String {
        self.names += 1;
        format!("decoder.{}", self.names)
    }

    fn finish(mut self, model: &Model) -> Model {
        self.graph.constants.extend_from_slice(&model.graph.constants);
        Model { graph: self.graph, ..model.clone() }
    }
}
