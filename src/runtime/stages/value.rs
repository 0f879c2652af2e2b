//! A tensor, or a container of them, on its way between stages.

use std::{rc::Rc, sync::Arc};

use crate::{
    DType, DeviceTensor, Error, Result, Tensor, TensorType, memory, runtime::gpu::DeviceContext, tensor::Scalar,
};

/// A tensor up to this size passes through the host. Counts and conditions thus arrive with the stage that makes them.
pub(super) const MAX_HOST_BYTES: usize = 512;
/// The most allocations that a stack holds for single items, since drivers allow as few as 4096 in all.
const MAX_LOOSE_ITEMS: usize = 64;

#[derive(Clone)]
pub(crate) enum StageValue<'a> {
    Host(Tensor),
    Device(Rc<DeviceTensor>),
    /// One of the caller's.
    Lent(&'a DeviceTensor),
    Sequence {
        dtype: DType,
        items: Rc<Vec<StageValue<'a>>>,
    },
    EmptyOptional,
}

impl StageValue<'_> {
    pub fn ty(&self) -> Result<&TensorType> {
        match self {
            StageValue::Host(tensor) => Ok(tensor.ty()),
            StageValue::Device(tensor) => Ok(tensor.ty()),
            StageValue::Lent(tensor) => Ok(tensor.ty()),
            StageValue::Sequence { .. } | StageValue::EmptyOptional => Err(not_a_tensor()),
        }
    }

    pub fn to_host(&self) -> Result<Tensor> {
        match self {
            StageValue::Host(tensor) => Ok(tensor.clone()),
            StageValue::Device(tensor) => tensor.to_host(),
            StageValue::Lent(tensor) => tensor.to_host(),
            StageValue::Sequence { .. } | StageValue::EmptyOptional => Err(not_a_tensor()),
        }
    }

    /// Its one element. `role` says what it is for.
    pub fn single(&self, role: &str) -> Result<Scalar> {
        let ty = self.ty()?;
        ensure!(ty.len() == 1, Invalid, "{role} is {ty}, not one element");
        Ok(Scalar::read(ty.dtype(), self.to_host()?.bytes()))
    }

    /// On the device if it is large, for a value that will be read many times.
    pub(super) fn settled_on(self, context: &Arc<DeviceContext>) -> Result<Self> {
        match &self {
            StageValue::Host(tensor) if tensor.bytes().len() > MAX_HOST_BYTES => {
                self.into_owned_on(context).map(StageValue::Device)
            }
            _ => Ok(self),
        }
    }

    /// On the device, in memory that the caller cannot change.
    pub(super) fn into_owned_on(self, context: &Arc<DeviceContext>) -> Result<Rc<DeviceTensor>> {
        match self {
            StageValue::Host(tensor) => DeviceTensor::upload(context, &tensor).map(Rc::new),
            StageValue::Device(tensor) => Ok(tensor),
            StageValue::Lent(tensor) => joined(context, tensor.ty().clone(), &[tensor]),
            StageValue::Sequence { .. } | StageValue::EmptyOptional => Err(not_a_tensor()),
        }
    }
}

fn not_a_tensor() -> Error {
    error!(Invalid, "there is a sequence or an empty optional where a tensor is needed")
}

fn joined(context: &Arc<DeviceContext>, ty: TensorType, parts: &[&DeviceTensor]) -> Result<Rc<DeviceTensor>> {
    let whole = DeviceTensor::allocate(context, ty)?;
    whole.copy_from(parts)?;
    Ok(Rc::new(whole))
}

/// Items of one type, which a loop gathers along a new first axis.
pub(super) struct Stack {
    item: TensorType,
    len: usize,
    /// All the items, if they are small.
    on_host: Vec<Tensor>,
    /// Otherwise runs of items, each with its length. No run is longer than one before it.
    runs: Vec<(usize, Rc<DeviceTensor>)>,
}

impl Stack {
    pub fn new(item: TensorType) -> Stack {
        Stack { item, len: 0, on_host: Vec::new(), runs: Vec::new() }
    }

    pub fn push(&mut self, item: StageValue, context: &Arc<DeviceContext>) -> Result<()> {
        ensure!(
            *item.ty()? == self.item,
            Invalid,
            "a result is {} in one iteration and {} in another",
            self.item,
            item.ty()?
        );
        self.len += 1;
        if self.item.byte_len() <= MAX_HOST_BYTES {
            self.on_host.push(item.to_host()?);
            return Ok(());
        }
        self.runs.push((1, item.into_owned_on(context)?));
        while let Some(first) = self.runs.len().checked_sub(MAX_LOOSE_ITEMS)
            && self.runs[first].0 == self.runs[self.runs.len() - 1].0
        {
            let run = self.join_from(first, context)?;
            self.runs.push(run);
        }
        Ok(())
    }

    pub fn finish<'a>(mut self, context: &Arc<DeviceContext>) -> Result<StageValue<'a>> {
        if !self.runs.is_empty() {
            return Ok(StageValue::Device(self.join_from(0, context)?.1));
        }
        let ty = self.type_of(self.len)?;
        let mut bytes = memory::with_capacity(ty.byte_len())?;
        self.on_host.iter().for_each(|item| bytes.extend_from_slice(item.bytes()));
        Tensor::from_bytes(ty, bytes).map(StageValue::Host)
    }

    /// Takes the runs from `first` on, as one.
    fn join_from(&mut self, first: usize, context: &Arc<DeviceContext>) -> Result<(usize, Rc<DeviceTensor>)> {
        let runs = self.runs.split_off(first);
        let len = runs.iter().map(|(len, _)| len).sum();
        let parts = Vec::from_iter(runs.iter().map(|(_, run)| &**run));
        Ok((len, joined(context, self.type_of(len)?, &parts)?))
    }

    fn type_of(&self, len: usize) -> Result<TensorType> {
        TensorType::new(self.item.dtype(), [&[len], self.item.shape()].concat())
    }
}
