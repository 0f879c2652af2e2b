//! Runs a function whose shapes or control flow depend on its data.
//!
//! A *stage* is a straight-line part of a model, compiled like any model with free dimensions.
//! [Steps](crate::module::steps) call the stages, branch and loop. Tensors pass between them on the device, and the host
//! reads only conditions and the few numbers that decide sizes.

mod driver;
mod ports;
mod value;

use std::sync::Arc;

use indexmap::IndexMap;

use self::{driver::Driver, value::StageValue};
pub(crate) use self::{
    driver::{Called, Stager},
    ports::StageArguments,
};
use super::{OnDevice, Outputs, Runner, gpu::DeviceContext};
use crate::{
    Error, ErrorKind, Result, Tensor,
    module::{
        AwaitedInputs, CompiledStage, ElementForm, ValueForm,
        steps::{Block, StageCall},
    },
    spelling::list,
};

#[cfg(feature = "compiler")]
impl super::Device {
    pub(crate) fn run_steps<T: Stager>(
        &self,
        stages: T,
        steps: &Block<T::Stage>,
        inputs: &[(&str, &Tensor)],
        on_device: &OnDevice,
    ) -> Result<Outputs> {
        run_steps(&self.full_context()?, stages, steps, inputs, on_device)
    }
}

pub(super) fn run_steps<T: Stager>(
    context: &Arc<DeviceContext>,
    stages: T,
    steps: &Block<T::Stage>,
    inputs: &[(&str, &Tensor)],
    on_device: &OnDevice,
) -> Result<Outputs> {
    let on_host = inputs.iter().map(|&(name, tensor)| (name, StageValue::Host(tensor.clone())));
    let lent = on_device.inputs.iter().map(|&(name, tensor)| (name, StageValue::Lent(tensor)));
    let results = Driver { context, stages }.block(steps, on_host.chain(lent).collect());
    let results = results.map_err(|error| naming_inputs(error, inputs, on_device))?;
    deliver(context, steps.outputs.iter().map(String::as_str).zip(results).collect(), on_device)
}

/// A stage's errors speak of the tensors in it, so those that may be due to sizes get the caller's inputs too.
fn naming_inputs(error: Error, inputs: &[(&str, &Tensor)], on_device: &OnDevice) -> Error {
    match on_device.types_with(inputs) {
        Ok(types) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Limit) && !types.is_empty() => {
            let given = list(types.iter().map(|(name, ty)| format!("{name:?}: {ty}")));
            error.within(format_args!("with the inputs {given}"))
        }
        _ => error,
    }
}

/// Writes the results that the caller has tensors for, and returns the others.
fn deliver(
    context: &Arc<DeviceContext>,
    mut results: IndexMap<&str, StageValue>,
    on_device: &OnDevice,
) -> Result<Outputs> {
    let types = || results.iter().map(|(&name, result)| Ok((name.to_owned(), result.ty()?.clone()))).collect();
    let (on_device, mut writes) = (on_device.with_new_outputs(context, types)?, Vec::new());
    for &(name, tensor) in &on_device.outputs {
        let Some(result) = results.shift_remove(name) else {
            bail!(Invalid, "there is no output {name:?}, or it is given twice")
        };
        let (ty, given) = (result.ty()?, tensor.ty());
        ensure!(ty == given, Invalid, "output {name:?} is {ty}, but its tensor on the device is {given}");
        writes.push((tensor, result.into_owned_on(context)?));
    }
    // A result may be one of the caller's own tensors, so all are read before any is written.
    let outputs = results.into_iter().map(|(name, result)| Ok((name.to_owned(), result.to_host()?)));
    let outputs = outputs.collect::<Result<Outputs>>()?;
    writes.iter().try_for_each(|(tensor, result)| tensor.copy_from(&[result]))?;
    Ok(outputs)
}

/// A module's stages are among its own functions.
impl Stager for &mut Runner {
    type Stage = CompiledStage;

    fn awaited(stage: &CompiledStage) -> &AwaitedInputs {
        &stage.awaited
    }

    fn call<'a>(
        &mut self,
        call: &'a StageCall<CompiledStage>,
        arguments: StageArguments<'a>,
    ) -> Result<Called<'a, CompiledStage>> {
        match call.stage.functions.iter().find(|function| function.forms == arguments.forms) {
            Some(function) => arguments.run(self, Some(&function.name)).map(Called::Results),
            None => Err(unserved(call, &arguments.forms)),
        }
    }
}

/// Why no function takes these forms. The compiler leaves out those that contradict the graph.
fn unserved(call: &StageCall<CompiledStage>, forms: &[ValueForm]) -> Error {
    for (position, (name, form)) in call.inputs.iter().zip(forms).enumerate() {
        let is_served = call.stage.functions.iter().any(|function| function.forms[position] == *form);
        let Some(awaited) = call.stage.awaited.get(name).filter(|_| !is_served) else { continue };
        let error = match form {
            ValueForm::Sizes { elements, .. } if elements.iter().any(|it| matches!(it, ElementForm::Huge(_))) => {
                error!(Limit, "{name:?} holds a number that is too large for a size")
            }
            ValueForm::Sizes { elements, .. } if elements.contains(&ElementForm::MinusLength) => {
                error!(Invalid, "{name:?} holds a negative size")
            }
            ValueForm::ListedSequence { ranks, .. } if ranks.is_empty() => error!(Invalid, "{name:?} is empty"),
            _ => continue,
        };
        return error.within(&awaited.node);
    }
    let nodes = list(call.stage.awaited.values().map(|awaited| awaited.node.clone()));
    error!(Invalid, "the values that the data gives to {nodes} do not fit them")
}
