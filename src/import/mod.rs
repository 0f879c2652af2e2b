//! Reads ONNX files and JSON graphs.

mod folder;
mod json;
mod onnx;
mod order;

use std::path::Path;

use bytes::Bytes;

use self::folder::Folder;
use crate::{Module, Result, TensorType, files, graph::model::Model, npz, tensor::refuse_failed_download};

/// The newest version of ONNX's own ops, that of onnx 1.24.
pub(crate) const NEWEST_OPSET: i64 = 29;
/// The most nodes that a file may hold, with those of its subgraphs and functions.
const MAX_NODES: usize = 500_000;
/// The most bytes that a model's sparse, filled and random constants may grow to, in all.
const MAX_EXPANDED_BYTES: usize = 1 << 30;

impl Model {
    /// Reads an ONNX model or a JSON graph, told apart by content. Files that it names must lie in its folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Model> {
        let path = path.as_ref();
        Self::from_file_bytes(files::read(path)?, path)
    }

    /// Reads an ONNX model or a JSON graph that names no other file.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Model> {
        Self::from_shared(bytes.into().into())
    }

    /// As [`Model::from_bytes`], with no copy.
    pub(crate) fn from_shared(bytes: Bytes) -> Result<Model> {
        read(bytes, Folder::default())
    }

    /// Reads a JSON graph that names no other file.
    ///
    /// ```
    /// let model = kernsmith::Model::from_json(r#"{
    ///     "inputs": {"x": "f32[batch,4]"},
    ///     "nodes": [{"op": "Relu", "inputs": ["x"], "outputs": ["y"]}],
    ///     "outputs": ["y"]
    /// }"#)?;
    /// # Ok::<(), kernsmith::Error>(())
    /// ```
    pub fn from_json(text: &str) -> Result<Model> {
        json::read(text.as_bytes(), Folder::default())
    }

    /// As [`Model::open`], for a file that is already read.
    pub(crate) fn from_file_bytes(bytes: Bytes, path: &Path) -> Result<Model> {
        read(bytes, Folder::beside(path)).map_err(|failure| failure.within(path.display()))
    }

    /// Reads a JSON graph out of another document, such as a `toml::Value`, whose own path is `source`.
    ///
    /// It is a function's body: an attribute whose value is `"@name"` takes that of the caller's attribute.
    pub(crate) fn from_value<'de>(value: impl serde::Deserializer<'de>, source: Option<&Path>) -> Result<Model> {
        json::read_value(value, source.map(Folder::beside).unwrap_or_default())
    }
}

fn read(bytes: Bytes, folder: Folder) -> Result<Model> {
    refuse_failed_download(&bytes)?;
    ensure!(!Module::has_magic(&bytes), Invalid, "this is a compiled module; give the model that it was made from");
    if npz::is_archive(&bytes) {
        bail!(Invalid, "this is a zip archive, such as a PyTorch checkpoint or a .npz file; export the model to ONNX");
    }
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        bail!(Invalid, "this is UTF-16 text; save a JSON graph as UTF-8");
    }
    if json::is_json(&bytes) { json::read(&bytes, folder) } else { onnx::read(bytes, folder) }
}

/// Counts the memory that constants take beyond their size in the file.
#[derive(Default)]
struct Expansion {
    bytes: usize,
}

impl Expansion {
    fn add(&mut self, ty: &TensorType) -> Result<()> {
        self.bytes = self.bytes.saturating_add(ty.byte_len());
        let fits = self.bytes <= MAX_EXPANDED_BYTES;
        ensure!(fits, Limit, "{ty} takes sparse, filled and random constants past 1 GiB; store it whole, in a file");
        Ok(())
    }
}

/// Names a node in a message: by its own name or, lacking one, by its first output.
fn node_place(name: &str, op: &str, outputs: &[String]) -> String {
    let op = op.escape_debug();
    match outputs.iter().find(|output| !output.is_empty()) {
        Some(output) if name.is_empty() => format!("the {op} node that makes {output:?}"),
        _ => format!("node {name:?} ({op})"),
    }
}
