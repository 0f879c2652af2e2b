//! `kernsmith spirv`, and `kernsmith inspect` of a `.spv` file.

use std::{fs, path::Path};

use kernsmith::spirv::to_bytes;
use serde_json::{Value, json};

use super::*;
use crate::kernsmith;

fn run(folder: &Path, line: &str) -> assert_cmd::assert::Assert {
    kernsmith().current_dir(folder).args(line.split(' ')).assert()
}

fn stdout(folder: &Path, line: &str) -> String {
    String::from_utf8(run(folder, line).success().stderr("").get_output().stdout.clone()).unwrap()
}

#[test]
fn the_tools_chain() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("in.spvasm"), KINDS).unwrap();
    stdout(folder, "spirv as in.spvasm -o in.spv");
    fs::write(folder.join("again.spvasm"), stdout(folder, "spirv dis in.spv")).unwrap();
    stdout(folder, "spirv as again.spvasm -o again.spv");
    assert_eq!(fs::read(folder.join("again.spv")).unwrap(), fs::read(folder.join("in.spv")).unwrap());
    assert!(stdout(folder, "spirv dis in.spv --names").contains("%counter = OpVariable"));
    assert_eq!(stdout(folder, "spirv split in.spv --by kind -o a/b").lines().count(), 2);
    stdout(folder, "spirv link a/b/spmd.spv a/b/esimd.spv -o out.spv");
    let found: Value = serde_json::from_str(&stdout(folder, "inspect out.spv --json")).unwrap();
    assert_eq!((&found["kind"], &found["imports"]), (&json!("mixed"), &json!([])));
    assert_eq!(
        found["entry_points"],
        json!([{"name": "kernel", "model": "Kernel", "workgroup_size": null, "subgroup_size": 8}])
    );
    assert_eq!(found["least_target"]["vulkan"], Value::Null);
}

#[test]
fn inspect_shows_the_interface_and_the_least_target() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("access", ACCESS), ("matrices", MATRICES)] {
        fs::write(folder.path().join("in.spv"), to_bytes(&module(text, &[]))).unwrap();
        insta::assert_snapshot!(name, stdout(folder.path(), "inspect in.spv"));
    }
}

#[test]
fn entry_names_cannot_leave_the_folder_or_overwrite_one_another() {
    let folder = tempfile::tempdir().unwrap();
    let words = module(ENTRIES, &[("\"light\"", "\"../a\""), ("\"heavy\"", "\"_._A\"")]);
    fs::write(folder.path().join("in.spv"), to_bytes(&words)).unwrap();
    stdout(folder.path(), "spirv split in.spv --by entry -o parts");
    let mut names: Vec<_> =
        fs::read_dir(folder.path().join("parts")).unwrap().map(|it| it.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["_._A-2.spv", "_._a.spv"]);
}

#[test]
fn a_failure_names_the_file_and_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("cut.spv"), &to_bytes(&module(ENTRIES, &[]))[..56]).unwrap();
    for line in
        ["inspect cut.spv", "spirv dis cut.spv", "spirv split cut.spv --by kind -o out", "spirv link cut.spv -o out"]
    {
        let message =
            "error: cut.spv: word 12: the module is truncated: OpEntryPoint takes 7 words, but only 2 are left\n";
        run(folder.path(), line).code(1).stdout("").stderr(message);
    }
    run(folder.path(), "spirv as cut.spv -o out").code(1);
    assert!(!folder.path().join("out").exists());
}
