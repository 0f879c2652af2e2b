//! Records a ready module into a program's own command buffer, over its own device and buffer:
//! `cargo run --example embed --no-default-features --features runtime`.
//!
//! The module is from `kernsmith gen model.json --target vulkan1.1 --strip`.

pub(crate) mod gpu;

use gpu::{Gpu, Result};
use kernsmith::{
    Module,
    runtime::{Embedded, ash::vk},
};

const X: [f32; 4] = [1.0, -1.0, 0.5, 2.0];
const BYTES: u64 = size_of_val(&X) as u64;

/// Prints the output.
pub fn main() -> Result<()> {
    let module = Module::from_bytes(include_bytes!("model.ksm"))?;
    let gpu = Gpu::new(&module)?;
    // SAFETY: the device has what the embedding asked for, and only this thread uses its queue.
    let mut model = unsafe { gpu.embedding.load(&module, &gpu.device, gpu.family, gpu.queue) }?;

    let range = |offset| vk::DescriptorBufferInfo { buffer: gpu.buffer, offset, range: BYTES };
    let (x, y) = (range(0), range(BYTES));
    // SAFETY: the buffer has both usages, barriers surround the function, and `finish` waits for it.
    unsafe {
        gpu.device.begin_command_buffer(gpu.commands, &Default::default())?;
        // The program's own work makes the input, and it owes a barrier between that and the function.
        gpu.device.cmd_update_buffer(gpu.commands, gpu.buffer, x.offset, X.map(f32::to_ne_bytes).as_flattened());
        let written = (vk::PipelineStageFlags::TRANSFER, vk::AccessFlags::TRANSFER_WRITE);
        gpu.barrier(written, (Embedded::STAGE, Embedded::INPUT_ACCESS));

        model.record(gpu.commands, "main", &[("x", x)], &[("y", y)])?;

        // It owes another before it uses the output.
        let read = (vk::PipelineStageFlags::HOST, vk::AccessFlags::HOST_READ);
        gpu.barrier((Embedded::STAGE, Embedded::OUTPUT_ACCESS), read);
        let output = gpu.finish(y.offset)?;
        model.check("main")?;
        println!("y = {output:?}");
    }
    Ok(())
}
