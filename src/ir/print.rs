//! A graph as text. The form is specified in the [parent module](super).

use std::fmt::{self, Write};

use foldhash::HashMap;

use super::{Access, Attr, Def, Graph, Label, Operation, Selection, ValueId};
use crate::{DType, Tensor, size::Size, tensor::Scalar};

/// A constant of at most this many elements lists them.
const MAX_LISTED: usize = 16;

impl fmt::Display for Graph {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = GraphPrinter { graph: self, out, names: HashMap::default(), namesakes: HashMap::default() };
        for &input in &self.inputs {
            printer.define(input)?;
        }
        for operation in &self.operations {
            printer.operation(operation)?;
        }
        for (name, id) in &self.outputs {
            let value = printer.define(*id)?;
            writeln!(printer.out, "output {name:?} = {value}")?;
        }
        Ok(())
    }
}

struct GraphPrinter<'a> {
    graph: &'a Graph,
    out: &'a mut dyn Write,
    /// Those of the values that are defined so far.
    names: HashMap<ValueId, String>,
    /// How many of them have each of the model's names.
    namesakes: HashMap<&'a str, usize>,
}

impl<'a> GraphPrinter<'a> {
    fn operation(&mut self, operation: &Operation) -> fmt::Result {
        let (graph, Operation { label, op, attrs, .. }) = (self.graph, operation);
        let mut inputs = Vec::new();
        for input in &operation.inputs {
            inputs.push(input.map_or(Ok("_".to_owned()), |id| self.define(id))?);
        }
        let kernel = operation.selection.as_ref().map(|selection| self.selection(selection)).transpose()?;
        let mut outputs = Vec::new();
        for &id in &operation.outputs {
            outputs.push(match graph.is_assembled(id) {
                true => self.define(id)?,
                false => format!("{}: {}", self.name(id, &graph[id].name), graph[id].ty),
            });
        }

        write!(self.out, "{} = {}({})", outputs.join(", "), word(&op.name), inputs.join(", "))?;
        for (name, value) in attrs {
            if op.attrs.get(name).and_then(|declared| declared.default.as_ref()) != Some(value) {
                write!(self.out, " {name}={}", attribute(value))?;
            }
        }
        if label.op != op.name || operation.outputs.first().is_none_or(|&first| graph[first].name != label.name) {
            write!(self.out, " from {}", node(label))?;
        }
        if graph.nodes_of(label) != std::slice::from_ref(label) {
            write!(self.out, " merging {}", list(graph.nodes_of(label).iter().map(node)))?;
        }
        if graph.narrowed.contains(label) {
            self.out.write_str(" narrowed")?;
        }
        writeln!(self.out, "{}", kernel.unwrap_or_default())
    }

    fn selection(&mut self, Selection { choice, scratch }: &Selection) -> Result<String, fmt::Error> {
        let scratch = scratch.iter().map(|&id| self.define(id)).collect::<Result<Vec<_>, _>>()?;
        let scratch = if scratch.is_empty() { String::new() } else { format!(" scratch {}", list(scratch)) };
        Ok(format!(" kernel {choice}{scratch}"))
    }

    /// The name of `id`, after the line that defines it if there was none.
    fn define(&mut self, id: ValueId) -> Result<String, fmt::Error> {
        if let Some(name) = self.names.get(&id) {
            return Ok(name.clone());
        }
        let graph = self.graph;
        let definition = match &graph[id].def {
            Def::Input => "input".to_owned(),
            Def::Constant(tensor) => format!("constant {}", elements(tensor)),
            Def::View(access) => format!("view {}{}", self.define(access.base)?, layout(access, graph.dims(id))),
            Def::Assembled => "assembled".to_owned(),
            Def::Scratch => "scratch".to_owned(),
            // A graph that breaks its invariants is printed too, to show how.
            Def::Result(_) | Def::Removed => "undefined".to_owned(),
        };
        let name = self.name(id, &graph[graph.base(id)].name);
        writeln!(self.out, "{name}: {} = {definition}", graph[id].ty)?;
        Ok(name)
    }

    fn name(&mut self, id: ValueId, stem: &'a str) -> String {
        let earlier = self.namesakes.entry(stem).or_default();
        let name = if *earlier == 0 { format!("%{}", quoted(stem)) } else { format!("%{}.{earlier}", quoted(stem)) };
        *earlier += 1;
        self.names.insert(id, name.clone());
        name
    }
}

fn layout(Access { view, .. }: &Access, shape: &[Size]) -> String {
    let steps = match view.strides(shape) {
        Some(strides) => format!(" strides {}", list(strides)),
        None => {
            let (sizes, strides): (Vec<_>, Vec<_>) = view.axes().iter().map(|axis| (axis.size, axis.stride)).unzip();
            format!(" sizes {} strides {}", list(sizes), list(strides))
        }
    };
    if view.offset().is(0) { steps } else { format!("{steps} offset {}", view.offset()) }
}

fn elements(tensor: &Tensor) -> String {
    if tensor.ty().len() > MAX_LISTED {
        return format!("hash {}", &blake3::hash(tensor.bytes()).to_hex()[..8]);
    }
    list(tensor.scalars().map(|element| match element {
        Scalar::Int(value) => value.to_string(),
        Scalar::Float(value) if tensor.dtype() == DType::F64 => format!("{value:?}"),
        Scalar::Float(value) => float(value),
    }))
}

fn attribute(attr: &Attr) -> String {
    match attr {
        Attr::Float(value) => float(*value),
        Attr::Floats(values) => list(values.iter().copied().map(float)),
        Attr::Tensor(tensor) => format!("{} {}", tensor.ty(), elements(tensor)),
        _ => format!("{:#}", attr.to_value()),
    }
}

/// With no more digits than it has: ONNX's float attributes are f32.
fn float(value: f64) -> String {
    if f64::from(value as f32) == value { format!("{:?}", value as f32) } else { format!("{value:?}") }
}

fn node(Label { name, op }: &Label) -> String {
    format!("{name:?} {}", word(op))
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    format!("[{}]", Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", "))
}

/// An op's name, whose dots need no quotes.
fn word(name: &str) -> String {
    if name.split('.').all(is_plain) { name.to_owned() } else { format!("{name:?}") }
}

fn quoted(name: &str) -> String {
    if is_plain(name) { name.to_owned() } else { format!("{name:?}") }
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
