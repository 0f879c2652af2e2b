//! Several targets and several functions in one module.

use kernsmith::{DType::F32, Module, Target, npz};
use serde_json::json;

use super::{Folder, node, stdout};
use crate::{
    assert_fails,
    harness::{DEVICE, assert_close, random, tensor},
};

const WEIGHT_BYTES: usize = 4 * 256 * 256;

/// Writes `m.json`, which scales the rows of `x` by a large weight's.
fn with_model() -> Folder {
    let folder = Folder::new();
    let model = json!({
        "inputs": { "x": "f32[batch,seq,1,1]" },
        "constants": { "w": { "type": "f32[256,256]", "values": 2 } },
        "nodes": [node("Mul", &["x", "w"], "y")],
        "outputs": ["y"],
    });
    folder.write("m.json", model.to_string());
    folder
}

#[test]
fn each_combination_of_dimensions_is_a_function_over_shared_weights() {
    let folder = with_model();
    folder.run("gen m.json --dim batch=1,2 --dim seq=3,1 --target vulkan1.1 --target device").success();
    assert!((WEIGHT_BYTES..2 * WEIGHT_BYTES).contains(&folder.read("m.ksm").len()));
    let module = Module::open(folder.path("m.ksm")).unwrap();
    let names: Vec<&str> = module.functions().map(|function| function.name()).collect();
    assert_eq!(names, ["batch=1,seq=1", "batch=1,seq=3", "batch=2,seq=1", "batch=2,seq=3"]);

    let run = |shape: &[usize], flags: &str| {
        npz::write(folder.path("x.npz"), [("x", &random(F32, shape, 1))]).unwrap();
        folder.run(&format!("run m.ksm -i x.npz -o y.npz{flags}"))
    };
    for (batch, seq, flags) in [(2, 1, ""), (1, 3, ""), (2, 3, " --function batch=2,seq=3")] {
        run(&[batch, seq, 1, 1], flags).success();
        let want = random(F32, &[batch, seq], 1).to_f64().into_iter().flat_map(|x| vec![2.0 * x; 256 * 256]);
        assert_close(&npz::read(folder.path("y.npz")).unwrap()[0].1, &tensor(F32, &[batch, seq, 256, 256], want));
    }
    assert_fails(run(&[2, 2, 1, 1], ""), "they take \"x\": f32[1..2,1|3,1,1]");
}

#[test]
fn the_best_program_that_fits_is_chosen() {
    let folder = Folder::new();
    let mut beyond = Target::preset("nvidia").unwrap();
    (beyond.subgroup.size, beyond.subgroup.min_size, beyond.subgroup.max_size) = (64, 64, 64);
    beyond.matrices.iter_mut().for_each(|shape| shape.k = 32);
    folder.write("beyond.json", beyond.to_json());
    let chosen = |targets: &str| {
        folder.run(&format!("gen demo.json --precision f16 --target {targets}")).success();
        folder.run("verify demo.ksm -i in.npz --expect want.npz --norm 5e-3").success();
        DEVICE.load(&Module::open(folder.path("demo.ksm")).unwrap()).unwrap().program_name().to_owned()
    };
    assert_eq!(chosen("vulkan1.1 --target device --target beyond.json"), DEVICE.target().name);
    assert_eq!(chosen("beyond.json --target vulkan1.1"), "vulkan1.1");

    folder.run("gen demo.json --precision f16 --target beyond.json").success();
    for words in ["cannot run this module", "--target vulkan1.1", "16x16x32"] {
        assert_fails(folder.run("run demo.ksm -i in.npz"), words);
    }
}

#[test]
fn a_module_needs_only_what_its_kernels_use() {
    let folder = with_model();
    folder.run("gen m.json --shape x=1,1,1,1 --target nvidia").success();
    assert!(!stdout(&folder.run("inspect m.ksm --json").success()).contains("cooperative_matrix"));
    assert_eq!(DEVICE.load(&Module::open(folder.path("m.ksm")).unwrap()).unwrap().program_name(), "nvidia");
}

#[test]
fn a_listed_range_is_a_function_for_each_value_over_shared_kernels() {
    let folder = with_model();
    folder.run("gen m.json --dim batch=1 --dim seq=33..48,3 --target vulkan1.1").success();
    let module = Module::open(folder.path("m.ksm")).unwrap();
    let names: Vec<String> = [3].into_iter().chain(33..=48).map(|seq| format!("seq={seq}")).collect();
    assert_eq!(Vec::from_iter(module.functions().map(|function| function.name())), names);
    let summary = stdout(&folder.run("inspect m.ksm --json").success()).parse::<serde_json::Value>().unwrap();
    let kernels = summary["kernels"].as_array().unwrap().len();
    assert!((1..=4).contains(&kernels), "{kernels} kernels");

    npz::write(folder.path("x.npz"), [("x", &random(F32, &[1, 49, 1, 1], 1))]).unwrap();
    assert_fails(folder.run("run m.ksm -i x.npz"), "f32[1,3|33..48,1,1]");
    assert_fails(folder.run("gen m.json --dim batch=1 --dim seq=1,0..99999999999"), "the limit is 4096");
    for (range, words) in [("9..3", "is empty"), ("1..", "nor a range")] {
        let refused = folder.run(&format!("gen m.json --dim batch=1 --dim seq={range}")).code(2);
        assert!(super::stderr(&refused).contains(words), "{range}");
    }
}
