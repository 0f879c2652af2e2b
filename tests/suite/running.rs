//! `run`, `verify` and `bench`, on the stored module: `diamond` is `11 * x[i] + 21 * i` over `i32[3]`, and `lookup`
//! is `[10, 20, 30, 0][x[i]]` over `i32[64]`.

use std::{fs, process::Stdio};

use assert_cmd::assert::Assert;
use kernsmith::{Tensor, npz};
use serde_json::Value;
use tempfile::TempDir;

use crate::{assert_fails, kernsmith};

/// A folder with `m.ksm`, and `in.npz` for its diamond.
struct Folder(TempDir);

fn ints(values: &[i32]) -> Tensor {
    Tensor::new([values.len()], values).unwrap()
}

impl Folder {
    fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        fs::write(folder.0.path().join("m.ksm"), include_bytes!("../fixtures/modules/v1.ksm")).unwrap();
        folder.save("in.npz", "x", ints(&[1, 10, 100]));
        folder
    }

    fn save(&self, file: &str, name: &str, tensor: Tensor) {
        npz::write(self.0.path().join(file), [(name, &tensor)]).unwrap();
    }

    fn output(&self) -> Vec<(String, Tensor)> {
        npz::read(self.0.path().join("out.npz")).unwrap()
    }

    fn run(&self, line: &str) -> Assert {
        kernsmith().current_dir(&self.0).args(line.split(' ')).assert()
    }
}

#[test]
fn run_prints_and_saves_the_outputs() {
    let folder = Folder::new();
    folder.run("run m.ksm -i in.npz -o out.npz").success().stdout("y: i32[3] = [11, 131, 1142]\n");
    assert_eq!(folder.output(), [("y".into(), ints(&[11, 131, 1142]))]);

    // A TensorProto of three int32 values, under a path with an `=` of its own.
    fs::write(folder.0.path().join("a=b.pb"), [0x08, 3, 0x10, 6, 0x2a, 3, 2, 0, 1]).unwrap();
    folder.run("run m.ksm -i x=a=b.pb --function diamond --device 0").success().stdout("y: i32[3] = [22, 21, 53]\n");
    assert_fails(folder.run("run m.ksm -i a=b.pb"), "needs a name: NAME=a=b.pb");
}

#[test]
fn a_failed_run_says_why_and_keeps_the_old_output() {
    let folder = Folder::new();
    folder.save("out.npz", "old", ints(&[7]));
    folder.save("wide.npz", "x", Tensor::new([3], &[1i64, 2, 3]).unwrap());
    folder.save("range.npz", "x", ints(&[4; 64]));
    let cases = [
        ("m.ksm", "input \"x\" is missing"),
        ("m.ksm -i wide.npz", "astype(\"int32\")"),
        ("m.ksm -i range.npz", "out of range"),
        ("m.ksm -i in.npz -i in.npz", "\"x\" is given twice"),
        ("m.ksm -i in.npz --function other", "there is no function \"other\""),
        ("m.ksm -i in.npz --device 99", "the devices are"),
        ("m.ksm -i x=absent.npy", "cannot read absent.npy"),
        ("\u{1b}[2J.ksm", "cannot read \\u{1b}[2J.ksm"),
    ];
    for (arguments, words) in cases {
        assert_fails(folder.run(&format!("run {arguments} -o out.npz")), words);
    }
    assert_eq!(folder.output(), [("old".into(), ints(&[7]))]);
}

#[test]
fn verify_passes_only_the_expected_names_types_and_values() {
    let folder = Folder::new();
    let verify = |name, expected, options: &str| {
        folder.save("want.npz", name, expected);
        folder.run(&format!("verify m.ksm -i in.npz --expect want.npz{options}"))
    };
    let line = "y: i32[3], relative error 0.0e0, largest error 0.0e0: ok\n";
    verify("y", ints(&[11, 131, 1142]), "").success().stdout(line);
    verify("y", ints(&[11, 133, 1142]), " --atol 2").success();
    verify("y", ints(&[11, 131, 1142]), " --atol nan").code(2);
    assert_fails(verify("y", ints(&[11, 133, 1142]), ""), "differs in 1 of 3 elements; [1] is 131, not 133");
    assert_fails(verify("z", ints(&[11, 131, 1142]), ""), "\"z\" is not an output");
    assert_fails(verify("y", Tensor::new([1, 3], &[11, 131, 1142]).unwrap(), ""), "is i32[3], not i32[1,3]");
    assert_fails(verify("y", Tensor::new([3], &[11u32, 131, 1142]).unwrap(), ""), "is i32[3], not u32[3]");
}

#[test]
fn a_closed_pipe_changes_no_verdict() {
    let folder = Folder::new();
    for (last, status) in [(1142, 0), (0, 1)] {
        folder.save("want.npz", "y", ints(&[11, 131, last]));
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_kernsmith"));
        command.current_dir(&folder.0).args("verify m.ksm -i in.npz --expect want.npz".split(' '));
        assert_eq!(command.stdout(closed()).stderr(closed()).status().unwrap().code(), Some(status));
    }
}

#[test]
fn bench_makes_inputs_and_reports_times_a_profile_and_a_trace() {
    let folder = Folder::new();
    assert_fails(folder.run("bench m.ksm"), "choose one with --function");
    let done =
        folder.run("bench m.ksm --function diamond --seconds 0 --json --profile trace.json -o out.npz").success();
    assert_eq!(folder.output(), [("y".into(), ints(&[11, 32, 53]))]);

    let report: Value = serde_json::from_slice(&done.get_output().stdout).unwrap();
    let times = ["min_ms", "p10_ms", "median_ms", "p90_ms", "max_ms"].map(|key| report[key].as_f64().unwrap());
    assert!(times[0] > 0.0 && times.is_sorted() && report["median_with_copies_ms"].as_f64() > Some(0.0), "{report}");
    assert_eq!((&report["runs"], &report["kernels"][0]["dispatches"]), (&5.into(), &3.into()));

    let trace: Value = serde_json::from_slice(&fs::read(folder.0.path().join("trace.json")).unwrap()).unwrap();
    let slices: Vec<_> = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").collect();
    assert_eq!(slices.len(), 3);
    for (slice, row) in slices.iter().zip(report["dispatches"].as_array().unwrap()) {
        assert_eq!((&slice["dur"], &slice["args"]["nodes"]), (&row["us"], &row["nodes"]));
    }
}
