//! Tensors that stay in device memory between runs.

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use ash::vk;

use super::{
    Device, call,
    gpu::{Batch, Buffer, DeviceContext, HostBuffers},
    inputs,
};
use crate::{
    DType, Hint, Result, Tensor, TensorType, memory,
    module::{Function, InputTypes, Stages},
};

/// A tensor in device memory, which any [`Session`](crate::Session) on the same [`Device`] can read and write.
pub struct DeviceTensor {
    ty: TensorType,
    buffer: Buffer,
    context: Arc<DeviceContext>,
    /// Unlike the buffer's handle, never used again.
    identity: u64,
}

impl DeviceTensor {
    /// Copies `tensor` to the device.
    pub fn new(device: &Device, tensor: &Tensor) -> Result<Self> {
        Self::upload(&device.full_context()?, tensor)
    }

    pub(super) fn upload(context: &Arc<DeviceContext>, tensor: &Tensor) -> Result<Self> {
        let this = Self::allocate(context, tensor.ty().clone())?;
        let mut staging = HostBuffers::new(&this.context, [this.buffer.len])?;
        staging.bytes_mut(0).copy_from_slice(tensor.bytes());
        if tensor.dtype() == DType::Bool {
            staging.bytes_mut(0).iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        staging.flush()?;
        let mut upload = Batch::record(&this.context, |encoder| {
            encoder.copy((staging.buffer(0), 0), (&this.buffer, 0), this.buffer.len);
            Ok(())
        })?;
        upload.run().map(|()| this)
    }

    /// A tensor of zeros.
    pub fn zeros(device: &Device, ty: TensorType) -> Result<Self> {
        let this = Self::unwritten(device, ty)?;
        let mut fill = Batch::record(&this.context, |encoder| {
            encoder.fill(&this.buffer, 0, vk::WHOLE_SIZE, 0);
            Ok(())
        })?;
        fill.run().map(|()| this)
    }

    pub(crate) fn unwritten(device: &Device, ty: TensorType) -> Result<Self> {
        Self::allocate(&device.full_context()?, ty)
    }

    pub(super) fn allocate(context: &Arc<DeviceContext>, ty: TensorType) -> Result<Self> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let buffer = context.device_buffers([ty.byte_len() as u64])?.remove(0);
        Ok(Self { ty, buffer, context: context.clone(), identity: MADE.fetch_add(1, Ordering::Relaxed) })
    }

    /// Fills this tensor with the bytes of `parts`, one after another. The caller has it to itself.
    pub(crate) fn copy_from(&self, parts: &[&DeviceTensor]) -> Result<()> {
        if parts.iter().any(|part| !Arc::ptr_eq(&part.context, &self.context)) {
            return Err(error!(Invalid, "a tensor is on another device").with_hint(Hint::UseSessionDevice));
        }
        let len: usize = parts.iter().map(|part| part.ty.byte_len()).sum();
        ensure!(len == self.ty.byte_len(), Internal, "{len} bytes cannot fill {}", self.ty);
        let mut copies = Batch::record(&self.context, |encoder| {
            encoder.follow_earlier_work();
            let mut offset = 0;
            for part in parts {
                encoder.copy((&part.buffer, 0), (&self.buffer, offset), part.buffer.len);
                offset += part.buffer.len;
            }
            Ok(())
        })?;
        copies.run()
    }

    /// The element type and shape.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// Copies the elements to the host.
    pub fn to_host(&self) -> Result<Tensor> {
        Tensor::from_bytes(self.ty.clone(), download(&self.context, &self.buffer, self.buffer.len)?)
    }

    pub(super) fn identity(&self) -> u64 {
        self.identity
    }

    pub(super) fn buffer(&self) -> &Buffer {
        &self.buffer
    }
}

impl fmt::Debug for DeviceTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceTensor({})", self.ty)
    }
}

/// The first `len` bytes of a buffer in device memory.
pub(super) fn download(context: &Arc<DeviceContext>, buffer: &Buffer, len: u64) -> Result<Vec<u8>> {
    let mut copy = HostBuffers::new(context, [len])?;
    let mut batch = Batch::record(context, |encoder| {
        encoder.follow_earlier_work();
        encoder.copy((buffer, 0), (copy.buffer(0), 0), len);
        encoder.barrier(Stages { transfer: true, ..Stages::default() }, Stages { host: true, ..Stages::default() });
        Ok(())
    })?;
    batch.run()?;
    copy.invalidate()?;
    memory::copy(copy.bytes(0))
}

