//! Keeps a command from writing over a file that it reads.
//!
//! Every read and write passes through [`files`](super), so no command has to list its inputs. Outside a command
//! nothing is protected, since a program may well open a module and save it again.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::Result;

/// The files that the running command has read, each with the path that it used.
static INPUTS: Mutex<Option<HashMap<FileId, PathBuf>>> = Mutex::new(None);

/// Runs `command`, refusing any write to a file that it has read by then.
pub(crate) fn protecting_inputs<T>(command: impl FnOnce() -> T) -> T {
    *inputs() = Some(HashMap::new());
    let result = command();
    *inputs() = None;
    result
}

/// Counts `path` among the command's inputs.
pub(crate) fn protect(path: &Path) {
    if let Some(inputs) = inputs().as_mut() {
        inputs.extend(identify(path).map(|id| (id, path.into())));
    }
}

/// Lets the command write `path`, which it has read in order to replace.
pub(crate) fn unprotect(path: &Path) {
    if let (Some(inputs), Some(id)) = (inputs().as_mut(), identify(path)) {
        inputs.remove(&id);
    }
}

/// Every write asks this. A command that has long work to do asks first.
pub(crate) fn ensure_writable(output: &Path) -> Result<()> {
    let Some(id) = identify(output) else { return Ok(()) };
    match inputs().as_ref().and_then(|inputs| inputs.get(&id)) {
        // The number of an input that was deleted may have gone to another file.
        Some(input) if identify(input) == Some(id) => {
            let (output, input) = (output.display(), input.display());
            bail!(Invalid, "cannot write {output}: this command reads that file, as {input}; name another")
        }
        _ => Ok(()),
    }
}

fn inputs() -> MutexGuard<'static, Option<HashMap<FileId, PathBuf>>> {
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What all the names of one regular file share.
#[cfg(unix)]
type FileId = (u64, u64);
#[cfg(not(unix))]
type FileId = PathBuf;

#[cfg(unix)]
fn identify(path: &Path) -> Option<FileId> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
}

#[cfg(not(unix))]
fn identify(path: &Path) -> Option<FileId> {
    fs::canonicalize(path).ok().filter(|path| path.is_file())
}
