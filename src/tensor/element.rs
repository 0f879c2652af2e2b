//! Single elements: the Rust types that hold them, and [`Scalar`], which holds any of them exactly.

use half::{bf16, f16};

use super::DType;

/// A Rust type that is one of the [`DType`]s.
pub trait Element: Copy + sealed::Bytes {
    /// The element type that this is.
    const DTYPE: DType;
}

pub(super) mod sealed {
    pub trait Bytes {
        fn read(bytes: &[u8]) -> Self;
        fn append(self, bytes: &mut Vec<u8>);
    }
}
use sealed::Bytes as _;

macro_rules! elements {
    ($($rust:ty: $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Bytes for $rust {
            fn read(bytes: &[u8]) -> Self {
                bytemuck::pod_read_unaligned(bytes)
            }

            fn append(self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(bytemuck::bytes_of(&self));
            }
        }
    )*};
}

elements!(f32: F32, f16: F16, bf16: BF16, f64: F64, i8: I8, i16: I16, i32: I32, i64: I64);
elements!(u8: U8, u16: U16, u32: U32, u64: U64);

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Bytes for bool {
    fn read(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }

    fn append(self, bytes: &mut Vec<u8>) {
        bytes.push(self.into());
    }
}

/// One element of any type. Booleans are the integers 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Scalar {
    Int(i128),
    Float(f64),
}

impl Scalar {
    /// An element of `dtype`, with no more digits than it takes to tell it from its neighbours in f32 or f64.
    pub fn text(self, dtype: DType) -> String {
        match dtype {
            DType::Bool => self.is_true().to_string(),
            DType::F64 => format!("{:?}", self.float()),
            _ if dtype.is_float() => format!("{:?}", self.float() as f32),
            _ => self.int().to_string(),
        }
    }

    pub fn read(dtype: DType, bytes: &[u8]) -> Scalar {
        match dtype {
            DType::F32 => Scalar::Float(f32::read(bytes).into()),
            DType::F16 => Scalar::Float(f16::read(bytes).into()),
            DType::BF16 => Scalar::Float(bf16::read(bytes).into()),
            DType::F64 => Scalar::Float(f64::read(bytes)),
            DType::Bool => Scalar::Int(bool::read(bytes).into()),
            DType::I8 => Scalar::Int(i8::read(bytes).into()),
            DType::I16 => Scalar::Int(i16::read(bytes).into()),
            DType::I32 => Scalar::Int(i32::read(bytes).into()),
            DType::I64 => Scalar::Int(i64::read(bytes).into()),
            DType::U8 => Scalar::Int(u8::read(bytes).into()),
            DType::U16 => Scalar::Int(u16::read(bytes).into()),
            DType::U32 => Scalar::Int(u32::read(bytes).into()),
            DType::U64 => Scalar::Int(u64::read(bytes).into()),
        }
    }

    /// Appends this value cast to `dtype`: floats round to nearest, and integers truncate and wrap.
    pub fn append(self, dtype: DType, bytes: &mut Vec<u8>) {
        match (dtype, self) {
            (DType::F32, Scalar::Int(value)) => (value as f32).append(bytes),
            (DType::F32, _) => (self.float() as f32).append(bytes),
            (DType::F16, _) => f16::from_f64(self.float()).append(bytes),
            (DType::BF16, _) => bf16::from_f64(self.float()).append(bytes),
            (DType::F64, _) => self.float().append(bytes),
            (DType::Bool, _) => self.is_true().append(bytes),
            _ => bytes.extend_from_slice(&self.int().to_le_bytes()[..dtype.size()]),
        }
    }

    pub fn float(self) -> f64 {
        match self {
            Scalar::Int(value) => value as f64,
            Scalar::Float(value) => value,
        }
    }

    pub fn int(self) -> i128 {
        match self {
            Scalar::Int(value) => value,
            Scalar::Float(value) => value as i128,
        }
    }

    pub fn is_true(self) -> bool {
        self.float() != 0.0
    }
}
