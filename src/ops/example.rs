//! An op's example, as a model of one node.

use serde_json::{Value, json};

use super::Op;
use crate::{
    Model, Result, Tensor, TensorType,
    graph::{Attrs, model::Dim},
};

/// One use of an op.
#[derive(Clone, Debug)]
pub(crate) struct Example {
    pub inputs: Vec<Option<Operand>>,
    pub attrs: Attrs,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operand {
    /// Its values come at run time.
    Given(TensorType),
    Known(Tensor),
}

impl Op {
    pub fn example(&self) -> Result<Option<Example>> {
        let Some(Model { graph, .. }) = self.example_model()? else { return Ok(None) };
        let size = |dim: &Dim| if let Dim::Fixed(size) = dim { Some(*size) } else { None };
        let operand = |name: &String| {
            let Some(input) = graph.inputs.iter().find(|input| input.name == *name) else {
                let constant = graph.constants.iter().find(|(known, _)| known == name);
                return Ok(constant.map(|(_, tensor)| Operand::Known(tensor.clone())));
            };
            let shape: Option<Vec<usize>> = input.shape.iter().flatten().map(size).collect();
            let (dtype, shape) = input.dtype.zip(shape).ok_or_else(|| self.error("an example's sizes are numbers"))?;
            Ok(Some(Operand::Given(TensorType::new(dtype, shape)?)))
        };
        let Some(node) = graph.nodes.first() else { return Ok(None) };
        Ok(Some(Example { inputs: node.inputs.iter().map(operand).collect::<Result<_>>()?, attrs: node.attrs.clone() }))
    }

    /// In `example`, an input is a type such as `"f32[2,3]"` or a constant as in a JSON graph; a variadic one is a list
    /// of those. Its other keys are attributes, but for `outputs`, the number of results.
    pub fn example_model(&self) -> Result<Option<Model>> {
        let default = || {
            self.inputs
                .iter()
                .filter(|input| !input.optional)
                .map(|input| (input.name.clone(), json!("f32[3,67]")))
                .collect()
        };
        let Some(mut example) = self.example.clone().or_else(|| self.expr.as_ref().map(|_| default())) else {
            return Ok(None);
        };
        let (mut inputs, mut constants, mut names) = (serde_json::Map::new(), serde_json::Map::new(), Vec::new());
        for input in &self.inputs {
            let operands = match example.remove(&input.name) {
                Some(Value::Array(items)) if input.variadic => items,
                Some(one) => vec![one],
                None => vec![Value::Null],
            };
            for operand in operands {
                let name = if operand.is_null() { String::new() } else { self.operand_name(names.len()) };
                if !operand.is_null() {
                    if operand.is_string() { &mut inputs } else { &mut constants }.insert(name.clone(), operand);
                }
                names.push(name);
            }
        }
        let count =
            example.remove("outputs").and_then(|count| count.as_u64()).unwrap_or(self.outputs.len().max(1) as u64);
        let output =
            |k: usize| self.outputs.get_index(k).map_or_else(|| format!("result{k}"), |(name, _)| name.clone());
        let outputs: Vec<String> = (0..count.min(64) as usize).map(output).collect();
        let node = json!({ "op": self.name, "name": self.name, "inputs": names, "outputs": outputs, "attrs": example });
        let graph = json!({ "inputs": inputs, "constants": constants, "nodes": [node], "outputs": outputs });
        Model::from_value(&graph, None)
            .map(Some)
            .map_err(|error| self.error(format!("the example of {}: {error}", self.name)))
    }
}
