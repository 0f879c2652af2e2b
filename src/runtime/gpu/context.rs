//! A logical device, its queue, and what its runners share.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use ash::{prelude::VkResult, vk};

use super::{Buffer, Pipeline};
use crate::{
    Error, Hint, Result,
    process::DRIVER,
    runtime::{device::Physical, interrupt::Interrupt, submits},
    target::Feature,
};

pub(in crate::runtime) struct DeviceContext {
    pub physical: Arc<Physical>,
    pub device: ash::Device,
    pub(super) queue: Mutex<vk::Queue>,
    pub(super) allocation_bytes: u64,
    /// The most [work](submits) in one submit.
    pub submit_budget: u64,
    pub(in crate::runtime) interrupt: Interrupt,
    /// The weights and pipelines that some runner still holds, by hash.
    pub(super) weights: Mutex<HashMap<[u8; 32], Weak<Buffer>>>,
    pub(super) pipelines: Mutex<HashMap<blake3::Hash, Weak<Pipeline>>>,
    features: BTreeSet<Feature>,
    pub(super) statistics: bool,
    is_owned: bool,
    lost: AtomicBool,
    /// Lets this many calls through, and fails the next with this result.
    #[cfg(test)]
    pub planned_failure: Mutex<Option<(usize, vk::Result)>>,
}

impl DeviceContext {
    pub fn new(
        physical: Arc<Physical>,
        features: BTreeSet<Feature>,
        statistics: bool,
        interrupt: Interrupt,
    ) -> Result<Self> {
        let device = physical.create_device(&features, statistics)?;
        // SAFETY: the device was made with one queue of this family.
        let queue = unsafe { device.get_device_queue(physical.queue_family, 0) };
        let mut context = Self::borrowed(physical, device, queue);
        (context.features, context.statistics, context.is_owned) = (features, statistics, true);
        context.interrupt = interrupt;
        Ok(context)
    }

    /// On a device that its owner destroys, once this is dropped.
    pub fn borrowed(physical: Arc<Physical>, device: ash::Device, queue: vk::Queue) -> Self {
        Self {
            allocation_bytes: physical.allocation_bytes(),
            submit_budget: submits::budget(&physical.properties, physical.compute_units()),
            interrupt: Interrupt::default(),
            physical,
            device,
            queue: Mutex::new(queue),
            weights: Mutex::default(),
            pipelines: Mutex::default(),
            features: BTreeSet::new(),
            statistics: false,
            is_owned: false,
            lost: AtomicBool::new(false),
            #[cfg(test)]
            planned_failure: Mutex::default(),
        }
    }

    pub fn enables(&self, features: &BTreeSet<Feature>, statistics: bool) -> bool {
        self.features == *features && self.statistics == statistics
    }

    pub fn is_lost(&self) -> bool {
        self.lost.load(Ordering::Relaxed)
    }

    /// Makes a Vulkan call that can fail. Once the device is lost, no more are made.
    pub fn call<T>(&self, action: &str, call: impl FnOnce(&ash::Device) -> VkResult<T>) -> Result<T> {
        self.admit().and_then(|()| call(&self.device)).map_err(|cause| {
            self.lost.fetch_or(cause == vk::Result::ERROR_DEVICE_LOST, Ordering::Relaxed);
            driver_error(action, cause)
        })
    }

    fn admit(&self) -> VkResult<()> {
        #[cfg(test)]
        {
            let mut planned = crate::runtime::lock(&self.planned_failure);
            match planned.take() {
                Some((0, failure)) => return Err(failure),
                later => *planned = later.map(|(calls, failure)| (calls - 1, failure)),
            }
        }
        if self.is_lost() { Err(vk::Result::ERROR_DEVICE_LOST) } else { Ok(()) }
    }
}

impl Drop for DeviceContext {
    fn drop(&mut self) {
        if self.is_owned && !DRIVER.is_inherited() {
            // SAFETY: every object on the device keeps its context alive, and no submit returns before its work ends.
            unsafe { self.device.destroy_device(None) };
        }
    }
}

pub(in crate::runtime) fn driver_error(action: &str, cause: vk::Result) -> Error {
    let error = match cause {
        vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => {
            error!(Device, "cannot {action}: the device is out of memory").with_hint(Hint::UseLessMemory)
        }
        vk::Result::ERROR_OUT_OF_HOST_MEMORY => error!(OutOfMemory, "cannot {action}: the host is out of memory"),
        vk::Result::ERROR_DEVICE_LOST => error!(
            Device,
            "cannot {action}: the device was lost, as when a kernel faults or outlasts the driver's watchdog; \
             load the module again"
        ),
        _ => error!(Device, "cannot {action}: the driver reported {cause:?}"),
    };
    error.with_source(cause)
}
