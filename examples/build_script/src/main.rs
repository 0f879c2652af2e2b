//! Runs the module that build.rs compiled: `cargo run --example squares`, in examples/build_script.

use kernsmith::{Session, Tensor};

fn main() -> kernsmith::Result<()> {
    let session = Session::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/model.ksm")))?;
    let outputs = session.run([("x", Tensor::new([3], &[1.0f32, 2.0, 3.0])?)])?;
    println!("squares = {:?}", outputs["squares"].to_vec::<f32>()?);
    Ok(())
}
