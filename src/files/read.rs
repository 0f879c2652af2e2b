//! Reading a file so that nothing that happens to it later can change what was read.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use bytes::Bytes;
use memmap2::{Mmap, MmapMut};

use super::guard;
use crate::{Error, Result};

/// Enough of a file to tell its format.
const START_BYTES: u64 = 256;
/// From this size, a file's bytes get pages of their own.
const LARGE_BYTES: u64 = 1 << 20;

/// How a large file's bytes are held.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Holding {
    /// In our own memory, once.
    #[default]
    Copy,
    /// As a view of the file, which is quicker and needs no room, but changes if the file is written in place. It is
    /// only for a command that reads the bytes at once and then exits.
    Map,
}

/// An open file, of which only the start has been read. So it can be refused before any room is made for it.
pub(crate) struct InputFile {
    path: PathBuf,
    file: File,
    /// 0 for a pipe.
    len: u64,
    start: Vec<u8>,
}

impl InputFile {
    pub fn open(path: &Path) -> Result<InputFile> {
        let open = || {
            let (file, mut start) = (File::open(path)?, Vec::new());
            (&file).take(START_BYTES).read_to_end(&mut start)?;
            Ok(InputFile { path: path.into(), len: file.metadata()?.len(), file, start })
        };
        guard::protect(path);
        open().map_err(|cause| Error::io("read", path, cause))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn start(&self) -> &[u8] {
        &self.start
    }

    /// All of its bytes.
    pub fn read(mut self, holding: Holding) -> Result<Bytes> {
        let bytes = match holding {
            _ if self.len < LARGE_BYTES => self.copy_to_end(),
            Holding::Copy => self.copy_into_pages(),
            // SAFETY: the mapping is read-only, and kernsmith replaces files by renaming, never in place.
            Holding::Map => unsafe { Mmap::map(&self.file) }.map(Bytes::from_owner),
        };
        bytes.map_err(|cause| Error::io("read", &self.path, cause))
    }

    fn copy_to_end(&mut self) -> io::Result<Bytes> {
        let mut bytes = std::mem::take(&mut self.start);
        self.file.read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    fn copy_into_pages(&mut self) -> io::Result<Bytes> {
        let mut pages = MmapMut::map_anon(self.len.try_into().map_err(|_| io::ErrorKind::OutOfMemory)?)?;
        // Most of a large read's time goes on page faults, which this makes few.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        self.start.as_slice().chain(&self.file).read_exact(&mut pages)?;
        Ok(Bytes::from_owner(pages))
    }
}
