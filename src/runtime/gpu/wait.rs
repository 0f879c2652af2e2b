//! Waiting for a fence. Waking a sleeping thread costs up to 100 µs, so the last stretch is spun.

use std::{
    hint,
    ops::Range,
    time::{Duration, Instant},
};

use ash::{prelude::VkResult, vk};

/// How far on each side of the expected end to spin, at least.
const MARGIN: Duration = Duration::from_millis(2);

/// How long to spin for a batch that has never run. To wake after that adds a hundredth at most.
const FIRST_SPIN: Duration = Duration::from_millis(10);

/// Learns how long one batch takes.
#[derive(Default)]
pub(super) struct Waiter {
    expected: Duration,
}

impl Waiter {
    /// # Safety
    /// The fence belongs to `device`, and has been submitted.
    pub unsafe fn wait(&mut self, device: &ash::Device, fence: vk::Fence, may_spin: bool) -> VkResult<()> {
        // SAFETY: the caller's promise.
        let sleep = |nanoseconds| match unsafe { device.wait_for_fences(&[fence], true, nanoseconds) } {
            Err(vk::Result::TIMEOUT) => Ok(false),
            result => result.map(|()| true),
        };
        let (start, spin) = (Instant::now(), self.spin());
        let mut done = may_spin && !spin.start.is_zero() && sleep(spin.start.as_nanos() as u64)?;
        while may_spin && !done && start.elapsed() < spin.end {
            hint::spin_loop();
            // SAFETY: the caller's promise.
            done = unsafe { device.get_fence_status(fence) }?;
        }
        while !done {
            done = sleep(u64::MAX)?;
        }
        self.learn(start.elapsed());
        Ok(())
    }

    /// The time after the submit in which to spin.
    fn spin(&self) -> Range<Duration> {
        if self.expected.is_zero() {
            return Duration::ZERO..FIRST_SPIN;
        }
        let margin = MARGIN + self.expected / 32;
        self.expected.saturating_sub(margin)..self.expected + margin
    }

    /// Falls at once and rises by halves, since to spin too early costs no time and to sleep too long does.
    fn learn(&mut self, took: Duration) {
        self.expected = if self.expected.is_zero() { took } else { took.min((self.expected + took) / 2) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_runs_never_sleep_and_long_ones_spin_only_near_the_end() {
        let mut waiter = Waiter::default();
        assert_eq!(waiter.spin(), Duration::ZERO..FIRST_SPIN);

        let long = Duration::from_millis(100);
        waiter.learn(long);
        assert!(waiter.spin().contains(&long) && waiter.spin().start > long * 9 / 10);

        let short = Duration::from_micros(1900);
        waiter.learn(short);
        assert!(waiter.spin().contains(&short) && waiter.spin().start.is_zero());
    }
}
