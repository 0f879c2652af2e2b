//! How much work a submit may hold. A driver ends one that outlasts its watchdog, and the device is then lost.
//!
//! Only the device that runs a module knows its own speed, so commands are cut as they are recorded. Work is counted
//! in floating-point operations.

use ash::vk;

use crate::module::Dispatch;

/// What moving a byte costs.
pub(super) const WORK_PER_BYTE: u64 = 20;
/// What launching a dispatch and draining it costs a small GPU.
const WORK_PER_DISPATCH: u64 = 500_000;
/// About a second of a slow compute unit's time. The watchdogs of desktop drivers allow two or more.
const BUDGET_PER_UNIT: u64 = 20_000_000_000;
/// 200 ms at the 10 GFLOP/s of a small phone's GPU. Linux's driver for Mali ends a job after 500 ms.
const LEAST_BUDGET: u64 = 2_000_000_000;
/// Bounds the command buffers that one dispatch can ask for.
const MAX_PIECES: u64 = 1 << 14;

pub(super) const INTEL: u32 = 0x8086;
const APPLE: u32 = 0x106b;

/// The most work in one submit on this device.
pub(super) fn budget(device: &vk::PhysicalDeviceProperties, compute_units: Option<u32>) -> u64 {
    match compute_units {
        Some(units) if units > 0 => BUDGET_PER_UNIT * u64::from(units),
        _ if device.device_type == vk::PhysicalDeviceType::DISCRETE_GPU => BUDGET_PER_UNIT * 8,
        _ if matches!(device.vendor_id, INTEL | APPLE) => BUDGET_PER_UNIT,
        _ => LEAST_BUDGET,
    }
}

/// A box of a dispatch's workgroups.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tile {
    pub base: [u32; 3],
    pub groups: [u32; 3],
    pub work: u64,
}

impl Tile {
    pub fn whole(dispatch: &Dispatch) -> Tile {
        let traffic = dispatch.bytes.saturating_mul(WORK_PER_BYTE);
        let work = dispatch.flops.saturating_add(traffic).saturating_add(WORK_PER_DISPATCH);
        Tile { base: [0; 3], groups: dispatch.groups, work }
    }

    /// Whether it is too long for one submit, and has the workgroups to be cut.
    pub fn outlasts(self, budget: u64) -> bool {
        self.work > budget && count(self.groups) > 1
    }

    /// Cuts a whole dispatch into tiles within `budget`, as far as its workgroups allow. They cost alike, it is assumed.
    pub fn cut(self, budget: u64) -> Vec<Tile> {
        let total = count(self.groups);
        let pieces = self.work.div_ceil(budget).min(MAX_PIECES);
        // Whole rows if they fit, and whole planes if those do.
        let mut room = total / u128::from(pieces);
        let steps = self.groups.map(|size| {
            let step = room.min(size.into()).max(1);
            room /= u128::from(size);
            step as u32
        });

        let starts = |axis: usize| (0..self.groups[axis]).step_by(steps[axis] as usize);
        let mut tiles = Vec::new();
        for z in starts(2) {
            for y in starts(1) {
                for x in starts(0) {
                    let base = [x, y, z];
                    let groups = [0, 1, 2].map(|axis| steps[axis].min(self.groups[axis] - base[axis]));
                    let share = count(groups) as f64 / total as f64;
                    tiles.push(Tile { base, groups, work: (self.work as f64 * share) as u64 });
                }
            }
        }
        tiles
    }
}

fn count(groups: [u32; 3]) -> u128 {
    groups.into_iter().map(u128::from).product()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_device_of_unknown_size_stays_inside_the_watchdog_of_a_phone() {
        let budget = |vendor_id, device_type, units| {
            budget(&vk::PhysicalDeviceProperties { vendor_id, device_type, ..Default::default() }, units)
        };
        let (integrated, discrete) = (vk::PhysicalDeviceType::INTEGRATED_GPU, vk::PhysicalDeviceType::DISCRETE_GPU);
        let mali = budget(0x13b5, integrated, None);
        assert!(mali as f64 / 10e9 < 0.5);
        assert_eq!(budget(0x1002, integrated, Some(0)), mali);
        let rising =
            [mali, budget(APPLE, integrated, None), budget(INTEL, discrete, None), budget(0x10de, discrete, Some(132))];
        assert!(rising.is_sorted_by(|less, more| less < more));
    }

    #[test]
    fn tiles_hold_each_workgroup_once_and_fit_the_budget() {
        for groups in [[1000, 1, 1], [7, 11, 13], [1, 1, 97], [64, 2, 1], [2, 1, 1]] {
            for work in [1001, 3000, 17_500, 400_000, u64::MAX] {
                let mut seen = HashSet::new();
                for tile in (Tile { base: [0; 3], groups, work }).cut(1000) {
                    assert!(tile.work <= 1000 || tile.groups == [1; 3], "{tile:?} of {groups:?}");
                    let along = |axis: usize| tile.base[axis]..tile.base[axis] + tile.groups[axis];
                    assert!((0..3).all(|axis| along(axis).end <= groups[axis]));
                    for z in along(2) {
                        along(1).for_each(|y| along(0).for_each(|x| assert!(seen.insert([x, y, z]))));
                    }
                }
                assert_eq!(seen.len() as u128, count(groups));
            }
        }
    }
}
