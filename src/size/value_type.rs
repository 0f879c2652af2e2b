//! The type of a value in a graph.

use std::{
    fmt,
    hash::{Hash, Hasher},
};

use smallvec::SmallVec;

use super::{IntoSize, Size, are_same};
use crate::{DType, Result, TensorType};

/// A [`TensorType`] whose sizes may be symbolic. Two are equal if they are the same for all sizes.
#[derive(Clone, Debug)]
pub(crate) struct ValueType {
    dims: SmallVec<[Size; 4]>,
    numel: Size,
    example: TensorType,
}

impl ValueType {
    pub fn new(dtype: DType, dims: &[impl IntoSize]) -> Result<ValueType> {
        let mut dims: SmallVec<[Size; 4]> = dims.iter().map(|&size| size.into()).collect();
        ensure!(dims.iter().all(|&size| size >= 0), Invalid, "the shape {dims:?} has a negative size");
        // So a type is empty for all sizes or for none.
        dims.iter_mut().filter(|size| **size == 0).for_each(|size| *size = Size::ZERO);
        let example = TensorType::new(dtype, Vec::from_iter(dims.iter().map(|size| size.example() as usize)))?;
        Ok(ValueType { numel: dims.iter().copied().product(), dims, example })
    }

    pub fn dtype(&self) -> DType {
        self.example.dtype()
    }

    pub fn dims(&self) -> &[Size] {
        &self.dims
    }

    pub fn numel(&self) -> Size {
        self.numel
    }

    pub fn bytes(&self) -> Size {
        self.numel * self.dtype().size()
    }

    pub fn is_empty(&self) -> bool {
        self.example.is_empty()
    }

    pub fn is_symbolic(&self) -> bool {
        self.dims.iter().any(|size| size.is_symbolic())
    }

    /// For choices of speed.
    pub fn example(&self) -> &TensorType {
        &self.example
    }

    /// The type with a number for each size, which the trace then depends on.
    pub fn fixed(&self) -> &TensorType {
        for size in &self.dims {
            size.fixed();
        }
        &self.example
    }

    pub fn with_dtype(&self, dtype: DType) -> ValueType {
        ValueType { example: self.example.with_dtype(dtype), ..self.clone() }
    }
}

impl From<TensorType> for ValueType {
    fn from(example: TensorType) -> ValueType {
        let dims = example.shape().iter().map(|&size| size.into()).collect();
        ValueType { dims, numel: example.len().into(), example }
    }
}

impl PartialEq for ValueType {
    fn eq(&self, other: &ValueType) -> bool {
        self.dtype() == other.dtype() && are_same(&self.dims, &other.dims)
    }
}

impl Eq for ValueType {}

impl Hash for ValueType {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.example.hash(state);
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<String> = self.dims.iter().map(Size::to_string).collect();
        write!(f, "{}[{}]", self.dtype(), sizes.join(","))
    }
}
