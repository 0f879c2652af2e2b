//! A dispatch's descriptors and push constants, once every tensor has its place.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    Planner, Task,
    barriers::{Recorder, Touch},
};
use crate::{
    Result,
    ir::Memo,
    module::{ALIGNMENT, Descriptor, Region, Space},
    shader::{Interface, Memory, ParameterValue, STEP, Slot, Storage, WORKING_GROUPS},
    spelling::suggestion,
};

pub(super) struct Bound {
    pub set: Vec<Descriptor>,
    pub push: Vec<u32>,
    pub touches: Vec<Touch>,
    pub moved: Vec<Moved>,
}

/// An operand that lies too far from the others in its slot, and is copied next to them for one dispatch.
pub(super) struct Moved {
    home: Region,
    bound: Region,
    written: bool,
    tensor: Arc<str>,
}

impl Moved {
    pub fn fetch(&self, recorder: &mut Recorder) {
        // A kernel may write only a part of an output, or add to it.
        if !self.written || recorder.has_written(self.home) {
            recorder.copy(self.home, self.bound, &self.tensor);
        }
    }

    pub fn put_back(&self, recorder: &mut Recorder) {
        if self.written {
            recorder.copy(self.bound, self.home, &self.tensor);
        }
    }
}

impl Planner<'_> {
    /// `fault` is where the task's status words lie.
    pub(super) fn bind(&mut self, task: &Task, fault: Option<Region>) -> Result<Bound> {
        let (interface, reflection) = (&task.launch.shader.interface, task.launch.shader.reflection());
        let declares = |slot: usize| reflection.bindings.iter().any(|binding| binding.binding == slot as u32);
        let (mut set, mut touches, mut offsets) = (Vec::new(), Vec::new(), HashMap::default());
        let mut moved = Vec::new();
        for (number, slot) in
            interface.slots.iter().enumerate().filter(|(number, slot)| declares(*number) && !slot.parts.is_empty())
        {
            let first = &interface.memories[slot.parts[0].0];
            if interface.is_plain && first.windows.len() != 1 {
                bail!(
                    Unsupported,
                    "`{}` is empty or past the binding limit, which only generated bindings handle",
                    first.name
                );
            }
            let (mut region, starts) =
                if slot.parts.iter().all(|&(place, _)| interface.memories[place].storage == Storage::Weight) {
                    self.weights(interface, slot)?
                } else {
                    self.placed(interface, slot, fault, &mut moved)?
                };
            if let Some(value) = first.value.filter(|_| interface.is_plain) {
                // `length()` in the template must be the tensor's own.
                region.len = (self.graph[value].ty.byte_len() as u64).next_multiple_of(4);
            } else if let Space::Scratch(buffer) = region.space {
                // Some devices drop a write that is past its descriptor, so that no guard would see it.
                let room = self.function.scratch[buffer as usize] - region.offset;
                let guard = if first.value.is_some() { self.layout.guard_blocks * ALIGNMENT } else { 0 };
                region.len = (region.len + guard).min(room).min(self.target.limits.storage_buffer_bytes);
            }
            for (&(place, _), start) in slot.parts.iter().zip(starts).filter(|((_, window), _)| *window == 0) {
                let memory = &interface.memories[place];
                offsets.insert(place, (memory.first + (start - region.offset) / memory.element_bytes) as u32);
            }
            set.push(Descriptor { slot: number as u32, uniform: false, region });
            let (reads, writes) = reflection.access(number as u32);
            let tensor = self.tensor_in(first);
            touches.extend((reads || writes).then_some(Touch { region, writes, tensor }));
        }
        let bound = interface.slots.len() + usize::from(!interface.spilled.is_empty());
        if let Some(stray) =
            reflection.bindings.iter().find(|binding| binding.set != 0 || binding.binding as usize >= bound)
        {
            bail!(
                Template,
                "`{}` is no operand: the {bound} inputs and outputs are bound in order, in set 0",
                stray.name
            );
        }

        let word = |name: &str| {
            let Some(parameter) = interface.parameters.iter().find(|parameter| parameter.name == name) else {
                let nearest = suggestion(name, interface.parameters.iter().map(|parameter| &parameter.name));
                bail!(Template, "the push constant `{name}` is not the name of a size{nearest}");
            };
            Ok(match parameter.value {
                _ if name == STEP => task.step as u32,
                _ if name == WORKING_GROUPS => task.working_groups.unwrap_or_default(),
                ParameterValue::Unsigned(value) | ParameterValue::Signed(value) => value as u32,
                ParameterValue::Float(value) => value.to_bits(),
                ParameterValue::Offset(memory) => offsets.get(&memory).copied().unwrap_or(0),
            })
        };
        let mut push = vec![0; reflection.push_constant_bytes.div_ceil(4) as usize];
        for constant in &reflection.push_constants {
            ensure!(constant.size == 4, Template, "the push constant `{}` must be one 32-bit number", constant.name);
            push[constant.offset as usize / 4] = word(&constant.name)?;
        }
        if !interface.spilled.is_empty() {
            let words = interface.spilled.iter().map(|name| word(name)).collect::<Result<Vec<u32>>>()?;
            let len = (words.len() as u64 * 4).next_multiple_of(16);
            let space = Space::Weight(
                self.store.weight(words.iter().flat_map(|word| word.to_le_bytes()).collect(), &Memo::default()),
            );
            set.push(Descriptor {
                slot: interface.slots.len() as u32,
                uniform: true,
                region: Region { space, offset: 0, len },
            });
        }
        Ok(Bound { set, push, touches, moved })
    }

    fn tensor_in(&self, memory: &Memory) -> Arc<str> {
        memory.value.map_or_else(|| "status".into(), |value| self.graph[value].name.clone())
    }

    /// The smallest region that holds a slot's parts, and where each part starts.
    fn placed(
        &mut self,
        interface: &Interface,
        slot: &Slot,
        fault: Option<Region>,
        moved: &mut Vec<Moved>,
    ) -> Result<(Region, Vec<u64>)> {
        let (mut parts, mut wholes) = (Vec::new(), Vec::new());
        for &(place, window) in &slot.parts {
            let Memory { value, windows, name, .. } = &interface.memories[place];
            let whole = value.map_or(fault, |value| self.place_of(value));
            let whole = whole.ok_or_else(|| error!(Template, "it reads `{name}`, which no pass has written"))?;
            let (offset, len) = (whole.offset + windows[window].start, windows[window].end - windows[window].start);
            parts.push(Region { offset, len, ..whole });
            wholes.push(whole);
        }
        let is_one_buffer = parts.iter().all(|part| part.space == parts[0].space);
        if !is_one_buffer || hull(&parts).len > self.target.limits.storage_buffer_bytes {
            let spare = self.first_spare + moved.chunk_by(|a, b| a.bound.space == b.bound.space).count();
            let (space, mut end) = (self.buffers().1(spare as u32), 0);
            for ((part, whole), &(place, _)) in parts.iter_mut().zip(wholes).zip(&slot.parts) {
                let home = Region { len: part.len.min(whole.offset + whole.len - part.offset), ..*part };
                *part = Region { space, offset: end, len: part.len };
                end += part.len.next_multiple_of(ALIGNMENT);
                let (memory, bound) = (&interface.memories[place], Region { len: home.len, ..*part });
                moved.push(Moved { home, bound, written: memory.written, tensor: self.tensor_in(memory) });
            }
            let (sizes, _) = self.buffers();
            sizes.resize(sizes.len().max(spare + 1), 0);
            sizes[spare] = sizes[spare].max(end);
        }
        Ok((hull(&parts), parts.iter().map(|part| part.offset).collect()))
    }

    /// As [`Self::placed`], for constants. Several that share a slot become one weight.
    fn weights(&mut self, interface: &Interface, slot: &Slot) -> Result<(Region, Vec<u64>)> {
        let mut pieces = Vec::new();
        for &(place, window) in &slot.parts {
            let Memory { value, windows, name, .. } = &interface.memories[place];
            let tensor = value.and_then(|value| self.graph.constant_base(value));
            pieces.push((
                *value,
                tensor.ok_or_else(|| error!(Invalid, "`{name}` is not constant"))?,
                windows[window].clone(),
            ));
        }
        let (first, tensor, _) = pieces[0];
        let is_one_weight = pieces.iter().all(|(value, _, bytes)| {
            *value == first && bytes.end <= (tensor.bytes().len() as u64).next_multiple_of(16)
        });
        let (bytes, ranges) = if is_one_weight {
            (tensor.shared_bytes(), pieces.into_iter().map(|(_, _, bytes)| bytes).collect())
        } else {
            let (mut joined, mut ranges) = (Vec::new(), Vec::new());
            for (_, tensor, bytes) in pieces {
                let start = (joined.len() as u64).next_multiple_of(ALIGNMENT);
                joined.resize(start as usize, 0);
                joined.extend(&tensor.bytes()[bytes.start as usize..tensor.bytes().len().min(bytes.end as usize)]);
                joined.resize((start + bytes.end - bytes.start) as usize, 0);
                ranges.push(start..joined.len() as u64);
            }
            (joined.into(), ranges)
        };
        let space = Space::Weight(self.store.weight(bytes, &self.graph.memo));
        let parts: Vec<Region> = ranges
            .into_iter()
            .map(|bytes| Region { space, offset: bytes.start, len: bytes.end - bytes.start })
            .collect();
        Ok((hull(&parts), parts.iter().map(|part| part.offset).collect()))
    }
}

fn hull(parts: &[Region]) -> Region {
    let offset = parts.iter().map(|part| part.offset).min().unwrap_or(0);
    let end = parts.iter().map(|part| part.offset + part.len).max().unwrap_or(0);
    Region { space: parts[0].space, offset, len: end - offset }
}
