//! `inspect` of a `.ksm` file.

use std::fs;

use serde_json::{Value, json};

use crate::{assert_fails, kernsmith};

const MODULE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/modules/v1.ksm");

fn inspect(options: &[&str]) -> String {
    let done = kernsmith().args(["inspect", MODULE]).args(options).assert().success();
    String::from_utf8(done.get_output().stdout.clone()).unwrap()
}

#[test]
fn text_and_json_describe_each_function() {
    let text = inspect(&[]);
    for line in [
        "needs Vulkan 1.1, SPIR-V 1.3",
        "function diamond(x: i32[3]) -> (y: i32[3])\n    scratch 1.0 KiB, state 0 bytes",
        "dispatches 3, barriers 4, transfers 2",
    ] {
        assert!(text.contains(line), "{text}");
    }
    let summary: Value = serde_json::from_str(&inspect(&["--json"])).unwrap();
    let lookup = &summary["programs"][0]["functions"][1];
    assert_eq!(lookup["inputs"], json!([{"name": "x", "ty": "i32[64]"}]));
    assert_eq!([&lookup["dispatches"], &lookup["barriers"], &summary["weight_bytes"]], [1, 3, 268]);
}

#[test]
fn a_kernel_is_extracted_by_number_or_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kernel.spv");
    let extract = |kernel| kernsmith().args(["inspect", MODULE, "--extract", kernel, "-o"]).arg(&path).assert();
    for kernel in ["1", "lookup"] {
        extract(kernel).success();
        let words = kernsmith::spirv::from_bytes(&fs::read(&path).unwrap()).unwrap();
        let bindings = kernsmith::spirv::reflect(&words).unwrap().bindings;
        assert_eq!(bindings.iter().map(|variable| variable.binding).collect::<Vec<_>>(), [0, 1, 5]);
        fs::remove_file(&path).unwrap();
    }
    assert_fails(extract("9"), "no kernel has the number or name \"9\"");
}
