//! ONNX's `TensorProto`, which is both a model's initializer and the whole of a `.pb` file.

use bytes::Bytes;
use prost::Message;

use super::{DType, Tensor, TensorType};
use crate::{Result, memory};

/// `TensorProto.DataLocation.EXTERNAL`.
const EXTERNAL: i32 = 1;

#[derive(Message)]
pub(crate) struct TensorProto {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub segment: Option<Bytes>,
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    pub int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    /// Decoding from `Bytes` makes this a slice of the file.
    #[prost(bytes = "bytes", tag = "9")]
    pub raw_data: Bytes,
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<StringEntryProto>,
    #[prost(int32, tag = "14")]
    pub data_location: i32,
}

#[derive(Message)]
pub(crate) struct StringEntryProto {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

/// The type that a message's `data_type` and `dims` state.
pub(crate) fn stated_type(data_type: i32, dims: &[i64]) -> Result<TensorType> {
    let size = |&size: &i64| usize::try_from(size).map_err(|_| error!(Invalid, "an axis has size {size}"));
    TensorType::new(DType::from_onnx(data_type.into())?, dims.iter().map(size).collect::<Result<Vec<_>>>()?)
}

impl TensorProto {
    /// `open` gives the bytes of the file that holds external data.
    pub fn into_tensor(self, open: impl FnOnce(&str) -> Result<Bytes>) -> Result<Tensor> {
        let ty = stated_type(self.data_type, &self.dims)?;
        ensure!(self.segment.is_none(), Unsupported, "a tensor stored in segments is not supported");
        let bytes = if self.data_location == EXTERNAL {
            self.external_bytes(&ty, open)?
        } else if self.raw_data.is_empty() {
            self.typed_bytes(&ty)?.into()
        } else {
            self.raw_data
        };
        Tensor::from_stored(ty, bytes)
    }

    /// One of the keys that say where its external data lies.
    pub fn external(&self, key: &str) -> Option<&str> {
        self.external_data.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
    }

    fn typed_bytes(&self, ty: &TensorType) -> Result<Vec<u8>> {
        // Narrow types, 16-bit floats included, keep their bits at the low end of a wider integer.
        let low_bytes = |values: &mut dyn ExactSizeIterator<Item = i128>| {
            let len = values.len();
            let bytes = values.flat_map(|value| value.to_le_bytes().into_iter().take(ty.dtype().size()));
            memory::collect(len * ty.dtype().size(), bytes)
        };
        let bytes: Vec<u8> = match ty.dtype() {
            DType::F32 => memory::copy(bytemuck::cast_slice(&self.float_data))?,
            DType::F64 => memory::copy(bytemuck::cast_slice(&self.double_data))?,
            DType::I64 => memory::copy(bytemuck::cast_slice(&self.int64_data))?,
            DType::Bool => low_bytes(&mut self.int32_data.iter().map(|&value| (value != 0).into()))?,
            DType::U32 | DType::U64 => low_bytes(&mut self.uint64_data.iter().map(|&value| value.into()))?,
            _ => low_bytes(&mut self.int32_data.iter().map(|&value| value.into()))?,
        };
        let count = bytes.len() / ty.dtype().size();
        ensure!(count == ty.len(), Invalid, "{ty} takes {} values, not {count}", ty.len());
        Ok(bytes)
    }

    fn external_bytes(&self, ty: &TensorType, open: impl FnOnce(&str) -> Result<Bytes>) -> Result<Bytes> {
        let number = |key: &str| match self.external(key) {
            Some(text) => text.parse().map_err(|_| error!(Invalid, "its external data has the {key} {text:?}")),
            None => Ok(0usize),
        };
        let location = self.external("location").ok_or_else(|| error!(Invalid, "its external data has no location"))?;
        let (offset, stated, len) = (number("offset")?, number("length")?, ty.byte_len());
        ensure!(stated == 0 || stated == len, Invalid, "{ty} takes {len} bytes, but its external data has {stated}");
        if len == 0 {
            return Ok(Bytes::new());
        }
        let file = open(location)?;
        let end = offset.checked_add(len).filter(|&end| end <= file.len()).ok_or_else(|| {
            error!(Invalid, "{location:?} is truncated: it has {} bytes, and {len} are needed at {offset}", file.len())
        })?;
        Ok(file.slice(offset..end))
    }
}

/// Reads a `.pb` file.
pub(super) fn read(bytes: Bytes) -> Result<Tensor> {
    match TensorProto::decode(bytes) {
        Ok(proto) if proto.data_type != 0 => {
            proto.into_tensor(|location| bail!(Unsupported, "its data lies in {location:?}; save it as one file"))
        }
        _ => bail!(Invalid, "this is neither a .npy file nor a whole ONNX tensor (.pb)"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typed(data_type: i32) -> TensorProto {
        TensorProto { dims: vec![2], data_type, ..TensorProto::default() }
    }

    fn values(proto: TensorProto) -> Vec<f64> {
        read(proto.encode_to_vec().into()).unwrap().to_f64()
    }

    #[test]
    fn each_type_comes_from_its_own_field() {
        assert_eq!(values(TensorProto { float_data: vec![0.5, -2.0], ..typed(1) }), [0.5, -2.0]);
        assert_eq!(values(TensorProto { double_data: vec![0.1, 1e300], ..typed(11) }), [0.1, 1e300]);
        assert_eq!(values(TensorProto { int64_data: vec![-1, 1 << 40], ..typed(7) }), [-1.0, 1099511627776.0]);
        assert_eq!(values(TensorProto { uint64_data: vec![7, 0xffff_ffff], ..typed(12) }), [7.0, 4294967295.0]);
        assert_eq!(values(TensorProto { int32_data: vec![-128, 127], ..typed(3) }), [-128.0, 127.0]);
        assert_eq!(values(TensorProto { int32_data: vec![0x3c00, 0xc000], ..typed(10) }), [1.0, -2.0]);
        assert_eq!(values(TensorProto { int32_data: vec![0x3f80, 0xc000], ..typed(16) }), [1.0, -2.0]);
        assert_eq!(values(TensorProto { int32_data: vec![0, 256], ..typed(9) }), [0.0, 1.0]);
    }

    #[test]
    fn values_must_fill_the_shape() {
        let short = TensorProto { float_data: vec![1.0], ..typed(1) };
        assert_eq!(read(short.encode_to_vec().into()).unwrap_err().to_string(), "f32[2] takes 2 values, not 1");
    }
}
