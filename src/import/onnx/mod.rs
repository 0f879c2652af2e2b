//! Reads an ONNX file into a [`Model`]. Weights stay where they are, as slices of the file's bytes.

mod narrow;
mod origin;
mod proto;
mod sparse;
mod survey;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use bytes::Bytes;
use prost::Message;

pub(super) use self::survey::check_len;
use self::{narrow::NarrowType, proto::*};
use super::{
    Expansion, ModelFolder, node_place,
    order::{Nesting, sort},
};
use crate::{
    DType, ErrorKind, Result, Tensor,
    model::{Attr, Attrs, Declared, DeclaredDim, LocalFunction, Model, ModelFiles, ModelNode, Subgraph},
    tensor::proto::stated_type,
};

/// `AttributeProto.AttributeType`.
mod kind {
    pub const UNDEFINED: i32 = 0;
    pub const FLOAT: i32 = 1;
    pub const INT: i32 = 2;
    pub const STRING: i32 = 3;
    pub const TENSOR: i32 = 4;
    pub const GRAPH: i32 = 5;
    pub const FLOATS: i32 = 6;
    pub const INTS: i32 = 7;
    pub const STRINGS: i32 = 8;
    pub const TENSORS: i32 = 9;
    pub const GRAPHS: i32 = 10;
    pub const SPARSE_TENSOR: i32 = 11;
    pub const SPARSE_TENSORS: i32 = 12;
    pub const TYPE_PROTO: i32 = 13;
    pub const TYPE_PROTOS: i32 = 14;
}

pub(super) fn read(bytes: Bytes, folder: ModelFolder) -> Result<Model> {
    survey::check(&bytes)?;
    let model = ModelProto::decode(bytes.clone())
        .map_err(|cause| error!(Invalid, "this is not a valid ONNX model").caused_by(cause))?;
    let mut origin = origin::describe(&model);
    let graph = model.graph.ok_or_else(|| error!(Invalid, "the file holds no ONNX graph; is it truncated?"))?;
    ensure!(!model.opset_import.is_empty(), Invalid, "the ONNX model states no opset; is it truncated?");

    let mut reader = OnnxReader { folder, expansion: Expansion::default(), in_function: false };
    let graph = reader.graph(graph, Nesting::Outermost)?;
    reader.in_function = true;
    let mut functions = BTreeMap::new();
    for function in model.functions {
        let op = op_name(&function.domain, &function.name, &function.overload);
        let function = reader.function(function).map_err(|failure| failure.within(format_args!("function {op:?}")))?;
        ensure!(functions.insert(op.clone(), function).is_none(), Invalid, "function {op:?} is defined twice");
    }
    origin.files = ModelFiles { model: bytes, named: reader.folder.named };
    Ok(Model { graph, opsets: opsets(&model.opset_import), functions, origin: origin.into() })
}

fn text(bytes: &Bytes) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn plain_domain(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

/// `domain.Type:overload`, without the parts that are empty.
fn op_name(domain: &str, op: &str, overload: &str) -> String {
    let domain = plain_domain(domain);
    let (dot, colon) = (if domain.is_empty() { "" } else { "." }, if overload.is_empty() { "" } else { ":" });
    format!("{domain}{dot}{op}{colon}{overload}")
}

/// Of two imports of one domain, ONNX takes the higher.
fn opsets(imports: &[OperatorSetIdProto]) -> BTreeMap<String, i64> {
    let mut versions = BTreeMap::new();
    for import in imports {
        let version = versions.entry(plain_domain(&import.domain).to_string()).or_insert(import.version);
        *version = import.version.max(*version);
    }
    versions
}

/// Sets aside what is valid but unsupported. It is refused with everything else, and only if it is needed.
fn or_obstacle<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Err(error.to_string())),
        other => other.map(Ok),
    }
}

fn declared(info: ValueInfoProto) -> Declared {
    let (name, ty) = (info.name, info.ty.unwrap_or_default());
    let others = [
        (ty.sequence_type, "a sequence"),
        (ty.map_type, "a map"),
        (ty.optional_type, "an optional"),
        (ty.sparse_tensor_type, "a sparse tensor"),
        (ty.opaque_type, "opaque"),
    ];
    let other = others.iter().find(|(field, _)| field.is_some());
    let tensor = ty.tensor_type.unwrap_or_default();
    let dtype = (tensor.elem_type != 0).then(|| DType::from_onnx(tensor.elem_type.into())).transpose();
    let obstacle = other.map(|(_, what)| format!("it is {what}, and a module takes and gives only dense tensors"));
    let obstacle = obstacle.or(dtype.as_ref().err().map(ToString::to_string));
    // Some exporters write -1 or "?" for a size that they do not know.
    let dim = |dim: Dimension| match dim.dim_value.map(usize::try_from) {
        Some(Ok(size)) => DeclaredDim::Fixed(size),
        _ if matches!(dim.dim_param.as_str(), "" | "?") => DeclaredDim::Unknown,
        _ => DeclaredDim::Named(dim.dim_param),
    };
    let shape = tensor.shape.map(|shape| shape.dim.into_iter().map(dim).collect());
    Declared { name, dtype: dtype.unwrap_or_default(), shape, obstacle }
}

