//! Compute pipelines, built in parallel and shared among the runners on a logical device.

use std::{
    ffi::CString,
    iter,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use ash::vk;
use smallvec::SmallVec;

use super::{DeviceContext, Owned, descriptors::descriptor_type, pipeline_cache::DiskCache};
use crate::{
    Result,
    module::{Dispatch, Function, ModuleKernel},
    runtime::lock,
    spirv,
};

/// What a dispatch binds and pushes, which may be more than its kernel uses.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(in crate::runtime) struct PipelineInterface {
    /// Each slot in order, and whether it is a uniform buffer.
    slots: SmallVec<[(u32, bool); 8]>,
    push_bytes: u32,
    /// Whether it is dispatched in pieces, each from a base workgroup.
    pub has_base: bool,
}

impl PipelineInterface {
    pub fn of(function: &Function, dispatch: &Dispatch) -> Self {
        let set = &function.sets[dispatch.set as usize];
        let mut slots: SmallVec<_> = set.iter().map(|binding| (binding.slot, binding.uniform)).collect();
        slots.sort_unstable();
        Self { slots, push_bytes: size_of_val(&dispatch.push[..]) as u32, has_base: false }
    }
}

pub(in crate::runtime) struct Pipeline {
    pub raw: Owned<vk::Pipeline>,
    pub(super) layout: Owned<vk::PipelineLayout>,
    pub(super) set_layout: Owned<vk::DescriptorSetLayout>,
}

impl DeviceContext {
    /// A pipeline for each kernel and layout, building those that no runner holds yet.
    pub fn pipelines(self: &Arc<Self>, wanted: &[(&ModuleKernel, &PipelineInterface)]) -> Result<Vec<Arc<Pipeline>>> {
        let keys: Vec<_> = wanted.iter().map(|&(kernel, layout)| key(kernel, layout)).collect();
        let mut found: Vec<Option<Result<Arc<Pipeline>>>> = {
            let mut shared = lock(&self.pipelines);
            shared.retain(|_, pipeline| pipeline.strong_count() > 0);
            keys.iter().map(|key| shared.get(key).and_then(Weak::upgrade).map(Ok)).collect()
        };

        let missing: Vec<_> = found.iter_mut().enumerate().filter(|(_, slot)| slot.is_none()).collect();
        log::info!("building {} of {} pipelines", missing.len(), wanted.len());
        if missing.is_empty() {
            return found.into_iter().flatten().collect();
        }
        let threads = missing.len().min(thread::available_parallelism().map_or(1, usize::from));
        let disk = DiskCache::open(&self.physical.properties).filter(|_| !self.statistics);
        let (done, total) = (AtomicUsize::new(0), missing.len());
        let jobs = Mutex::new(missing.into_iter());
        let next_job = || lock(&jobs).next();
        let build = |(index, slot): (usize, &mut Option<_>)| {
            let (kernel, layout) = wanted[index];
            let built = self.build(kernel, layout, keys[index], disk.as_ref()).map(Arc::new);
            if let Ok(pipeline) = &built {
                lock(&self.pipelines).insert(keys[index], Arc::downgrade(pipeline));
            }
            *slot = Some(built.map_err(|error| error.within(format_args!("kernel {:?}", kernel.name))));
            done.fetch_add(1, Ordering::Relaxed);
        };
        let outcome = thread::scope(|scope| {
            for _ in 1..threads {
                // Drivers' compilers recurse deeply. Where a thread cannot start, this one does its share.
                let helper = thread::Builder::new().stack_size(16 << 20);
                _ = helper.spawn_scoped(scope, || iter::from_fn(next_job).for_each(build));
            }
            while let Some(job) = next_job() {
                if let Err(interrupted) = self.interrupt.check() {
                    // This leaves the helpers nothing more to begin.
                    lock(&jobs).by_ref().for_each(drop);
                    return Err(interrupted);
                }
                self.interrupt.report(done.load(Ordering::Relaxed), total);
                build(job);
            }
            Ok(())
        });
        self.interrupt.report(total, total);
        outcome?;
        found.into_iter().flatten().collect()
    }

