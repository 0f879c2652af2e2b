//! Buffers, packed into few allocations.

use std::{collections::HashSet, error::Error as _, ptr::NonNull, slice, sync::Arc};

use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Flags};

use super::{DeviceContext, Owned};
use crate::{Error, Result, module::Carried};

/// Buffers share an allocation up to this size, which even a fragmented heap can usually give.
const BLOCK_BYTES: u64 = 1 << 30;
/// Vulkan has no empty buffers and fills only whole words, and a kernel's last vector may reach past its tensor.
const GRANULE: u64 = Carried::PADDING;

/// Memory properties to look for, best first. Drivers list the plainest type with those properties first.
const ON_DEVICE: &[Flags] = &[Flags::DEVICE_LOCAL, Flags::empty()];
const ON_HOST: &[Flags] = &[
    Flags::from_raw(Flags::HOST_VISIBLE.as_raw() | Flags::HOST_CACHED.as_raw() | Flags::HOST_COHERENT.as_raw()),
    Flags::from_raw(Flags::HOST_VISIBLE.as_raw() | Flags::HOST_CACHED.as_raw()),
    Flags::HOST_VISIBLE,
];

pub(in crate::runtime) struct Buffer {
    raw: Owned<vk::Buffer>,
    /// The size that was asked for.
    pub len: u64,
    memory: Arc<Allocation>,
    offset: u64,
}

struct Allocation {
    raw: Owned<vk::DeviceMemory>,
    coherent: bool,
    mapped: Option<NonNull<u8>>,
}

// SAFETY: the mapping is valid on any thread, and is reached only through borrows of `HostBuffers`.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Buffer {
    pub fn raw(&self) -> vk::Buffer {
        *self.raw
    }
}

impl DeviceContext {
    /// Buffers in device memory, whose contents are undefined.
    pub fn device_buffers(self: &Arc<Self>, sizes: impl IntoIterator<Item = u64>) -> Result<Vec<Buffer>> {
        self.buffers(sizes, Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER, ON_DEVICE)
    }

    fn buffers(
        self: &Arc<Self>,
        sizes: impl IntoIterator<Item = u64>,
        usage: Usage,
        wanted: &[Flags],
    ) -> Result<Vec<Buffer>> {
        let mut buffers = Vec::new();
        let (mut block, mut end, mut types) = (Vec::new(), 0u64, !0);
        for len in sizes {
            let (raw, needs) = self.unbound_buffer(len, usage)?;
            if end.next_multiple_of(needs.alignment) + needs.size > BLOCK_BYTES.min(self.allocation_bytes) {
                buffers.extend(self.bind(std::mem::take(&mut block), end, types, wanted)?);
                end = 0;
            }
            let offset = end.next_multiple_of(needs.alignment);
            block.push((raw, len, offset));
            (end, types) = (offset + needs.size, types & needs.memory_type_bits);
        }
        buffers.extend(self.bind(block, end, types, wanted)?);
        Ok(buffers)
    }

    fn unbound_buffer(self: &Arc<Self>, len: u64, usage: Usage) -> Result<(Owned<vk::Buffer>, vk::MemoryRequirements)> {
        let limit = self.allocation_bytes / GRANULE * GRANULE;
        ensure!(
            len <= limit,
            Limit,
            "a buffer of {len} bytes is past the device's limit of {limit}; use a smaller batch"
        );
        let usage = usage | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default().size(len.max(1).next_multiple_of(GRANULE)).usage(usage);
        // SAFETY: the size is not zero, and is within the device's limit.
        let raw = self.create("create a buffer", |device| unsafe { device.create_buffer(&info, None) })?;
        // SAFETY: the buffer belongs to this device.
        let needs = unsafe { self.device.get_buffer_memory_requirements(*raw) };
        Ok((raw, needs))
    }

    /// Gives one allocation of `size` bytes to buffers, each with its length and offset.
    fn bind(
        self: &Arc<Self>,
        block: Vec<(Owned<vk::Buffer>, u64, u64)>,
        size: u64,
        types: u32,
        wanted: &[Flags],
    ) -> Result<Vec<Buffer>> {
        if block.is_empty() {
            return Ok(Vec::new());
        }
        let memory = Arc::new(self.allocate(size, types, wanted)?);
        let bind = |(raw, len, offset): (Owned<vk::Buffer>, u64, u64)| {
            // SAFETY: the offset, size and memory type meet the buffer's requirements.
            self.call("bind a buffer", |device| unsafe { device.bind_buffer_memory(*raw, *memory.raw, offset) })?;
            Ok(Buffer { raw, len, memory: memory.clone(), offset })
        };
        block.into_iter().map(bind).collect()
    }

    fn allocate(self: &Arc<Self>, size: u64, types: u32, wanted: &[Flags]) -> Result<Allocation> {
        let mut result = Err(error!(Device, "the device has no memory that is fit for buffers"));
        for index in self.memory_types(types, wanted) {
            result = self.allocate_of_type(size, index, wanted == ON_HOST);
            if !result.as_ref().is_err_and(is_heap_full) {
                break;
            }
        }
        result
    }

    /// Of the memory types in the mask `types`, those to try in turn: the best of each heap.
    ///
    /// An integrated GPU's heaps are all the same memory, of which its own may be a small part. A discrete GPU would
    /// run many times slower from the host's, so it gets one try.
    fn memory_types(&self, types: u32, wanted: &[Flags]) -> Vec<u32> {
        let (mut chosen, mut heaps) = (Vec::new(), HashSet::new());
        for &flags in wanted {
            for (index, kind) in (0..).zip(self.physical.memory.memory_types_as_slice()) {
                if types & (1 << index) != 0 && kind.property_flags.contains(flags) && heaps.insert(kind.heap_index) {
                    chosen.push(index);
                }
            }
        }
        if self.physical.properties.device_type != vk::PhysicalDeviceType::INTEGRATED_GPU {
            chosen.truncate(1);
        }
        chosen
    }

