//! NumPy's `.npz` archives of named tensors.
//!
//! ```
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("inputs.npz");
//! let x = kernsmith::Tensor::new([2], &[0.5f32, 2.0])?;
//! kernsmith::npz::write(&path, [("x", &x)])?;
//! assert_eq!(kernsmith::npz::read(&path)?, [("x".to_string(), x)]);
//! # Ok::<(), kernsmith::Error>(())
//! ```

use std::{
    collections::HashSet,
    io::{self, Cursor, Read, Write},
    path::Path,
};

use zip::{CompressionMethod, ZipArchive, ZipWriter, result::ZipError, write::SimpleFileOptions};

use super::{Tensor, npy, refuse_failed_download};
use crate::{Result, files, memory};

const SUFFIX: &str = ".npy";

/// Reads every tensor of an archive, in order, as `numpy.savez` or `numpy.savez_compressed` wrote it.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>> {
    let path = path.as_ref();
    from_bytes(&files::read(path)?).map_err(|failure| failure.within(path.display()))
}

/// Writes an archive that `numpy.load` opens. A failure leaves whatever was at `path`.
pub fn write<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, &'a Tensor)>,
) -> Result<()> {
    let tensors: Vec<_> = tensors.into_iter().collect();
    let mut names = HashSet::new();
    for name in tensors.iter().map(|(name, _)| name.as_ref()) {
        ensure!(names.insert(name), Invalid, "two tensors are named {name:?}");
        let fits = name.len() + SUFFIX.len() <= u16::MAX.into();
        ensure!(fits, Limit, "a tensor's name of {} bytes is too long for a .npz file", name.len());
    }
    files::write_with(path.as_ref(), |file| {
        let mut archive = ZipWriter::new(file);
        for (name, tensor) in &tensors {
            let header = npy::header_bytes(tensor.ty());
            let large = (header.len() + tensor.bytes().len()) as u64 >= zip::ZIP64_BYTES_THR;
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(large);
            archive.start_file(format!("{}{SUFFIX}", name.as_ref()), options)?;
            archive.write_all(&header)?;
            archive.write_all(tensor.bytes())?;
        }
        Ok(archive.finish().map(drop)?)
    })
}

pub(crate) fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"PK\x05\x06")
}

pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Vec<(String, Tensor)>> {
    refuse_failed_download(bytes)?;
    ensure!(is_archive(bytes), Invalid, "this is not a .npz archive; numpy.savez writes one");
    let damaged = |cause: ZipError| error!(Invalid, "the archive is truncated or damaged").caused_by(cause);
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    ensure!(!archive.has_duplicate_names(), Invalid, "the archive has two entries of one name");
    // Entries that share their bytes let a small file unpack without bound.
    ensure!(!archive.has_overlapping_files().map_err(damaged)?, Invalid, "the archive's entries overlap");
    let count = archive.len();
    let read = |index| {
        let entry = archive.by_index(index).map_err(damaged)?;
        let name = String::from_utf8_lossy(entry.name_raw());
        let name = name.strip_suffix(SUFFIX).unwrap_or(&name).to_string();
        let tensor = read_entry(entry).map_err(|failure| failure.within(format_args!("entry {name:?}")))?;
        Ok((name, tensor))
    };
    (0..count).map(read).collect()
}

/// Memory grows with the bytes that arrive, never with what a header claims.
fn read_entry(mut entry: impl Read) -> Result<Tensor> {
    let header = npy::NpyHeader::read(&mut entry)?;
    let mut bytes = Vec::new();
    // Asking for a byte too many reaches the entry's end, where its checksum is compared.
    let read = entry.take(header.ty.byte_len() as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|cause| match cause.kind() {
        io::ErrorKind::OutOfMemory => memory::exhausted(header.ty.byte_len()),
        _ => error!(Invalid, "cannot unpack {}", header.ty).caused_by(cause),
    })?;
    header.with_elements(bytes.into())
}
