//! What every command shares: help, version and exit statuses.

use crate::kernsmith;

#[test]
fn help_and_version_succeed() {
    kernsmith().arg("--help").assert().success().stderr("");
    kernsmith().arg("--version").assert().success().stdout(concat!("kernsmith ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[test]
fn wrong_usage_is_status_two() {
    kernsmith().assert().code(2).stdout("");
    kernsmith().arg("frobnicate").assert().code(2).stdout("");
}

#[cfg(unix)]
#[test]
fn bash_completes_commands_and_options() {
    let script = kernsmith().args(["completions", "bash"]).assert().success().get_output().stdout.clone();
    let complete = |before: &str, begun: &str| {
        let count = before.split(' ').count();
        let previous = before.rsplit(' ').next().unwrap();
        let ask = format!("COMP_WORDS=({before} {begun}); COMP_CWORD={count}; _kernsmith kernsmith {begun} {previous}");
        let input = [&script[..], ask.as_bytes(), b"; echo ${COMPREPLY[@]}"].concat();
        assert_cmd::Command::new("bash").write_stdin(input).assert()
    };
    complete("kernsmith", "ins").stdout("inspect\n");
    complete("kernsmith inspect", "--ht").stdout("--html\n");
    kernsmith().args(["completions", "tcsh"]).assert().code(2);
}
