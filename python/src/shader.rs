//! One kernel's code, from a template or from an op.

use std::path::PathBuf;

use kernsmith::{Attr, Error, ErrorKind, Node, Options, TensorType, spirv, target::Description};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::{
    released,
    session::{Device, Given},
};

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
struct GivenNode {
    name: String,
    inputs: Vec<(String, String)>,
    outputs: Vec<(String, String)>,
    attrs: Vec<(String, GivenAttr)>,
    sizes: Vec<(String, usize)>,
    pushed_sizes: bool,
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
        node = self.sizes.into_iter().fold(node, |node, (name, size)| node.size(&name, size));
        Ok(if self.pushed_sizes { node.pushed_sizes() } else { node })
    }
}

#[derive(FromPyObject)]
enum GivenTarget<'py> {
    Device(PyRef<'py, Device>),
    PresetOrFile(String),
}

#[pyclass(frozen, module = "kernsmith._native")]
pub struct Compiler(kernsmith::Compiler);

#[pymethods]
impl Compiler {
    #[new]
    fn new(py: Python<'_>, target: GivenTarget, ops: Vec<PathBuf>) -> PyResult<Self> {
        let target = match target {
            GivenTarget::Device(device) => Ok(device.0.target().clone()),
            GivenTarget::PresetOrFile(name) => Description::preset_or_file(&name).map(|found| found.target),
        };
        released(py, || {
            ops.iter().try_fold(kernsmith::Compiler::new(target?)?, kernsmith::Compiler::with_ops).map(Self)
        })
    }

    fn compile_shader(&self, py: Python<'_>, node: GivenNode, template: &str, context: &str) -> PyResult<Shader> {
        released(py, || self.0.compile_shader(&node.node()?, template, &parse_context(context)?).map(Shader))
    }

    fn compile_op(&self, py: Python<'_>, node: GivenNode, constants: Vec<(String, Given)>) -> PyResult<Vec<Shader>> {
        released(py, || {
            let (mut node, mut options) = (node, Options::new());
            for (name, given) in constants {
                let value = given.into_tensor()?;
                if node.inputs.iter().all(|(known, _)| *known != name) {
                    node.inputs.push((name.clone(), value.ty().to_string()));
                }
                options = options.constant(name, value);
            }
            Ok(self.0.compile_op(&node.node()?, &options)?.into_iter().map(Shader).collect())
        })
    }
}

#[pyclass(frozen, module = "kernsmith._native")]
pub struct Shader(pub kernsmith::Shader);

/// The SPIR-V, the GLSL, the assembly and the workgroup's size; and in JSON the context, reflection and launch.
type Parts<'a> = (Vec<u8>, &'a str, String, [u32; 3], String);

#[pymethods]
impl Shader {
    fn parts(&self, py: Python<'_>) -> PyResult<Parts<'_>> {
        let Shader(shader) = self;
        let described = json!([shader.context(), shader.reflection(), shader.launch()]).to_string();
        let assembly = released(py, || shader.assembly())?;
        Ok((spirv::to_bytes(shader.spirv()), shader.glsl(), assembly, shader.workgroup_size(), described))
    }

    fn optimised_assembly(&self, py: Python<'_>) -> PyResult<String> {
        released(py, || self.0.optimised_assembly())
    }
}

pub fn parse_context(text: &str) -> kernsmith::Result<Value> {
    serde_json::from_str(text)
        .map_err(|cause| Error::new(ErrorKind::Invalid, "the context is not JSON").caused_by(cause))
}
