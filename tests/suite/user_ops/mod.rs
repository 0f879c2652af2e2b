//! Ops in a user's folder: the commands, the examples, the manual and the errors.

mod cases;
mod check;
mod counted;
mod errors;
mod examples;
mod features;
mod kernel;
mod meaning;
mod sanitiser;

use std::{fs, path::Path, process::Output};

use tempfile::TempDir;

use crate::kernsmith;

/// A folder with these files, whose own name holds a space.
fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::Builder::new().prefix("my ops").tempdir().unwrap();
    files.iter().for_each(|(name, text)| write(&folder.path().join(name), text));
    folder
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// What the program prints when it runs `words` in `folder` and ends with `status`.
#[track_caller]
fn said(folder: impl AsRef<Path>, words: &str, status: i32) -> String {
    let done = kernsmith().current_dir(&folder).args(words.split_whitespace()).assert().code(status);
    let Output { stdout, stderr, .. } = done.get_output();
    String::from_utf8([&stdout[..], stderr].concat()).unwrap()
}

#[track_caller]
fn assert_holds(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}

/// `y = 2 x`, in tiles of 64, with [`KERNEL`] as `ops/twice.comp`.
const ENTRY: &str = r#"["acme.Twice"]
outputs.y = { shape = "x.shape", type = "x.type" }
sizes.COLS = "x.shape[-1]"
example = { x = "f32[4,16]" }
kernels = [{ template = "twice.comp" }]
"#;

const REFERENCE: &str = r#"
["acme.Twice".reference]
inputs = ["x"]
nodes = [{ op = "Add", inputs = ["x", "x"], outputs = ["y"] }]
outputs = ["y"]
"#;

const KERNEL: &str = "layout(local_size_x = 64) in;
void main() {
    uint i = THREAD_INDEX;
    if (i >= y_LEN) return;
    store_y(i, 2.0 * load_x(i));
}
";
