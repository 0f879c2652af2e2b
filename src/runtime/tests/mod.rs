//! Hand-built modules on a real driver, under the validation layer.

mod errors;
mod free;
mod running;
mod submits;

use super::{Device, Runner, ValidationLog};
use crate::Tensor;

/// Runs `test` on a new device, and returns what the layer says up to and including the device's end.
fn messages(test: impl FnOnce(&Device)) -> Vec<String> {
    let log = ValidationLog::default();
    test(&Device::options().validate(&log).open().unwrap());
    log.take()
}

#[track_caller]
fn validated(test: impl FnOnce(&Device)) {
    assert_eq!(messages(test), [""; 0]);
}

fn integers(values: impl IntoIterator<Item = i32>) -> Tensor {
    let values = Vec::from_iter(values);
    Tensor::new([values.len()], &values).unwrap()
}

/// Runs a `diamond` of this length on inputs that depend on `seed`.
#[track_caller]
fn assert_diamond(runner: &mut Runner, len: i32, seed: i32) {
    let outputs = runner.run([("x", integers((0..len).map(|i| seed - i * i)))]).unwrap();
    assert_eq!(outputs["y"].to_vec::<i32>().unwrap(), Vec::from_iter((0..len).map(|i| 11 * (seed - i * i) + 21 * i)));
}
