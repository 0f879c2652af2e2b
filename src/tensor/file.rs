//! Opens a tensor's file by what it holds, whatever its name.

use std::path::Path;

use bytes::Bytes;

use super::{DType, Tensor, TensorType, npy, npz, proto};
use crate::{Result, files, memory};

impl Tensor {
    /// Reads a NumPy `.npy` file or an ONNX tensor (`.pb`). See [`npz`](crate::npz) for archives of tensors.
    pub fn open(path: impl AsRef<Path>) -> Result<Tensor> {
        let path = path.as_ref();
        Self::from_file_bytes(files::read(path)?).map_err(|failure| failure.within(path.display()))
    }

    pub(crate) fn from_file_bytes(bytes: Bytes) -> Result<Tensor> {
        refuse_failed_download(&bytes)?;
        ensure!(!npz::is_archive(&bytes), Invalid, "this is an archive of tensors (.npz), not a single tensor");
        if bytes.starts_with(npy::MAGIC) { npy::read(bytes) } else { proto::read(bytes) }
    }

    /// Takes elements from a file, in which any byte but 0 is a true boolean.
    pub(super) fn from_stored(ty: TensorType, mut bytes: Bytes) -> Result<Tensor> {
        if ty.dtype() == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
            bytes = memory::collect(bytes.len(), bytes.iter().map(|&byte| byte.min(1)))?.into();
        }
        Self::from_shared(ty, bytes)
    }
}

/// Names what a download that went wrong leaves in place of a model or a tensor.
pub(crate) fn refuse_failed_download(bytes: &[u8]) -> Result<()> {
    ensure!(!bytes.is_empty(), Invalid, "the file is empty");
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]).to_ascii_lowercase();
    let start = start.trim_start_matches('\u{feff}').trim_start();
    if start.starts_with("version https://git-lfs") {
        bail!(Invalid, "this is a Git LFS pointer, not the file that it stands for; fetch that with `git lfs pull`");
    }
    if ["<!doctype html", "<html", "<head", "<body", "<!--"].iter().any(|tag| start.starts_with(tag)) {
        bail!(Invalid, "this is an HTML page; download the file itself, not the page that shows it");
    }
    Ok(())
}
