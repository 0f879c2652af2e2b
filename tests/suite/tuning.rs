//! `tune`, on a user's op, and what `gen` makes of its file.

use std::fs;

use assert_cmd::assert::Assert;
use serde_json::Value;
use tempfile::TempDir;

use crate::{assert_fails, kernsmith};

/// The default wastes the most time, and the one that wastes none is wrong.
const ENTRY: &str = r#"
["test.Twice"]
outputs.y = { shape = "x.shape", type = "x.type" }
kernels = [{ template = "twice.comp", tune.WASTE = [20000, 1, 0] }]
"#;
const TEMPLATE: &str = "layout(local_size_x = 64) in;
void main() {
    float x = load_x(THREAD_INDEX), wasted = x;
    for (uint turn = 0u; turn < WASTE; turn++) wasted = sin(wasted);
    store_y(THREAD_INDEX, (WASTE == 0u || wasted > 1.0 ? 3.0 : 2.0) * x);
}
";
const GRAPH: &str = r#"{"inputs": {"x": "f32[256]"}, "nodes": [{"op": "test.Twice", "inputs": ["x"], "outputs": ["y"]}], "outputs": ["y"]}"#;

struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        fs::create_dir(folder.0.path().join("ops")).unwrap();
        for (name, text) in [("ops/ops.def", ENTRY), ("ops/twice.comp", TEMPLATE), ("g.json", GRAPH)] {
            folder.write(name, text);
        }
        folder
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn run(&self, line: &str) -> Assert {
        kernsmith()
            .current_dir(&self.0)
            .env("XDG_CACHE_HOME", self.0.path().join("cache"))
            .args(line.split(' '))
            .assert()
    }

    /// Asserts the value that `gen` chooses with `flags`, and that it warns with `warning` or else not at all.
    #[track_caller]
    fn assert_chooses(&self, flags: &str, waste: u32, warning: Option<&str>) {
        let said = stderr(self.run(&format!("gen g.json --ops ops --dump-asm {flags}")).success());
        assert!(warning.map_or(!said.contains("warning"), |warning| said.contains(warning)), "{said}");
        assert!(self.read("dump/plan.txt").contains(&format!("twice WASTE={waste},")));
    }
}

fn stderr(done: Assert) -> String {
    String::from_utf8_lossy(&done.get_output().stderr).into_owned()
}

#[test]
fn tune_keeps_the_fastest_right_variant_and_gen_uses_it() {
    let folder = Folder::new();
    assert!(stderr(folder.run("tune g.json --ops ops --budget 0").success()).contains("tuned 0 of 1 problems"));
    folder.assert_chooses("--strip", 20000, None);

    let said = stderr(folder.run("tune g.json --ops ops").success());
    assert!(said.contains("left out twice WASTE=0: its result is wrong") && said.contains("tuned 1 of 1"), "{said}");
    folder.assert_chooses("--strip", 1, None);
    folder.assert_chooses("--no-tuning", 20000, None);
    // A finished search is not done again, and an unfinished one is.
    folder.run("tune g.json --ops ops --json").success().stdout("");
    let file = folder.read("cache/kernsmith/tuning/kernels.tuning");
    folder.write("t", &file.replace("\"finished\":true", "\"finished\":false"));
    folder.run("tune g.json --ops ops --tuning t").success();
    let entry: Value = serde_json::from_str(folder.read("t").lines().nth(1).unwrap()).unwrap();
    assert_eq!((&entry["finished"], &entry["values"]["WASTE"]), (&true.into(), &1.into()));
}

#[test]
fn a_file_of_format_1_works_with_no_device_and_stale_entries_are_ignored() {
    let (folder, file) = (Folder::new(), include_str!("../fixtures/tuning/format1.tuning"));
    let flags = "--target vulkan1.1 --tuning t";
    let cases = [
        (file.to_owned(), 1, None),
        (format!("\u{feff}{}", file.replace('\n', "\r\n")), 1, None),
        (format!("{file}{{\"device\": \"cut sho"), 1, Some("damaged entry on line 3")),
        (file.replace("\"driver\":\"\"", "\"driver\":\"older\""), 20000, Some("another driver")),
        (file.replace("\"WASTE\":1", "\"WASTE\":7"), 20000, Some("not among those")),
        (file.replace("vulkan1.1", "another device"), 20000, None),
    ];
    for (text, waste, warning) in cases {
        folder.write("t", &text);
        folder.assert_chooses(flags, waste, warning);
    }
    folder.write("t", file);
    folder.write("ops/twice.comp", &TEMPLATE.replace("sin", "cos"));
    folder.assert_chooses(flags, 20000, Some("its kernel has changed"));

    folder.write("t", &file.replace("tuning\":1", "tuning\":2"));
    assert_fails(folder.run("gen g.json --ops ops --tuning t"), "format version 2");
    assert_fails(folder.run("tune g.json --ops ops --tuning g.json"), "not a tuning file");
    assert_eq!(folder.read("g.json"), GRAPH);
}
