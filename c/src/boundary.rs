//! What every call does where C meets Rust: it checks pointers, stops panics, and keeps the message of a failure.
//!
//! Each function here that takes a pointer is safe to call if that pointer is null, or is what kernsmith.h asks for.

use std::{
    cell::RefCell,
    ffi::{CStr, CString, c_char},
    panic::{AssertUnwindSafe, catch_unwind},
    ptr,
    sync::OnceLock,
    thread::{self, Thread},
};

use kernsmith::{Error, ErrorKind, Hint, Result};

use crate::host::ks_status;

thread_local! {
    static MESSAGE: RefCell<Option<CString>> = const { RefCell::new(None) };
}

/// Runs the body of a call.
pub fn guarded(body: impl FnOnce() -> Result<()>) -> ks_status {
    // Rust never frees its handle of the main thread, and keeps only a pointer into it. Valgrind takes that for a leak.
    static FIRST_CALLER: OnceLock<Thread> = OnceLock::new();
    FIRST_CALLER.get_or_init(thread::current);

    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(ErrorKind::Internal, format!("a panic: {}", text.unwrap_or("it has no message"))))
    });
    let message = outcome.as_ref().err().map(|error| to_c(&error.worded(word)));
    // A call from an exit handler may come after this thread's variables have gone.
    _ = MESSAGE.try_with(|last| last.replace(message));
    outcome.map_or_else(|error| status_of(error.kind()), |()| ks_status::KS_OK)
}

pub fn last_message() -> *const c_char {
    let kept = MESSAGE.try_with(|last| last.borrow().as_ref().map(|message| message.as_ptr()));
    kept.ok().flatten().unwrap_or(c"".as_ptr())
}

fn status_of(kind: ErrorKind) -> ks_status {
    match kind {
        ErrorKind::Invalid => ks_status::KS_INVALID,
        ErrorKind::Unsupported => ks_status::KS_UNSUPPORTED,
        ErrorKind::Limit => ks_status::KS_LIMIT,
        ErrorKind::Io => ks_status::KS_IO,
        ErrorKind::NoDevice => ks_status::KS_NO_DEVICE,
        ErrorKind::Device => ks_status::KS_DEVICE,
        ErrorKind::Data => ks_status::KS_DATA,
        ErrorKind::OutOfMemory => ks_status::KS_OUT_OF_MEMORY,
        ErrorKind::Forked => ks_status::KS_FORKED,
        _ => ks_status::KS_INTERNAL,
    }
}

fn word(hint: &Hint) -> String {
    match hint {
        Hint::CompileModel => "`kernsmith gen` makes one from a model".into(),
        Hint::CompileForShapes => "pad the inputs, or generate the module for them with --dim or --shape".into(),
        Hint::CompileForDevice => "generate it with `--target device` or `--target vulkan1.1`".into(),
        Hint::KeepF32(nodes) => format!("generate it with --keep-f32 for {nodes:?}"),
        Hint::NameFunction(names) => format!("give one of {names:?} as `function`"),
        Hint::UseLessMemory => "close what else uses it, or use a smaller batch or `--precision f16`".into(),
        Hint::Spawn => "call `exec` in the child, or fork before opening a device".into(),
        _ => hint.to_string(),
    }
}

pub fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

pub fn is_null(name: &str) -> Error {
    invalid(format!("`{name}` is null"))
}

pub fn to_c(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

pub unsafe fn shared<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: see the top of this file.
    unsafe { pointer.as_ref() }.ok_or_else(|| is_null(name))
}

pub unsafe fn exclusive<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: see the top of this file.
    unsafe { pointer.as_mut() }.ok_or_else(|| is_null(name))
}

/// An empty array may be null.
pub unsafe fn array<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if pointer.is_null() {
        return Err(is_null(name));
    }
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(invalid(format!("`{name}` cannot have {count} elements")));
    }
    // SAFETY: see the top of this file.
    Ok(unsafe { std::slice::from_raw_parts(pointer, count) })
}

pub unsafe fn optional_text<'a>(pointer: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: see the top of this file.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str());
    text.transpose().map_err(|_| invalid(format!("`{name}` is not UTF-8")))
}

pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: see the top of this file.
    unsafe { optional_text(pointer, name) }?.ok_or_else(|| is_null(name))
}

/// What `place` points to may be uninitialised.
pub unsafe fn give<T>(place: *mut T, name: &str, value: T) -> Result<()> {
    if place.is_null() {
        return Err(is_null(name));
    }
    // SAFETY: see the top of this file.
    unsafe { place.write(value) };
    Ok(())
}

/// The whole of a call that makes an object. It leaves null in `place` if it fails.
pub unsafe fn create<T>(place: *mut *mut T, name: &str, make: impl FnOnce() -> Result<T>) -> ks_status {
    // SAFETY: see the top of this file.
    guarded(|| unsafe {
        give(place, name, ptr::null_mut())?;
        give(place, name, Box::into_raw(Box::new(make()?)))
    })
}

/// The whole of a call that frees what [`create`] made. It leaves the last message, so a caller may clean up first.
pub unsafe fn free<T>(object: *mut T) {
    if !object.is_null() {
        // SAFETY: see the top of this file.
        _ = catch_unwind(AssertUnwindSafe(|| drop(unsafe { Box::from_raw(object) })));
    }
}

/// A copy of the caller's bytes, where there is room for one.
pub fn copy(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = Vec::new();
    let no_room = |_| Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {} bytes", bytes.len()));
    copy.try_reserve_exact(bytes.len()).map_err(no_room)?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}
