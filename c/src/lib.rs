//! The runtime as a C library. `host` becomes include/kernsmith.h and `vulkan` include/kernsmith_vulkan.h, comments and
//! all; tests/headers.rs generates them.

#![cfg(feature = "runtime")]
#![allow(non_camel_case_types, reason = "the names are C's")]
#![allow(clippy::missing_safety_doc, reason = "one contract, at the top of kernsmith.h, holds for every function")]

mod boundary;
mod host;
mod listing;
mod vulkan;

/// Vulkan's own type, which C lets be null. It stands here so that neither header declares it.
type PFN_vkGetInstanceProcAddr = Option<kernsmith::runtime::ash::vk::PFN_vkGetInstanceProcAddr>;