/// The first files stated no attribute's kind: it is that of the field that is set.
fn attribute_kind(attr: &AttributeProto) -> i32 {
    let fields = [
        (attr.kind != kind::UNDEFINED, attr.kind),
        (attr.f.is_some(), kind::FLOAT),
        (attr.i.is_some(), kind::INT),
        (attr.s.is_some(), kind::STRING),
        (attr.t.is_some(), kind::TENSOR),
        (attr.g.is_some(), kind::GRAPH),
        (!attr.floats.is_empty(), kind::FLOATS),
        (!attr.ints.is_empty(), kind::INTS),
        (!attr.strings.is_empty(), kind::STRINGS),
    ];
    fields.iter().find(|(set, _)| *set).map_or(kind::UNDEFINED, |&(_, kind)| kind)
}

/// Takes out the initializers and the `Constant` nodes that have a narrow type, each as a tensor under its name.
fn take_narrow_constants(graph: &mut GraphProto) -> Vec<(NarrowType, TensorProto)> {
    let is_narrow = |tensor: &TensorProto| NarrowType::of(tensor.data_type).is_some();
    let mut taken = Vec::from_iter(graph.initializer.extract_if(.., |tensor| is_narrow(tensor)));
    graph.node.retain_mut(|node| {
        let is_constant = op_name(&node.domain, &node.op_type, &node.overload) == "Constant";
        let ([attr], [name]) = (&mut node.attribute[..], &node.output[..]) else { return true };
        let Some(tensor) = attr.t.take_if(|tensor| is_constant && is_narrow(tensor)) else { return true };
        taken.push(TensorProto { name: name.clone(), ..*tensor });
        false
    });
    taken.into_iter().filter_map(|tensor| Some((NarrowType::of(tensor.data_type)?, tensor))).collect()
}

struct OnnxReader {
    folder: ModelFolder,
    expansion: Expansion,
    in_function: bool,
}

impl OnnxReader {
    fn graph(&mut self, mut graph: GraphProto, scope: Nesting) -> Result<Subgraph> {
        // Nodes stand for the constants that cannot be read as they are.
        let (mut constants, mut stand_ins) = (Vec::new(), Vec::new());
        for (narrow, tensor) in take_narrow_constants(&mut graph) {
            let place = format!("initializer {:?}", tensor.name);
            let widened = narrow.widen(tensor, |bytes| self.tensor(bytes));
            let (stored, node) = widened.map_err(|failure| failure.within(place))?;
            constants.extend(stored);
            stand_ins.push(node);
        }
        let mut define = |name: String, tensor: Result<Tensor>| {
            match or_obstacle(tensor).map_err(|failure| failure.within(format_args!("initializer {name:?}")))? {
                Ok(tensor) => constants.push((name, tensor)),
                Err(cause) => {
                    let (op, outputs) = ("Constant".to_owned(), vec![name]);
                    stand_ins.push(ModelNode { op, outputs, obstacle: Some(cause), ..ModelNode::default() });
                }
            }
            Ok(())
        };
        for dense in graph.initializer {
            define(dense.name.clone(), self.tensor(dense))?;
        }
        for sparse in graph.sparse_initializer {
            define(sparse.values.as_ref().map(|values| values.name.clone()).unwrap_or_default(), self.sparse(sparse))?;
        }
        let given = constants.iter().map(|(name, _)| name).chain(stand_ins.iter().flat_map(|call| &call.outputs));
        let given: HashSet<&String> = given.collect();
        let inputs = graph.input.into_iter().filter(|input| !given.contains(&input.name)).map(declared).collect();
        let outputs = graph.output.into_iter().map(declared).collect();
        let nodes = stand_ins.into_iter().chain(self.nodes(graph.node)?).collect();
        sort(Subgraph { inputs, constants, nodes, outputs }, scope)
    }

