//! The indices that a dispatch may use, which its kernel's probes read from the log.

use serde_json::Value;

use super::kernel::{BY_INDEX, BY_PLACE};
use crate::{
    Module, Shader,
    module::{Descriptor, Dispatch, Space},
    spirv::probes::Bound,
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Indices {
    pub least: u32,
    pub count: u32,
    /// Each is a multiple of this power of two.
    pub step: u32,
}

impl Indices {
    const ANY: Indices = Indices::below(u32::MAX);

    pub const fn below(count: u32) -> Indices {
        Indices { least: 0, count, step: 1 }
    }
}

/// A dispatch, with all that it is given.
pub(super) struct Operands<'a> {
    pub module: &'a Module,
    pub dispatch: &'a Dispatch,
    pub set: &'a [Descriptor],
    pub shader: &'a Shader,
}

impl Operands<'_> {
    pub fn indices(&self, bound: &Bound) -> Indices {
        let indices = match bound {
            Bound::Accessor(function) => self.of_accessor(function),
            Bound::Array { binding, offset, stride, .. } if self.shader.interface.is_plain => {
                self.of_own_binding(*binding, *offset, *stride)
            }
            Bound::Array { name, .. } => name.strip_suffix("_data").and_then(|tensor| self.places(tensor)),
        };
        indices.unwrap_or(Indices::ANY)
    }

    /// The number of elements in a tensor.
    pub fn len(&self, tensor: &str) -> Option<u32> {
        Some(self.tensor(tensor)?["len"].as_u64()? as u32)
    }

    fn of_accessor(&self, function: &str) -> Option<Indices> {
        let by_index = |&(verb, step): &(&str, u32)| {
            Some(Indices { step, ..Indices::below(self.len(function.strip_prefix(verb)?)?) })
        };
        let by_place = |verb: &&str| self.places(function.strip_prefix(verb)?);
        BY_INDEX.iter().find_map(by_index).or_else(|| BY_PLACE.iter().find_map(by_place))
    }

    /// A template may read narrow elements in whole words.
    fn of_own_binding(&self, binding: u32, offset: u32, stride: u32) -> Option<Indices> {
        let interface = &self.shader.interface;
        let &(memory, _) = interface.slots.get(binding as usize)?.parts.first()?;
        let tensor = self.tensor(&interface.memories[memory].name)?;
        let (bytes, stride) = (tensor["len"].as_u64()? * tensor["bytes"].as_u64()?, u64::from(stride.max(1)));
        let room = bytes.next_multiple_of(stride.min(4)).saturating_sub(offset.into());
        Some(Indices::below((room / stride).try_into().ok()?))
    }

    /// From the first to the last place of a tensor in its buffer.
    fn places(&self, name: &str) -> Option<Indices> {
        let tensor = self.tensor(name)?;
        let first = i64::from(self.parameter(&format!("{name}_OFFSET")).unwrap_or(0));
        let (mut least, mut most) = (first, first);
        for (size, stride) in tensor["shape"].as_array()?.iter().zip(tensor["strides"].as_array()?) {
            let reach = (size.as_i64()? - 1) * stride.as_i64()?;
            (least, most) = (least + reach.min(0), most + reach.max(0));
        }
        let count = if tensor["len"] == 0 { 0 } else { most - least + 1 };
        Some(Indices { least: least.max(0) as u32, ..Indices::below(count as u32) })
    }

    /// A tensor as the template saw it.
    fn tensor(&self, name: &str) -> Option<&Value> {
        let entries = self.shader.context().values();
        let mut tensors = entries.flat_map(|entry| entry.as_array().map_or(std::slice::from_ref(entry), Vec::as_slice));
        tensors.find(|tensor| tensor["name"] == name && tensor["len"].is_u64())
    }

    /// A number that is pushed, or that is in the uniform buffer for lack of room.
    fn parameter(&self, name: &str) -> Option<u32> {
        if let Some(pushed) = self.shader.push_constants().iter().find(|constant| constant.name == name) {
            return self.dispatch.push.get(pushed.offset as usize / 4).copied();
        }
        let place = self.shader.interface.spilled.iter().position(|spilled| spilled == name)?;
        let region = self.set.iter().find(|descriptor| descriptor.uniform)?.region;
        let Space::Weight(weight) = region.space else { return None };
        let (words, _) = self.module.weights[weight as usize].bytes[region.offset as usize..].as_chunks();
        words.get(place).copied().map(u32::from_le_bytes)
    }
}
