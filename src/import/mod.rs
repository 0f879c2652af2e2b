//! Reads ONNX files and JSON graphs.

mod folder;
mod json;
mod onnx;
mod order;

use std::path::Path;

use bytes::Bytes;

use self::folder::ModelFolder;
use crate::{
    Error, Module, Result, TensorType,
    files::{Holding, InputFile},
    model::{Model, ModelFiles},
    npz,
    tensor::refuse_failed_download,
};

/// The newest version of ONNX's own ops, that of onnx 1.24.
pub(crate) const NEWEST_OPSET: i64 = 29;
/// The most nodes that a file may hold, with those of its subgraphs and functions.
const MAX_NODES: usize = 500_000;
/// The most bytes that a model's sparse, filled and random constants may grow to, in all.
const MAX_EXPANDED_BYTES: usize = 1 << 30;

impl Model {
    /// Reads an ONNX model or a JSON graph, told apart by content. Files that it names must lie in its folder.
    ///
    /// It and they are read now, so they may be changed or deleted afterwards.
    pub fn open(path: impl AsRef<Path>) -> Result<Model> {
        Self::from_file(InputFile::open(path.as_ref())?, Holding::Copy)
    }

    /// Reads an ONNX model or a JSON graph that names no other file.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Model> {
        Self::from_shared(bytes.into().into())
    }

    /// Reads an ONNX model or a JSON graph that names no files but those that come with it.
    pub fn from_files(files: ModelFiles) -> Result<Model> {
        read(files.model, ModelFolder::of(files.named))
    }

    /// As [`Model::from_bytes`], with no copy.
    pub(crate) fn from_shared(bytes: Bytes) -> Result<Model> {
        read(bytes, ModelFolder::default())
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
        json::read(Bytes::copy_from_slice(text.as_bytes()), ModelFolder::default())
    }

    /// As [`Model::open`], for a file that is already open.
    pub(crate) fn from_file(file: InputFile, holding: Holding) -> Result<Model> {
        let path = file.path().to_owned();
        let within_file = |failure: Error| failure.within(path.display());
        check_start(file.start(), file.len()).map_err(within_file)?;
        read(file.read(holding)?, ModelFolder::beside(&path, holding)).map_err(within_file)
    }

    /// Reads a JSON graph out of another document, such as a `toml::Value`, whose own path is `source`.
    ///
    /// It is a function's body: an attribute whose value is `"@name"` takes that of the caller's attribute.
    pub(crate) fn from_value<'de>(value: impl serde::Deserializer<'de>, source: Option<&Path>) -> Result<Model> {
        json::read_value(value, source.map(|path| ModelFolder::beside(path, Holding::Copy)).unwrap_or_default())
    }
}

fn read(bytes: Bytes, folder: ModelFolder) -> Result<Model> {
    check_start(&bytes, bytes.len() as u64)?;
    if json::is_json(&bytes) { json::read(bytes, folder) } else { onnx::read(bytes, folder) }
}

/// Refuses what the start and the length of a file show to be no model.
fn check_start(start: &[u8], len: u64) -> Result<()> {
    refuse_failed_download(start)?;
    ensure!(!Module::has_magic(start), Invalid, "this is a compiled module; give the model that it was made from");
    if npz::is_archive(start) {
        bail!(Invalid, "this is a zip archive, such as a PyTorch checkpoint or a .npz file; export the model to ONNX");
    }
    if start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff") {
        bail!(Invalid, "this is UTF-16 text; save a JSON graph as UTF-8");
    }
    if json::is_json(start) { json::check_len(len) } else { onnx::check_len(len) }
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
