//! A logical device and the Vulkan objects that live on it, each destroyed when its last owner drops it.

mod commands;
mod context;
mod descriptors;
mod memory;
mod owned;
mod pipeline;
mod pipeline_cache;
mod wait;
mod weights;

pub(super) use commands::{Batch, Encoder};
pub(super) use context::{DeviceContext, driver_error};
pub(super) use descriptors::{DescriptorPool, DescriptorSets};
pub(super) use memory::{Buffer, HostBuffers};
pub(super) use owned::Owned;
pub(super) use pipeline::{Pipeline, PipelineInterface};
