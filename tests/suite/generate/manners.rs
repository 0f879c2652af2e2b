//! What commands share: JSON, `-v`, colour and progress. And `doctor`.

use std::process::Command;

use assert_cmd::assert::Assert;
use serde_json::{Value, json};

use super::{Folder, stderr, stdout};

fn answer(done: Assert) -> Value {
    serde_json::from_str(&stdout(&done)).unwrap_or_else(|error| panic!("{error}: {}", stdout(&done)))
}

#[test]
fn json_is_all_that_stdout_holds() {
    let folder = Folder::new();
    let generated = answer(folder.run("gen demo.json --target vulkan1.1 --dump-asm --json").success());
    assert_eq!([&generated["module"], &generated["programs"][0]["target"]], ["demo.ksm", "vulkan1.1"]);
    assert_eq!(generated["programs"][0]["dispatches"], generated["dump"]["kernels"]);
    let inspected = answer(folder.run("inspect demo.json --target vulkan1.1 --json").success());
    assert_eq!(inspected, answer(folder.run("inspect demo.ksm --json").success()));

    let output = &answer(folder.run("run demo.ksm -i in.npz --json").success())["outputs"][0];
    assert_eq!(json!([output["name"], output["type"], output["shape"]]), json!(["probabilities", "f32", [2, 10]]));
    assert!((0.0..1.0).contains(&output["first"][7].as_f64().unwrap()));

    let passed = answer(folder.run("verify demo.ksm -i in.npz --expect want.npz --json").success());
    assert!(passed["passed"] == true && passed["tensors"][0]["relative_error"].as_f64().unwrap() < 1e-5, "{passed}");
    let failed = answer(folder.run("verify demo.ksm -i in.npz --expect in.npz --json").code(1));
    assert!(failed["passed"] == false && failed["tensors"][0]["problem"].is_string() && failed["error"].is_string());

    assert_eq!(answer(folder.run("op list Softsign --json").success())[0]["name"], "Softsign");
    let checked = answer(folder.run("op check Neg --shape x=7 --json").success());
    assert!(checked[0]["op"] == "Neg" && checked[0]["variants"][0]["cases"] == 1, "{checked}");
}

#[test]
fn each_v_says_more_and_only_on_stderr() {
    let folder = Folder::new();
    let runs = ["run", "-v run", "run -vv"].map(|start| folder.run(&format!("{start} demo.json -i in.npz")).success());
    let holds = |words: &str| runs.each_ref().map(|done| stderr(done).contains(words));
    assert_eq!(
        [holds("s] opened the device"), holds(".comp for the node")],
        [[false, true, true], [false, false, true]]
    );
    assert_eq!((stderr(&runs[0]), stdout(&runs[0])), (String::new(), stdout(&runs[2])));
}

/// What the command writes to a terminal, which Python's `pty` provides.
#[cfg(unix)]
fn on_terminal(folder: &Folder, line: &str, variables: &[(&str, &str)]) -> String {
    let mut python = Command::new("python3");
    python.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_kernsmith")]);
    python.args(line.split(' ')).current_dir(&folder.0).env_remove("NO_COLOR").env("TERM", "xterm");
    String::from_utf8(python.envs(variables.iter().copied()).output().unwrap().stdout).unwrap()
}

#[cfg(unix)]
#[test]
fn colour_and_progress_need_a_terminal() {
    let folder = Folder::new();
    assert!(on_terminal(&folder, "gen none.onnx", &[]).contains("\u{1b}[31merror:\u{1b}[0m cannot read"));
    assert!(on_terminal(&folder, "gen none.onnx", &[("NO_COLOR", "1")]).starts_with("error: cannot read"));
    assert!(stderr(&folder.run("gen none.onnx").code(1)).starts_with("error: cannot read"));

    // The warm-up alone takes a second.
    let slow = "bench demo.json --seconds 0";
    let shown = on_terminal(&folder, slow, &[]);
    assert!(shown.contains(" timing ") && shown.contains("host to host"), "{shown:?}");
    assert!(!stderr(&folder.run(slow).success()).contains(" timing "));
}

#[test]
fn doctor_names_what_is_missing_and_the_way_to_get_it() {
    let folder = Folder::new();
    let finding = |findings: &Value, name: &str| {
        findings.as_array().unwrap().iter().find(|finding| finding["name"] == name).cloned().unwrap_or_default()
    };
    let healthy = answer(folder.run("doctor --json").success());
    for name in ["kernsmith", "shaderc", "Vulkan loader", "device", "cache"] {
        assert_eq!(finding(&healthy, name)["status"], "ok", "{healthy}");
    }
    assert!(finding(&healthy, "chosen device")["found"].as_str().unwrap().ends_with("which ran a kernel"));

    let bare = folder.command("doctor --json").env("VK_DRIVER_FILES", "none.json").env("PATH", "").assert();
    let bare = answer(bare.code(1));
    let status = |name| finding(&bare, name)["status"].clone();
    assert_eq!(["Vulkan loader", "device", "spirv-val"].map(status), ["ok", "missing", "optional"]);
    assert!(finding(&bare, "device")["advice"].as_str().unwrap().starts_with("install your GPU's driver"));

    let text = stdout(&folder.run("doctor --loader ./none").code(1));
    assert!(text.contains("MISSING   Vulkan loader") && text.contains("install it (libvulkan1"), "{text}");
}
