//! `inspect` and `bench` on a module with free sizes.

use assert_cmd::Command;
use serde_json::{Value, json};

const MODULE: &str = "tests/fixtures/modules/v2.ksm";

fn kernsmith(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kernsmith"));
    command.args(arguments);
    command
}

fn printed(arguments: &[&str]) -> String {
    String::from_utf8(kernsmith(arguments).assert().success().get_output().stdout.clone()).unwrap()
}

#[test]
fn inspect_shows_sizes_as_expressions() {
    let text = printed(&["inspect", MODULE]);
    assert!(text.contains("function main(x: i32[n], z: i32[m]) -> (y: i32[n]) for n=1..100000"), "{text}");

    let summary: Value = printed(&["inspect", MODULE, "--json"]).parse().unwrap();
    let variant = &summary["programs"][0]["free_functions"][0]["variants"][0];
    assert_eq!(variant["guards"], json!(["m >= n, for node \"blend\""]));
    assert_eq!((&variant["dispatches"], &variant["setup_dispatches"]), (&json!(1), &json!(1)));

    assert!(printed(&["inspect", MODULE, "--html"]).contains("groups = (n + 63) // 64"));
}

#[cfg(feature = "runtime")]
#[test]
fn bench_makes_inputs_for_the_sizes_that_it_is_given() {
    let report = printed(&["bench", MODULE, "--function", "m=9,n=5", "--seconds", "0.01", "--json"]);
    assert_eq!(report.parse::<Value>().unwrap()["function"], "n=5,m=9");

    let refusal = kernsmith(&["bench", MODULE]).assert().failure().get_output().stderr.clone();
    assert!(String::from_utf8(refusal).unwrap().contains("n=N,m=N"));
}
