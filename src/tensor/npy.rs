//! NumPy's `.npy` format: a header that is a Python dictionary, then the elements.
//!
//! The header is picked apart here because parsers of Python literals recurse and allocate as the file tells them to.

use std::io::Read;

use bytes::Bytes;

use super::{DType, Tensor, TensorType};
use crate::{Result, memory};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// The longest header that NumPy itself reads.
const MAX_HEADER: u32 = 10_000;
/// Elements start at a multiple of this.
const ALIGNMENT: usize = 64;

pub(super) struct NpyHeader {
    pub ty: TensorType,
    big_endian: bool,
    fortran_order: bool,
}

/// NumPy's code for a type, without the byte order. NumPy has no bf16, which ml_dtypes saves as two opaque bytes.
fn type_code(dtype: DType) -> String {
    let kind = match dtype {
        DType::Bool => 'b',
        DType::BF16 => 'V',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed() => 'i',
        _ => 'u',
    };
    format!("{kind}{}", dtype.size())
}

impl NpyHeader {
    /// Leaves `file` at the first element.
    pub fn read(file: &mut impl Read) -> Result<NpyHeader> {
        let mut fill = |bytes: &mut [u8]| {
            file.read_exact(bytes)
                .map_err(|cause| error!(Invalid, "the header is truncated or damaged").caused_by(cause))
        };
        let (mut start, mut len) = ([0; 8], [0; 4]);
        fill(&mut start)?;
        ensure!(start.starts_with(MAGIC), Invalid, "this is not a NumPy array");
        match start[6] {
            1 => fill(&mut len[..2])?,
            2 | 3 => fill(&mut len)?,
            version => bail!(Unsupported, "version {version} of the .npy format is not supported"),
        }
        let len = u32::from_le_bytes(len);
        ensure!(len <= MAX_HEADER, Limit, "the header has {len} bytes; the limit is {MAX_HEADER}");
        let mut text = vec![0; len as usize];
        fill(&mut text)?;
        Self::parse(&String::from_utf8_lossy(&text))
    }

    fn parse(text: &str) -> Result<NpyHeader> {
        let compact: String = text.replace('"', "'").split_whitespace().collect();
        let damaged = || error!(Invalid, "the header is damaged: {:?}", text.trim_end());
        let between = |start: &str, end: &[char]| {
            let value = compact.split_once(start).and_then(|(_, rest)| rest.split_once(end));
            value.map(|(value, _)| value).ok_or_else(damaged)
        };
        ensure!(!compact.contains("'descr':["), Unsupported, "arrays of records are not supported; save each field");
        let descr = between("'descr':'", &['\''])?;
        let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        let dtype = DType::all().find(|&dtype| type_code(dtype) == code).ok_or_else(|| {
            let what = match code.chars().next() {
                Some('O') => "Python objects",
                Some('U' | 'S') => "strings",
                Some('c') => "complex numbers",
                _ => "elements",
            };
            error!(Unsupported, "{what} of NumPy type {descr:?} are not supported; save real numbers or booleans")
        })?;
        let fortran_order = match between("'fortran_order':", &[',', '}'])? {
            "True" => true,
            "False" => false,
            _ => return Err(damaged()),
        };
        // Python 2 ended long integers with an L.
        let sizes = between("'shape':(", &[')'])?.split_terminator(',').map(|size| size.trim_end_matches('L').parse());
        let shape = sizes.collect::<Result<Vec<usize>, _>>().map_err(|_| damaged())?;
        Ok(NpyHeader { ty: TensorType::new(dtype, shape)?, big_endian: descr.starts_with('>'), fortran_order })
    }

    /// The tensor whose elements, as the file stores them, are `bytes`.
    pub fn with_elements(self, mut bytes: Bytes) -> Result<Tensor> {
        let (ty, found) = (self.ty, bytes.len());
        let problem = if found < ty.byte_len() { "is truncated" } else { "has more bytes than its header states" };
        ensure!(found == ty.byte_len(), Invalid, "the array {problem}: {ty} takes {} bytes", ty.byte_len());
        if self.big_endian {
            let mut swapped = memory::copy(&bytes)?;
            swapped.chunks_exact_mut(ty.dtype().size()).for_each(<[u8]>::reverse);
            bytes = swapped.into();
        }
        if self.fortran_order {
            bytes = to_row_major(&ty, &bytes)?.into();
        }
        Tensor::from_stored(ty, bytes)
    }
}

fn to_row_major(ty: &TensorType, column_major: &[u8]) -> Result<Vec<u8>> {
    let size = ty.dtype().size();
    let mut bytes = memory::with_capacity(column_major.len())?;
    for index in 0..ty.len() {
        let step = |(rest, at), &axis| (rest / axis, at * axis + rest % axis);
        let (_, at) = ty.shape().iter().rev().fold((index, 0), step);
        bytes.extend_from_slice(&column_major[at * size..][..size]);
    }
    Ok(bytes)
}

pub(super) fn read(bytes: Bytes) -> Result<Tensor> {
    let mut rest = &bytes[..];
    let header = NpyHeader::read(&mut rest)?;
    header.with_elements(bytes.slice_ref(rest))
}

/// What precedes the elements of a tensor of this type.
pub(super) fn header_bytes(ty: &TensorType) -> Vec<u8> {
    let sizes: String = ty.shape().iter().map(|size| format!("{size},")).collect();
    let text = format!("{{'descr': '<{}', 'fortran_order': False, 'shape': ({sizes})}}", type_code(ty.dtype()));
    let before = MAGIC.len() + 4;
    let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), format!("{text:width$}\n", width = len - 1).as_bytes()].concat()
}
