//! Reading and writing files: mapped input, output that appears whole or not at all, and the cache folder.

mod write;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use bytes::Bytes;

pub(crate) use self::write::{is_stdout, write, write_with};
use crate::{Error, Result};

/// Files smaller than this are read, since mapping costs more than copying them.
const MAP_FROM: u64 = 1 << 20;

/// A file's bytes, mapped when it is large.
pub(crate) fn read(path: &Path) -> Result<Bytes> {
    let open = || -> io::Result<Bytes> {
        if fs::metadata(path)?.len() < MAP_FROM {
            return fs::read(path).map(Bytes::from);
        }
        // SAFETY: the mapping is read-only, and our writers replace files by renaming, never in place.
        unsafe { memmap2::Mmap::map(&File::open(path)?) }.map(Bytes::from_owner)
    };
    open().map_err(|cause| Error::io("read", path, cause))
}

/// Refuses to write `output` where it is the file `input`, by any path.
pub(crate) fn ensure_apart(output: &Path, input: &Path) -> Result<()> {
    let is_input = output.canonicalize().is_ok_and(|output| input.canonicalize().is_ok_and(|input| output == input));
    ensure!(!is_input, Invalid, "{} is the model; name another file with -o", output.display());
    Ok(())
}

/// A UTF-8 file's text, without a byte-order mark and with `\n` line ends.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(|cause| Error::io("read", path, cause))?;
    Ok(plain_text(&text))
}

/// Drops a byte-order mark and turns `\r\n` into `\n`.
pub(crate) fn plain_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// The folder `name` in the user's cache, made if need be; `None` where there can be none.
pub(crate) fn cache_folder(name: &str) -> Option<PathBuf> {
    let folder = dirs::cache_dir()?.join("kernsmith").join(name);
    fs::create_dir_all(&folder).ok().map(|()| folder)
}
