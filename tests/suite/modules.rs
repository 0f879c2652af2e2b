//! A stored module of each format version, used through the public API.

use kernsmith::Module;

const VERSION_1: &[u8] = include_bytes!("../fixtures/modules/v1.ksm");

#[test]
fn version_1_opens() {
    let module = Module::from_bytes(VERSION_1).unwrap();
    let functions: Vec<_> = module.functions().map(|function| function.to_string()).collect();
    assert_eq!(functions, ["diamond(x: i32[3]) -> (y: i32[3])", "lookup(x: i32[64]) -> (y: i32[64])"]);
}

#[cfg(feature = "runtime")]
#[test]
fn version_1_runs() {
    use kernsmith::{Device, ErrorKind, Tensor};

    let mut runner = Device::open().unwrap().load(&Module::from_bytes(VERSION_1).unwrap()).unwrap();
    let mut run = |x: &[i32]| runner.run([("x", Tensor::new([x.len()], x)?)])?["y"].to_vec::<i32>();
    // The diamond is 11 * x[i] + 21 * i, and the lookup is [10, 20, 30, 0][x[i]].
    assert_eq!(run(&[1, 10, 100]).unwrap(), [11, 131, 1142]);
    assert_eq!(run(&[4; 64]).unwrap_err().kind(), ErrorKind::Data);
    assert_eq!(run(&[2; 64]).unwrap(), [30; 64]);
}
