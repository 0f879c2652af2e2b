//! Turns values into the tensors that a stage's function takes, and the tensors that it gives into values.

use std::{collections::HashMap, rc::Rc, sync::Arc};

use super::{
    driver::{Frame, find},
    value::{MAX_HOST_BYTES, Stack, StageValue},
};
use crate::{
    DType, DeviceTensor, OnDevice, Result, Runner, Tensor, TensorType,
    module::{AwaitedInputs, ElementForm, InputTypes, ValueForm, ValuePiece, can_be_carried},
    runtime::gpu::DeviceContext,
};

/// The outputs of a stage's function, by name.
pub(crate) struct StageResults<'a>(HashMap<String, StageValue<'a>>);

/// The inputs of one call.
#[derive(Default)]
pub(crate) struct StageArguments<'a> {
    pub forms: Vec<ValueForm>,
    tensors: Vec<(String, StageValue<'a>)>,
}

impl<'a> StageArguments<'a> {
    pub(super) fn new(
        inputs: &[String],
        awaited: &AwaitedInputs,
        frame: &Frame<'a>,
        context: &Arc<DeviceContext>,
    ) -> Result<Self> {
        let mut arguments = StageArguments::default();
        for name in inputs {
            let form = match (find(frame, name)?, awaited.contains_key(name)) {
                (StageValue::EmptyOptional, _) => ValueForm::EmptyOptional,
                (&StageValue::Sequence { dtype, .. }, false) => ValueForm::OpaqueSequence { dtype },
                (StageValue::Sequence { dtype, items }, true) => arguments.add_items(name, *dtype, items, context)?,
                (tensor, true) => arguments.add_carriers(name, tensor.to_host()?)?,
                (tensor, false) => {
                    arguments.tensors.push((name.clone(), tensor.clone()));
                    ValueForm::Data { dtype: tensor.ty()?.dtype(), rank: tensor.ty()?.shape().len() }
                }
            };
            arguments.forms.push(form);
        }
        Ok(arguments)
    }

    fn add_items(
        &mut self,
        name: &str,
        dtype: DType,
        items: &[StageValue<'a>],
        context: &Arc<DeviceContext>,
    ) -> Result<ValueForm> {
        let types = items.iter().map(StageValue::ty).collect::<Result<Vec<_>>>()?;
        if let Some(&first) = types.first().filter(|&first| types.iter().all(|ty| ty == first)) {
            let mut stack = Stack::new(first.clone());
            items.iter().try_for_each(|item| stack.push(item.clone(), context))?;
            self.tensors.push((ValuePiece::Stack.name_in(name), stack.finish(context)?));
            return Ok(ValueForm::StackedSequence { dtype, item_rank: first.shape().len() });
        }
        for (position, item) in items.iter().enumerate() {
            self.tensors.push((ValuePiece::Item(position).name_in(name), item.clone()));
        }
        Ok(ValueForm::ListedSequence { dtype, ranks: types.iter().map(|ty| ty.shape().len()).collect() })
    }

    fn add_carriers(&mut self, name: &str, tensor: Tensor) -> Result<ValueForm> {
        if !can_be_carried(tensor.ty()) {
            return Ok(ValueForm::Constant(tensor));
        }
        let mut elements = Vec::new();
        for (position, value) in tensor.scalars().map(|element| element.int()).enumerate() {
            if value.abs() >= i32::MAX.into() {
                elements.push(ElementForm::Huge(value as i64));
                continue;
            }
            let empty = TensorType::new(DType::F32, [value.unsigned_abs() as usize, 0])?;
            let carrier = StageValue::Host(Tensor::from_bytes(empty, Vec::new())?);
            self.tensors.push((ValuePiece::Carrier(position).name_in(name), carrier));
            elements.push(if value < 0 { ElementForm::MinusLength } else { ElementForm::Length });
        }
        Ok(ValueForm::Sizes { ty: tensor.ty().clone(), elements })
    }

    pub fn types(&self) -> Result<InputTypes<'_>> {
        self.tensors.iter().map(|(name, tensor)| Ok((name.as_str(), tensor.ty()?))).collect()
    }

    /// Has `run` stand in for a stage's function, with every tensor on the host.
    #[cfg(all(feature = "compiler", feature = "cli"))]
    pub fn run_on_host(
        &self,
        run: impl FnOnce(&[(&str, &Tensor)]) -> Result<crate::runtime::Outputs>,
    ) -> Result<StageResults<'a>> {
        let tensors = self.tensors.iter().map(|(_, value)| value.to_host()).collect::<Result<Vec<_>>>()?;
        let outputs = run(&Vec::from_iter(self.tensors.iter().map(|(name, _)| name.as_str()).zip(&tensors)))?;
        Ok(StageResults(outputs.into_iter().map(|(name, tensor)| (name, StageValue::Host(tensor))).collect()))
    }

    /// Runs a stage's function, leaving each large output on the device.
    pub fn run(&self, runner: &mut Runner, function: Option<&str>) -> Result<StageResults<'a>> {
        let mut large = Vec::new();
        for (name, ty) in runner.output_types(function, &self.types()?)? {
            if ty.byte_len() > MAX_HOST_BYTES {
                large.push((name, DeviceTensor::allocate(runner.context(), ty)?));
            }
        }
        let (mut on_host, mut on_device) = (Vec::new(), OnDevice::new());
        for (name, argument) in &self.tensors {
            match argument {
                StageValue::Host(tensor) => on_host.push((name.as_str(), tensor)),
                StageValue::Device(tensor) => on_device = on_device.input(name, tensor),
                StageValue::Lent(tensor) => on_device = on_device.input(name, tensor),
                StageValue::Sequence { .. } | StageValue::EmptyOptional => bail!(Internal, "{name:?} is no tensor"),
            }
        }
        for (name, tensor) in &mut large {
            on_device = on_device.output(name, tensor);
        }
        let small = runner.run_with(function, &on_host, &on_device)?;
        let small = small.into_iter().map(|(name, tensor)| (name, StageValue::Host(tensor)));
        let large = large.into_iter().map(|(name, tensor)| (name, StageValue::Device(Rc::new(tensor))));
        Ok(StageResults(small.chain(large).collect()))
    }
}

impl<'a> StageResults<'a> {
    /// The output `name` of a stage that had these `inputs`.
    pub(super) fn take(&mut self, name: &str, inputs: &Frame<'a>) -> Result<StageValue<'a>> {
        if let Some(tensor) = self.0.remove(name) {
            return Ok(tensor);
        }
        let mut take = |piece: ValuePiece| self.0.remove(&piece.name_in(name));
        if take(ValuePiece::EmptyOptional).is_some() {
            return Ok(StageValue::EmptyOptional);
        }
        let mark = take(ValuePiece::Sequence).ok_or_else(|| error!(Invalid, "a stage gives no {name:?}"))?;
        let mut items = match inputs.iter().find(|(input, _)| take(ValuePiece::Extends(input)).is_some()) {
            Some((_, StageValue::Sequence { items, .. })) => items.to_vec(),
            _ => Vec::new(),
        };
        items.extend((0..).map_while(|position| take(ValuePiece::Item(position))));
        Ok(StageValue::Sequence { dtype: mark.ty()?.dtype(), items: Rc::new(items) })
    }
}
