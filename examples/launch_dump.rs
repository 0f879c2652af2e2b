//! Runs a dump with nothing but Vulkan, as a program in any language could: only its files' formats are kernsmith's.
//!
//! ```sh
//! kernsmith gen examples/classifier.json --target vulkan1.1 --dump-asm
//! cargo run --example launch_dump -- dump examples/classifier.inputs.npz
//! ```
//!
//! It enables no features, which `vulkan1.1` does not need. For another target, each dispatch lists its `needs`.

use std::{collections::HashMap, env, fs, io::Cursor, path::Path, slice};

use kernsmith::{
    Tensor, npz,
    runtime::ash::{self, vk},
};
use serde::Deserialize;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Deserialize)]
struct Plan {
    functions: Vec<Function>,
}

#[derive(Deserialize)]
struct Function {
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    buffers: HashMap<String, BufferPlan>,
    setup: Vec<Command>,
    run: Vec<Command>,
}

#[derive(Deserialize)]
struct Port {
    name: String,
    r#type: String,
    buffer: String,
}

#[derive(Deserialize)]
struct BufferPlan {
    bytes: usize,
    contents: Option<Contents>,
}

#[derive(Deserialize)]
struct Contents {
    offset: usize,
    bytes: usize,
}

#[derive(Deserialize)]
struct Region {
    buffer: String,
    offset: u64,
    bytes: u64,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Command {
    Dispatch(Dispatch),
    Copy { from: Region, to: Region },
    Zero { to: Region },
    Write { to: Region, words: Vec<u32> },
    Barrier {},
}

#[derive(Deserialize)]
struct Dispatch {
    name: String,
    groups: [u32; 3],
    push_words: Vec<u32>,
    buffers: Vec<Descriptor>,
}

#[derive(Deserialize)]
struct Descriptor {
    binding: u32,
    kind: String,
    #[serde(flatten)]
    region: Region,
}

/// Every object lasts until the program ends, which keeps this short.
struct Gpu {
    device: ash::Device,
    memory_types: vk::PhysicalDeviceMemoryProperties,
    queue: vk::Queue,
    commands: vk::CommandBuffer,
    buffers: HashMap<String, (vk::Buffer, &'static mut [u8])>,
}

/// Runs the first function of the dump in `folder`.
pub fn launch(folder: &Path, inputs: &HashMap<String, Tensor>) -> Result<Vec<(String, Tensor)>> {
    let plan: Plan = serde_json::from_slice(&fs::read(folder.join("plan.json"))?)?;
    let (function, weights) = (plan.functions.first().ok_or("it is empty")?, fs::read(folder.join("weights.bin"))?);
    let mut gpu = Gpu::new()?;
    for (name, BufferPlan { bytes, contents }) in &function.buffers {
        let memory = gpu.add_buffer(name, *bytes)?;
        match contents {
            Some(Contents { offset, bytes }) => memory[..*bytes].copy_from_slice(&weights[*offset..][..*bytes]),
            None if name.starts_with("weight") => return Err(format!("{name} is too large for a dump").into()),
            None => {}
        }
    }
    for Port { name, buffer, .. } in &function.inputs {
        let bytes = inputs.get(name).ok_or(format!("the input {name} is missing"))?.bytes();
        gpu.buffers.get_mut(buffer).into_iter().for_each(|(_, memory)| memory.copy_from_slice(bytes));
    }
    for command in function.setup.iter().chain(&[Command::Barrier {}]).chain(&function.run) {
        gpu.record(command, folder)?;
    }
    gpu.submit()?;
    let output = |Port { name, r#type, buffer }: &Port| -> Result<_> {
        let bytes = gpu.buffers.get(buffer).map_or(Vec::new(), |(_, memory)| memory.to_vec());
        Ok((name.clone(), Tensor::from_bytes(r#type.parse()?, bytes)?))
    };
    function.outputs.iter().map(output).collect()
}

impl Gpu {
    fn new() -> Result<Gpu> {
        // SAFETY: each call takes only objects made above it, and the loader is never unloaded.
        unsafe {
            let entry = Box::leak(Box::new(ash::Entry::load()?));
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1);
            let info = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = entry.create_instance(&info, None)?;
            let physical = *instance.enumerate_physical_devices()?.first().ok_or("there is no device")?;
            let families = instance.get_physical_device_queue_family_properties(physical);
            let family = families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
            let family = family.ok_or("the device cannot compute")? as u32;
            let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
            let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
            let device = instance.create_device(physical, &info, None)?;

            let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
            let info = vk::CommandBufferAllocateInfo::default().command_pool(device.create_command_pool(&info, None)?);
            let commands = device.allocate_command_buffers(&info.command_buffer_count(1))?[0];
            device.begin_command_buffer(commands, &Default::default())?;
            let (memory_types, queue) =
                (instance.get_physical_device_memory_properties(physical), device.get_device_queue(family, 0));
            Ok(Gpu { device, memory_types, queue, commands, buffers: HashMap::new() })
        }
    }

    /// Returns its bytes, which are zeros. Memory that the host can map is simplest, and not the fastest.
    fn add_buffer(&mut self, name: &str, len: usize) -> Result<&mut [u8]> {
        use vk::{BufferUsageFlags as Usage, MemoryPropertyFlags as Property};
        let usage = Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default().size(len.max(4) as u64).usage(usage);
        // SAFETY: the memory is at least `len` bytes long, and stays mapped for good.
        let made = unsafe {
            let buffer = self.device.create_buffer(&info, None)?;
            let needs = self.device.get_buffer_memory_requirements(buffer);
            let fits = |&at: &u32| {
                let properties = self.memory_types.memory_types[at as usize].property_flags;
                needs.memory_type_bits >> at & 1 == 1
                    && properties.contains(Property::HOST_VISIBLE | Property::HOST_COHERENT)
            };
            let index = (0..self.memory_types.memory_type_count).find(fits).ok_or("no memory can be mapped")?;
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
            let memory = self.device.allocate_memory(&info, None)?;
            self.device.bind_buffer_memory(buffer, memory, 0)?;
            let start = self.device.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())?.cast::<u8>();
            start.write_bytes(0, len);
            (buffer, slice::from_raw_parts_mut(start, len))
        };
        Ok(self.buffers.entry(name.to_owned()).or_insert(made).1)
    }

    fn record(&self, command: &Command, folder: &Path) -> Result<()> {
        let (device, commands, buffer) = (&self.device, self.commands, |of: &Region| self.buffers[&of.buffer].0);
        // SAFETY: the commands are recording, and the plan's regions lie within its buffers.
        unsafe {
            match command {
                Command::Dispatch(dispatch) => self.dispatch(dispatch, folder)?,
                Command::Copy { from, to } => {
                    let copy = vk::BufferCopy { src_offset: from.offset, dst_offset: to.offset, size: to.bytes };
                    device.cmd_copy_buffer(commands, buffer(from), buffer(to), &[copy]);
                }
                Command::Zero { to } => device.cmd_fill_buffer(commands, buffer(to), to.offset, to.bytes, 0),
                Command::Write { to, words } => {
                    device.cmd_update_buffer(commands, buffer(to), to.offset, bytemuck::cast_slice(words));
                }
                Command::Barrier {} => {
                    let (all, writes) = (vk::PipelineStageFlags::ALL_COMMANDS, vk::AccessFlags::MEMORY_WRITE);
                    let later = writes | vk::AccessFlags::MEMORY_READ | vk::AccessFlags::HOST_READ;
                    let memory = [vk::MemoryBarrier::default().src_access_mask(writes).dst_access_mask(later)];
                    let host = vk::PipelineStageFlags::HOST;
                    device.cmd_pipeline_barrier(commands, all, all | host, Default::default(), &memory, &[], &[]);
                }
            }
        }
        Ok(())
    }

    fn dispatch(&self, Dispatch { name, groups, push_words, buffers }: &Dispatch, folder: &Path) -> Result<()> {
        const STAGE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;
        const POINT: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
        let code = ash::util::read_spv(&mut Cursor::new(fs::read(folder.join(format!("{name}.spv")))?))?;
        let (device, commands, pushed) = (&self.device, self.commands, bytemuck::cast_slice::<u32, u8>(push_words));
        let (mut bindings, mut sizes, mut ranges) = (Vec::new(), Vec::new(), Vec::new());
        for Descriptor { binding, kind, region } in buffers {
            let is_uniform = kind == "uniform_buffer";
            let ty = if is_uniform { vk::DescriptorType::UNIFORM_BUFFER } else { vk::DescriptorType::STORAGE_BUFFER };
            let declared = vk::DescriptorSetLayoutBinding::default().binding(*binding).stage_flags(STAGE);
            bindings.push(declared.descriptor_type(ty).descriptor_count(1));
            sizes.push(vk::DescriptorPoolSize { ty, descriptor_count: 1 });
            let buffer = self.buffers[&region.buffer].0;
            ranges.push([vk::DescriptorBufferInfo { buffer, offset: region.offset, range: region.bytes }]);
        }
        // SAFETY: the commands are recording, and the layout is the one that the plan gives for this kernel.
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let set_layouts = [device.create_descriptor_set_layout(&info, None)?];
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let pool = device.create_descriptor_pool(&info, None)?;
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&set_layouts);
            let sets = device.allocate_descriptor_sets(&info)?;
            for (binding, range) in bindings.iter().zip(&ranges) {
                let write = vk::WriteDescriptorSet::default().dst_set(sets[0]).dst_binding(binding.binding);
                device
                    .update_descriptor_sets(&[write.descriptor_type(binding.descriptor_type).buffer_info(range)], &[]);
            }

            let push = [vk::PushConstantRange { stage_flags: STAGE, offset: 0, size: pushed.len().max(4) as u32 }];
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts).push_constant_ranges(&push);
            let layout = device.create_pipeline_layout(&info, None)?;
            let module = device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(STAGE).module(module).name(c"main");
            let info = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout)];
            let pipelines = device.create_compute_pipelines(Default::default(), &info, None).map_err(|it| it.1)?;

