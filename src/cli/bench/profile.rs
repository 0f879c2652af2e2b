//! Each dispatch's time on the device, as tables and as a trace in Chrome's format.

use std::{collections::BTreeMap, path::Path, time::Duration};

use serde::Serialize;
use serde_json::{Value, json};

use super::Ceilings;
use crate::{Device, Result, cli::print, files, runtime::profile::DispatchTime};

/// The most characters of a dispatch's nodes that its table row shows.
const NODES_WIDTH: usize = 60;

#[derive(Serialize)]
pub(super) struct Profile {
    /// In the order that they run.
    dispatches: Vec<DispatchRow>,
    /// Costliest first.
    kernels: Vec<KernelRow>,
    ceilings: Option<Ceilings>,
}

#[derive(Serialize)]
struct DispatchRow {
    nodes: Vec<String>,
    kernel: String,
    groups: [u32; 3],
    start_us: f64,
    #[serde(flatten)]
    cost: Cost,
}

#[derive(Serialize)]
struct KernelRow {
    kernel: String,
    dispatches: usize,
    #[serde(flatten)]
    cost: Cost,
}

#[derive(Serialize)]
struct Cost {
    us: f64,
    tflop_per_s: f64,
    gb_per_s: f64,
    /// Of all dispatches' time, from 0 to 1.
    share: f64,
    /// The larger of the two rates, each as a part of its ceiling.
    of_ceiling: Option<f64>,
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

impl Cost {
    const HEADINGS: [&str; 5] = ["µs", "TFLOP/s", "GB/s", "share", "of ceiling"];

    fn of(times: &[&DispatchTime], all: Duration, ceilings: Option<Ceilings>) -> Cost {
        let us = microseconds(times.iter().map(|time| time.duration).sum());
        let flops: f64 = times.iter().map(|time| time.dispatch.flops as f64).sum();
        let bytes: f64 = times.iter().map(|time| time.dispatch.bytes as f64).sum();
        // A dispatch can be shorter than a tick of the device's clock.
        let ratio = |above: f64, below: f64| if below > 0.0 { above / below } else { 0.0 };
        let share = ratio(us, microseconds(all));
        let (tflop_per_s, gb_per_s) = (ratio(flops, us) / 1e6, ratio(bytes, us) / 1e3);
        let of_ceiling = ceilings.map(|most| ratio(tflop_per_s, most.tflop_per_s).max(ratio(gb_per_s, most.gb_per_s)));
        Cost { us, tflop_per_s, gb_per_s, share, of_ceiling }
    }

    fn cells(&self) -> [String; 5] {
        let Cost { us, tflop_per_s, gb_per_s, share, of_ceiling } = self;
        let of_ceiling = of_ceiling.map(|part| format!("{:.0}%", part * 100.0)).unwrap_or_default();
        [
            format!("{us:.1}"),
            format!("{tflop_per_s:.3}"),
            format!("{gb_per_s:.1}"),
            format!("{:.1}%", share * 100.0),
            of_ceiling,
        ]
    }
}

impl Profile {
    pub fn beside_ceilings(times: &[DispatchTime], device: &Device) -> Result<Profile> {
        Ok(Profile::new(times, Ceilings::measure(device)?))
    }

    fn new(times: &[DispatchTime], ceilings: Option<Ceilings>) -> Profile {
        let all = times.iter().map(|time| time.duration).sum();
        let (mut dispatches, mut by_kernel) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        let mut free_from = Duration::ZERO;
        for time in times {
            // Each figure is a median of its own, so two dispatches can seem to overlap, which a trace forbids.
            let start = time.start.max(free_from);
            free_from = start + time.duration + Duration::from_nanos(1);
            dispatches.push(DispatchRow {
                nodes: time.dispatch.nodes.to_vec(),
                kernel: time.kernel_name.clone(),
                groups: time.dispatch.groups,
                start_us: microseconds(start),
                cost: Cost::of(&[time], all, ceilings),
            });
            by_kernel.entry(time.dispatch.kernel).or_default().push(time);
        }
        let total = |times: &Vec<&DispatchTime>| KernelRow {
            kernel: times[0].kernel_name.clone(),
            dispatches: times.len(),
            cost: Cost::of(times, all, ceilings),
        };
        let mut kernels: Vec<_> = by_kernel.values().map(total).collect();
        kernels.sort_by(|a, b| b.cost.us.total_cmp(&a.cost.us));
        Profile { dispatches, kernels, ceilings }
    }

