//! The files that a model names, which may not lie outside its folder.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Component, Path, PathBuf},
};

use bytes::Bytes;

use crate::{
    Error, Result,
    files::{Holding, InputFile, guard},
    tensor::refuse_failed_download,
};

/// The default is that of a model in memory, which can name no file.
#[derive(Default)]
pub(super) struct ModelFolder {
    model: Option<PathBuf>,
    holding: Holding,
    /// By real path, so that a file is read once however it is spelt.
    opened: HashMap<PathBuf, Bytes>,
    /// Those that were read or given, by the model's names for them.
    pub named: BTreeMap<String, Bytes>,
}

impl ModelFolder {
    pub fn beside(model: &Path, holding: Holding) -> ModelFolder {
        ModelFolder { model: Some(model.into()), holding, ..ModelFolder::default() }
    }

    /// A folder of just these files, which lies nowhere.
    pub fn of(named: BTreeMap<String, Bytes>) -> ModelFolder {
        ModelFolder { named, ..ModelFolder::default() }
    }

    pub fn read(&mut self, location: &str) -> Result<Bytes> {
        if let Some(bytes) = self.named.get(location) {
            return Ok(bytes.clone());
        }
        let bytes = self.open(location)?;
        self.named.insert(location.to_owned(), bytes.clone());
        Ok(bytes)
    }

    fn open(&mut self, location: &str) -> Result<Bytes> {
        let path = self.resolve(location)?;
        if let Some(bytes) = self.opened.get(&path) {
            return Ok(bytes.clone());
        }
        let bytes = InputFile::open(&path)?.read(self.holding)?;
        refuse_failed_download(&bytes).map_err(|failure| failure.within(format_args!("{location:?}")))?;
        self.opened.insert(path, bytes.clone());
        Ok(bytes)
    }

    /// Keeps a command from writing over a file that the model names, even one whose tensors it cannot read.
    pub fn protect(&self, location: &str) {
        if let Some(model) = &self.model {
            guard::protect(&model.with_file_name(".").join(location));
        }
    }

    fn resolve(&self, location: &str) -> Result<PathBuf> {
        let Some(model) = &self.model else {
            bail!(Invalid, "its data lies in the file {location:?}; open the model by its path, not from memory");
        };
        let outside = || error!(Invalid, "{location:?} leads out of the model's folder; put the file in that folder");
        if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let real = |path: &Path| fs::canonicalize(path).map_err(|cause| Error::io("read", path, cause));
        let folder = real(&model.with_file_name("."))?;
        let path = real(&folder.join(location))?;
        // In a Hugging Face cache, the model and its data are both links into one folder of blobs.
        let among_blobs =
            |model: PathBuf| model.parent().is_some_and(|at| at.ends_with("blobs") && path.parent() == Some(at));
        if !path.starts_with(&folder) && !real(model).is_ok_and(among_blobs) {
            return Err(outside());
        }
        ensure!(path.is_file(), Invalid, "{location:?} is not a regular file");
        Ok(path)
    }
}
