//! Compiles the model for any Vulkan 1.1 device, and for every length from 1 to 16. It needs no driver.

use std::{env, error::Error, path::Path};

use kernsmith::{Compiler, Model, Options, Target};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=model.json");
    let options = Options::new().dim("len", 1..=16).pushed_sizes();
    let compiled = Compiler::new(Target::minimum())?.compile(&Model::open("model.json")?, &options)?;
    Ok(compiled.module().save(Path::new(&env::var("OUT_DIR")?).join("model.ksm"))?)
}
