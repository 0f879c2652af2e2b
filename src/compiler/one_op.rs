//! The kernels of one op, for a program that launches them itself.

use serde_json::{Map, json};

use super::{Compiler, Options};
use crate::{Model, Node, Result, Shader, spelling::suggestion};

impl Compiler {
    /// The kernels that compute the op after which `node` is named, in the order in which they run. Each has its
    /// [`launch`](Shader::launch).
    ///
    /// Inputs go by the names that the op's entry gives them. Outputs may be left out, if one is all that is wanted.
    /// [`Options::constant`] gives the value of an input that decides a shape.
    ///
    /// ```
    /// use kernsmith::{Compiler, DType::F32, Node, Options, Target};
    ///
    /// let node = Node::new("Softmax").input("x", F32, [4, 33]).attr("axis", -1);
    /// let shaders = Compiler::new(Target::minimum())?.compile_op(&node, &Options::new())?;
    /// assert_eq!(shaders[0].launch().unwrap().buffers[0].operands, ["x"]);
    /// # Ok::<(), kernsmith::Error>(())
    /// ```
    pub fn compile_op(&self, node: &Node, options: &Options) -> Result<Vec<Shader>> {
        if let Some(mistake) = &node.mistake {
            bail!(Invalid, "{mistake}");
        }
        let op = self.ops.find(&node.name)?;
        let (mut types, mut inputs) = (Map::new(), Vec::new());
        for input in &node.inputs {
            let Some(position) = op.position_of(&input.name, op.inputs.len() + node.inputs.len()) else {
                let known = Vec::from_iter(op.inputs.iter().map(ToString::to_string));
                let nearest = suggestion(&input.name, &known);
                bail!(Invalid, "{} has no input `{}`; it has {}{nearest}", op.name, input.name, known.join(", "));
            };
            inputs.resize(inputs.len().max(position + 1), "");
            inputs[position] = &input.name;
            types.insert(input.name.clone(), input.ty.to_string().into());
        }
        let mut outputs = Vec::from_iter(node.outputs.iter().map(|output| output.name.clone()));
        outputs.extend(outputs.is_empty().then(|| op.output_name(0)));

        let call = json!({ "op": op.name, "name": op.name, "inputs": inputs, "outputs": outputs });
        let mut model = Model::from_value(json!({ "inputs": types, "nodes": [call], "outputs": outputs }), None)?;
        model.graph.nodes[0].attrs.clone_from(&node.attrs);
        let mut options = options.clone().keep_sources();
        options.push_sizes |= node.pushes_sizes;
        let compiled = self.compile(&model, &options)?;

        let ports = compiled.module().functions().flat_map(|signature| &signature.0.outputs);
        for (stated, port) in node.outputs.iter().zip(ports) {
            ensure!(*stated.ty.example() == port.ty, Invalid, "`{}` is {}, and not {}", port.name, port.ty, stated.ty);
        }
        Ok(compiled.kernels().map(|(_, shader)| shader.clone()).collect())
    }
}
