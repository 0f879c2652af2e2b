//! Reads a JSON graph into a [`Model`]. docs/json-graphs.md describes the format.

mod syntax;
#[cfg(test)]
mod tests;
mod values;

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Deserializer};

use self::{
    syntax::{Described, JsonEntries, JsonGraph, JsonNode, Literal, PortType},
    values::Values,
};
use super::{
    Expansion, MAX_NODES, ModelFolder, NEWEST_OPSET, node_place,
    order::{Nesting, sort},
};
use crate::{
    Error, Result, Tensor,
    model::{Attr, Declared, Model, ModelFiles, ModelNode, Origin, Subgraph},
    spelling::nearest,
};

const MAX_FILE_BYTES: u64 = 16 << 20;

fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

pub(super) fn is_json(bytes: &[u8]) -> bool {
    matches!(without_byte_order_mark(bytes).trim_ascii_start(), [b'{' | b'[', ..])
}

pub(super) fn check_len(len: u64) -> Result<()> {
    let fits = len <= MAX_FILE_BYTES;
    ensure!(fits, Limit, "a JSON graph may have at most 16 MiB; keep large constants in .npy files");
    Ok(())
}

pub(super) fn read(bytes: Bytes, folder: ModelFolder) -> Result<Model> {
    check_len(bytes.len() as u64)?;
    let graph = serde_json::from_slice(without_byte_order_mark(&bytes)).map_err(|cause| {
        let (line, column, text) = (cause.line(), cause.column(), cause.to_string());
        let text = text.strip_suffix(&format!(" at line {line} column {column}")).unwrap_or(&text);
        explain(text).within(format_args!("line {line}, column {column}"))
    })?;
    JsonReader { folder, ..JsonReader::default() }.model(graph, bytes)
}

pub(super) fn read_value<'de>(value: impl Deserializer<'de>, folder: ModelFolder) -> Result<Model> {
    let graph = JsonGraph::deserialize(value).map_err(|cause| explain(cause.to_string().trim_end()))?;
    JsonReader { folder, in_function: true, ..JsonReader::default() }.model(graph, Bytes::new())
}

/// Adds a suggestion to serde's "unknown field `a`, expected one of `b`, `c`".
fn explain(message: &str) -> Error {
    let unknown = message.strip_prefix("unknown field `").and_then(|rest| rest.rsplit_once("`, expected "));
    let Some((key, expected)) = unknown else { return error!(Invalid, "{message}") };
    let keys: Vec<&str> = expected.lines().take(1).flat_map(|line| line.split('`').skip(1).step_by(2)).collect();
    match nearest(key, keys.iter().copied()) {
        Some(near) => error!(Invalid, "unknown key {key:?}; did you mean {near:?}?"),
        None => error!(Invalid, "unknown key {key:?}; the keys here are {}", keys.join(", ")),
    }
}

fn declared(ports: JsonEntries<PortType>) -> Vec<Declared> {
    let declare = |(name, ty): (String, Option<PortType>)| {
        let (dtype, shape) = ty.map(|PortType(dtype, shape)| (dtype, shape)).unzip();
        Declared { name, dtype, shape, obstacle: None }
    };
    ports.0.into_iter().map(declare).collect()
}

