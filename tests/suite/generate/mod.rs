//! `kernsmith gen`, as a user meets it.

mod bad_input;
mod dumps;
mod editing;
#[cfg(target_os = "linux")]
mod faults;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod machine;
mod manners;
mod overflow;
#[cfg(unix)]
mod page;
mod several;

use std::{fs, path::PathBuf};

use assert_cmd::{Command, assert::Assert};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::kernsmith;

/// A folder to work in, with the demo's model as `demo.json`, and its `in.npz` and `want.npz`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write("demo.json", include_bytes!("../../../examples/classifier.json"));
        folder.write("in.npz", include_bytes!("../../../examples/classifier.inputs.npz"));
        folder.write("want.npz", include_bytes!("../../../examples/classifier.expected.npz"));
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The names in one of its folders, in order.
    fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn command(&self, line: &str) -> Command {
        let mut command = kernsmith();
        command.current_dir(&self.0).args(line.split(' '));
        command
    }

    fn run(&self, line: &str) -> Assert {
        self.command(line).assert()
    }
}

fn node(op: &str, inputs: &[&str], output: &str) -> Value {
    json!({ "op": op, "inputs": inputs, "outputs": [output] })
}

fn stdout(done: &Assert) -> String {
    String::from_utf8_lossy(&done.get_output().stdout).into_owned()
}

fn stderr(done: &Assert) -> String {
    String::from_utf8_lossy(&done.get_output().stderr).into_owned()
}
