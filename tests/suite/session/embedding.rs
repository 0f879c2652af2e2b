//! Modules on a device that is not kernsmith's.

#[path = "../../../examples/embed/main.rs"]
mod example;

use example::gpu::Gpu;
use kernsmith::{
    Compiler, Module, Target,
    runtime::{Embedded, ash::vk},
    target::Feature,
};

use super::*;

/// The instance is the example's, so only the environment can give it the layer, which then prints its messages.
const VALIDATION: &[(&str, &str)] = &[
    ("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation"),
    ("VK_LAYER_VALIDATE_SYNC", "1"),
    ("VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "1"),
];
const TO_HOST: (vk::PipelineStageFlags, vk::AccessFlags) = (vk::PipelineStageFlags::HOST, vk::AccessFlags::HOST_READ);

#[test]
fn the_example_runs_with_no_validation_message() {
    match in_own_process(VALIDATION) {
        Some(printed) => {
            assert!(printed.contains("y = [1.0, 0.0, 1.5, 8.0]") && !printed.contains("Validation"), "{printed}")
        }
        None => example::main().unwrap(),
    }
}

/// Reorders `x` by `order`. It needs a feature, and on Vulkan 1.1 an extension too.
fn reorder() -> Module {
    let graph = json!({
        "inputs": { "x": "f32[4]", "order": "i64[4]" },
        "nodes": [{ "op": "Gather", "inputs": ["x", "order"], "outputs": ["y"] }],
        "outputs": ["y"],
    });
    let mut target = Target::minimum();
    target.features.extend([Feature::Int64, Feature::PreserveSpecials32]);
    Compiler::new(target).unwrap().compile(&model(&graph), &Options::new()).unwrap().into_module()
}

/// Reorders 1, 2, 3, 4 twice, in place.
fn reorder_twice(order: [i64; 4], with_barriers: bool) -> Result<[f32; 4]> {
    let module = reorder();
    let gpu = Gpu::new(&module).unwrap();
    assert!(gpu.embedding.features().any(|feature| feature == Feature::Int64));
    assert_eq!(gpu.embedding.extensions(), [c"VK_KHR_shader_float_controls"]);
    let range = |offset, range| vk::DescriptorBufferInfo { buffer: gpu.buffer, offset, range };
    let (inputs, outputs) = ([("order", range(256, 32)), ("x", range(4, 16))], [("y", range(4, 16))]);
    let written = (Embedded::STAGE, Embedded::OUTPUT_ACCESS);
    // SAFETY: as in the example. A missing barrier is reported by the layer, and harms nothing on a software driver.
    unsafe {
        let mut model = gpu.embedding.load(&module, &gpu.device, gpu.family, gpu.queue).unwrap();
        gpu.device.begin_command_buffer(gpu.commands, &Default::default()).unwrap();
        gpu.device.cmd_update_buffer(
            gpu.commands,
            gpu.buffer,
            4,
            [1f32, 2.0, 3.0, 4.0].map(f32::to_ne_bytes).as_flattened(),
        );
        gpu.device.cmd_update_buffer(gpu.commands, gpu.buffer, 256, order.map(i64::to_ne_bytes).as_flattened());
        for _ in 0..2 {
            gpu.barrier(written, (Embedded::STAGE, Embedded::INPUT_ACCESS));
            model.record(gpu.commands, "main", &inputs, &outputs).unwrap();
        }
        if !with_barriers {
            gpu.device.cmd_fill_buffer(gpu.commands, gpu.buffer, 4, 4, 0);
        }
        gpu.barrier(written, TO_HOST);
        let y = gpu.finish(4).unwrap();
        model.check("main").map(|()| y)
    }
}

#[test]
fn an_output_may_overwrite_an_input_and_faults_are_reported() {
    if let Some(printed) = in_own_process(VALIDATION) {
        return assert!(!printed.contains("Validation"), "{printed}");
    }
    assert_eq!(reorder_twice([1, 2, 3, 0], true).unwrap(), [3.0, 4.0, 1.0, 2.0]);
    assert_error(reorder_twice([1, 2, 3, 9], true), ErrorKind::Data, "Gather");
}

#[test]
fn recorded_runs_draw_what_a_runner_does_from_the_same_seed() {
    if let Some(printed) = in_own_process(VALIDATION) {
        return assert!(!printed.contains("Validation"), "{printed}");
    }
    let node = json!({ "op": "RandomUniform", "outputs": ["y"], "attrs": { "shape": [2] } });
    let graph = model(&json!({ "inputs": {}, "nodes": [node], "outputs": ["y"] }));
    let module = Compiler::new(Target::minimum()).unwrap().compile(&graph, &Options::new()).unwrap().into_module();
    let mut runner = kernsmith::Device::open().unwrap().load(&module).unwrap();
    runner.set_seed(7).unwrap();
    let no_inputs: &[(&str, kernsmith::Tensor)] = &[];
    let want = [0, 1].map(|_| runner.run(no_inputs).unwrap()["y"].to_vec::<f32>().unwrap());
    assert_ne!(want[0], want[1]);

    let gpu = Gpu::new(&module).unwrap();
    // SAFETY: as in the example. No run is submitted before the seed is set.
    let got: [f32; 4] = unsafe {
        let mut model = gpu.embedding.load(&module, &gpu.device, gpu.family, gpu.queue).unwrap();
        gpu.device.begin_command_buffer(gpu.commands, &Default::default()).unwrap();
        for offset in [0, 8] {
            let y = vk::DescriptorBufferInfo { buffer: gpu.buffer, offset, range: 8 };
            model.record(gpu.commands, "main", &[], &[("y", y)]).unwrap();
        }
        model.set_seed(7).unwrap();
        gpu.barrier((Embedded::STAGE, Embedded::OUTPUT_ACCESS), TO_HOST);
        gpu.finish(0).unwrap()
    };
    assert_eq!(got[..], want.concat());
}

#[test]
fn the_layer_notices_a_barrier_that_the_caller_owes() {
    match in_own_process(VALIDATION) {
        Some(printed) => assert!(printed.contains("Validation") && printed.contains("SYNC-HAZARD"), "{printed}"),
        None => drop(reorder_twice([0; 4], false)),
    }
}

#[test]
fn what_does_not_fit_is_refused() {
    let module = Module::open("examples/embed/model.ksm").unwrap();
    let gpu = Gpu::new(&module).unwrap();
    let range = |range| vk::DescriptorBufferInfo { buffer: gpu.buffer, offset: 0, range };
    // SAFETY: as in the example, and each call is refused before it records anything.
    unsafe {
        assert_error(gpu.embedding.load(&reorder(), &gpu.device, gpu.family, gpu.queue), ErrorKind::Invalid, "int64");
        assert_error(gpu.embedding.load(&module, &gpu.device, 99, gpu.queue), ErrorKind::Invalid, "queue family 99");
        let mut model = gpu.embedding.load(&module, &gpu.device, gpu.family, gpu.queue).unwrap();
        gpu.device.begin_command_buffer(gpu.commands, &Default::default()).unwrap();
        for (function, inputs, words) in [
            ("mian", vec![("x", range(16))], r#"the functions are "main""#),
            ("main", vec![("z", range(16))], r#"the inputs are "x""#),
            ("main", vec![("x", range(12))], "takes 16 bytes, but its range has 12"),
            ("main", vec![("x", range(16)); 2], "given twice"),
            ("main", vec![], r#"input "x", of type f32[4], has no buffer"#),
        ] {
            assert_error(model.record(gpu.commands, function, &inputs, &[("y", range(16))]), ErrorKind::Invalid, words);
        }
    }
}

#[test]
fn a_recording_stays_valid_when_a_later_one_outgrows_the_scratch() {
    if let Some(printed) = in_own_process(VALIDATION) {
        return assert!(!printed.contains("Validation"), "{printed}");
    }
    let graph = json!({
        "inputs": { "x": "f32[n]", "order": "i32[4]" },
        "nodes": [{ "op": "Gather", "inputs": ["x", "order"], "outputs": ["y"] }],
        "outputs": ["y"],
    });
    let compiler = Compiler::new(Target::minimum()).unwrap();
    let module = compiler.compile(&model(&graph), &Options::new()).unwrap().into_module();
    let gpu = Gpu::new(&module).unwrap();
    let range = |offset, range| vk::DescriptorBufferInfo { buffer: gpu.buffer, offset, range };
    let inputs = [("order", range(16, 16)), ("x", range(32, 400))];
    let written = (Embedded::STAGE, Embedded::OUTPUT_ACCESS);
    // SAFETY: as in the example.
    unsafe {
        let mut model = gpu.embedding.load(&module, &gpu.device, gpu.family, gpu.queue).unwrap();
        assert_eq!(model.signature("n=7").unwrap().to_string(), "n=7(x: f32[7], order: i32[4]) -> (y: f32[4])");
        gpu.device.begin_command_buffer(gpu.commands, &Default::default()).unwrap();
        assert_error(model.record(gpu.commands, "main", &inputs, &[]), ErrorKind::Invalid, r#"like "n=N""#);
        let x = Vec::from_iter((0..100).flat_map(|value| (value as f32).to_ne_bytes()));
        gpu.device.cmd_update_buffer(gpu.commands, gpu.buffer, 32, &x);
        gpu.device.cmd_update_buffer(gpu.commands, gpu.buffer, 16, [5, 3, -1, 1].map(i32::to_ne_bytes).as_flattened());
        // The first has an index out of range. The second overwrites the start of `x` with 5, 3, 6 and 1.
        for (name, y) in [("n=4", 0), ("n=7", 32), ("n=100", 0)] {
            gpu.barrier(written, (Embedded::STAGE, Embedded::INPUT_ACCESS | Embedded::OUTPUT_ACCESS));
            model.record(gpu.commands, name, &inputs, &[("y", range(y, 16))]).unwrap();
        }
        gpu.barrier(written, TO_HOST);
        assert_eq!(gpu.finish(0).unwrap(), [5.0, 1.0, 99.0, 3.0]);
        assert_error(model.check("n=4"), ErrorKind::Data, "Gather");
        model.check("n=7").and(model.check("n=100")).unwrap();
        model.forget_recordings();
        model.check("n=4").unwrap();
    }
}
