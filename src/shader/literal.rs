//! Numbers as GLSL spells them.

use crate::{DType, tensor::Scalar};

/// GLSL for exactly `value`, in the type in which `dtype` is computed.
pub(super) fn literal(dtype: DType, value: Scalar) -> String {
    let words = |bits: u64| format!("uvec2({:#x}u, {:#x}u)", bits as u32, bits >> 32);
    let float = value.float();
    match dtype {
        DType::Bool => value.is_true().to_string(),
        DType::F64 => format!("ks_decode_f64({})", words(float.to_bits())),
        DType::I64 | DType::U64 => format!("ks_decode_{dtype}({})", words(value.int() as u64)),
        // The shortest decimal of the double that this float is: a parser of doubles then rounds only once.
        _ if dtype.is_float() && ((float as f32).is_normal() || float.to_bits() == 0) => {
            format!("{:?}", f64::from(float as f32))
        }
        _ if dtype.is_float() => format!("uintBitsToFloat({:#x}u)", (float as f32).to_bits()),
        _ if dtype.is_signed() && value.int() == i32::MIN.into() => "int(0x80000000u)".to_owned(),
        _ if dtype.is_signed() => value.int().to_string(),
        _ => format!("{}u", value.int() as u32),
    }
}
