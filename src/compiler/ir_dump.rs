//! What `gen --dump-ir` writes: the graph as it is built, and after each pass.

use std::{
    collections::BTreeMap,
    fmt::Write,
    fs,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::{
    Error, Result, files,
    ir::Graph,
    passes::{LEGALISE, OPTIMISE},
};

/// The name of the stage before the passes.
pub(super) const BUILD: &str = "build";

/// The text of each file, by its name. A file holds a graph for each function and target.
#[derive(Debug, Default)]
pub(crate) struct IrDump(Mutex<BTreeMap<String, String>>);

impl IrDump {
    pub(super) fn add(&self, stage: &str, graph: &Graph) {
        let mut files = self.files();
        let text = files.entry(file_name(stage)).or_default();
        let gap = if text.is_empty() { "" } else { "\n" };
        let _ = write!(text, "{gap}// {}\n{graph}", graph.title);
    }

    /// Returns how many files it wrote. Those of passes that did not run this time are removed.
    pub fn write(&self, folder: &Path) -> Result<usize> {
        fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
        let files = self.files();
        for name in stages().map(file_name) {
            let path = folder.join(&name);
            match files.get(&name) {
                Some(text) => files::write(&path, text)?,
                None if path.is_file() => fs::remove_file(&path).map_err(|cause| Error::io("remove", &path, cause))?,
                None => {}
            }
        }
        Ok(files.len())
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn stages() -> impl Iterator<Item = &'static str> {
    [BUILD].into_iter().chain(OPTIMISE.iter().chain(LEGALISE).map(|pass| pass.name))
}

/// A pass keeps its number whichever others run.
fn file_name(stage: &str) -> String {
    format!("{:02}-{stage}.ir", stages().take_while(|known| *known != stage).count())
}
