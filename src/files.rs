//! Reading and writing files: mapped input, output that appears whole or not at all, and the cache folder.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use bytes::Bytes;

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

/// A UTF-8 file's text, without a byte-order mark and with `\n` line ends.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(|cause| Error::io("read", path, cause))?;
    Ok(plain_text(&text))
}

/// Drops a byte-order mark and turns `\r\n` into `\n`.
pub(crate) fn plain_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Writes a file beside `path` and renames it, so that a failure leaves what was there.
pub(crate) fn write_with(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let open = |name: &Path| File::options().write(true).create_new(true).open(name);
        let draft = tempfile::Builder::new().prefix(".kernsmith-").make_in(folder.unwrap_or(Path::new(".")), open)?;
        let mut writer = BufWriter::new(draft.as_file());
        fill(&mut writer)?;
        writer.flush()?;
        drop(writer);
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|cause| Error::io("write", path, cause))
}

/// Writes `bytes` as [`write_with`] does.
pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |file| file.write_all(bytes.as_ref()))
}

/// The folder `name` in the user's cache, made if need be; `None` where there can be none.
pub(crate) fn cache_folder(name: &str) -> Option<PathBuf> {
    let folder = dirs::cache_dir()?.join("kernsmith").join(name);
    fs::create_dir_all(&folder).ok().map(|()| folder)
}
