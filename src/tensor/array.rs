//! Conversions to and from ndarray's arrays.

use ndarray::{Array, ArrayBase, Data, Dimension};

use super::{Element, Tensor, TensorType};
use crate::{Result, memory};

impl Tensor {
    /// Copies an array or a view of any layout.
    ///
    /// ```
    /// let tensor = kernsmith::Tensor::from_array(&ndarray::array![[1, 2, 3], [4, 5, 6]].t())?;
    /// assert_eq!(tensor.to_vec::<i32>()?, [1, 4, 2, 5, 3, 6]);
    /// let array: ndarray::Array2<i32> = tensor.to_array()?;
    /// assert_eq!(array[[2, 0]], 3);
    /// # Ok::<(), kernsmith::Error>(())
    /// ```
    pub fn from_array<T: Element, D: Dimension>(array: &ArrayBase<impl Data<Elem = T>, D>) -> Result<Self> {
        let ty = TensorType::new(T::DTYPE, array.shape())?;
        let mut bytes = memory::with_capacity(ty.byte_len())?;
        array.iter().for_each(|value| value.append(&mut bytes));
        Self::from_bytes(ty, bytes)
    }

    /// Copies the elements into an array. Fails if they are not of type `T`, or if `D` has another rank.
    pub fn to_array<T: Element, D: Dimension>(&self) -> Result<Array<T, D>> {
        let array = Array::from_shape_vec(self.shape(), self.to_vec()?).and_then(Array::into_dimensionality);
        array.map_err(|_| error!(Invalid, "the tensor is {}, not of rank {}", self.ty(), D::NDIM.unwrap_or_default()))
    }
}
