//! Tensors on the host, and the files that hold them.

#[cfg(feature = "ndarray")]
mod array;
mod compare;
mod dtype;
mod element;
mod file;
mod npy;
pub mod npz;
pub(crate) mod proto;
mod random;
mod rope;

use std::{fmt, str::FromStr};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub(crate) use compare::{Mismatch, Tolerance};
pub use dtype::DType;
pub use element::Element;
pub(crate) use element::Scalar;
pub(crate) use file::refuse_failed_download;
pub(crate) use rope::Rope;

use crate::{Error, Result, memory};

/// The most axes that a tensor may have.
const MAX_RANK: usize = 32;
/// The most elements that a tensor may have, counting an empty axis as 1. Sizes derived from it cannot overflow.
const MAX_LEN: u64 = 1 << 40;

/// An element type and a shape, written as `f32[2,3]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TensorType {
    dtype: DType,
    shape: SmallVec<[usize; 4]>,
}

impl TensorType {
    /// Fails for more than 32 axes or 2^40 elements.
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        ensure!(shape.len() <= MAX_RANK, Limit, "a tensor has {} axes; the limit is {MAX_RANK}", shape.len());
        let len = shape.iter().fold(1u64, |len, &size| len.saturating_mul(size.max(1) as u64));
        let fits = len <= MAX_LEN && usize::try_from(len * 8).is_ok();
        ensure!(fits, Limit, "a tensor of shape {shape:?} is past the limit of 2^40 elements");
        Ok(Self { dtype, shape: SmallVec::from_slice(&shape) })
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether an axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of the elements in bytes.
    pub fn byte_len(&self) -> usize {
        self.len() * self.dtype.size()
    }

    #[cfg(feature = "compiler")]
    pub(crate) fn with_dtype(&self, dtype: DType) -> Self {
        Self { dtype, shape: self.shape.clone() }
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<String> = self.shape.iter().map(usize::to_string).collect();
        write!(f, "{}[{}]", self.dtype, sizes.join(","))
    }
}

/// Splits `f32[2,n]` into its element type and the text of each size.
pub(crate) fn split_type(text: &str) -> Result<(DType, Vec<&str>)> {
    let parts = text.trim().strip_suffix(']').and_then(|rest| rest.split_once('['));
    let (dtype, sizes) = parts.ok_or_else(|| error!(Invalid, "{text:?} is not a tensor type such as \"f32[2,3]\""))?;
    let sizes = if sizes.trim().is_empty() { Vec::new() } else { sizes.split(',').map(str::trim).collect() };
    Ok((dtype.parse()?, sizes))
}

impl FromStr for TensorType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (dtype, sizes) = split_type(text)?;
        let parse = |size: &str| size.parse().map_err(|_| error!(Invalid, "{size:?} in {text:?} is not a size"));
        Self::new(dtype, sizes.into_iter().map(parse).collect::<Result<Vec<usize>>>()?)
    }
}

impl TryFrom<String> for TensorType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<TensorType> for String {
    fn from(ty: TensorType) -> String {
        ty.to_string()
    }
}

/// An immutable, row-major, little-endian array on the host. Clones share their bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tensor {
    ty: TensorType,
    bytes: Rope,
}

impl Tensor {
    /// Copies `values`, which must fill `shape`.
    pub fn new<T: Element>(shape: impl Into<Vec<usize>>, values: &[T]) -> Result<Self> {
        let mut bytes = memory::with_capacity(size_of_val(values))?;
        values.iter().for_each(|value| value.append(&mut bytes));
        Self::from_bytes(TensorType::new(T::DTYPE, shape)?, bytes)
    }

    /// Takes the elements' bytes without copying them.
    pub fn from_bytes(ty: TensorType, bytes: Vec<u8>) -> Result<Self> {
        Self::from_shared(ty, bytes.into())
    }

    /// As [`from_bytes`](Self::from_bytes), for bytes that something other than a vector owns.
    pub fn from_owner(ty: TensorType, owner: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        Self::from_shared(ty, Bytes::from_owner(owner))
    }

    pub(crate) fn from_shared(ty: TensorType, bytes: Bytes) -> Result<Self> {
        Self::from_rope(ty, bytes.into())
    }

    pub(crate) fn from_rope(ty: TensorType, bytes: Rope) -> Result<Self> {
        ensure!(bytes.len() == ty.byte_len(), Invalid, "{ty} takes {} bytes, not {}", ty.byte_len(), bytes.len());
        Ok(Self { ty, bytes })
    }

    /// Casts each of `values` to the element type.
    pub(crate) fn from_scalars(ty: TensorType, values: impl IntoIterator<Item = Scalar>) -> Result<Self> {
        let mut bytes = memory::with_capacity(ty.byte_len())?;
        values.into_iter().for_each(|value| value.append(ty.dtype, &mut bytes));
        Self::from_bytes(ty, bytes)
    }

    /// The element type and shape.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.ty.shape
    }

    /// The elements' bytes, at no particular alignment.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Copies the elements out. Fails if they are not of type `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        ensure!(T::DTYPE == self.dtype(), Invalid, "the tensor holds {}, not {}", self.dtype(), T::DTYPE);
        memory::collect(self.ty.len(), self.bytes.chunks_exact(size_of::<T>()).map(T::read))
    }

    /// The elements as `f64`, whatever their type.
    pub fn to_f64(&self) -> Vec<f64> {
        self.scalars().map(Scalar::float).collect()
    }

    #[cfg(feature = "compiler")]
    pub(crate) fn shared_bytes(&self) -> Bytes {
        self.bytes.together().clone()
    }

    #[cfg(feature = "compiler")]
    pub(crate) fn rope(&self) -> &Rope {
        &self.bytes
    }

    pub(crate) fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        self.bytes.chunks_exact(self.dtype().size()).map(|bytes| Scalar::read(self.dtype(), bytes))
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first: Vec<f64> = self.scalars().take(8).map(Scalar::float).collect();
        write!(f, "{} {first:?}{}", self.ty, if self.ty.len() > first.len() { ".." } else { "" })
    }
}
