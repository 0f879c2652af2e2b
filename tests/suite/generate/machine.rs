//! Inputs are never written over, a host that is short of memory gives an error, and the cache is no secret.

use std::{fs, os::unix::fs::symlink, process::Command};

use assert_cmd::assert::Assert;
use kernsmith::{Tensor, npz};
use serde_json::json;

use super::{Folder, node};
use crate::assert_fails;

const REFUSAL: &str = "this command reads that file";

/// `m.json` adds the file `w.npy` to its input. `m.ksm` is its module, and `x.npz` its input.
fn with_model() -> Folder {
    let folder = Folder::new();
    folder.write("w.npy", include_bytes!("../../fixtures/files/counting.npy"));
    let w = Tensor::open(folder.path("w.npy")).unwrap();
    npz::write(folder.path("x.npz"), [("x", &w)]).unwrap();
    let (inputs, constants) = (json!({ "x": w.ty() }), json!({ "w": { "file": "w.npy" } }));
    let nodes = [node("Add", &["x", "w"], "y")];
    folder.write(
        "m.json",
        json!({ "inputs": inputs, "constants": constants, "nodes": nodes, "outputs": ["y"] }).to_string(),
    );
    folder.run("gen m.json --target vulkan1.1").success();
    folder
}

#[track_caller]
fn assert_spares(folder: &Folder, line: &str, victim: &str) {
    let before = folder.read(victim);
    assert_fails(folder.run(line), REFUSAL);
    assert!(folder.read(victim) == before, "`{line}` changed {victim}");
}

#[test]
fn no_command_writes_over_what_it_reads() {
    let folder = with_model();
    folder.write("external.onnx", include_bytes!("../../fixtures/files/external.onnx"));
    folder.write("external.data", include_bytes!("../../fixtures/files/external.data"));
    folder.write("t.json", &folder.run("target vulkan1.1 --json").success().get_output().stdout);
    folder.write("y.json", folder.read("m.json"));
    folder.write("k.spvasm", include_bytes!("../../fixtures/spirv/library.spvasm"));
    folder.run("inspect m.ksm --extract 0 -o main.spv").success();
    for (line, victim) in [
        ("gen m.json --target vulkan1.1 -o w.npy", "w.npy"),
        ("gen external.onnx --target vulkan1.1 -o external.data", "external.data"),
        ("gen m.json --target t.json -o t.json", "t.json"),
        ("gen y.json --target vulkan1.1 --dump-dir .", "y.json"),
        ("run m.json -i x.npz -o m.json", "m.json"),
        ("run m.ksm -i x.npz -o x.npz", "x.npz"),
        ("bench m.ksm -o m.ksm", "m.ksm"),
        ("bench m.json --profile w.npy", "w.npy"),
        ("inspect m.json --target vulkan1.1 --html -o w.npy", "w.npy"),
        ("inspect m.ksm --extract 0 -o m.ksm", "m.ksm"),
        ("spirv as k.spvasm -o k.spvasm", "k.spvasm"),
        ("spirv link main.spv -o main.spv", "main.spv"),
        ("spirv split main.spv --by entry -o .", "main.spv"),
    ] {
        assert_spares(&folder, line, victim);
    }
}

#[test]
fn an_input_is_known_under_any_of_its_names() {
    let folder = with_model();
    symlink("m.ksm", folder.path("soft")).unwrap();
    symlink(".", folder.path("here")).unwrap();
    fs::hard_link(folder.path("m.ksm"), folder.path("hard")).unwrap();
    fs::create_dir(folder.path("below")).unwrap();
    for name in ["soft", "hard", "here/m.ksm", "below/../m.ksm", folder.path("m.ksm").to_str().unwrap()] {
        assert_spares(&folder, &format!("inspect m.ksm --extract 0 -o {name}"), "m.ksm");
        assert_spares(&folder, &format!("inspect {name} --extract 0 -o m.ksm"), "m.ksm");
    }
    assert_fails(in_shell(&folder, "", "inspect m.ksm --extract 0 -o /dev/stdout >> m.ksm"), REFUSAL);
}

#[test]
fn a_dump_in_an_op_folder_replaces_an_earlier_dump_and_never_a_template() {
    let folder = with_model();
    fs::create_dir(folder.path("ops")).unwrap();
    folder.write("ops/y.comp", "// A template of the user's.");
    assert_spares(&folder, "gen m.json --target vulkan1.1 --ops ops --dump-dir ops", "ops/y.comp");
    for _ in 0..2 {
        folder.run("gen m.json --target vulkan1.1 --ops ops --dump-dir ops/dump").success();
    }
}

#[test]
fn a_host_without_room_gives_an_error() {
    let folder = Folder::new();
    let run = |line: &str| in_shell(&folder, "ulimit -d 250000;", line);
    for constant in [json!({ "type": "f32[200000000]", "values": 1 }), json!({ "type": "f32[200000000]", "random": 1 })]
    {
        folder.write("m.json", json!({ "constants": { "y": constant }, "nodes": [], "outputs": ["y"] }).to_string());
        assert_fails(run("gen m.json --target vulkan1.1"), "the host is out of memory");
    }

    folder.write("large.ksm", include_bytes!("../../fixtures/modules/v1.ksm"));
    fs::File::options().write(true).open(folder.path("large.ksm")).unwrap().set_len(1 << 30).unwrap();
    assert_fails(run("inspect large.ksm"), "allocate memory");

    // A byte of the file for each i64 of an initializer's `int64_data`.
    let mut field = vec![1; 40_000_000];
    for tag in [7, 5, 7] {
        let body = std::mem::take(&mut field);
        prost::encoding::bytes::encode(tag, &body, &mut field);
    }
    folder.write("m.onnx", field);
    assert_fails(run("gen m.onnx --target vulkan1.1"), "the host is out of memory");
}

fn in_shell(folder: &Folder, before: &str, line: &str) -> Assert {
    let script = format!("{before} exec \"$0\" {line}");
    let mut shell = Command::new("sh");
    shell.current_dir(&folder.0).env("RAYON_NUM_THREADS", "2").args(["-c", &script, env!("CARGO_BIN_EXE_kernsmith")]);
    Assert::new(shell.output().unwrap())
}

#[test]
fn gen_says_when_it_reads_the_tuning_in_the_cache() {
    let folder = with_model();
    let said = |flags: &str| {
        let mut command = folder.command(&format!("gen m.json --target vulkan1.1{flags}"));
        super::stderr(&command.env("XDG_CACHE_HOME", folder.path("cache")).assert().success())
    };
    assert_eq!(said(""), "");
    folder.write("cache/kernsmith/tuning/kernels.tuning", include_bytes!("../../fixtures/tuning/format1.tuning"));
    assert!(said("").starts_with("note: read the tuning in "));
    assert_eq!(said(" --no-tuning"), "");
}
