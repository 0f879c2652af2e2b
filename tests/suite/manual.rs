//! The generated parts of the manual are current. `UPDATE_EXPECT=1` writes them anew.

use std::{env, fs};

use crate::kernsmith;

fn assert_current(page: &str, refreshed: impl FnOnce(&str) -> String) {
    let text = fs::read_to_string(page).unwrap().replace("\r\n", "\n");
    let current = refreshed(&text);
    if env::var_os("UPDATE_EXPECT").is_some() {
        fs::write(page, &current).unwrap();
    } else {
        assert!(text == current, "{page} is stale; run `UPDATE_EXPECT=1 cargo test manual`");
    }
}

#[test]
fn the_pages_of_ops_follow_their_entries() {
    for (page, only) in [("docs/ops.md", &[][..]), ("docs/internal-ops.md", &["ks."])] {
        let listed = kernsmith().args(["op", "list", "--markdown"]).args(only).assert().success();
        let tables = String::from_utf8_lossy(&listed.get_output().stdout);
        assert!(!tables.contains("` |  |"), "each `ks.` entry needs a comment above it:\n{tables}");
        assert_current(page, |text| format!("{}-->\n\n{tables}", text.split_once("-->\n").unwrap().0));
    }
}

/// A block whose first line names a file of the dump shows that file.
#[test]
fn the_walk_through_the_passes_is_what_the_compiler_prints() {
    let folder = tempfile::tempdir().unwrap();
    let model = fs::canonicalize("examples/scores.json").unwrap();
    let options = "--target vulkan1.1 --precision f16 --dump-ir --dump-asm".split(' ');
    kernsmith().current_dir(&folder).arg("gen").arg(model).args(options).assert().success();
    let refreshed = |block: &str| match block.strip_prefix("text\n// ").and_then(|rest| rest.lines().next()) {
        Some(name) => {
            let file = fs::read_to_string(folder.path().join(name)).unwrap();
            let shown = file.lines().filter(|line| line.starts_with(['%', 'o', 'd']) || line.contains("nodes:"));
            format!("text\n// {name}\n{}\n", Vec::from_iter(shown).join("\n"))
        }
        None => block.to_owned(),
    };
    assert_current("docs/compiler.md", |text| Vec::from_iter(text.split("```").map(refreshed)).join("```"));
}
