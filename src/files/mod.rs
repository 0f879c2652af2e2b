//! Reading and writing files: input that stays as it was read, output that appears whole or not at all, and the cache
//! folder.

mod decoder;
pub(crate) mod guard;
mod read;
mod write;

use std::{
    fs,
    path::{Path, PathBuf},
};

use bytes::Bytes;

pub(crate) use self::{
    decoder::DecoderFiles,
    read::{Holding, InputFile},
    write::{is_stdout, write, write_with},
};
use crate::{Error, Result};

/// A copy of a file's bytes.
pub(crate) fn read(path: &Path) -> Result<Bytes> {
    InputFile::open(path)?.read(Holding::Copy)
}

/// As [`read`], unless the file is over `limit` bytes.
pub(crate) fn read_at_most(path: &Path, limit: u64) -> Result<Bytes> {
    let file = InputFile::open(path)?;
    ensure!(file.len() <= limit, Limit, "{} is over {limit} bytes", path.display());
    file.read(Holding::Copy)
}

/// A UTF-8 file's text, without a byte-order mark and with `\n` line ends.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    guard::protect(path);
    let text = fs::read_to_string(path).map_err(|cause| Error::io("read", path, cause))?;
    Ok(plain_text(&text))
}

/// Drops a byte-order mark and turns `\r\n`, and a `\r` alone, into `\n`.
pub(crate) fn plain_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// The folder `name` in the user's cache, made if need be; `None` where there can be none.
pub(crate) fn cache_folder(name: &str) -> Option<PathBuf> {
    let folder = dirs::cache_dir()?.join("kernsmith").join(name);
    fs::create_dir_all(&folder).ok().map(|()| folder)
}
