//! What needs none of Vulkan's own types.

mod module;
mod runner;

use std::ffi::c_char;

use kernsmith::DType;
pub use module::{KS_FREE, ks_function, ks_module, ks_port};

use crate::boundary;

/// How a call went. After any but KS_OK, ks_error_message() says what is wrong, and the objects stay usable.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum ks_status {
    KS_OK = 0,
    /// A null pointer, a short buffer, a wrong name, type or shape, or a damaged module.
    KS_INVALID = 1,
    /// The device, or this version of the library, cannot run the module.
    KS_UNSUPPORTED = 2,
    /// The work is past a limit of kernsmith's or of the device's.
    KS_LIMIT = 3,
    /// A file could not be read.
    KS_IO = 4,
    /// There is no Vulkan loader, or no device that fits.
    KS_NO_DEVICE = 5,
    /// The driver reported a failure, such as a lost device or no memory.
    KS_DEVICE = 6,
    /// A kernel met a value that it cannot use, such as an index out of range.
    KS_DATA = 7,
    /// The host has too little memory.
    KS_OUT_OF_MEMORY = 8,
    /// The process was forked from one that had opened a device.
    KS_FORKED = 9,
    /// A bug in kernsmith.
    KS_INTERNAL = 10,
}

/// The type of a tensor's elements. The numbers are those of ONNX's TensorProto.DataType.
pub type ks_type = u32;

/// Of a port whose type is known only once it has run.
pub const KS_UNKNOWN_TYPE: ks_type = 0;
pub const KS_F32: ks_type = 1;
pub const KS_U8: ks_type = 2;
pub const KS_I8: ks_type = 3;
pub const KS_U16: ks_type = 4;
pub const KS_I16: ks_type = 5;
pub const KS_I32: ks_type = 6;
pub const KS_I64: ks_type = 7;
/// One byte, 0 or 1.
pub const KS_BOOL: ks_type = 9;
pub const KS_F16: ks_type = 10;
pub const KS_F64: ks_type = 11;
pub const KS_U32: ks_type = 12;
pub const KS_U64: ks_type = 13;
pub const KS_BF16: ks_type = 16;

fn dtype_of(code: ks_type) -> Option<DType> {
    Some(match code {
        KS_F32 => DType::F32,
        KS_U8 => DType::U8,
        KS_I8 => DType::I8,
        KS_U16 => DType::U16,
        KS_I16 => DType::I16,
        KS_I32 => DType::I32,
        KS_I64 => DType::I64,
        KS_BOOL => DType::Bool,
        KS_F16 => DType::F16,
        KS_F64 => DType::F64,
        KS_U32 => DType::U32,
        KS_U64 => DType::U64,
        KS_BF16 => DType::BF16,
        _ => return None,
    })
}

/// The bytes of one element, or 0 for a number that is no type.
#[unsafe(no_mangle)]
pub extern "C" fn ks_type_size(r#type: ks_type) -> usize {
    dtype_of(r#type).map_or(0, DType::size)
}

/// Why this thread's last call that gives a status failed, or else "". It lasts until the thread's next such call.
#[unsafe(no_mangle)]
pub extern "C" fn ks_error_message() -> *const c_char {
    boundary::last_message()
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn ks_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
