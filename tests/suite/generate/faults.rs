//! What the machine can do to a command: no Vulkan, a full disk, a signal, a cache in any state.

use std::{
    os::unix::process::ExitStatusExt,
    process::{Command, Output, Stdio},
};

use assert_cmd::assert::Assert;
use kernsmith::Module;

use super::{Folder, stderr};
use crate::assert_fails;

const PROGRAM: &str = env!("CARGO_BIN_EXE_kernsmith");
const GEN: &str = "gen demo.json --target vulkan1.1";
const VERIFY: &str = "verify demo.ksm -i in.npz --expect want.npz";

#[test]
fn gen_needs_no_vulkan_and_run_says_what_to_install() {
    let folder = Folder::new();
    // The system finds this before the real loader, and cannot load it.
    folder.write("libvulkan.so.1", "");
    let cases = [
        ("LD_LIBRARY_PATH", folder.path(""), "cannot open the Vulkan loader"),
        ("VK_DRIVER_FILES", folder.path("absent.json"), "no working driver"),
    ];
    for (variable, value, words) in cases {
        let run = |line: &str| folder.command(line).env(variable, &value).assert();
        assert!(stderr(&run("gen demo.json").success()).contains("so the target is vulkan1.1"));
        run("gen demo.json -o other.ksm --target nvidia").success().stderr("");
        assert_fails(run("gen demo.json --target device"), words);
        assert_fails(run("run demo.ksm -i in.npz"), words);
        assert_fails(run("run demo.ksm -i in.npz"), "install");
        folder.run(VERIFY).success();
    }
}

#[test]
fn an_output_can_be_a_pipe() {
    let folder = Folder::new();
    folder.run(GEN).success();
    let piped = folder.run(&format!("{GEN} -o /dev/fd/1")).success();
    assert!(piped.get_output().stdout == folder.read("demo.ksm") && stderr(&piped).starts_with("wrote"));
    folder.write("piped.npz", &folder.run("run demo.ksm -i in.npz -o /dev/fd/1").success().get_output().stdout);
    folder.run("verify demo.ksm -i in.npz --expect piped.npz").success();

    let mut closed = Command::new(PROGRAM);
    closed.current_dir(&folder.0).args(GEN.split(' ')).args(["-o", "/dev/fd/1"]);
    let (reader, writer) = std::io::pipe().unwrap();
    let child = closed.stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
    drop(reader);
    assert_fails(Assert::new(child.wait_with_output().unwrap()), "cannot write /dev/fd/1");
}

/// Runs `gen` where a file cannot grow past a few blocks. Unless `trap` says otherwise, the system kills it there.
fn with_little_room(folder: &Folder, trap: &str) -> Output {
    let script = format!("{trap} ulimit -c 0; ulimit -f 4; exec \"$0\" {GEN}");
    Command::new("sh").current_dir(&folder.0).args(["-c", &script, PROGRAM]).output().unwrap()
}

#[test]
fn a_full_disk_or_a_signal_in_the_middle_of_a_write_leaves_the_old_file_and_nothing_else() {
    let folder = Folder::new();
    folder.write("demo.ksm", "old");
    let before = folder.list("");
    assert_fails(Assert::new(with_little_room(&folder, "trap '' XFSZ;")), "cannot write demo.ksm");
    // Ctrl-C, like this signal, ends the process where it stands.
    assert!(with_little_room(&folder, "").status.signal().is_some());
    assert_eq!((folder.list(""), folder.read("demo.ksm")), (before, b"old".to_vec()));

    assert_fails(folder.run(&format!("{GEN} -o absent/demo.ksm")), "cannot write absent/demo.ksm");
    folder.run(GEN).success();
    Module::open(folder.path("demo.ksm")).unwrap();
}

/// The cache's own tests damage its entries, since a software driver gives it none.
#[test]
fn a_cache_may_be_shared_or_impossible_to_write() {
    let folder = Folder::new();
    folder.run(GEN).success();
    let verify = |cache: &str| folder.command(VERIFY).env("XDG_CACHE_HOME", folder.path(cache)).assert().success();
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| verify("cache")))));
    assert!(folder.path("cache/kernsmith/pipelines").is_dir());
    // Nobody, root included, can make a folder inside a file.
    verify("demo.json");
}
