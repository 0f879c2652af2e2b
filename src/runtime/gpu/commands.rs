//! Command buffers that are recorded once and run many times.

use std::sync::Arc;

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use super::{Buffer, DeviceContext, Owned, Pipeline, wait::Waiter};
use crate::{
    Result,
    module::Stages,
    process::DRIVER,
    runtime::{lock, submits::Tile},
};

/// Recorded commands. Whoever holds a batch must keep alive every object that it was recorded with.
pub(in crate::runtime) struct Batch {
    pool: Owned<vk::CommandPool>,
    /// One for each submit.
    buffers: Vec<vk::CommandBuffer>,
    fence: Owned<vk::Fence>,
    waiter: Waiter,
}

impl Batch {
    pub fn record(context: &Arc<DeviceContext>, fill: impl FnOnce(&mut Encoder) -> Result<()>) -> Result<Self> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(context.physical.queue_family);
        // SAFETY: the device has a queue of this family.
        let pool =
            context.create("create a command pool", |device| unsafe { device.create_command_pool(&info, None) })?;
        // SAFETY: a fence takes no other object.
        let fence =
            context.create("create a fence", |device| unsafe { device.create_fence(&Default::default(), None) })?;
        Self { buffers: Vec::new(), pool, fence, waiter: Waiter::default() }.filled(fill)
    }

    /// Other commands in place of these, in the memory that the driver has given them.
    pub fn record_again(mut self, fill: impl FnOnce(&mut Encoder) -> Result<()>) -> Result<Self> {
        let (context, flags) = (&self.pool.context, vk::CommandPoolResetFlags::empty());
        // SAFETY: no run returns with a buffer pending.
        context.call("reset a command pool", |device| unsafe { device.reset_command_pool(*self.pool, flags) })?;
        if let [_, later @ ..] = &self.buffers[..]
            && !later.is_empty()
        {
            // SAFETY: these are the pool's, and none is pending.
            unsafe { context.device.free_command_buffers(*self.pool, later) };
        }
        self.waiter = Waiter::default();
        self.filled(fill)
    }

    fn filled(mut self, fill: impl FnOnce(&mut Encoder) -> Result<()>) -> Result<Self> {
        let (context, pool) = (&self.pool.context, *self.pool);
        let first = begin(context, pool, self.buffers.first().copied())?;
        let mut encoder = Encoder { pool: Some(pool), ..Encoder::borrowed(context, first) };
        fill(&mut encoder)?;
        encoder.end()?;
        self.buffers = encoder.ended;
        Ok(self)
    }

    pub fn submit_count(&self) -> usize {
        self.buffers.len()
    }

    /// Submits the commands and waits for them to end. All that they wrote is visible to the next batch.
    pub fn run(&mut self) -> Result<()> {
        self.submit()?;
        self.wait()
    }

    /// The first half of [`run`](Self::run). The caller must [`wait`](Self::wait) before it does anything else with this.
    pub fn submit(&mut self) -> Result<()> {
        DRIVER.claim()?;
        self.submit_each().inspect_err(|_| self.drain_queue())
    }

    pub fn wait(&mut self) -> Result<()> {
        let (context, fence) = (&self.pool.context, *self.fence);
        // To spin would take a core from a software driver.
        let may_spin = !context.physical.is_software();
        // SAFETY: the fence has been submitted.
        let ended = context.call("finish the run", |device| unsafe { self.waiter.wait(device, fence, may_spin) });
        ended.inspect_err(|_| self.drain_queue())
    }

    /// Leaves no work behind that could outlive its buffers.
    fn drain_queue(&self) {
        let context = &self.pool.context;
        // SAFETY: the queue is locked.
        _ = unsafe { context.device.queue_wait_idle(*lock(&context.queue)) };
    }

    fn submit_each(&self) -> Result<()> {
        let (context, fence) = (&self.pool.context, *self.fence);
        // SAFETY: the last run has ended.
        context.call("reset a fence", |device| unsafe { device.reset_fences(&[fence]) })?;
        let queue = lock(&context.queue);
        for (index, buffer) in self.buffers.iter().enumerate() {
            let submit = vk::SubmitInfo::default().command_buffers(std::slice::from_ref(buffer));
            let fence = if index + 1 == self.buffers.len() { fence } else { vk::Fence::null() };
            // SAFETY: the queue is locked, and the buffer is recorded and not pending.
            context.call("submit commands", |device| unsafe { device.queue_submit(*queue, &[submit], fence) })?;
        }
        Ok(())
    }
}

