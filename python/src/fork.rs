//! Lets a forked child exit.
//!
//! Vulkan's drivers and layers leave handlers for C's `exit`, and some of those wait for threads that a fork does not
//! copy. So once Python has shut down, a child leaves without them, as `multiprocessing`'s children do.

use std::{
    ffi::{c_int, c_void},
    ptr,
};

use pyo3::{prelude::*, types::IntoPyDict};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn fflush(stream: *mut c_void) -> c_int;
    fn _exit(status: c_int) -> !;
}

/// Applies to every child that is forked from now on.
pub fn let_children_exit(py: Python<'_>) -> PyResult<()> {
    let hook = [("after_in_child", wrap_pyfunction!(skip_inherited_exit_handlers, py)?)].into_py_dict(py)?;
    py.import("os")?.call_method("register_at_fork", (), Some(&hook)).map(drop)
}

/// Handlers run from the latest to the earliest, so the child's own still do.
#[pyfunction]
fn skip_inherited_exit_handlers() {
    // SAFETY: Python never unloads this library, so the handler stays in place.
    unsafe { on_exit(leave, ptr::null_mut()) };
}

extern "C" fn leave(status: c_int, _: *mut c_void) {
    // SAFETY: a null stream stands for all of them, and the process is exiting.
    unsafe {
        fflush(ptr::null_mut());
        _exit(status)
    }
}
