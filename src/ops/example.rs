//! An op's example, as a model of one node.

use serde_json::{Value, json};

use super::Op;
use crate::{
    Model, Result, Tensor, TensorType,
    model::{Attrs, DeclaredDim},
};

pub(super) type Table = serde_json::Map<String, Value>;

/// One use of an op.
#[derive(Clone, Debug)]
pub(crate) struct Example {
    pub inputs: Vec<Option<ExampleInput>>,
    pub attrs: Attrs,
    pub outputs: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ExampleInput {
    /// Its values come at run time.
    Given(TensorType),
    Known(Tensor),
}

impl Op {
    pub fn example(&self) -> Result<Option<Example>> {
        self.example_table().map(|table| self.read_example(&table)).transpose()
    }

    pub fn read_example(&self, table: &Table) -> Result<Example> {
        let Model { graph, .. } = self.model_of(table.clone())?;
        let size = |dim: &DeclaredDim| if let DeclaredDim::Fixed(size) = dim { Some(*size) } else { None };
        let operand = |name: &String| {
            let Some(input) = graph.inputs.iter().find(|input| input.name == *name) else {
                let constant = graph.constants.iter().find(|(known, _)| known == name);
                return Ok(constant.map(|(_, tensor)| ExampleInput::Known(tensor.clone())));
            };
            let shape: Option<Vec<usize>> = input.shape.iter().flatten().map(size).collect();
            let (dtype, shape) = input.dtype.zip(shape).ok_or_else(|| self.error("an example's sizes are numbers"))?;
            Ok(Some(ExampleInput::Given(TensorType::new(dtype, shape)?)))
        };
        let node = graph.nodes.first().cloned().unwrap_or_default();
        let inputs = node.inputs.iter().map(operand).collect::<Result<_>>()?;
        Ok(Example { inputs, attrs: node.attrs, outputs: node.outputs.len() })
    }

    pub fn example_model(&self) -> Result<Option<Model>> {
        self.example_table().map(|table| self.model_of(table)).transpose()
    }

    pub fn output_name(&self, position: usize) -> String {
        self.outputs().get(position).map_or_else(|| format!("result{position}"), |output| output.name.to_string())
    }

    fn example_table(&self) -> Option<Table> {
        let required = self.inputs.iter().filter(|input| !input.optional);
        let default = || required.map(|input| (input.name.clone(), json!("f32[3,67]"))).collect();
        self.example.clone().or_else(|| self.is_elementwise().then(default))
    }

    /// In `example`, an input is a type such as `"f32[2,3]"` or a constant as in a JSON graph; a variadic one is a list
    /// of those. Its other keys are attributes, but for `outputs`, the number of results.
    fn model_of(&self, mut example: Table) -> Result<Model> {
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
            example.remove("outputs").and_then(|count| count.as_u64()).unwrap_or(self.results().len().max(1) as u64);
        let outputs: Vec<String> = (0..count.min(64) as usize).map(|k| self.output_name(k)).collect();
        let node = json!({ "op": self.name, "name": self.name, "inputs": names, "outputs": outputs, "attrs": example });
        let graph = json!({ "inputs": inputs, "constants": constants, "nodes": [node], "outputs": outputs });
        Model::from_value(&graph, None).map_err(|error| self.error(format!("the example of {}: {error}", self.name)))
    }
}