/// Starts `reset`, or else a new buffer.
fn begin(
    context: &DeviceContext,
    pool: vk::CommandPool,
    reset: Option<vk::CommandBuffer>,
) -> Result<vk::CommandBuffer> {
    let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
    // SAFETY: one encoder has the pool to itself.
    context.call("start a command buffer", |device| unsafe {
        let buffer = reset.map_or_else(|| device.allocate_command_buffers(&info).map(|new| new[0]), Ok)?;
        device.begin_command_buffer(buffer, &Default::default()).map(|()| buffer)
    })
}

/// Records commands. Ranges, sets and push constants must be ones that the module's checker accepts.
pub(in crate::runtime) struct Encoder<'a> {
    context: &'a DeviceContext,
    /// `None` where the command buffer is another's.
    pool: Option<vk::CommandPool>,
    current: vk::CommandBuffer,
    ended: Vec<vk::CommandBuffer>,
    bound: BoundState,
    /// The work in the current submit.
    work: u64,
    /// Whether barriers must cover uniform buffers too, because commands write the memory behind one.
    pub reads_uniforms: bool,
}

/// What the current command buffer has bound.
#[derive(Default)]
struct BoundState {
    pipeline: vk::Pipeline,
    set: vk::DescriptorSet,
    push: Vec<u32>,
}

impl<'a> Encoder<'a> {
    /// Adds to a command buffer that is recording, and that its owner ends and submits.
    pub fn borrowed(context: &'a DeviceContext, current: vk::CommandBuffer) -> Self {
        Self {
            context,
            pool: None,
            current,
            ended: Vec::new(),
            bound: BoundState::default(),
            work: 0,
            reads_uniforms: false,
        }
    }

    pub fn dispatch(&mut self, pipeline: &Pipeline, set: vk::DescriptorSet, push: &[u32], tile: Tile) {
        const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
        let (device, buffer, bound, layout) = (&self.context.device, self.current, &mut self.bound, *pipeline.layout);
        // SAFETY: the buffer is recording, and the pipeline was made for this set, push size and any base.
        unsafe {
            if bound.pipeline != *pipeline.raw {
                device.cmd_bind_pipeline(buffer, COMPUTE, *pipeline.raw);
            }
            // Layouts with different push ranges are not compatible, even over the same set.
            if bound.set != set || bound.push.len() != push.len() {
                device.cmd_bind_descriptor_sets(buffer, COMPUTE, layout, 0, &[set], &[]);
            }
            if bound.push != push && !push.is_empty() {
                device.cmd_push_constants(buffer, layout, vk::ShaderStageFlags::COMPUTE, 0, bytemuck::cast_slice(push));
            }
            match (tile.base, tile.groups) {
                ([0, 0, 0], [x, y, z]) => device.cmd_dispatch(buffer, x, y, z),
                ([base_x, base_y, base_z], [x, y, z]) => {
                    device.cmd_dispatch_base(buffer, base_x, base_y, base_z, x, y, z)
                }
            }
        }
        (bound.pipeline, bound.set) = (*pipeline.raw, set);
        push.clone_into(&mut bound.push);
    }

    /// Copies between buffers, each given with its offset.
    pub fn copy(&mut self, from: (&Buffer, u64), to: (&Buffer, u64), size: u64) {
        self.copy_raw((from.0.raw(), from.1), (to.0.raw(), to.1), size);
    }

    pub fn copy_raw(&mut self, (from, src_offset): (vk::Buffer, u64), (to, dst_offset): (vk::Buffer, u64), size: u64) {
        if size > 0 {
            let region = vk::BufferCopy { src_offset, dst_offset, size };
            // SAFETY: the buffer is recording, and both ranges are in bounds and apart.
            unsafe { self.context.device.cmd_copy_buffer(self.current, from, to, &[region]) };
        }
    }

    /// Fills whole words, or with `vk::WHOLE_SIZE` the rest of the buffer.
    pub fn fill(&mut self, buffer: &Buffer, offset: u64, size: u64, word: u32) {
        self.fill_raw((buffer.raw(), offset), size, word);
    }

