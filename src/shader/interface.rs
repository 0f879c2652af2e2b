//! How a node's operands and sizes meet a shader's bindings and push constants.

use std::ops::Range;

use super::Storage;
use crate::{
    Result,
    ir::{Size, ValueId},
    spirv::Reflection,
};

/// Which iteration of a repeated pass this is.
pub(crate) const STEP: &str = "STEP";
/// The number of workgroups that have work, where the grid is wrapped.
pub(crate) const WORKING_GROUPS: &str = "ks_GROUPS";

#[derive(Clone, Debug, Default)]
pub(crate) struct Interface {
    pub memories: Vec<Memory>,
    /// By binding number. One that the kernel does not use has no parts.
    pub slots: Vec<Slot>,
    pub parameters: Vec<Parameter>,
    /// The parameters that did not fit the push constants, in a uniform buffer after the last slot.
    pub spilled: Vec<String>,
    /// Whether the template declares its own bindings.
    pub is_plain: bool,
}

/// Elements of one value that a kernel reads or writes.
#[derive(Clone, Debug)]
pub(crate) struct Memory {
    pub name: String,
    /// `None` is the status words, which tell of faults.
    pub value: Option<ValueId>,
    pub storage: Storage,
    pub written: bool,
    pub element_bytes: u64,
    /// The bytes of the value that each of its bindings covers: one range, unless it is past the binding limit.
    pub windows: Vec<Range<Size>>,
    /// The index of the view's first element, counted from the first window.
    pub first: Size,
}

/// A binding: the windows that it must cover, each as a memory and a window of it.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub parts: Vec<(usize, usize)>,
}

/// A number that GLSL can name.
#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub name: String,
    pub value: ParameterValue,
    pub is_pushed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ParameterValue {
    Unsigned(Size),
    Signed(Size),
    Float(f32),
    /// The first element of this memory, which depends on where the planner puts it.
    Offset(usize),
}

impl ParameterValue {
    pub fn size(self) -> Option<Size> {
        if let ParameterValue::Unsigned(size) | ParameterValue::Signed(size) = self { Some(size) } else { None }
    }
}

impl Parameter {
    /// Fails unless GLSL's type holds the value.
    pub fn check(&self) -> Result<()> {
        let (name, (value, fits)) = match self.value {
            ParameterValue::Unsigned(value) => (&self.name, (value, value.max(-value) <= u32::MAX)),
            ParameterValue::Signed(value) => (&self.name, (value, value.is_within(i32::MIN, i32::MAX))),
            ParameterValue::Float(_) | ParameterValue::Offset(_) => return Ok(()),
        };
        ensure!(fits, Limit, "the size `{name}` is {value}, past what 32 bits hold");
        ensure!(
            matches!(self.value, ParameterValue::Signed(_)) || value >= 0,
            Template,
            "the size `{name}` is {value}, and GLSL sees it as `uint`; its entry can list it in `signed`"
        );
        Ok(())
    }
}

impl Interface {
    /// Checks what the instructions really do against what the node says.
    pub(super) fn check(&self, reflection: &Reflection) -> Result<()> {
        let is_written = |number: usize| reflection.access(number as u32).1;
        for (number, Slot { parts }) in self.slots.iter().enumerate() {
            let mut memories = parts.iter().map(|&(memory, _)| &self.memories[memory]);
            if let Some(input) = memories.clone().next().filter(|_| memories.all(|memory| !memory.written)) {
                ensure!(!is_written(number), Template, "it writes `{}`, which is an input", input.name);
            }
        }
        for (place, Memory { name, value, written, windows, .. }) in self.memories.iter().enumerate() {
            if *written && value.is_some() && !windows.is_empty() {
                let slot = self.slots.iter().position(|slot| slot.parts.contains(&(place, 0)));
                let how = if self.is_plain { format!("at binding {place}") } else { format!("with store_{name}") };
                ensure!(slot.is_some_and(is_written), Template, "it never writes the output `{name}`; write it {how}");
            }
        }
        let is_declared = |parameter: &&Parameter| {
            !self.is_plain || reflection.push_constants.iter().any(|constant| constant.name == parameter.name)
        };
        self.parameters.iter().filter(is_declared).try_for_each(Parameter::check)
    }
}