    fn build(
        self: &Arc<Self>,
        kernel: &ModuleKernel,
        wanted: &PipelineInterface,
        key: blake3::Hash,
        disk: Option<&DiskCache>,
    ) -> Result<Pipeline> {
        let (set_layout, layout) = self.layouts(wanted)?;
        let entry = &kernel.reflection()?.entry_points[0];
        let name = CString::new(&*entry.name).unwrap_or_default();
        let mends = self.physical.mistakes_subgroup_barriers();
        let mended = mends.then(|| spirv::without_subgroup_waits(&kernel.words)).transpose()?;
        let code = vk::ShaderModuleCreateInfo::default().code(mended.as_deref().unwrap_or(&kernel.words));
        // SAFETY: the words are framed as SPIR-V. Past that, a kernel is code, and is trusted as such.
        let shader = self.create("load the kernel", |device| unsafe { device.create_shader_module(&code, None) })?;

        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(*shader)
            .name(&name);
        let mut subgroups = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(size) = kernel.subgroup_size {
            let (count, limit) =
                (entry.workgroup_size.iter().flatten().product::<u32>() / size, self.physical.max_subgroups());
            ensure!(count <= limit, Limit, "its workgroups have {count} subgroups, but the device allows {limit}");
            subgroups.required_subgroup_size = size;
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS).push_next(&mut subgroups);
        }
        let mut info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(*layout);
        if self.statistics {
            info.flags |= vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR;
        }
        if wanted.has_base {
            info.flags |= vk::PipelineCreateFlags::DISPATCH_BASE;
        }

        let saved = disk.and_then(|disk| disk.read(key)).unwrap_or_default();
        log::debug!("building {:?}, with {} bytes from the cache", kernel.name, saved.len());
        let seed = vk::PipelineCacheCreateInfo::default().initial_data(&saved);
        // SAFETY: the data is empty, or has passed its checksum as what this driver once gave.
        let cache =
            self.create("create a pipeline cache", |device| unsafe { device.create_pipeline_cache(&seed, None) })?;
        let raw = self.create("build the pipeline", |device| {
            // SAFETY: everything that `info` points to outlives the call, and the device enables what the kernel needs.
            unsafe { device.create_compute_pipelines(*cache, &[info], None) }
                .map(|built| built[0])
                .map_err(|failed| failed.1)
        })?;
        // SAFETY: the cache belongs to this device.
        if let (Some(disk), Ok(data)) = (disk, unsafe { self.device.get_pipeline_cache_data(*cache) })
            && data.len() > saved.len().max(size_of::<vk::PipelineCacheHeaderVersionOne>())
        {
            disk.write(key, &data);
        }
        Ok(Pipeline { raw, layout, set_layout })
    }

    fn layouts(
        self: &Arc<Self>,
        wanted: &PipelineInterface,
    ) -> Result<(Owned<vk::DescriptorSetLayout>, Owned<vk::PipelineLayout>)> {
        let stage_flags = vk::ShaderStageFlags::COMPUTE;
        let binding = |&(slot, uniform): &(u32, bool)| {
            let binding = vk::DescriptorSetLayoutBinding::default().binding(slot).stage_flags(stage_flags);
            binding.descriptor_type(descriptor_type(uniform)).descriptor_count(1)
        };
        let bindings: Vec<_> = wanted.slots.iter().map(binding).collect();
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: the checker has seen that the slots differ, and are within the device's limits.
        let set =
            self.create("create a set layout", |device| unsafe { device.create_descriptor_set_layout(&info, None) })?;

        let push = (wanted.push_bytes > 0).then_some(vk::PushConstantRange {
            stage_flags,
            offset: 0,
            size: wanted.push_bytes,
        });
        let sets = [*set];
        let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(push.as_slice());
        // SAFETY: the checker has seen that the push range is within the device's limit.
        let layout =
            self.create("create a pipeline layout", |device| unsafe { device.create_pipeline_layout(&info, None) })?;
        Ok((set, layout))
    }
}

/// All that decides a pipeline on one device.
fn key(kernel: &ModuleKernel, layout: &PipelineInterface) -> blake3::Hash {
    let mut words = vec![kernel.subgroup_size.unwrap_or(0), layout.push_bytes, layout.has_base.into()];
    words.push(layout.slots.len() as u32);
    words.extend(layout.slots.iter().flat_map(|&(slot, uniform)| [slot, uniform.into()]));
    blake3::Hasher::new().update(bytemuck::cast_slice(&words)).update(bytemuck::cast_slice(&kernel.words)).finalize()
}
