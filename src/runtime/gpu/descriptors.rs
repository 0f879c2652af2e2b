//! A function's descriptor sets, in a pool of their own.

use std::sync::Arc;

use ash::vk;

use super::{Buffer, DeviceContext, Owned, Pipeline};
use crate::{
    Result,
    module::{ALIGNMENT, Descriptor, PoolTotals, Space},
};

pub(in crate::runtime) struct DescriptorSets {
    /// Vulkan has no empty pools.
    pool: Option<DescriptorPool>,
    /// Nor empty descriptors: each empty region binds a piece of this, of its own so that it makes no hazard.
    placeholder: Option<Buffer>,
    /// Null for a set that no dispatch has asked for.
    sets: Vec<vk::DescriptorSet>,
}

/// Making one takes a driver longer than filling it, so it can pass from one function's sets to another's.
pub(in crate::runtime) struct DescriptorPool {
    raw: Owned<vk::DescriptorPool>,
    room: PoolTotals,
}

pub(super) fn descriptor_type(uniform: bool) -> vk::DescriptorType {
    if uniform { vk::DescriptorType::UNIFORM_BUFFER } else { vk::DescriptorType::STORAGE_BUFFER }
}

impl DescriptorSets {
    /// Fills each of `sets` that is in `uses`, which pairs a set's index with a pipeline that it is bound for. `spare` is
    /// a pool whose sets no command will use again.
    pub fn new<'a>(
        context: &Arc<DeviceContext>,
        totals: PoolTotals,
        spare: Option<DescriptorPool>,
        sets: &[Vec<Descriptor>],
        uses: impl Iterator<Item = (u32, &'a Pipeline)>,
        buffer: impl Fn(Space) -> vk::Buffer,
    ) -> Result<Self> {
        let empties = sets.iter().flatten().filter(|binding| binding.region.len == 0).count() as u64;
        let mut this = Self {
            pool: (totals.sets > 0).then(|| DescriptorPool::new(context, totals, spare)).transpose()?,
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
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(*pool.raw).set_layouts(&layouts);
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

    pub fn is_filled(&self, index: u32) -> bool {
        self.get(index) != vk::DescriptorSet::null()
    }

    /// `None` while another holds them.
    pub fn into_pool(self: Arc<Self>) -> Option<DescriptorPool> {
        Arc::into_inner(self)?.pool
    }
}

impl DescriptorPool {
    /// An empty pool that holds `needed`: `spare`, or else one that is large enough for its needs too.
    fn new(context: &Arc<DeviceContext>, needed: PoolTotals, spare: Option<DescriptorPool>) -> Result<Self> {
        let had = spare.as_ref().map(|spare| spare.room).unwrap_or_default();
        let room = PoolTotals {
            sets: needed.sets.max(had.sets),
            storage_buffers: needed.storage_buffers.max(had.storage_buffers),
            uniform_buffers: needed.uniform_buffers.max(had.uniform_buffers),
        };
        let Some(spare) = spare.filter(|_| room == had) else {
            let ample = |count: u32| if count > 0 { count.next_power_of_two() } else { 0 };
            let room = PoolTotals {
                sets: ample(room.sets),
                storage_buffers: ample(room.storage_buffers),
                uniform_buffers: ample(room.uniform_buffers),
            };
            return Ok(DescriptorPool { raw: create_pool(context, room)?, room });
        };
        let flags = vk::DescriptorPoolResetFlags::empty();
        // SAFETY: no pending command uses its sets.
        context.call("reset a descriptor pool", |device| unsafe { device.reset_descriptor_pool(*spare.raw, flags) })?;
        Ok(spare)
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
