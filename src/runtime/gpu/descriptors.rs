//! A function's descriptor sets, in a pool of exactly their size.

use std::sync::Arc;

use ash::vk;

use super::{Buffer, DeviceContext, Owned, Pipeline};
use crate::{
    Result,
    module::{ALIGNMENT, Descriptor, PoolTotals, Space},
};

pub(in crate::runtime) struct DescriptorSets {
    /// Vulkan has no empty pools.
    pool: Option<Owned<vk::DescriptorPool>>,
    /// Nor empty descriptors: each empty region binds a piece of this, of its own so that it makes no hazard.
    placeholder: Option<Buffer>,
    /// Null for a set that no dispatch has asked for.
    sets: Vec<vk::DescriptorSet>,
}

pub(super) fn descriptor_type(uniform: bool) -> vk::DescriptorType {
    if uniform { vk::DescriptorType::UNIFORM_BUFFER } else { vk::DescriptorType::STORAGE_BUFFER }
}

impl DescriptorSets {
    /// Fills each of `sets` that is in `uses`, which pairs a set's index with a pipeline that it is bound for.
    pub fn new<'a>(
        context: &Arc<DeviceContext>,
        totals: PoolTotals,
        sets: &[Vec<Descriptor>],
        uses: impl Iterator<Item = (u32, &'a Pipeline)>,
        buffer: impl Fn(Space) -> vk::Buffer,
    ) -> Result<Self> {
        let empties = sets.iter().flatten().filter(|binding| binding.region.len == 0).count() as u64;
        let mut this = Self {
            pool: (totals.sets > 0).then(|| create_pool(context, totals)).transpose()?,
            placeholder: context.device_buffers((empties > 0).then_some(empties * ALIGNMENT))?.pop(),
            sets: vec![vk::DescriptorSet::null(); sets.len()],
        };
        let Some(pool) = &this.pool else { return Ok(this) };
        let mut placeholder_end = 0;
        for (index, pipeline) in uses {
            let (set, bindings) = (&mut this.sets[index as usize], &sets[index as usize]);
            if *set != vk::DescriptorSet::null() {
                continue;
            }
            let layouts = [*pipeline.set_layout];
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(**pool).set_layouts(&layouts);
            // SAFETY: the pool is ours alone, and was sized for these sets.
            *set = context
                .call("allocate a descriptor set", |device| unsafe { device.allocate_descriptor_sets(&info) })?[0];

            let range = |&Descriptor { region, .. }: &Descriptor| {
                let (buffer, offset, range) = match &this.placeholder {
                    Some(placeholder) if region.len == 0 => {
                        placeholder_end += ALIGNMENT;
                        (placeholder.raw(), placeholder_end - ALIGNMENT, ALIGNMENT)
                    }
                    _ => (buffer(region.space), region.offset, region.len),
                };
                [vk::DescriptorBufferInfo { buffer, offset, range }]
            };
            let ranges: Vec<_> = bindings.iter().map(range).collect();
            let writes = bindings.iter().zip(&ranges).map(|(binding, range)| {
                let write = vk::WriteDescriptorSet::default().dst_set(*set).dst_binding(binding.slot);
                write.descriptor_type(descriptor_type(binding.uniform)).buffer_info(range)
            });
            // SAFETY: the layout was made from these bindings, whose ranges the checker has accepted.
            unsafe { context.device.update_descriptor_sets(&writes.collect::<Vec<_>>(), &[]) };
        }
        Ok(this)
    }

    pub fn get(&self, index: u32) -> vk::DescriptorSet {
        self.sets[index as usize]
    }
}

fn create_pool(context: &Arc<DeviceContext>, totals: PoolTotals) -> Result<Owned<vk::DescriptorPool>> {
    let sizes: Vec<_> = [(false, totals.storage_buffers), (true, totals.uniform_buffers)]
        .into_iter()
        .filter(|&(_, count)| count > 0)
        .map(|(uniform, descriptor_count)| vk::DescriptorPoolSize { ty: descriptor_type(uniform), descriptor_count })
        .collect();
    let info = vk::DescriptorPoolCreateInfo::default().max_sets(totals.sets).pool_sizes(&sizes);
    // SAFETY: no count is zero.
    context.create("create a descriptor pool", |device| unsafe { device.create_descriptor_pool(&info, None) })
}