            device.cmd_bind_pipeline(commands, POINT, pipelines[0]);
            device.cmd_bind_descriptor_sets(commands, POINT, layout, 0, &sets, &[]);
            if !pushed.is_empty() {
                device.cmd_push_constants(commands, layout, STAGE, 0, pushed);
            }
            device.cmd_dispatch(commands, groups[0], groups[1], groups[2]);
        }
        Ok(())
    }

    fn submit(&self) -> Result<()> {
        let submit = vk::SubmitInfo::default().command_buffers(slice::from_ref(&self.commands));
        // SAFETY: the commands are recording, and have ended before the host reads.
        unsafe {
            self.device.end_command_buffer(self.commands)?;
            self.device.queue_submit(self.queue, &[submit], vk::Fence::null())?;
            Ok(self.device.queue_wait_idle(self.queue)?)
        }
    }
}

#[cfg_attr(test, allow(dead_code, reason = "the tests call `launch`"))]
fn main() -> Result<()> {
    let words = Vec::from_iter(env::args().skip(1));
    let [folder, inputs] = &words[..] else { return Err("name a dump's folder and an .npz of inputs".into()) };
    for (name, output) in launch(Path::new(folder), &HashMap::from_iter(npz::read(inputs)?))? {
        println!("{name} = {:?}", output.to_f64());
    }
    Ok(())
}