/// The inputs and outputs of one [`Session::run_with`](crate::Session::run_with) that lie in device memory.
#[derive(Debug, Default)]
#[must_use]
pub struct OnDevice<'a> {
    pub(crate) inputs: Vec<(&'a str, &'a DeviceTensor)>,
    /// Each was lent exclusively.
    pub(crate) outputs: Vec<(&'a str, &'a DeviceTensor)>,
    /// Where each tensor goes that the run is to make.
    new_outputs: Vec<(&'a str, &'a OnceLock<DeviceTensor>)>,
}

impl<'a> OnDevice<'a> {
    /// None as yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the input `name` from `tensor`.
    pub fn input(mut self, name: &'a str, tensor: &'a DeviceTensor) -> Self {
        self.inputs.push((name, tensor));
        self
    }

    /// Writes the output `name` into `tensor`, which must have its type and shape.
    pub fn output(mut self, name: &'a str, tensor: &'a mut DeviceTensor) -> Self {
        self.outputs.push((name, tensor));
        self
    }

    /// Leaves the output `name` in `place`, in a new tensor of whatever shape it has. What was there is dropped.
    pub fn new_output(mut self, name: &'a str, place: &'a mut OnceLock<DeviceTensor>) -> Self {
        place.take();
        self.new_outputs.push((name, place));
        self
    }

    /// These, with each new output made and among the others. `types` gives those of all the outputs.
    pub(super) fn with_new_outputs(
        &self,
        context: &Arc<DeviceContext>,
        types: impl FnOnce() -> Result<Vec<(String, TensorType)>>,
    ) -> Result<Self> {
        let mut all = Self { inputs: self.inputs.clone(), outputs: self.outputs.clone(), new_outputs: Vec::new() };
        let types = if self.new_outputs.is_empty() { Vec::new() } else { types()? };
        for &(name, place) in &self.new_outputs {
            let Some((_, ty)) = types.iter().find(|(own, _)| own == name) else {
                bail!(Invalid, "there is no output {name:?}")
            };
            let tensor = DeviceTensor::allocate(context, ty.clone())?;
            all.outputs.push((name, place.get_or_init(|| tensor)));
        }
        Ok(all)
    }

    /// Reads `input` from `tensor` and then replaces it with `output`, as for a key-value cache of fixed capacity.
    pub fn state(mut self, input: &'a str, output: &'a str, tensor: &'a mut DeviceTensor) -> Self {
        self.inputs.push((input, tensor));
        self.outputs.push((output, tensor));
        self
    }

    /// The tensors in the order of the function's inputs and outputs. The inputs are known to fit.
    pub(super) fn arrange(
        &self,
        function: &Function,
        context: &Arc<DeviceContext>,
    ) -> Result<Vec<Option<&'a DeviceTensor>>> {
        let mut all = self.inputs.iter().chain(&self.outputs);
        if let Some((name, _)) = all.find(|(_, tensor)| !Arc::ptr_eq(&tensor.context, context)) {
            let error = error!(Invalid, "the tensor for {name:?} is on another device");
            return Err(error.with_hint(Hint::UseSessionDevice));
        }
        let mut residents = vec![None; function.inputs.len() + function.outputs.len()];
        for &(name, tensor) in &self.inputs {
            residents[call::position(&function.inputs, "input", name)?] = Some(tensor);
        }
        for &(name, tensor) in &self.outputs {
            let index = call::position(&function.outputs, "output", name)?;
            let ty = &function.outputs[index].ty;
            ensure!(
                tensor.ty == *ty,
                Invalid,
                "output {name:?} is {ty}, but its tensor on the device is {}",
                tensor.ty
            );
            let earlier = residents[function.inputs.len() + index].replace(tensor);
            ensure!(earlier.is_none(), Invalid, "output {name:?} is given twice");
        }
        Ok(residents)
    }

    /// The types of these inputs together with those on the host.
    pub(crate) fn types_with(&self, host: &[(&'a str, &'a Tensor)]) -> Result<InputTypes<'a>> {
        let own = self.inputs.iter().map(|&(name, tensor)| (name, tensor.ty()));
        inputs::by_name(host.iter().map(|&(name, tensor)| (name, tensor.ty())).chain(own))
    }
}
