//! Status words for many recordings, each of which keeps its own, in few allocations.

use std::sync::Arc;

use ash::vk;

use super::gpu::{DeviceContext, HostBuffers};
use crate::Result;

const PAGE_BYTES: u64 = 1 << 18;

#[derive(Default)]
pub(super) struct StatusPages {
    /// Each is one buffer.
    pages: Vec<HostBuffers>,
    /// The bytes that are taken in the last.
    used: u64,
}

#[derive(Clone, Copy)]
pub(super) struct StatusPlace {
    page: usize,
    offset: u64,
    len: u64,
}

impl StatusPages {
    /// Room for `len` bytes, which start as zeros.
    pub fn take(&mut self, context: &Arc<DeviceContext>, len: u64) -> Result<StatusPlace> {
        if self.pages.last().is_none_or(|page| self.used + len > page.buffer(0).len) {
            self.pages.push(HostBuffers::new(context, [len.max(PAGE_BYTES)])?);
            self.used = 0;
        }
        let place = StatusPlace { page: self.pages.len() - 1, offset: self.used, len };
        self.used += len;
        Ok(place)
    }

    pub fn locate(&self, place: StatusPlace) -> (vk::Buffer, u64) {
        (self.pages[place.page].buffer(0).raw(), place.offset)
    }

    /// The bytes at `place`, as the device left them.
    pub fn read(&mut self, place: StatusPlace) -> Result<&[u8]> {
        let page = &mut self.pages[place.page];
        page.invalidate()?;
        Ok(page.range(0, place.offset, place.len))
    }
}