    fn allocate_of_type(self: &Arc<Self>, size: u64, index: u32, is_mapped: bool) -> Result<Allocation> {
        if self.physical.is_software() {
            // lavapipe grants an allocation that it then fails to map, and says nothing.
            crate::memory::ensure_room(size as usize)?;
        }
        let memory = &self.physical.memory;
        let kind = memory.memory_types[index as usize];
        let info = vk::MemoryAllocateInfo::default().allocation_size(size).memory_type_index(index);
        let raw = self.create(&format!("allocate {size} bytes"), |device| {
            if size > memory.memory_heaps[kind.heap_index as usize].size {
                return Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
            }
            // SAFETY: the type is the device's, and the size is within its heap.
            unsafe { device.allocate_memory(&info, None) }
        })?;
        let mut mapped = None;
        if is_mapped {
            // SAFETY: the memory is host-visible, is not yet mapped, and has `size` bytes.
            mapped = self.call("map memory", |device| unsafe {
                let start = device.map_memory(*raw, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?.cast::<u8>();
                start.write_bytes(0, size as usize);
                Ok(NonNull::new(start))
            })?;
        }
        Ok(Allocation { raw, coherent: kind.property_flags.contains(Flags::HOST_COHERENT), mapped })
    }
}

pub(super) fn is_heap_full(error: &Error) -> bool {
    error.source().and_then(|cause| cause.downcast_ref()) == Some(&vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)
}

/// Buffers that the host can read and write, mapped for as long as they live. They start as zeros.
#[derive(Default)]
pub(in crate::runtime) struct HostBuffers(Vec<Buffer>);

impl HostBuffers {
    pub fn new(context: &Arc<DeviceContext>, sizes: impl IntoIterator<Item = u64>) -> Result<Self> {
        let buffers = Self(context.buffers(sizes, Usage::empty(), ON_HOST)?);
        buffers.flush()?;
        Ok(buffers)
    }

    pub fn sizes(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|buffer| buffer.len)
    }

    pub fn buffer(&self, index: usize) -> &Buffer {
        &self.0[index]
    }

    pub fn bytes(&self, index: usize) -> &[u8] {
        // SAFETY: the range is mapped and initialised, and the device uses it only inside a submit, which waits.
        unsafe { slice::from_raw_parts(self.start(index), self.0[index].len as usize) }
    }

    /// A part of a buffer whose other parts the device may be writing.
    pub fn range(&self, index: usize, offset: u64, len: u64) -> &[u8] {
        assert!(offset + len <= self.0[index].len);
        // SAFETY: the range is mapped and initialised, and whoever submitted work on it has waited for that.
        unsafe { slice::from_raw_parts(self.start(index).add(offset as usize), len as usize) }
    }

    pub fn bytes_mut(&mut self, index: usize) -> &mut [u8] {
        // SAFETY: as in `bytes`, and the borrow of `self` is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start(index), self.0[index].len as usize) }
    }

    fn start(&self, index: usize) -> *mut u8 {
        let buffer = &self.0[index];
        buffer.memory.mapped.expect("host buffers are mapped").as_ptr().wrapping_add(buffer.offset as usize)
    }

    /// Lets the device see what the host wrote.
    pub fn flush(&self) -> Result<()> {
        self.incoherent().try_for_each(|(context, range)| {
            // SAFETY: the range is the whole of a mapped allocation.
            context.call("flush memory", |device| unsafe { device.flush_mapped_memory_ranges(&[range]) })
        })
    }

    /// Lets the host see what the device wrote.
    pub fn invalidate(&mut self) -> Result<()> {
        self.incoherent().try_for_each(|(context, range)| {
            // SAFETY: the range is the whole of a mapped allocation.
            context.call("invalidate memory", |device| unsafe { device.invalidate_mapped_memory_ranges(&[range]) })
        })
    }

    /// Each allocation that is not coherent, found by the buffer at its start.
    fn incoherent(&self) -> impl Iterator<Item = (&DeviceContext, vk::MappedMemoryRange<'_>)> {
        let memories = self.0.iter().filter(|buffer| buffer.offset == 0).map(|buffer| &buffer.memory);
        memories.filter(|memory| !memory.coherent).map(|memory| {
            (&*memory.raw.context, vk::MappedMemoryRange::default().memory(*memory.raw).size(vk::WHOLE_SIZE))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Device;

    #[test]
    fn only_an_integrated_gpu_turns_to_the_heap_of_the_host() {
        // The real type 0 stands for the host's heap, and a type 1 is made up, on a heap that has no room.
        let mut physical = Device::open().unwrap().physical().clone();
        let memory = &mut physical.memory;
        (memory.memory_type_count, memory.memory_types[0].property_flags) = (2, Flags::empty());
        memory.memory_types[1] = vk::MemoryType { property_flags: Flags::DEVICE_LOCAL, heap_index: 15 };
        memory.memory_heaps[15].size = 0;
        let mut allocate_on = |device_type| {
            physical.properties.device_type = device_type;
            let context = DeviceContext::new(Arc::new(physical.clone()), Default::default(), false, Default::default());
            Arc::new(context.unwrap()).allocate(4096, 0b11, ON_DEVICE).map(drop)
        };
        allocate_on(vk::PhysicalDeviceType::INTEGRATED_GPU).unwrap();
        assert!(is_heap_full(&allocate_on(vk::PhysicalDeviceType::DISCRETE_GPU).unwrap_err()));
    }
}
