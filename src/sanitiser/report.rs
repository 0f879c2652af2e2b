//! Mistakes and prints, in a template's terms.

use foldhash::HashMap;

use super::{
    Watch,
    bounds::Indices,
    log::{Event, Log},
    replay::{Access, Mistake},
};
use crate::{
    DType,
    spirv::probes::{AccessKind, Bound, Limit, Probe},
    tensor::Scalar,
};

/// The most lines that one dispatch prints.
const MAX_PRINTS: usize = 256;

impl Watch {
    pub(super) fn describe(&self, mistake: &Mistake) -> String {
        match *mistake {
            Mistake::Stray(stray) => self.stray(stray),
            Mistake::Divergence { barrier, absent, other_site } => {
                let (waiting, absent) = (self.thread(barrier.thread), absent % self.kernel.threads);
                let start =
                    format!("a barrier that not all threads reach: {waiting} waits at{}", self.at(barrier.site));
                match other_site {
                    Some(site) => format!("{start}\nwhile thread {absent} waits at{}", self.at(site)),
                    None => format!("{start}\nand thread {absent} ends without it"),
                }
            }
            Mistake::Race(a, b) => {
                let [first, second] =
                    if (a.event.site, a.event.thread) < (b.event.site, b.event.thread) { [a, b] } else { [b, a] };
                let is_shared = self.kernel.probes.memories[a.memory].shared_cells.is_some();
                let memory = if is_shared { "shared memory" } else { "an output" };
                let is_one_group = a.event.thread / self.kernel.threads == b.event.thread / self.kernel.threads;
                let when = if is_one_group { "with no barrier between" } else { "in the same dispatch" };
                format!("a race on {memory}: {}\nand {when}, {}", self.access(first), self.access(second))
            }
            Mistake::Unwritten(read) => format!("shared memory is read before it is written: {}", self.access(read)),
            Mistake::StoredTwice(a, b) => {
                format!("an element is stored by two threads: {}\nand {}", self.access(a), self.access(b))
            }
        }
    }

    fn stray(&self, stray: Event) -> String {
        let probes = &self.kernel.probes;
        // An index past this is far more likely to have been negative.
        let index = stray.cell as i32;
        let (what, Indices { least, count, step }) = match probes.sites.get(stray.site as usize).map(|site| site.probe)
        {
            Some(Probe::Index(Limit::Fixed { memory, len })) => {
                (format!("indexes `{}` with {index}", probes.memories[memory].name), Indices::below(len))
            }
            Some(Probe::Index(Limit::Given(bound))) => match &probes.bounds[bound] {
                Bound::Accessor(name) => (format!("calls `{name}` with {index}"), self.bounds[bound]),
                Bound::Array { name, .. } => (format!("indexes `{name}` with {index}"), self.bounds[bound]),
            },
            _ => return "the kernel has overwritten the sanitiser's log".to_owned(),
        };
        let (thread, place) = (self.thread(stray.thread), self.at(stray.site));
        if stray.cell.wrapping_sub(least) < count {
            format!("a misaligned index: {thread} {what}, which is no multiple of {step}, at{place}")
        } else {
            format!("an index out of bounds: {thread} {what}, outside {least}..{}, at{place}", least + count)
        }
    }

    fn access(&self, access: Access) -> String {
        let memory = &self.kernel.probes.memories[access.memory];
        let (mut element, mut cell) = (memory.name.clone(), access.cell);
        for stride in memory.strides.iter().map(|&stride| stride.max(1)) {
            element += &format!("[{}]", cell / stride);
            cell %= stride;
        }
        let verb = match access.kind {
            AccessKind::Read => "reads",
            AccessKind::Write | AccessKind::WriteFlag => "writes",
            AccessKind::Atomic { .. } => "atomically updates",
        };
        format!("{} {verb} `{element}` at{}", self.thread(access.event.thread), self.at(access.event.site))
    }

    fn thread(&self, thread: u32) -> String {
        let (group, thread) = (thread / self.kernel.threads, thread % self.kernel.threads);
        match self.groups {
            [_, 1, 1] => format!("thread {thread} of workgroup {group}"),
            [x, y, _] => format!("thread {thread} of workgroup ({}, {}, {})", group % x, group / x % y, group / x / y),
        }
    }

    /// The line of a site, and that of each call that leads to it, each on a new line.
    fn at(&self, site: u32) -> String {
        let places = self.kernel.places(&self.kernel.probes.sites[site as usize].lines).enumerate();
        places
            .map(|(depth, (place, text))| format!("\n  {} {place}: {text}", if depth == 0 { "-->" } else { "via" }))
            .collect()
    }

    /// A line for each call of `ks_print`, thread by thread.
    pub(super) fn prints(&self, log: &Log) -> Vec<String> {
        let sites = &self.kernel.probes.sites;
        let (mut calls, mut begun) = (Vec::new(), HashMap::<u32, Vec<String>>::default());
        for event in &log.events {
            if let Some(Probe::Print { dtype, components }) = sites.get(event.site as usize).map(|site| site.probe) {
                let values = begun.entry(event.thread).or_default();
                values.push(text(dtype, event.value));
                if values.len() == components as usize {
                    calls.push((event, std::mem::take(values).join(", ")));
                }
            }
        }
        calls.sort_by_key(|(event, _)| event.thread);
        let line = |(event, values): &(&Event, String)| {
            let (place, _) = self.kernel.places(&sites[event.site as usize].lines).next().unwrap_or_default();
            format!("{place}: {}: {values}", self.thread(event.thread))
        };
        let mut lines = Vec::from_iter(calls.iter().take(MAX_PRINTS).map(line));
        if calls.len() > MAX_PRINTS {
            lines.push(format!("and {} more", calls.len() - MAX_PRINTS));
        }
        lines
    }
}

fn text(dtype: DType, bits: u32) -> String {
    let value = match dtype {
        DType::F32 => Scalar::Float(f32::from_bits(bits).into()),
        DType::I32 => Scalar::Int((bits as i32).into()),
        _ => Scalar::Int(bits.into()),
    };
    value.text(dtype)
}
