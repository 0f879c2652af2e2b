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
