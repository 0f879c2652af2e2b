//! `op new`, `op list` and `op check`.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::mpsc,
    time::Duration,
};

use kernsmith::{Tensor, npz};

use super::{ENTRY, KERNEL, REFERENCE, assert_holds, folder, said, write};

#[track_caller]
fn check(entry: &str, kernel: &str, status: i32) -> String {
    said(folder(&[("ops/ops.def", entry), ("ops/twice.comp", kernel)]), "op check --ops ops", status)
}

#[test]
fn a_new_op_is_listed_passes_and_is_never_overwritten() {
    let home = folder(&[]);
    assert_holds(&said(&home, "op new acme.RMSScale --ops ops", 0), "rms_scale.comp");
    let listed = said(&home, "op list acme --ops ops", 0);
    let row: Vec<&str> = listed.lines().nth(1).unwrap().split("  ").map(str::trim).filter(|c| !c.is_empty()).collect();
    assert_eq!(row, ["acme.RMSScale", "x, gain: float", "rms_scale", "ops/rms_scale/ops.def:2"]);
    let checked = said(&home, "op check --ops ops", 0);
    assert_holds(&checked, "compared with its reference graph; variants compared with one another");
    assert_holds(&checked, "1 ok, 0 unverified, 0 failed");
    assert_holds(&said(&home, "op new other.RMSScale --ops ops", 1), "exists already");
    assert_holds(&said(&home, "op new ../Up --ops ops", 1), "is not a name for an op");
}

#[test]
fn options_pick_the_shape_the_attribute_and_the_variant() {
    let home = folder(&[]);
    said(&home, "op new Scale --ops ops", 0);
    let options = "--shape x=3,100 --set THREADS=64 --set factor=3 --stats --dump-asm --target vulkan1.1";
    let checked = said(&home, &format!("op check Scale --ops ops {options}"), 0);
    assert_holds(&checked, "scale THREADS=64  ok on 1 case; ");
    assert_holds(&checked, "GB/s on x=f32[3,100] gain=f32[100] factor=3.0\n    ");
    assert!(!checked.contains("THREADS=128"), "{checked}");
    assert_holds(&fs::read_to_string(home.path().join("dump/Scale.spvasm")).unwrap(), "LocalSize 64 1 1");
    assert_holds(&said(&home, "op check Scale --ops ops --set THREDS=64", 1), "did you mean `THREADS`?");
    assert_holds(&said(&home, "op check Scale --ops ops --set THREADS=65", 1), "one of [128, 64]");
    assert_holds(&said(&home, "op check Scale --ops ops --shape xx=3", 1), "did you mean `x`?");
    assert_holds(&said(&home, "op check Scael --ops ops", 1), "did you mean `Scale`?");
}

#[test]
fn a_kernel_that_is_wrong_only_at_the_edge_of_a_tile_fails() {
    let entry = [ENTRY, REFERENCE].concat();
    let wrong = KERNEL.replace("2.0 *", "(i % COLS == 256u && COLS == 257u ? 1.0 : 2.0) *");
    let checked = check(&entry, &wrong, 1);
    assert_holds(&checked, "on x=f32[4,257] (sizes pushed):\n    `y` at [0, 256] is ");
    assert_holds(&checked, "(4 of 1028 elements differ)");
    assert_holds(&check(&entry, KERNEL, 0), "acme.Twice: ok");
}

#[test]
fn faults_in_memory_fail_with_no_reference() {
    let one_over = KERNEL.replace("i >= y_LEN", "i > y_LEN");
    assert_holds(&check(ENTRY, &one_over, 1), "an index out of bounds: ");
    let one_short = KERNEL.replace("i >= y_LEN", "i + 1u >= y_LEN");
    assert_holds(&check(ENTRY, &one_short, 1), "leaves it unwritten, reads memory that nothing wrote");
}

