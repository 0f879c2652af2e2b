//! The Vulkan objects that a program would have anyway.

use kernsmith::{
    Module,
    runtime::{
        Embedded, Embedding,
        ash::{self, vk},
    },
};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Scope = (vk::PipelineStageFlags, vk::AccessFlags);

const BUFFER_BYTES: u64 = 1024;

pub(crate) struct Gpu {
    pub embedding: Embedding,
    _entry: ash::Entry,
    instance: ash::Instance,
    pub device: ash::Device,
    pub family: u32,
    pub queue: vk::Queue,
    pool: vk::CommandPool,
    pub commands: vk::CommandBuffer,
    pub buffer: vk::Buffer,
    memory: vk::DeviceMemory,
}

impl Gpu {
    pub fn new(module: &Module) -> Result<Self> {
        const VERSION: u32 = vk::API_VERSION_1_1;
        // SAFETY: each call takes only live objects made above it, and `drop` destroys them in the opposite order.
        unsafe {
            let entry = ash::Entry::load()?;
            let application = vk::ApplicationInfo::default().api_version(VERSION);
            let instance =
                entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
            let physical = *instance.enumerate_physical_devices()?.first().ok_or("there is no device")?;
            let families = instance.get_physical_device_queue_family_properties(physical);
            let family = families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
            let family = family.ok_or("the device cannot compute")? as u32;

            // kernsmith says what the device must have.
            let mut embedding = Embedding::new(&entry, &instance, VERSION, physical)?;
            embedding.require(module)?;
            let extensions: Vec<_> = embedding.extensions().iter().map(|name| name.as_ptr()).collect();
            let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
            let device = embedding.with_features(|mut features| {
                let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
                instance.create_device(
                    physical,
                    &info.enabled_extension_names(&extensions).push_next(&mut features),
                    None,
                )
            })?;
            let queue = device.get_device_queue(family, 0);

            let pool =
                device.create_command_pool(&vk::CommandPoolCreateInfo::default().queue_family_index(family), None)?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let commands = device.allocate_command_buffers(&info)?[0];

            let usage = Embedded::INPUT_USAGE | Embedded::OUTPUT_USAGE;
            let buffer =
                device.create_buffer(&vk::BufferCreateInfo::default().size(BUFFER_BYTES).usage(usage), None)?;
            let needs = device.get_buffer_memory_requirements(buffer);
            let types = instance.get_physical_device_memory_properties(physical).memory_types;
            let mappable = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
            let fits =
                |&at: &usize| needs.memory_type_bits >> at & 1 == 1 && types[at].property_flags.contains(mappable);
            let index = (0..types.len()).find(fits).ok_or("there is no mappable memory")? as u32;
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
            let memory = device.allocate_memory(&info, None)?;
            device.bind_buffer_memory(buffer, memory, 0)?;
            Ok(Self { embedding, _entry: entry, instance, device, family, queue, pool, commands, buffer, memory })
        }
    }

    /// Ends the commands, runs them, and reads four numbers from the buffer.
    ///
    /// # Safety
    /// The commands are recording, and `offset` is a multiple of 4 that leaves room for the numbers.
    pub unsafe fn finish(&self, offset: u64) -> Result<[f32; 4]> {
        let submit = vk::SubmitInfo::default().command_buffers(std::slice::from_ref(&self.commands));
        // SAFETY: the caller's promise, and the run ends before the memory is read.
        unsafe {
            self.device.end_command_buffer(self.commands)?;
            self.device.queue_submit(self.queue, &[submit], vk::Fence::null())?;
            self.device.queue_wait_idle(self.queue)?;
            let values = self.device.map_memory(self.memory, offset, 16, Default::default())?.cast::<[f32; 4]>().read();
            self.device.unmap_memory(self.memory);
            Ok(values)
        }
    }

    /// # Safety
    /// The commands are recording.
    pub unsafe fn barrier(&self, from: Scope, to: Scope) {
        let memory = [vk::MemoryBarrier::default().src_access_mask(from.1).dst_access_mask(to.1)];
        // SAFETY: the caller's promise.
        unsafe { self.device.cmd_pipeline_barrier(self.commands, from.0, to.0, Default::default(), &memory, &[], &[]) };
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: the module is dropped by now, and the queue is idle.
        unsafe {
            self.device.destroy_buffer(self.buffer, None);
            self.device.free_memory(self.memory, None);
            self.device.destroy_command_pool(self.pool, None);
            self.device.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}
