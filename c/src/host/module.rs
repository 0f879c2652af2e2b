//! Opening a module, and listing its functions.

use std::ffi::{c_char, c_void};

use kernsmith::Module;

use super::{ks_status, ks_type};
use crate::{
    boundary::{array, copy, create, free, give, guarded, shared, text},
    listing::Listing,
};

/// The size of an axis that differs from run to run.
pub const KS_FREE: i64 = -1;

/// An input or an output.
#[repr(C)]
pub struct ks_port {
    pub name: *const c_char,
    pub r#type: ks_type,
    /// False for an output whose number of axes differs from run to run. Its `rank` is then 0.
    pub has_rank: bool,
    pub rank: usize,
    /// Each axis's size, or KS_FREE.
    pub shape: *const i64,
    /// Each free axis's name, such as "batch" or "2 * seq". Other axes, and those with no name, have "".
    pub dim_names: *const *const c_char,
}

/// One of a module's functions.
#[repr(C)]
pub struct ks_function {
    pub name: *const c_char,
    pub inputs: *const ks_port,
    pub input_count: usize,
    pub outputs: *const ks_port,
    pub output_count: usize,
}

/// A `.ksm` file, read and checked. Threads may share it.
pub struct ks_module {
    pub(crate) module: Module,
    functions: Vec<ks_function>,
    _listing: Listing,
}

impl ks_module {
    fn new(module: Module) -> ks_module {
        let mut listing = Listing::default();
        let mut functions = Vec::from_iter(module.functions().map(|function| listing.fixed(function)));
        functions.extend(module.free_functions().map(|function| listing.free(function)));
        ks_module { module, functions, _listing: listing }
    }
}

/// Reads a module. Its file may be changed or deleted afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_module_open(path: *const c_char, module: *mut *mut ks_module) -> ks_status {
    // SAFETY: the header's contract.
    unsafe { create(module, "module", || Module::open(text(path, "path")?).map(ks_module::new)) }
}

/// Reads a module from memory, which it copies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_module_from_bytes(
    bytes: *const c_void,
    size: usize,
    module: *mut *mut ks_module,
) -> ks_status {
    // SAFETY: the header's contract.
    unsafe {
        create(module, "module", || Module::from_bytes(copy(array(bytes.cast(), size, "bytes")?)?).map(ks_module::new))
    }
}

/// Lists a module's functions. The list lasts as long as the module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_module_functions(
    module: *const ks_module,
    functions: *mut *const ks_function,
    count: *mut usize,
) -> ks_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe {
        let listed = &shared(module, "module")?.functions;
        give(functions, "functions", listed.as_ptr())?;
        give(count, "count", listed.len())
    })
}

/// What was loaded from it stays usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_module_free(module: *mut ks_module) {
    // SAFETY: the header's contract.
    unsafe { free(module) }
}