#[test]
fn what_cannot_be_verified_is_said_and_is_no_failure() {
    let kernels = r#"[{ name = "fast", template = "twice.comp", needs = ["float64"] }, { template"#;
    let home = folder(&[("ops/ops.def", &ENTRY.replace("[{ template", kernels)), ("ops/twice.comp", KERNEL)]);
    let checked = said(home, "op check --ops ops --target vulkan1.1", 0);
    assert_holds(&checked, "acme.Twice: unverified: ");
    assert_holds(&checked, "no reference to compare with\n");
    assert_holds(&checked, "fast   unverified: it needs float64");
    // A reference that comes down to the op itself proves nothing.
    let circular = REFERENCE.replace(r#""Add", inputs = ["x", "x"]"#, r#""acme.Twice", inputs = ["x"]"#);
    assert_holds(&check(&[ENTRY, &circular].concat(), KERNEL, 0), "0 ok, 1 unverified");
}

#[test]
fn variants_are_sampled_and_compared_with_one_another() {
    let entry =
        ENTRY.replace(r#".comp" }"#, r#".comp", tune = { A = [1, 2, 3], B = [1, 2, 3] } }"#) + "check.vary = []";
    let wrong = KERNEL.replace("2.0 *", "(A == 2 && B == 1 ? 3.0 : 2.0) *");
    let home = folder(&[("ops/ops.def", &entry), ("ops/twice.comp", &wrong)]);
    assert_holds(&said(&home, "op check --ops ops", 0), "these 3 of 9 variants hold every tuning value");
    assert_holds(&said(&home, "op check --ops ops --exhaustive", 1), "and `twice A=1 B=1` gives");
}

#[test]
fn stored_arrays_are_a_reference() {
    let entry = format!("{ENTRY}check.vary = []\nreference.file = \"twice.npz\"");
    let home = folder(&[("ops/ops.def", &entry), ("ops/twice.comp", KERNEL)]);
    for (second, status, words) in [(6.0f32, 0, "compared with its stored arrays"), (7.0, 1, "`y` at [1] is 6.0")] {
        let [x, y] = [[1.0, 3.0], [2.0, second]].map(|values| Tensor::new([2], &values).unwrap());
        npz::write(home.path().join("ops/twice.npz"), [("x", &x), ("y", &y)]).unwrap();
        assert_holds(&said(&home, "op check --ops ops", status), words);
    }
}

#[test]
fn watching_gives_a_verdict_for_each_save_and_outlives_a_mistake() {
    let entry = [ENTRY, "check.vary = []", REFERENCE].concat();
    let home = folder(&[("ops/ops.def", &entry), ("ops/twice.comp", KERNEL)]);
    let mut command = Command::new(env!("CARGO_BIN_EXE_kernsmith"));
    command.args(["op", "check", "--ops", "ops", "--watch"]).current_dir(&home);
    let mut watcher = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (lines, (send, receive)) = (BufReader::new(watcher.stdout.take().unwrap()).lines(), mpsc::channel());
    std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| send.send(line)));
    let round = || {
        let lines = std::iter::from_fn(|| receive.recv_timeout(Duration::from_secs(120)).ok());
        lines
            .take_while(|line| !line.starts_with("watching"))
            .find_map(|line| line.ends_with("failed").then_some(line))
            .inspect(|_| {
                receive.recv().unwrap();
            })
    };
    let mut verdicts = vec![round()];
    for text in [&KERNEL.replace("2.0", "2.25"), "{% if", KERNEL] {
        write(&home.path().join("ops/twice.comp"), text);
        verdicts.push(round());
    }
    watcher.kill().and_then(|()| watcher.wait()).unwrap();
    let [ok, failed] =
        ["1 ok, 0 unverified, 0 failed", "0 ok, 0 unverified, 1 failed"].map(|line| Some(line.to_owned()));
    assert_eq!(verdicts, [ok.clone(), failed, None, ok]);
}

#[test]
fn built_in_ops_pass() {
    // All of them take minutes; docs/testing.md says when to run that.
    assert_holds(&said(".", "op check Gelu", 0), "Gelu: ok: ");
    assert_holds(&said(".", "op check ks.Normalize --set THREADS=64", 0), "ks.Normalize: ok: ");
    assert_holds(&said(".", "op check ks.Col2Im", 0), "compared with its stored arrays");
    assert_holds(&said(".", "op check Bernoulli --shape x=9", 0), "ran on 1 case");
}
