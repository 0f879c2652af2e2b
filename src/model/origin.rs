//! What a model's files say beside its graph, and the files themselves.

use std::{collections::BTreeMap, fmt};

use bytes::Bytes;

use super::{Declared, Model};
use crate::PortInfo;

/// What an ONNX file says of itself. A JSON graph says none of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The tool that wrote the file.
    pub producer_name: String,
    /// The namespace of the model, such as `com.example`.
    pub domain: String,
    /// The model's own version, if it has one.
    pub version: Option<i64>,
    /// The model's documentation.
    pub description: String,
    /// The name of its graph.
    pub graph_name: String,
    /// The graph's documentation.
    pub graph_description: String,
    /// Texts of the author's choosing, such as the names of classes.
    pub properties: BTreeMap<String, String>,
}

/// The contents of a model's file and of those that it names: all that another machine needs to open it.
#[derive(Clone, Default)]
pub struct ModelFiles {
    pub(crate) model: Bytes,
    /// By their names as the model spells them.
    pub(crate) named: BTreeMap<String, Bytes>,
}

impl ModelFiles {
    /// An ONNX model or a JSON graph, with no other file as yet.
    pub fn new(model: impl AsRef<[u8]> + Send + 'static) -> ModelFiles {
        ModelFiles { model: Bytes::from_owner(model), named: BTreeMap::new() }
    }

    /// Adds a file under the name that the model has for it.
    pub fn with(mut self, name: impl Into<String>, contents: impl AsRef<[u8]> + Send + 'static) -> ModelFiles {
        self.named.insert(name.into(), Bytes::from_owner(contents));
        self
    }

    /// The model's own file.
    pub fn model(&self) -> &[u8] {
        &self.model
    }

    /// The name and the contents of each of the others.
    pub fn named(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.named.iter().map(|(name, contents)| (name.as_str(), &contents[..]))
    }
}

impl fmt::Debug for ModelFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelFiles").field("bytes", &self.model.len()).field("named", &self.named.keys()).finish()
    }
}

/// All that is known of a model and has no bearing on what it computes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub metadata: Metadata,
    /// Weights are slices of these, so keeping them costs little.
    pub files: ModelFiles,
    /// The inputs that an initializer gives a default value.
    pub defaulted: Vec<Declared>,
    pub denotations: Vec<Denotation>,
}

/// A standard meaning that an input's axis has, such as `DATA_BATCH`.
#[derive(Clone, Debug)]
pub(crate) struct Denotation {
    pub meaning: String,
    pub input: String,
    pub axis: usize,
}

impl Model {
    /// What its file says of it.
    pub fn metadata(&self) -> &Metadata {
        &self.origin.metadata
    }

    /// The files that it was read from, as they were then. [`Model::from_files`] reads them again.
    pub fn files(&self) -> &ModelFiles {
        &self.origin.files
    }

    /// The inputs that have an initializer as their default. Each is a weight, unless `Options::input` names it.
    pub fn overridable_initializers(&self) -> Vec<PortInfo> {
        self.origin.defaulted.iter().map(Declared::port).collect()
    }
}