impl JsonGraph {
    /// Counts its random and filled constants, before any of them takes memory.
    fn count_expansion(&self, expansion: &mut Expansion) -> Result<()> {
        let attrs = self.nodes.iter().flat_map(|node| &node.attrs.0);
        for (name, literal) in self.constants.0.iter().chain(attrs) {
            let Some(Literal::Object(object)) = literal else { continue };
            let expands =
                object.random.is_some() || matches!(object.values, Some(Literal::Number(_) | Literal::Bool(_)));
            if let Some(ty) = object.ty.as_ref().filter(|_| expands) {
                expansion.add(ty).map_err(|why| why.within(format_args!("constant {name:?}")))?;
            }
            object.graph.iter().try_for_each(|graph| graph.count_expansion(expansion))?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct JsonReader {
    folder: ModelFolder,
    in_function: bool,
    nodes: usize,
    /// Version 1 of each domain that a node has named.
    opsets: BTreeMap<String, i64>,
}

impl JsonReader {
    fn model(mut self, mut graph: JsonGraph, file: Bytes) -> Result<Model> {
        let opset = graph.opset.take().unwrap_or(NEWEST_OPSET);
        graph.count_expansion(&mut Expansion::default())?;
        let graph = self.graph(graph, Nesting::Outermost)?;
        self.opsets.insert(String::new(), opset);
        let origin = Origin { files: ModelFiles { model: file, named: self.folder.named }, ..Origin::default() };
        Ok(Model { graph, opsets: self.opsets, functions: BTreeMap::new(), origin: origin.into() })
    }

    fn graph(&mut self, graph: JsonGraph, scope: Nesting) -> Result<Subgraph> {
        ensure!(graph.opset.is_none(), Invalid, "only the outermost graph may have an \"opset\"");
        self.nodes += graph.nodes.len();
        ensure!(self.nodes <= MAX_NODES, Limit, "the graph is past the limit of {MAX_NODES} nodes");
        let mut constants = Vec::new();
        for (name, literal) in graph.constants.0 {
            let tensor = literal.ok_or_else(no_value).and_then(|literal| self.tensor(literal));
            constants.push((name.clone(), tensor.map_err(|why| why.within(format_args!("constant {name:?}")))?));
        }
        let nodes = graph.nodes.into_iter().map(|node| self.call(node)).collect::<Result<_>>()?;
        sort(Subgraph { inputs: declared(graph.inputs), constants, nodes, outputs: declared(graph.outputs) }, scope)
    }

    fn call(&mut self, node: JsonNode) -> Result<ModelNode> {
        let op = node.op.strip_prefix("ai.onnx.").filter(|op| !op.contains('.')).unwrap_or(&node.op).to_string();
        if let Some((domain, _)) = op.rsplit_once('.') {
            self.opsets.insert(domain.into(), 1);
        }
        let mut call =
            ModelNode { name: node.name, op, inputs: node.inputs, outputs: node.outputs, ..ModelNode::default() };
        for (name, literal) in node.attrs.0 {
            match literal {
                Some(Literal::Text(text)) if self.in_function && text.starts_with('@') => {
                    call.forwarded.insert(name, text[1..].into());
                }
                _ => {
                    let value = literal.ok_or_else(no_value).and_then(|literal| self.attr(literal));
                    let place = || format!("{}: attribute {name:?}", node_place(&call.name, &call.op, &call.outputs));
                    let value = value.map_err(|failure| failure.within(place()))?;
                    call.attrs.insert(name, value);
                }
            }
        }
        Ok(call)
    }

    fn attr(&mut self, literal: Literal) -> Result<Attr> {
        let text = |item| match item {
            Literal::Text(text) => Ok(text),
            _ => Err(error!(Invalid, "its list mixes strings with other values")),
        };
        match literal {
            Literal::Text(text) => Ok(Attr::Text(text)),
            Literal::List(items) if matches!(items.first(), Some(Literal::Text(_))) => {
                items.into_iter().map(text).collect::<Result<_>>().map(Attr::Texts)
            }
            Literal::Object(object) => match *object {
                Described { graph: Some(graph), ty: None, values: None, random: None, scale: None, file: None } => {
                    Ok(Attr::Graph(Arc::new(self.graph(graph, Nesting::Nested)?)))
                }
                tensor => self.described(tensor).map(Attr::Tensor),
            },
            numbers => Values::new(&numbers)?.attr(),
        }
    }

    fn tensor(&mut self, literal: Literal) -> Result<Tensor> {
        match literal {
            Literal::Object(object) => self.described(*object),
            numbers => Values::new(&numbers)?.untyped(),
        }
    }

    fn described(&mut self, Described { ty, values, random, scale, file, graph }: Described) -> Result<Tensor> {
        ensure!(graph.is_none(), Invalid, "\"graph\" stands alone, and only in an attribute");
        let scalable = random.is_some() && ty.as_ref().is_none_or(|ty| ty.dtype().is_float());
        ensure!(scale.is_none() || scalable, Invalid, "\"scale\" applies only to \"random\" floats");
        match (ty, values, random, file) {
            (None, Some(values), None, None) => Values::new(&values)?.untyped(),
            (Some(ty), Some(values), None, None) => Values::new(&values)?.typed(ty),
            (None, None, Some(_), None) => bail!(Invalid, "\"random\" needs a \"type\", such as \"f32[4,8]\""),
            (Some(ty), None, Some(seed), None) => Tensor::random_scaled(ty, seed, scale.unwrap_or(1.0)),
            (ty, None, None, Some(file)) => {
                let tensor = Tensor::from_file_bytes(self.folder.read(&file)?);
                let tensor = tensor.map_err(|failure| failure.within(format_args!("{file:?}")))?;
                match ty {
                    Some(ty) if ty != *tensor.ty() => bail!(Invalid, "{file:?} holds {}, not {ty}", tensor.ty()),
                    _ => Ok(tensor),
                }
            }
            _ => bail!(Invalid, "give exactly one of \"values\", \"random\" and \"file\""),
        }
    }
}

fn no_value() -> Error {
    error!(Invalid, "it has no value; write {{\"name\": value}}, not a list of names")
}
