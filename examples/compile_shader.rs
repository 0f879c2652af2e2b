//! Compiles one template to SPIR-V, with no graph and no device: `cargo run --example compile_shader`.

use kernsmith::{DType::F32, Node};
use serde_json::json;

const SCALE: &str = include_str!("scale.comp");

/// Prints what the shader binds, and its assembly.
pub fn main() -> kernsmith::Result<()> {
    let node = Node::new("scale").input("x", F32, [4, 33]).output("y", F32, [4, 33]);
    let shader = kernsmith::compile_shader(&node, SCALE, &json!({ "gain": 0.5 }))?;

    println!("{} words of SPIR-V, in workgroups of {:?}", shader.spirv().len(), shader.workgroup_size());
    shader.bindings().iter().for_each(|binding| println!("{binding:?}"));
    shader.push_constants().iter().for_each(|constant| println!("{constant:?}"));
    println!("{}", shader.assembly()?);
    Ok(())
}
