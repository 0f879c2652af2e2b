//! Ownership of Vulkan handles.

use std::{ops::Deref, sync::Arc};

use ash::{prelude::VkResult, vk};

use super::DeviceContext;
use crate::{Result, process::DRIVER};

pub(in crate::runtime) trait Handle: Copy {
    /// # Safety
    /// The handle belongs to `device`, and nothing uses it any more.
    unsafe fn destroy(self, device: &ash::Device);
}

macro_rules! handles {
    ($($handle:ident: $destroy:ident,)*) => {$(
        impl Handle for vk::$handle {
            unsafe fn destroy(self, device: &ash::Device) {
                // SAFETY: the caller's promise.
                unsafe { device.$destroy(self, None) }
            }
        }
    )*};
}

handles! {
    Buffer: destroy_buffer,
    CommandPool: destroy_command_pool,
    DescriptorPool: destroy_descriptor_pool,
    DescriptorSetLayout: destroy_descriptor_set_layout,
    DeviceMemory: free_memory,
    Fence: destroy_fence,
    Pipeline: destroy_pipeline,
    PipelineCache: destroy_pipeline_cache,
    PipelineLayout: destroy_pipeline_layout,
    QueryPool: destroy_query_pool,
    ShaderModule: destroy_shader_module,
}

/// A handle that is destroyed when dropped, and keeps its device alive until then.
pub(in crate::runtime) struct Owned<H: Handle> {
    handle: H,
    pub context: Arc<DeviceContext>,
}

impl DeviceContext {
    /// Owns the handle that `create` makes on this device.
    pub fn create<H: Handle>(
        self: &Arc<Self>,
        action: &str,
        create: impl FnOnce(&ash::Device) -> VkResult<H>,
    ) -> Result<Owned<H>> {
        DRIVER.claim()?;
        Ok(Owned { handle: self.call(action, create)?, context: self.clone() })
    }
}

impl<H: Handle> Deref for Owned<H> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.handle
    }
}

impl<H: Handle> Drop for Owned<H> {
    fn drop(&mut self) {
        if !DRIVER.is_inherited() {
            // SAFETY: this is the only owner, and no submit returns while the device still uses the handle.
            unsafe { self.handle.destroy(&self.context.device) }
        }
    }
}
