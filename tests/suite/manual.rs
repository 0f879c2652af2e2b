//! The generated part of the manual is current.

use std::{env, fs};

use crate::kernsmith;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/ops.md");

#[test]
fn the_page_of_ops_follows_their_entries() {
    let listed = kernsmith().args(["op", "list", "--markdown"]).assert().success();
    let page = fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    let (written, _) = page.split_once("-->\n").unwrap();
    let current = format!("{written}-->\n\n{}", String::from_utf8_lossy(&listed.get_output().stdout));
    // The variable that refreshes the snapshots refreshes this too.
    if env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(PAGE, &current).unwrap();
    } else {
        assert!(page == current, "docs/ops.md is stale; run `INSTA_UPDATE=always cargo test manual`");
    }
}