    pub fn print(&self) -> Result<()> {
        let dispatch = |(index, row): (usize, &DispatchRow)| {
            let mut nodes = row.nodes.join(" + ");
            if let Some((cut, _)) = nodes.char_indices().nth(NODES_WIDTH) {
                nodes.replace_range(cut.., "..");
            }
            [&[index.to_string()][..], &row.cost.cells(), &[row.kernel.clone(), nodes]].concat()
        };
        let headings = [&["dispatch"][..], &Cost::HEADINGS, &["kernel", "nodes"]].concat();
        print::table(&headings, self.dispatches.iter().enumerate().map(dispatch))?;
        print::raw("\n")?;

        let kernel = |row: &KernelRow| {
            [&[row.dispatches.to_string()][..], &row.cost.cells(), std::slice::from_ref(&row.kernel)].concat()
        };
        print::table(&[&["dispatches"][..], &Cost::HEADINGS, &["kernel"]].concat(), self.kernels.iter().map(kernel))?;
        if let Some(Ceilings { tflop_per_s, gb_per_s }) = self.ceilings {
            say!("\nceilings: {tflop_per_s:.3} TFLOP/s in a large f16 matmul, {gb_per_s:.1} GB/s in a large copy")?;
        }
        let us = self.kernels.iter().fold(0.0, |us, row| us + row.cost.us);
        say!("\n{} dispatches take {us:.1} µs, each run alone and without its barriers\n", self.dispatches.len())
    }

    pub fn write_trace(&self, path: &Path, device: &str) -> Result<()> {
        files::write(path, self.trace(device).to_string())
    }

    fn trace(&self, device: &str) -> Value {
        let track = json!({"ph": "M", "pid": 1, "tid": 1, "name": "thread_name", "args": {"name": device}});
        let slice = |row: &DispatchRow| json!({"ph": "X", "pid": 1, "tid": 1, "name": row.kernel, "ts": row.start_us, "dur": row.cost.us, "args": row});
        let events: Vec<_> = std::iter::once(track).chain(self.dispatches.iter().map(slice)).collect();
        json!({"displayTimeUnit": "ns", "traceEvents": events})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::module::Dispatch;

    #[test]
    fn rates_totals_and_starts_follow_from_the_times() {
        let time = |kernel, start, us| {
            let (flops, bytes) = (6_000_000, 12_000);
            DispatchTime {
                dispatch: Dispatch { nodes: [].into(), kernel, set: 0, push: vec![], groups: [1; 3], flops, bytes },
                kernel_name: format!("k{kernel}"),
                start: Duration::from_micros(start),
                duration: Duration::from_micros(us),
            }
        };
        let profile = Profile::new(
            &[time(0, 1, 2), time(1, 2, 0), time(1, 9, 6)],
            Some(Ceilings { tflop_per_s: 10.0, gb_per_s: 12.0 }),
        );
        assert_eq!(profile.dispatches[0].cost.cells(), ["2.0", "3.000", "6.0", "25.0%", "50%"]);
        assert_eq!(profile.dispatches[1].cost.cells(), ["0.0", "0.000", "0.0", "0.0%", "0%"]);
        assert_eq!(profile.dispatches.iter().map(|row| row.start_us).collect::<Vec<_>>(), [1.0, 3.001, 9.0]);
        assert_eq!((&profile.kernels[0].kernel[..], profile.kernels[0].dispatches), ("k1", 2));
        assert_eq!(profile.kernels[0].cost.cells(), ["6.0", "2.000", "4.0", "75.0%", "33%"]);
    }
}
