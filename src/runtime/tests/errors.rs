use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use ash::vk;

use super::*;
use crate::{
    ErrorKind, Result, Target,
    module::{Function, testing::*},
    runtime::lock,
};

#[track_caller]
pub(super) fn assert_error<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, expected: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(expected), "expected {expected:?} in {error:?}");
}

#[test]
fn the_layer_catches_a_missing_barrier() {
    let mut function = diamond("main", 64);
    function.commands.remove(4);
    let module = module([function]);
    let messages = messages(|device| {
        assert_error(device.load(&module), ErrorKind::Invalid, "read after write");
        device.load_unchecked(&module).unwrap().prepare("main").unwrap();
    });
    assert!(messages.iter().any(|message| message.starts_with("SYNC-HAZARD")), "{messages:?}");
}

#[test]
fn wrong_inputs_say_what_was_expected() {
    let (good, wide) = (integers([0; 5]), Tensor::new([5], &[0i64; 5]).unwrap());
    let (matrix, long) = (Tensor::new([1, 5], &[0; 5]).unwrap(), integers([0; 6]));
    let cases: &[(&[(&str, &Tensor)], &str)] = &[
        (&[], r#"input "x" is missing; the inputs are "x": i32[5]"#),
        (&[("X", &good)], r#"there is no input "X"; the inputs are "x": i32[5]"#),
        (&[("x", &good), ("mask", &good)], r#"there is no input "mask""#),
        (&[("x", &good), ("x", &good)], "given twice"),
        (&[("x", &wide)], r#"is i64[5] where i32[5] is expected; convert its elements to i32"#),
        (&[("x", &matrix)], "its rank must be 1, not 2"),
        (&[("x", &long)], "is i32[6] where i32[5] is expected"),
    ];
    validated(|device| {
        let mut runner = device.load(&module([diamond("main", 5)])).unwrap();
        for &(inputs, expected) in cases {
            assert_error(runner.run(inputs), ErrorKind::Invalid, expected);
            assert_error(runner.call("main", inputs), ErrorKind::Invalid, expected);
        }
        assert_error(runner.prepare("mian"), ErrorKind::Invalid, r#"the functions are "main""#);
        assert_error(runner.prepare("main").unwrap().output("x"), ErrorKind::Invalid, r#"the outputs are "y""#);
        assert_diamond(&mut runner, 5, 1);

        let mut functions = [1, 2, 3, 4, 16, 64].map(|len| diamond(&format!("n{len}"), len)).to_vec();
        functions.push(lookup());
        let mut runner = device.load(&module(functions)).unwrap();
        assert_error(runner.run([("x", &good)]), ErrorKind::Invalid, r#"they take "x": i32[1..4|16|64]"#);
        assert_error(runner.run([("x", integers([0; 64]))]), ErrorKind::Invalid, r#"name one of "n64", "lookup""#);
    });
}

#[test]
fn a_fault_is_reported_and_the_next_run_is_clean() {
    validated(|device| {
        let mut runner = device.load(&module([lookup()])).unwrap();
        assert_error(runner.run([("x", integers(0..64))]), ErrorKind::Data, "node \"pick\": an index is out of range");
        let outputs = runner.run([("x", integers((0..64).map(|i| i % 4)))]).unwrap();
        assert_eq!(outputs["y"], integers([10, 20, 30, 0].repeat(16)));
    });
}

#[test]
fn a_lesser_device_lists_what_it_lacks() {
    let mut module = module([diamond("main", 5)]);
    module.programs[0].needs.limits.shared_bytes = 1 << 30;
    validated(|device| assert_error(device.load(&module), ErrorKind::Unsupported, "shared_bytes of 1073741824"));
}

#[test]
fn a_missing_loader_or_device_says_what_to_do() {
    let folder = tempfile::tempdir().unwrap();
    assert_error(Device::options().loader(folder.path().join("absent")).open(), ErrorKind::NoDevice, "libvulkan1");
    assert_error(Device::select("abacus"), ErrorKind::NoDevice, "the devices are 0 ");
}

#[test]
fn an_input_past_the_largest_buffer_is_refused() {
    let function = Function { outputs: Vec::new(), ..Function::unary("main", "f64[1048576,1048576]") };
    validated(|device| {
        assert_error(device.load(&module([function])).unwrap().prepare("main"), ErrorKind::Limit, "device's limit");
    });
}

/// Fails each driver call in turn. The layer reports whatever leaks or is destroyed while in use.
#[test]
fn running_out_of_memory_at_any_call_leaks_nothing_and_can_be_retried() {
    let module = module([diamond("main", 5)]);
    validated(|device| {
        let context = device.context(&Target::minimum().features, false).unwrap();
        for calls in 0.. {
            *lock(&context.planned_failure) = Some((calls, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY));
            let mut runner = None;
            let result = device.load(&module).and_then(|loaded| runner.insert(loaded).run([("x", integers([0; 5]))]));
            if lock(&context.planned_failure).take().is_some() {
                assert!(result.is_ok() && calls > 30);
                break;
            }
            assert_error(result, ErrorKind::Device, "the device is out of memory");
            runner.iter_mut().for_each(|runner| assert_diamond(runner, 5, 1));
        }
    });
}

#[test]
fn a_lost_device_stays_an_error_until_the_module_is_loaded_again() {
    let module = module([diamond("main", 5)]);
    validated(|device| {
        let mut runner = device.load(&module).unwrap();
        let mut call = runner.prepare("main").unwrap();
        *lock(&call.shared.context.planned_failure) = Some((2, vk::Result::ERROR_DEVICE_LOST));
        (0..2).for_each(|_| assert_error(call.submit(), ErrorKind::Device, "the device was lost"));
        assert_diamond(&mut device.load(&module).unwrap(), 5, 1);
    });
}

#[test]
fn an_interrupt_ends_an_upload_or_the_building_of_pipelines_and_both_can_be_tried_again() {
    let is_pressed = Arc::new(AtomicBool::new(true));
    let seen = is_pressed.clone();
    let check = move || if seen.swap(false, Ordering::Relaxed) { Err(error!(Interrupted, "Ctrl-C")) } else { Ok(()) };
    let (device, module) = (Device::options().interrupt(check).open().unwrap(), module([diamond("main", 5)]));
    assert_error(device.load(&module), ErrorKind::Interrupted, "Ctrl-C");
    let mut runner = device.load(&module).unwrap();
    is_pressed.store(true, Ordering::Relaxed);
    assert_error(runner.prepare("main"), ErrorKind::Interrupted, "Ctrl-C");
    assert_diamond(&mut runner, 5, 1);
}