    fn function(&mut self, function: FunctionProto) -> Result<LocalFunction> {
        let untyped =
            |names: Vec<String>| names.into_iter().map(|name| Declared { name, ..Declared::default() }).collect();
        let (inputs, outputs) = (untyped(function.input), untyped(function.output));
        let body = Subgraph { inputs, constants: Vec::new(), nodes: self.nodes(function.node)?, outputs };
        let (defaults, _) = self.attributes(function.attribute_proto)?;
        Ok(LocalFunction { body: sort(body, Nesting::Outermost)?, defaults, opsets: opsets(&function.opset_import) })
    }

    fn nodes(&mut self, nodes: Vec<NodeProto>) -> Result<Vec<ModelNode>> {
        let call = |node: NodeProto| {
            let op = op_name(&node.domain, &node.op_type, &node.overload);
            let attributes = or_obstacle(self.attributes(node.attribute));
            let attributes = attributes.map_err(|why| why.within(node_place(&node.name, &op, &node.output)))?;
            let (obstacle, (attrs, forwarded)) = (attributes.as_ref().err().cloned(), attributes.unwrap_or_default());
            Ok(ModelNode {
                counts: Vec::new(),
                inlined_from: None,
                half: None,
                name: node.name,
                op,
                inputs: node.input,
                outputs: node.output,
                attrs,
                forwarded,
                obstacle,
            })
        };
        nodes.into_iter().map(call).collect()
    }

    /// The attributes that have values, and those that take a caller's.
    fn attributes(&mut self, attributes: Vec<AttributeProto>) -> Result<(Attrs, BTreeMap<String, String>)> {
        let (mut attrs, mut forwarded) = (Attrs::new(), BTreeMap::new());
        for mut attr in attributes {
            let name = std::mem::take(&mut attr.name);
            let repeated = attrs.contains_key(&name) || forwarded.contains_key(&name);
            ensure!(!repeated, Invalid, "attribute {name:?} is given twice");
            if attr.ref_attr_name.is_empty() {
                let value = self.value(attr).map_err(|failure| failure.within(format_args!("attribute {name:?}")))?;
                attrs.insert(name, value);
            } else {
                ensure!(self.in_function, Invalid, "attribute {name:?} refers to a caller's, outside any function");
                forwarded.insert(name, attr.ref_attr_name);
            }
        }
        Ok((attrs, forwarded))
    }

    fn value(&mut self, attr: AttributeProto) -> Result<Attr> {
        Ok(match attribute_kind(&attr) {
            kind::FLOAT => Attr::Float(attr.f.unwrap_or_default().into()),
            kind::INT => Attr::Int(attr.i.unwrap_or_default()),
            kind::STRING => Attr::Text(text(&attr.s.unwrap_or_default())),
            kind::FLOATS => Attr::Floats(attr.floats.into_iter().map(f64::from).collect()),
            kind::INTS => Attr::Ints(attr.ints),
            kind::STRINGS => Attr::Texts(attr.strings.iter().map(text).collect()),
            kind::TENSOR => Attr::Tensor(self.tensor(*attr.t.unwrap_or_default())?),
            kind::SPARSE_TENSOR => Attr::Tensor(self.sparse(*attr.sparse_tensor.unwrap_or_default())?),
            kind::GRAPH => Attr::Graph(Arc::new(self.graph(*attr.g.unwrap_or_default(), Nesting::Nested)?)),
            kind::TENSORS | kind::SPARSE_TENSORS => bail!(Unsupported, "a list of tensors is not supported"),
            kind::GRAPHS => bail!(Unsupported, "a list of graphs is not supported"),
            // Only Optional has one, and what an empty optional might have held changes nothing.
            kind::TYPE_PROTO => Attr::Text("a type".to_owned()),
            kind::TYPE_PROTOS => bail!(Unsupported, "a list of types is not supported"),
            kind::UNDEFINED => bail!(Invalid, "it has no value"),
            unknown => bail!(Unsupported, "its kind, {unknown}, is unknown"),
        })
    }

    fn tensor(&mut self, tensor: TensorProto) -> Result<Tensor> {
        if let Some(location) = tensor.external("location") {
            self.folder.protect(location);
        }
        tensor.into_tensor(|location| self.folder.read(location))
    }

    fn sparse(&mut self, sparse: SparseTensorProto) -> Result<Tensor> {
        let values = *sparse.values.unwrap_or_default();
        let ty = stated_type(values.data_type, &sparse.dims)?;
        self.expansion.add(&ty)?;
        let indices = match sparse.indices {
            Some(indices) => self.tensor(*indices)?,
            None => Tensor::new::<i64>([0], &[])?,
        };
        sparse::to_dense(ty, &self.tensor(values)?, &indices)
    }
}
