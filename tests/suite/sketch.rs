//! Small graphs, written as a line for each node.

use std::fs;

use kernsmith::{Compiled, Compiler, DType, Options, Result, Target, Tensor};
use serde_json::{Map, Value, json};

use crate::harness::{model, run, tensor};

/// Nodes such as `y = Concat a b axis=1`, with semicolons between them. An attribute's value is JSON, and `_`
/// is an input that is left out.
pub fn nodes(text: &str) -> Vec<Value> {
    let mut nodes = Vec::new();
    for line in text.split(';') {
        let words = Vec::from_iter(line.split_whitespace());
        let [output, "=", op, operands @ ..] = &words[..] else { panic!("{line:?} is not a node") };
        let (mut inputs, mut attrs) = (Vec::new(), Map::new());
        for operand in operands {
            match operand.split_once('=') {
                Some((name, value)) => drop(attrs.insert(name.into(), serde_json::from_str(value).unwrap())),
                None => inputs.push(if *operand == "_" { "" } else { operand }),
            }
        }
        nodes.push(json!({ "op": op, "inputs": inputs, "outputs": [output], "attrs": attrs }));
    }
    nodes
}

/// A graph whose result is `y`.
#[derive(Clone, Default)]
pub struct Sketch {
    nodes: Vec<Value>,
    inputs: Vec<(String, Tensor)>,
    constants: Vec<(String, Tensor)>,
}

impl Sketch {
    pub fn new(text: &str) -> Sketch {
        Sketch { nodes: nodes(text), ..Sketch::default() }
    }

    pub fn input(mut self, name: &str, value: Tensor) -> Sketch {
        self.inputs.push((name.into(), value));
        self
    }

    pub fn constant(mut self, name: &str, value: Tensor) -> Sketch {
        self.constants.push((name.into(), value));
        self
    }

    /// Adds a constant f32 with no axes.
    pub fn number(self, name: &str, value: f64) -> Sketch {
        self.constant(name, tensor(DType::F32, &[], [value]))
    }

    pub fn compile(&self, compiler: &Compiler, mut options: Options) -> Compiled {
        let mut types = Map::new();
        for (name, value) in self.inputs.iter().chain(&self.constants) {
            types.insert(name.clone(), value.ty().to_string().into());
        }
        for (name, value) in &self.constants {
            options = options.constant(name, value.clone());
        }
        let graph = json!({ "inputs": types, "nodes": self.nodes, "outputs": ["y"] });
        compiler.compile(&model(&graph), &options.keep_sources()).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn run(&self, compiler: &Compiler, options: Options) -> Result<Vec<f64>> {
        Ok(run(self.compile(compiler, options).module(), &self.inputs)?["y"].to_f64())
    }
}

/// A compiler with an op folder of these files.
pub fn with_ops(target: &Target, files: &[(&str, &str)]) -> Compiler {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    Compiler::new(target.clone()).unwrap().with_ops(folder.path()).unwrap()
}
