//! The rates that a device reaches on a large copy and on a large matmul, to hold a profile against.

use serde::Serialize;

use crate::{Device, Result};

#[derive(Clone, Copy, Serialize)]
pub(super) struct Ceilings {
    pub tflop_per_s: f64,
    pub gb_per_s: f64,
}

impl Ceilings {
    /// Measuring takes kernels, and so the compiler.
    #[cfg(not(feature = "compiler"))]
    pub fn measure(_: &Device) -> Result<Option<Ceilings>> {
        Ok(None)
    }

    #[cfg(feature = "compiler")]
    pub fn measure(device: &Device) -> Result<Option<Ceilings>> {
        use crate::{Compiler, Model, Options, Tensor};

        // The large tensors are made on the device, and only a corner of each comes back.
        let side = if device.is_software() { 64 } else { 4096 };
        let node = |op: &str, inputs: &[&str], output: &str| serde_json::json!({ "op": op, "name": output, "inputs": inputs, "outputs": [output] });
        let graph = serde_json::json!({
            "inputs": { "column": format!("f16[{side},1]"), "row": format!("f16[{side}]"), "deep": "f16[4,1,1]" },
            "constants": { "zero": [0], "one": [1], "flat": [-1] },
            "nodes": [
                node("Mul", &["column", "row"], "square"),
                node("MatMul", &["square", "square"], "product"),
                node("Mul", &["product", "deep"], "cube"),
                node("Neg", &["cube"], "copy"),
                node("Reshape", &["copy", "flat"], "line"),
                node("Slice", &["line", "zero", "one"], "corner"),
            ],
            "outputs": ["corner"],
        });
        let mut options = Options::new();
        options.no_fusion = true;
        let compiled = Compiler::new(device.target().clone())?.compile(&Model::from_value(&graph, None)?, &options)?;
        let mut runner = device.load(compiled.module())?;
        let mut call = runner.prepare("main")?;
        for (seed, (name, ty)) in (0..).zip(call.signature().inputs()) {
            call.input_mut(name)?.copy_from_slice(Tensor::random(ty.clone(), seed)?.bytes());
        }
        let times = call.profile(if device.is_software() { 3 } else { 100 })?;
        let rate = |node: &str, amount: fn(&crate::module::Dispatch) -> u64| {
            let own = times.iter().filter(|time| *time.dispatch.nodes == [node] && !time.duration.is_zero());
            own.map(|time| amount(&time.dispatch) as f64 / time.duration.as_secs_f64()).reduce(f64::max)
        };
        let rates = rate("product", |dispatch| dispatch.flops).zip(rate("copy", |dispatch| dispatch.bytes));
        Ok(rates.map(|(flops, bytes)| Ceilings { tflop_per_s: flops / 1e12, gb_per_s: bytes / 1e9 }))
    }
}
