//! A dump as its reader uses it: traced to the template, edited and run, and launched by another program.

#[path = "../../../examples/launch_dump.rs"]
mod launch_dump;

use std::{collections::HashMap, fs};

use kernsmith::{Tensor, npz};
use serde_json::json;

use super::{Folder, stderr, stdout};
use crate::{assert_fails, harness::assert_close};

const ENTRY: &str = r#"[Twice]
outputs.y = { shape = "x.shape", type = "x.type" }
kernels = [{ template = "twice.comp" }]"#;
const TWICE: &str = "{# A line that renders to nothing. #}
layout(local_size_x = 64) in;
void main() {
    if (THREAD_INDEX >= y_LEN) return;
    store_y(THREAD_INDEX, {{ 1 + 1 }}.0 * load_x(THREAD_INDEX));
}";
const RUN: &str = "run m.json --ops ops -i x.npz -o y.npz --replace dump";

impl Folder {
    /// With a model of two equal kernels, `a` and `b`, and 100 ones as its input.
    fn with_two_kernels(size: &str) -> Folder {
        let folder = Folder::new();
        fs::create_dir(folder.path("ops")).unwrap();
        folder.write("ops/ops.def", ENTRY);
        folder.write("ops/twice.comp", TWICE);
        let nodes = [super::node("Twice", &["x"], "a"), super::node("Twice", &["a"], "b")];
        let model = json!({ "inputs": { "x": format!("f32[{size}]") }, "nodes": nodes, "outputs": ["b"] });
        folder.write("m.json", model.to_string());
        npz::write(folder.path("x.npz"), [("x", &Tensor::new([100], &[1.0f32; 100]).unwrap())]).unwrap();
        folder
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    fn edit(&self, name: &str, old: &str, new: &str) {
        assert!(self.text(name).contains(old));
        self.write(name, self.text(name).replace(old, new));
    }

    #[track_caller]
    fn assert_gives(&self, value: f64) {
        self.run(RUN).success();
        assert_eq!(npz::read(self.path("y.npz")).unwrap()[0].1.to_f64(), [value; 100]);
    }
}

#[test]
fn both_listings_have_the_templates_lines_and_the_plan_has_pushed_values() {
    let folder = Folder::with_two_kernels("n");
    folder.run("gen m.json --ops ops --dump-asm --target vulkan1.1").success();
    let number = 1 + folder.text("dump/a.comp").lines().position(|line| line.contains("2.0 *")).unwrap();
    for (listing, has_calls) in [("dump/a.spvasm", true), ("dump/a.opt.spvasm", false)] {
        let text = folder.text(listing);
        let comment = text[..text.find("OpFMul").unwrap()].lines().rfind(|line| line.starts_with(';')).unwrap();
        assert!(comment.starts_with(&format!("; ops/twice.comp:5, line {number}: store_y(")), "{comment}");
        assert_eq!(text.contains("OpFunctionCall"), has_calls);
    }
    assert!(folder.text("dump/plan.txt").contains("    pushes x_OFFSET = 0, y_LEN = "));
}

#[test]
fn an_edited_dump_runs_whether_its_sizes_are_fixed_free_or_given() {
    for (size, flags) in [("100", ""), ("n", "--target vulkan1.1"), ("n", "--dim n=100")] {
        let folder = Folder::with_two_kernels(size);
        folder.run(format!("gen m.json --ops ops --dump-asm {flags}").trim()).success();
        folder.edit("dump/b.comp", "2.0 *", "5.0 *");
        let mut running = "b.comp".to_owned();
        if flags.contains("target") {
            let refusal = stderr(&folder.run(RUN).code(1));
            running = refusal.split_once("; they run ").unwrap().1.trim().to_owned();
            folder.edit(&format!("dump/{running}"), "2.0 *", "5.0 *");
        }
        folder.edit(&format!("dump/{running}"), "local_size_x = 64", "local_size_x = 8");
        folder.edit("dump/a.comp", "\n", "\r\n");
        folder.assert_gives(10.0);
    }
}

#[test]
fn a_dump_that_does_not_fit_is_refused_and_an_edit_is_sanitised() {
    let folder = Folder::with_two_kernels("100");
    folder.run("gen m.json --ops ops --dump-asm").success();
    assert!(stderr(&folder.run(RUN).success()).contains("no kernel in dump is edited"));
    assert_fails(folder.run(&RUN.replace("m.json", "m.ksm")), "is a module");
    folder.edit("dump/a.comp", ">= y_LEN", "> y_LEN");
    assert_fails(
        folder.run(&format!("{RUN} --debug")),
        "calls `load_x` with 100, outside 0..100, at\n  --> dump/a.comp:",
    );
    folder.edit("dump/a.comp", "> y_LEN", ">= y_LNE");
    assert_fails(folder.run(RUN), "did you mean `y_LEN`?\n  --> dump/a.comp:");
    folder.edit("dump/a.comp", "y_LNE", "y_LEN");
    folder.edit("dump/a.comp", "2.0 *", "3.0 *");
    let timed = folder.run("bench m.json --ops ops --seconds 0 --replace dump").success();
    assert!(stderr(&timed).contains("took \"dump/a.comp\"") && stdout(&timed).contains("median"));

    folder.edit("ops/twice.comp", "1 + 1", "1 + 6");
    assert_fails(folder.run(RUN), "is the dump of another model");
    fs::remove_file(folder.path("dump/plan.json")).unwrap();
    fs::remove_file(folder.path("dump/b.comp")).unwrap();
    folder.assert_gives(21.0);
    folder.write("dump/c.comp", "");
    assert_fails(folder.run(RUN), "dump/c.comp is no kernel of this model");
}

#[test]
fn another_program_runs_a_dump() {
    let folder = Folder::new();
    folder.run("gen demo.json --dump-asm --target vulkan1.1").success();
    let inputs = HashMap::from_iter(npz::read("examples/classifier.inputs.npz").unwrap());
    let outputs = launch_dump::launch(&folder.path("dump"), &inputs).unwrap();
    assert_close(&outputs[0].1, &npz::read("examples/classifier.expected.npz").unwrap()[0].1);
}
