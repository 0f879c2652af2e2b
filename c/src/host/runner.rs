//! Running a module on host memory.

use std::ffi::{CString, c_char, c_void};

use kernsmith::{Device, Result, Runner, Tensor, TensorType};

use super::{dtype_of, ks_module, ks_status, ks_type};
use crate::{
    boundary::{
        array, copy, create, exclusive, free, give, guarded, invalid, is_null, optional_text, shared, text, to_c,
    },
    listing::type_code,
};

/// A Vulkan device that kernsmith has opened. Threads may share it, and its runners share equal weights.
pub struct ks_device {
    device: Device,
    name: CString,
}

/// A module on a device. One thread at a time may use it.
pub struct ks_runner {
    runner: Runner,
    outputs: Vec<Output>,
}

/// Of the last run.
struct Output {
    name: CString,
    shape: Vec<i64>,
    tensor: Tensor,
}

/// A named tensor in host memory, with its elements in row-major order.
#[repr(C)]
pub struct ks_tensor {
    pub name: *const c_char,
    pub r#type: ks_type,
    pub rank: usize,
    pub shape: *const i64,
    pub data: *const c_void,
    /// The bytes at `data`. An input may have more than its shape needs.
    pub size: usize,
}

/// Opens the device that has this number, or this text in its name. If `choice` is null, it opens the best one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_device_open(choice: *const c_char, device: *mut *mut ks_device) -> ks_status {
    // SAFETY: the header's contract.
    unsafe {
        create(device, "device", || {
            let device = Device::select(optional_text(choice, "choice")?.unwrap_or_default())?;
            Ok(ks_device { name: to_c(device.target().device.as_deref().unwrap_or_default()), device })
        })
    }
}

/// The device's name, which lasts as long as it does. For null, "".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_device_name(device: *const ks_device) -> *const c_char {
    // SAFETY: the header's contract.
    unsafe { device.as_ref() }.map_or(c"".as_ptr(), |device| device.name.as_ptr())
}

/// Its runners stay usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_device_free(device: *mut ks_device) {
    // SAFETY: the header's contract.
    unsafe { free(device) }
}

/// Uploads a module's weights to a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_runner_load(
    device: *const ks_device,
    module: *const ks_module,
    runner: *mut *mut ks_runner,
) -> ks_status {
    // SAFETY: the header's contract.
    unsafe {
        create(runner, "runner", || {
            let runner = shared(device, "device")?.device.load(&shared(module, "module")?.module)?;
            Ok(ks_runner { runner, outputs: Vec::new() })
        })
    }
}

/// Runs a function, and waits for it. If `function` is null, it runs the one that takes these inputs.
///
/// Free sizes are taken from the inputs' shapes. The outputs of the run before may be among the inputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_runner_run(
    runner: *mut ks_runner,
    function: *const c_char,
    inputs: *const ks_tensor,
    input_count: usize,
) -> ks_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe {
        let ks_runner { runner, outputs } = exclusive(runner, "runner")?;
        let _read_by_the_inputs = std::mem::take(outputs);
        let inputs = array(inputs, input_count, "inputs")?.iter().map(|input| read(input));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let results = match optional_text(function, "function")? {
            Some(function) => runner.call(function, &inputs)?,
            None => runner.run(&inputs)?,
        };
        for (name, tensor) in results {
            let shape = tensor.shape().iter().map(|&size| size as i64).collect();
            outputs.push(Output { name: to_c(&name), shape, tensor });
        }
        Ok(())
    })
}

/// # Safety
/// Its pointers are as the header's contract has them.
unsafe fn read(input: &ks_tensor) -> Result<(&str, Tensor)> {
    // SAFETY: the caller's promise.
    let (name, shape) = unsafe { (text(input.name, "name")?, array(input.shape, input.rank, "shape")?) };
    let wrong = |problem: String| invalid(format!("input {name:?} {problem}"));
    let dtype = dtype_of(input.r#type).ok_or_else(|| wrong(format!("has the type {}, which is none", input.r#type)))?;
    let sizes = shape.iter().map(|&size| usize::try_from(size)).collect::<Result<Vec<_>, _>>();
    let ty = TensorType::new(dtype, sizes.map_err(|_| wrong(format!("has a negative size in {shape:?}")))?)?;
    if input.size < ty.byte_len() {
        return Err(wrong(format!("is {ty}, which takes {} bytes, but its buffer has {}", ty.byte_len(), input.size)));
    }
    // SAFETY: the caller's promise.
    let bytes = copy(unsafe { array(input.data.cast(), ty.byte_len(), "data") }?)?;
    Ok((name, Tensor::from_bytes(ty, bytes)?))
}

impl ks_runner {
    fn output(&self, name: &str) -> Result<&Output> {
        self.outputs.iter().find(|output| output.name.as_bytes() == name.as_bytes()).ok_or_else(
            || match Vec::from_iter(self.outputs.iter().map(|output| &output.name)) {
                names if names.is_empty() => invalid("there are no outputs until a run succeeds".into()),
                names => invalid(format!("there is no output {name:?}; the outputs are {names:?}")),
            },
        )
    }
}

/// Describes an output of the last run. What `output` points to lasts until the runner's next run has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_runner_output(
    runner: *const ks_runner,
    name: *const c_char,
    output: *mut ks_tensor,
) -> ks_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe {
        let Output { name, shape, tensor } = shared(runner, "runner")?.output(text(name, "name")?)?;
        let described = ks_tensor {
            name: name.as_ptr(),
            r#type: type_code(tensor.dtype()),
            rank: shape.len(),
            shape: shape.as_ptr(),
            data: tensor.bytes().as_ptr().cast(),
            size: tensor.bytes().len(),
        };
        give(output, "output", described)
    })
}

/// Copies an output of the last run into a buffer of `size` bytes. One that is too short is left as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_runner_copy_output(
    runner: *const ks_runner,
    name: *const c_char,
    buffer: *mut c_void,
    size: usize,
) -> ks_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe {
        let name = text(name, "name")?;
        let tensor = &shared(runner, "runner")?.output(name)?.tensor;
        let (ty, bytes) = (tensor.ty(), tensor.bytes());
        if size < bytes.len() {
            let needed = bytes.len();
            return Err(invalid(format!(
                "output {name:?} is {ty}, which takes {needed} bytes, but its buffer has {size}"
            )));
        }
        if buffer.is_null() && !bytes.is_empty() {
            return Err(is_null("buffer"));
        }
        bytes.as_ptr().copy_to(buffer.cast(), bytes.len());
        Ok(())
    })
}

/// Starts the random numbers of later runs from `seed`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_runner_set_seed(runner: *mut ks_runner, seed: u64) -> ks_status {
    // SAFETY: the header's contract.
    guarded(|| unsafe { exclusive(runner, "runner") }?.runner.set_seed(seed))
}

/// Its outputs go with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ks_runner_free(runner: *mut ks_runner) {
    // SAFETY: the header's contract.
    unsafe { free(runner) }
}
