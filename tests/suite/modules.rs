//! A stored module of each format version, used through the public API.

use kernsmith::Module;

const VERSIONS: [&[u8]; 2] =
    [include_bytes!("../fixtures/modules/v1.ksm"), include_bytes!("../fixtures/modules/v2.ksm")];

#[test]
fn each_version_opens() {
    for file in VERSIONS {
        let module = Module::from_bytes(file).unwrap();
        let functions: Vec<_> = module.functions().map(|function| function.to_string()).collect();
        assert_eq!(functions, ["diamond(x: i32[3]) -> (y: i32[3])", "lookup(x: i32[64]) -> (y: i32[64])"]);
    }
}

#[cfg(feature = "runtime")]
#[test]
fn each_version_runs() {
    use kernsmith::{Device, ErrorKind, Tensor};

    for file in VERSIONS {
        let mut runner = Device::open().unwrap().load(&Module::from_bytes(file).unwrap()).unwrap();
        let mut run = |x: &[i32]| runner.run([("x", Tensor::new([x.len()], x)?)])?["y"].to_vec::<i32>();
        // The diamond is 11 * x[i] + 21 * i, and the lookup is [10, 20, 30, 0][x[i]].
        assert_eq!(run(&[1, 10, 100]).unwrap(), [11, 131, 1142]);
        let fault = run(&[4; 64]).unwrap_err();
        assert_eq!((fault.kind(), fault.message()), (ErrorKind::Data, "node \"pick\": an index is out of range"));
        assert_eq!(run(&[2; 64]).unwrap(), [30; 64]);
    }
}

#[cfg(feature = "runtime")]
#[test]
fn the_free_function_of_version_2_runs() {
    use kernsmith::{Device, Tensor};

    let mut runner = Device::open().unwrap().load(&Module::from_bytes(VERSIONS[1]).unwrap()).unwrap();
    let inputs = [("x", Tensor::new([2], &[1, 2]).unwrap()), ("z", Tensor::new([3], &[3, 4, 5]).unwrap())];
    // It is x[i] + 10 * z[i] + 2 * i.
    assert_eq!(runner.run(inputs).unwrap()["y"].to_vec::<i32>().unwrap(), [31, 44]);
}
