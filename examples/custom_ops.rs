//! Runs an ONNX model that uses the ops in examples/ops: `cargo run --example custom_ops`.

use kernsmith::{Compiler, Device, Model, Options, npz};

/// Prints the plan and the histogram.
pub fn main() -> kernsmith::Result<()> {
    let device = Device::open()?;
    let compiler = Compiler::new(device.target().clone())?.with_ops("examples/ops")?;
    let compiled = compiler.compile(&Model::open("examples/custom_ops.onnx")?, &Options::new().keep_sources())?;
    println!("{}", compiled.plan());

    let inputs = npz::read("examples/custom_ops.inputs.npz")?;
    let outputs = device.load(compiled.module())?.run(inputs.iter().map(|(name, tensor)| (name.as_str(), tensor)))?;
    println!("counts: {:?}", outputs["counts"].to_vec::<i32>()?);
    Ok(())
}
