//! What `--dump-asm` writes, held against Khronos's tools.

use std::{collections::HashSet, process::Command};

use kernsmith::Target;
use serde_json::{Value, json};

use super::{Folder, node, stderr, stdout};

#[track_caller]
fn khronos(folder: &Folder, tool: &str, arguments: &[&str]) {
    let done = Command::new(tool).current_dir(&folder.0).args(arguments).output().unwrap();
    assert!(done.status.success(), "{tool} {arguments:?}: {}", String::from_utf8_lossy(&done.stderr));
}

/// Validates each distinct kernel of the dump for this version of Vulkan, and returns the kernels' names.
fn validate(folder: &Folder, vulkan: &str, and_assembly: bool) -> Vec<String> {
    let files = folder.list("dump");
    let names: Vec<String> = files.iter().filter_map(|file| file.strip_suffix(".spv")).map(str::to_owned).collect();
    assert_eq!(files.len(), if and_assembly { 5 } else { 3 } * names.len() + 3, "{files:?}");
    let mut seen = HashSet::new();
    for name in names.iter().filter(|name| seen.insert(folder.read(&format!("dump/{name}.spv")))) {
        khronos(folder, "spirv-val", &["--target-env", vulkan, &format!("dump/{name}.spv")]);
        if and_assembly {
            let text = format!("dump/{name}.spvasm");
            khronos(folder, "spirv-as", &["--target-env", vulkan, &text, "-o", "assembled.spv"]);
        }
    }
    names
}

fn assert_examples_are_valid(preset: &str) {
    let folder = Folder::new();
    let and_assembly = ["vulkan1.1", "nvidia"].contains(&preset);
    let listings = if and_assembly { "" } else { " --no-listings" };
    let done = folder.run(&format!("gen --dump-asm --target {preset}{listings}")).success();
    assert_eq!(stderr(&done), "", "an example was left out");
    let vulkan = format!("vulkan{}", Target::preset(preset).unwrap().vulkan);
    let names = validate(&folder, &vulkan, and_assembly);
    assert!(["Abs", "Add", "Copy"].iter().all(|op| names.contains(&op.to_string())), "{names:?}");
}

macro_rules! presets {
    ($($test:ident: $preset:literal,)*) => {
        $(#[test]
        fn $test() {
            assert_examples_are_valid($preset);
        })*

        #[test]
        fn every_preset_has_its_examples_validated() {
            let listed = stdout(&Folder::new().run("target").success());
            let presets = listed.split_whitespace().filter(|word| Target::preset(word).is_ok());
            assert_eq!(HashSet::<&str>::from_iter(presets), HashSet::from([$($preset),*]));
        }
    };
}

presets! {
    examples_for_vulkan_1_1: "vulkan1.1",
    examples_for_vulkan_1_2: "vulkan1.2",
    examples_for_vulkan_1_3: "vulkan1.3",
    examples_for_vulkan_1_4: "vulkan1.4",
    examples_for_nvidia: "nvidia",
    examples_for_amd: "amd-rdna3",
    examples_for_intel: "intel-arc",
    examples_for_adreno: "adreno",
    examples_for_mali: "mali",
    examples_for_apple: "apple",
}

#[test]
fn a_model_is_dumped_under_the_names_of_its_nodes() {
    for (flags, vulkan) in [("vulkan1.1", "vulkan1.1"), ("nvidia --precision f16", "vulkan1.3")] {
        let folder = Folder::new();
        folder.run(&format!("gen demo.json --dump-asm --target {flags}")).success();
        let names = validate(&folder, vulkan, true);
        assert!(["conv", "dense", "softmax"].iter().all(|node| names.contains(&node.to_string())), "{names:?}");
        assert!(serde_json::from_slice::<Value>(&folder.read("dump/softmax.json")).unwrap()["x"]["shape"].is_array());
        let plan = String::from_utf8(folder.read("dump/plan.txt")).unwrap();
        for words in ["\"conv\" (Conv), \"relu\" (Relu)", "barrier compute to compute: read after write", "binding 0"] {
            assert!(plan.contains(words), "no {words:?} in {plan}");
        }
    }
}

#[test]
fn names_of_any_spelling_stay_text() {
    let names = ["../../up", "/a/b", "\\a\\b", "A:B", "*/ {{ x }}\n#error", "\u{1b}[2J\0", "NUL", &"层".repeat(300)];
    let folder = Folder::new();
    let nodes: Vec<Value> = names.windows(2).map(|pair| node("Softmax", &[pair[0]], pair[1])).collect();
    folder.write(
        "odd.json",
        json!({ "inputs": { names[0]: "f32[3]" }, "nodes": nodes, "outputs": [names[7]] }).to_string(),
    );
    folder.run("gen odd.json --dump-asm --no-listings --target vulkan1.1").success();
    assert_eq!(validate(&folder, "vulkan1.1", false).len(), nodes.len());
    let shown =
        stdout(&folder.run("inspect odd.ksm").success()) + str::from_utf8(&folder.read("dump/plan.txt")).unwrap();
    assert!(!shown.contains(|character: char| character.is_control() && character != '\n'));
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    let generate = |threads: &str| {
        let folder = Folder::new();
        let mut command = folder.command("gen demo.json --dump-asm --precision f16 --target vulkan1.1 --target nvidia");
        command.env("RAYON_NUM_THREADS", threads).assert().success();
        let dumped = folder.list("dump").into_iter().map(|name| (folder.read(&format!("dump/{name}")), name));
        (dumped.collect::<Vec<_>>(), folder.read("demo.ksm"))
    };
    assert!(generate("1") == generate("4"));
}