    pub fn fill_raw(&mut self, (buffer, offset): (vk::Buffer, u64), size: u64, word: u32) {
        if size > 0 {
            // SAFETY: the buffer is recording, and the range is in bounds and aligned.
            unsafe { self.context.device.cmd_fill_buffer(self.current, buffer, offset, size, word) };
        }
    }

    pub fn write_raw(&mut self, (buffer, offset): (vk::Buffer, u64), words: &[u32]) {
        if !words.is_empty() {
            // SAFETY: the buffer is recording, and the range is in bounds, aligned and at most 64 KiB.
            unsafe { self.context.device.cmd_update_buffer(self.current, buffer, offset, bytemuck::cast_slice(words)) };
        }
    }

    /// A global barrier. Its masks are narrow, since MEMORY_READ and MEMORY_WRITE make it over twice as slow.
    pub fn barrier(&mut self, after: Stages, before: Stages) {
        let (source, writes, _) = masks(after);
        let (destination, _, accesses) = masks(before);
        let uniforms = if before.compute && self.reads_uniforms { Access::UNIFORM_READ } else { Access::empty() };
        let memory = [vk::MemoryBarrier::default().src_access_mask(writes).dst_access_mask(accesses | uniforms)];
        let flags = vk::DependencyFlags::empty();
        // SAFETY: the buffer is recording, and each access belongs to one of its stages.
        unsafe {
            self.context.device.cmd_pipeline_barrier(self.current, source, destination, flags, &memory, &[], &[])
        };
    }

    /// Puts all later kernels and transfers after those that came earlier on the queue.
    pub fn follow_earlier_work(&mut self) {
        let work = Stages { compute: true, transfer: true, host: false };
        self.barrier(work, work);
    }

    /// Makes every later command wait for every earlier one, with no effect on memory.
    pub fn drain(&mut self) {
        let (all, flags) = (Stage::ALL_COMMANDS, vk::DependencyFlags::empty());
        // SAFETY: the buffer is recording.
        unsafe { self.context.device.cmd_pipeline_barrier(self.current, all, all, flags, &[], &[], &[]) };
    }

    pub fn reset_timestamps(&mut self, pool: vk::QueryPool, count: u32) {
        // SAFETY: the buffer is recording, and the pool has `count` queries.
        unsafe { self.context.device.cmd_reset_query_pool(self.current, pool, 0, count) };
    }

    /// Notes the time at which every earlier command has ended.
    pub fn timestamp(&mut self, pool: vk::QueryPool, query: u32) {
        // SAFETY: the buffer is recording, and the query is in the pool and has been reset.
        unsafe { self.context.device.cmd_write_timestamp(self.current, Stage::BOTTOM_OF_PIPE, pool, query) };
    }

    /// Whether the submits are ours to make.
    pub fn can_cut(&self) -> bool {
        self.pool.is_some()
    }

    /// Counts the work of the next command, and starts a new submit if the current one has no room for it.
    pub fn make_room(&mut self, work: u64) -> Result<()> {
        let is_full = self.work > 0 && self.work.saturating_add(work) > self.context.submit_budget;
        if let Some(pool) = self.pool.filter(|_| is_full) {
            self.end()?;
            (self.current, self.bound, self.work) = (begin(self.context, pool, None)?, BoundState::default(), 0);
        }
        self.work = self.work.saturating_add(work);
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        self.ended.push(self.current);
        // SAFETY: the buffer is recording.
        self.context.call("record commands", |device| unsafe { device.end_command_buffer(self.current) })
    }
}

/// The stages, their writes, and all of their accesses.
fn masks(stages: Stages) -> (Stage, Access, Access) {
    let table = [
        (stages.compute, Stage::COMPUTE_SHADER, Access::SHADER_WRITE, Access::SHADER_READ),
        (stages.transfer, Stage::TRANSFER, Access::TRANSFER_WRITE, Access::TRANSFER_READ),
        (stages.host, Stage::HOST, Access::empty(), Access::HOST_READ),
    ];
    table.into_iter().filter(|row| row.0).fold(Default::default(), |(stages, writes, all), (_, stage, write, read)| {
        (stages | stage, writes | write, all | write | read)
    })
}
