//! Buffers, packed into few allocations.

use std::{ptr::NonNull, slice, sync::Arc};

use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Flags};

use super::{Context, Owned};
use crate::Result;

/// Buffers share an allocation up to this size, which even a fragmented heap can usually give.
const BLOCK_BYTES: u64 = 1 << 30;
/// Vulkan has no empty buffers, and fills only whole words.
const GRANULE: u64 = 16;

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
    memory: Arc<Memory>,
    offset: u64,
}

struct Memory {
    raw: Owned<vk::DeviceMemory>,
    coherent: bool,
    mapped: Option<NonNull<u8>>,
}

// SAFETY: the mapping is valid on any thread, and is reached only through borrows of `HostBuffers`.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Buffer {
    pub fn raw(&self) -> vk::Buffer {
        *self.raw
    }
}

impl Context {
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

    fn allocate(self: &Arc<Self>, size: u64, types: u32, wanted: &[Flags]) -> Result<Memory> {
        let memory = &self.physical.memory;
        let allowed = || (0..).zip(memory.memory_types_as_slice()).filter(|&(index, _)| types & (1 << index) != 0);
        let (index, kind) = (wanted.iter())
            .find_map(|&flags| allowed().find(|(_, kind)| kind.property_flags.contains(flags)))
            .ok_or_else(|| error!(Device, "the device has no memory that is fit for buffers"))?;

        let info = vk::MemoryAllocateInfo::default().allocation_size(size).memory_type_index(index);
        let raw = self.create(&format!("allocate {size} bytes"), |device| {
            if size > memory.memory_heaps[kind.heap_index as usize].size {
                return Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
            }
            // SAFETY: the type is the device's, and the size is within its heap.
            unsafe { device.allocate_memory(&info, None) }
        })?;
        let mut mapped = None;
        if wanted == ON_HOST {
            // SAFETY: the memory is host-visible, is not yet mapped, and has `size` bytes.
            mapped = self.call("map memory", |device| unsafe {
                let start = device.map_memory(*raw, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?.cast::<u8>();
                start.write_bytes(0, size as usize);
                Ok(NonNull::new(start))
            })?;
        }
        Ok(Memory { raw, coherent: kind.property_flags.contains(Flags::HOST_COHERENT), mapped })
    }
}

/// Buffers that the host can read and write, mapped for as long as they live. They start as zeros.
pub(in crate::runtime) struct HostBuffers(Vec<Buffer>);

impl HostBuffers {
    pub fn new(context: &Arc<Context>, sizes: impl IntoIterator<Item = u64>) -> Result<Self> {
        let buffers = Self(context.buffers(sizes, Usage::empty(), ON_HOST)?);
        buffers.flush()?;
        Ok(buffers)
    }

    pub fn buffer(&self, index: usize) -> &Buffer {
        &self.0[index]
    }

    pub fn bytes(&self, index: usize) -> &[u8] {
        // SAFETY: the range is mapped and initialised, and the device uses it only inside a submit, which waits.
        unsafe { slice::from_raw_parts(self.start(index), self.0[index].len as usize) }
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
    fn incoherent(&self) -> impl Iterator<Item = (&Context, vk::MappedMemoryRange<'_>)> {
        let memories = self.0.iter().filter(|buffer| buffer.offset == 0).map(|buffer| &buffer.memory);
        memories.filter(|memory| !memory.coherent).map(|memory| {
            (&*memory.raw.context, vk::MappedMemoryRange::default().memory(*memory.raw).size(vk::WHOLE_SIZE))
        })
    }
}
