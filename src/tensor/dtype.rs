//! Element types.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum DType {
    F32,
    F16,
    BF16,
    F64,
    /// One byte, 0 or 1.
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
}

use DType::*;

/// Each type with its name, NumPy's name and its number in ONNX's `TensorProto.DataType`.
const TYPES: [(DType, &str, &str, i64); 13] = [
    (F32, "f32", "float32", 1),
    (F16, "f16", "float16", 10),
    (BF16, "bf16", "bfloat16", 16),
    (F64, "f64", "float64", 11),
    (Bool, "bool", "bool", 9),
    (I8, "i8", "int8", 3),
    (I16, "i16", "int16", 5),
    (I32, "i32", "int32", 6),
    (I64, "i64", "int64", 7),
    (U8, "u8", "uint8", 2),
    (U16, "u16", "uint16", 4),
    (U32, "u32", "uint32", 12),
    (U64, "u64", "uint64", 13),
];

impl DType {
    /// Bytes in one element.
    pub fn size(self) -> usize {
        match self {
            Bool | I8 | U8 => 1,
            F16 | BF16 | I16 | U16 => 2,
            F32 | I32 | U32 => 4,
            F64 | I64 | U64 => 8,
        }
    }

    /// The short name, such as `f32`.
    pub fn name(self) -> &'static str {
        TYPES[self as usize].1
    }

    pub(crate) fn all() -> impl Iterator<Item = DType> {
        TYPES.iter().map(|row| row.0)
    }

    /// NumPy's name for it, such as `float32`.
    pub fn numpy_name(self) -> &'static str {
        TYPES[self as usize].2
    }

    /// Its number in ONNX's `TensorProto.DataType`.
    pub fn onnx_code(self) -> i64 {
        TYPES[self as usize].3
    }

    pub(crate) fn from_onnx(code: i64) -> Result<DType> {
        let found = DType::all().find(|dtype| dtype.onnx_code() == code);
        found.ok_or_else(|| {
            let name = match code {
                8 => "string",
                14 | 15 => "complex",
                17..=20 | 24 => "8-bit float",
                21..=23 => "4-bit",
                25 | 26 => "2-bit",
                _ => "unknown",
            };
            error!(Unsupported, "ONNX element type {code} ({name}) is not supported")
        })
    }

    /// Whether it is f16, bf16, f32 or f64.
    pub fn is_float(self) -> bool {
        matches!(self, F32 | F16 | BF16 | F64)
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    pub(crate) fn is_unsigned(self) -> bool {
        matches!(self, U8 | U16 | U32 | U64)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Takes our names and NumPy's, in any letter case.
impl FromStr for DType {
    type Err = Error;

    fn from_str(text: &str) -> Result<DType> {
        let lower = text.trim().to_ascii_lowercase();
        DType::all().find(|dtype| dtype.name() == lower || dtype.numpy_name() == lower).ok_or_else(|| {
            let names: Vec<&str> = DType::all().map(DType::name).collect();
            error!(Invalid, "{text:?} is not an element type; the types are {}", names.join(", "))
        })
    }
}

impl TryFrom<String> for DType {
    type Error = Error;

    fn try_from(text: String) -> Result<DType> {
        text.parse()
    }
}
