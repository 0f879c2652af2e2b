//! One kernel, from a template.

use std::path::PathBuf;

use kernsmith::{Attr, Compiler, Error, ErrorKind, Node, Target, TensorType};
use pyo3::prelude::*;
use serde_json::Value;

use crate::released;

#[derive(FromPyObject)]
enum GivenAttr {
    Int(i64),
    Float(f64),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Texts(Vec<String>),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct GivenNode {
    name: String,
    inputs: Vec<(String, String)>,
    outputs: Vec<(String, String)>,
    attrs: Vec<(String, GivenAttr)>,
    sizes: Vec<(String, usize)>,
}

impl GivenNode {
    fn node(self) -> kernsmith::Result<Node> {
        let mut node = Node::new(self.name);
        for (name, ty) in self.inputs {
            let ty: TensorType = ty.parse()?;
            node = node.input(&name, ty.dtype(), ty.shape());
        }
        for (name, ty) in self.outputs {
            let ty: TensorType = ty.parse()?;
            node = node.output(&name, ty.dtype(), ty.shape());
        }
        for (name, attr) in self.attrs {
            let attr = match attr {
                GivenAttr::Int(value) => Attr::Int(value),
                GivenAttr::Float(value) => Attr::Float(value),
                GivenAttr::Text(value) => Attr::Text(value),
                GivenAttr::Ints(values) => Attr::Ints(values),
                GivenAttr::Floats(values) => Attr::Floats(values),
                GivenAttr::Texts(values) => Attr::Texts(values),
            };
            node = node.attr(&name, attr);
        }
        Ok(self.sizes.into_iter().fold(node, |node, (name, size)| node.size(&name, size)))
    }
}

/// The SPIR-V, the GLSL, the assembly, the workgroup's size and the context as JSON.
type Compiled = (Vec<u8>, String, String, [u32; 3], String);

#[pyfunction]
pub fn compile_shader(
    py: Python<'_>,
    node: GivenNode,
    template: &str,
    context: &str,
    target: &str,
    ops: Vec<PathBuf>,
) -> PyResult<Compiled> {
    released(py, || {
        let context: Value = serde_json::from_str(context)
            .map_err(|cause| Error::new(ErrorKind::Invalid, "the context is not JSON").caused_by(cause))?;
        let compiler = ops.iter().try_fold(Compiler::new(Target::preset(target)?)?, Compiler::with_ops)?;
        let shader = compiler.compile_shader(&node.node()?, template, &context)?;
        let spirv = shader.spirv().iter().flat_map(|word| word.to_le_bytes()).collect();
        let context = Value::Object(shader.context().clone()).to_string();
        Ok((spirv, shader.glsl().to_owned(), shader.assembly()?, shader.workgroup_size(), context))
    })
}
