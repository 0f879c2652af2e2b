//! Finds the first mistake in a dispatch's events.
//!
//! Barriers cut a workgroup's events into intervals. Two accesses in one interval are ordered only if one thread makes
//! both, or if a barrier of their subgroup lies between them. The order in which they happened to run does not count.

use foldhash::HashMap;

use super::log::{Event, Log};
use crate::spirv::probes::{AccessKind, Probe, Probes};

/// What one thread did to one cell.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub event: Event,
    pub kind: AccessKind,
    pub memory: usize,
    pub cell: u32,
    /// The number of the interval, counted over all workgroups.
    interval: u32,
    /// The last barrier of its subgroup that the thread had passed.
    clock: u32,
}

pub(super) enum Mistake {
    Stray(Event),
    /// A thread waits at a barrier, and `absent` waits at another site or has ended.
    Divergence {
        barrier: Event,
        absent: u32,
        other_site: Option<u32>,
    },
    Race(Access, Access),
    Unwritten(Access),
    StoredTwice(Access, Access),
}

/// `threads` is the size of a workgroup. `lens` has the number of cells in each memory, past which none is stored.
pub(super) fn first_mistake(log: &Log, probes: &Probes, threads: u32, lens: &[u32]) -> Option<Mistake> {
    if let Some(stray) = log.stray {
        return Some(Mistake::Stray(stray));
    }
    let mut workgroups: HashMap<u32, Workgroup> = HashMap::default();
    for run in log.events.chunk_by(|a, b| a.thread / threads == b.thread / threads) {
        let workgroup = workgroups.entry(run[0].thread / threads).or_insert_with(|| Workgroup::new(threads));
        for &event in run {
            workgroup.add(event, probes.sites.get(event.site as usize)?.probe);
        }
    }
    let mut workgroups = Vec::from_iter(workgroups);
    workgroups.sort_by_key(|&(number, _)| number);
    let mut replay = Replay::new(probes, threads, lens);
    workgroups.iter().try_for_each(|(number, workgroup)| replay.workgroup(*number, workgroup, log.is_whole())).err()
}

struct Workgroup {
    /// How many barriers each thread has reached.
    reached: Vec<usize>,
    intervals: Vec<Interval>,
}

#[derive(Default)]
struct Interval {
    events: Vec<Event>,
    writes: bool,
    /// The arrivals at the barrier that ends it.
    arrivals: Vec<Event>,
}

impl Workgroup {
    fn new(threads: u32) -> Workgroup {
        Workgroup { reached: vec![0; threads as usize], intervals: Vec::new() }
    }

    fn add(&mut self, event: Event, probe: Probe) {
        let thread = event.thread as usize % self.reached.len();
        if self.reached[thread] == self.intervals.len() {
            self.intervals.push(Interval::default());
        }
        let interval = &mut self.intervals[self.reached[thread]];
        match probe {
            Probe::Barrier => {
                interval.arrivals.push(event);
                self.reached[thread] += 1;
            }
            Probe::Access { kind, .. } => {
                interval.events.push(event);
                interval.writes |= kind != AccessKind::Read;
            }
            Probe::SubgroupBarrier => interval.events.push(event),
            Probe::Index(_) | Probe::Print { .. } => {}
        }
    }
}

#[derive(Clone, Default)]
struct SharedCell {
    /// One more than the number of the last workgroup that wrote it.
    written_in: u32,
    /// The interval in which the accesses below were made.
    interval: u32,
    /// Each with the write that it follows, if that is of this interval.
    reads: Vec<(Access, Option<Access>)>,
    writes: Vec<Access>,
    atomics: Vec<Access>,
}

/// What orders the accesses of the workgroup at hand.
struct Order {
    threads: u32,
    interval: u32,
    /// For each thread: its subgroup, and the last barrier of that which it has passed.
    clocks: Vec<(u32, u32)>,
    /// For each subgroup: the site of its latest barrier, and its number.
    latest: HashMap<u32, (u32, u32)>,
}

impl Order {
    fn clock(&self, thread: u32) -> (u32, u32) {
        self.clocks[(thread % self.threads) as usize]
    }

    /// A thread that arrives where it has already been begins another barrier.
    fn pass_subgroup_barrier(&mut self, Event { site, thread, value: subgroup, .. }: Event) {
        let clock = &mut self.clocks[(thread % self.threads) as usize];
        let latest = self.latest.entry(subgroup).or_insert((site, 1));
        if latest.0 != site || latest.1 == clock.1 {
            *latest = (site, latest.1 + 1);
        }
        *clock = (subgroup, latest.1);
    }

    fn orders(&self, earlier: &Access, later: &Access) -> bool {
        let (first, second) = (earlier.event.thread, later.event.thread);
        if first / self.threads != second / self.threads {
            return false;
        } else if first == second || earlier.interval != later.interval {
            return true;
        }
        let ((subgroup, clock), (other_subgroup, other_clock)) = (self.clock(first), self.clock(second));
        subgroup == other_subgroup && clock.min(other_clock) > earlier.clock
    }
}

struct Replay<'a> {
    probes: &'a Probes,
    lens: &'a [u32],
    order: Order,
    /// By memory. One that is not shared has no cells.
    shared: Vec<Vec<SharedCell>>,
    /// The last write of each cell of the other memories.
    stores: HashMap<(usize, u32), Access>,
    /// The reads and the atomic updates of each since then, but for those that another of them follows.
    uses: HashMap<(usize, u32), Vec<Access>>,
    /// The first read of what nothing had written. It is a race instead, if a write follows in its interval.
    unwritten: Option<Access>,
}

impl<'a> Replay<'a> {
    fn new(probes: &'a Probes, threads: u32, lens: &'a [u32]) -> Replay<'a> {
        let cells = probes.memories.iter().map(|memory| memory.shared_cells.unwrap_or(0) as usize);
        Replay {
            probes,
            lens,
            order: Order { threads, interval: 0, clocks: Vec::new(), latest: HashMap::default() },
            shared: cells.map(|cells| vec![SharedCell::default(); cells]).collect(),
            stores: HashMap::default(),
            uses: HashMap::default(),
            unwritten: None,
        }
    }

    /// In a log that is not whole, a thread may be absent only because its event is.
    fn workgroup(&mut self, number: u32, workgroup: &Workgroup, is_whole: bool) -> Result<(), Mistake> {
        let threads = self.order.threads;
        for (passed, Interval { arrivals, .. }) in workgroup.intervals.iter().enumerate() {
            let Some(&barrier) = arrivals.iter().min_by_key(|arrival| arrival.thread) else { continue };
            let elsewhere = arrivals.iter().filter(|other| other.site != barrier.site).min_by_key(|other| other.thread);
            if let Some(other) = elsewhere {
                return Err(Mistake::Divergence { barrier, absent: other.thread, other_site: Some(other.site) });
            }
            if let Some(ended) = workgroup.reached.iter().position(|&reached| reached <= passed).filter(|_| is_whole) {
                return Err(Mistake::Divergence { barrier, absent: number * threads + ended as u32, other_site: None });
            }
        }
        self.order.clocks = vec![(0, 0); threads as usize];
        self.order.latest.clear();
        workgroup.intervals.iter().try_for_each(|interval| self.interval(interval))
    }

    fn interval(&mut self, interval: &Interval) -> Result<(), Mistake> {
        self.order.interval += 1;
        for &event in &interval.events {
            let Probe::Access { memory, kind, rows, cells } = self.probes.sites[event.site as usize].probe else {
                self.order.pass_subgroup_barrier(event);
                continue;
            };
            let (_, clock) = self.order.clock(event.thread);
            let mut access = Access { event, kind, memory, cell: 0, interval: self.order.interval, clock };
            for row in 0..rows {
                let start = event.cell.wrapping_add(row.wrapping_mul(event.value));
                for cell in start..start.saturating_add(cells).min(self.lens[memory]) {
                    access.cell = cell;
                    match kind {
                        _ if !self.shared[memory].is_empty() => self.share(access, interval.writes)?,
                        AccessKind::Write | AccessKind::WriteFlag => self.store(access)?,
                        AccessKind::Read | AccessKind::Atomic { .. } => self.use_stored(access)?,
                    }
                }
            }
        }
        self.unwritten.map_or(Ok(()), |read| Err(Mistake::Unwritten(read)))
    }

    fn store(&mut self, access: Access) -> Result<(), Mistake> {
        let uses = self.uses.remove(&(access.memory, access.cell)).unwrap_or_default();
        if let Some(earlier) = uses.into_iter().find(|earlier| !self.order.orders(earlier, &access)) {
            return Err(Mistake::Race(earlier, access));
        }
        match self.stores.insert((access.memory, access.cell), access) {
            Some(earlier) if !self.order.orders(&earlier, &access) && !are_equal_flags(&earlier, &access) => {
                Err(Mistake::StoredTwice(earlier, access))
            }
            _ => Ok(()),
        }
    }

    /// A read does not race with an atomic update here: it is how a loop of compare-and-swap begins.
    fn use_stored(&mut self, access: Access) -> Result<(), Mistake> {
        let cell = (access.memory, access.cell);
        if let Some(&store) = self.stores.get(&cell).filter(|store| !self.order.orders(store, &access)) {
            return Err(Mistake::Race(store, access));
        }
        let uses = self.uses.entry(cell).or_default();
        uses.pop_if(|earlier| self.order.orders(earlier, &access));
        uses.push(access);
        Ok(())
    }

    /// Nothing can race in an interval that has no writes.
    fn share(&mut self, access: Access, interval_writes: bool) -> Result<(), Mistake> {
        let (order, cell) = (&self.order, &mut self.shared[access.memory][access.cell as usize]);
        let workgroup = access.event.thread / order.threads + 1;
        let reads = matches!(access.kind, AccessKind::Read | AccessKind::Atomic { reads: true });
        if reads && cell.written_in != workgroup && !self.probes.memories[access.memory].has_unseen_writes {
            self.unwritten.get_or_insert(access);
        }
        if !interval_writes {
            return Ok(());
        }
        if cell.interval != access.interval {
            cell.interval = access.interval;
            cell.reads.clear();
            cell.writes.clear();
            cell.atomics.clear();
        }
        if access.kind != AccessKind::Read {
            cell.written_in = workgroup;
        }
        let rival = match access.kind {
            AccessKind::Read => cell.read(access, order),
            AccessKind::Atomic { .. } => cell.update(access, order),
            AccessKind::Write | AccessKind::WriteFlag => cell.write(access, order),
        };
        rival.map_or(Ok(()), |earlier| Err(Mistake::Race(earlier, access)))
    }
}

/// Each method records an access, and returns an earlier one that it races with.
impl SharedCell {
    /// The writes that are kept all have one value, so it is enough that a read follows one of them.
    fn read(&mut self, read: Access, order: &Order) -> Option<Access> {
        let write = self.writes.iter().find(|write| order.orders(write, &read));
        let rival = if write.is_some() { None } else { self.writes.first().copied() };
        self.reads.push((read, write.copied()));
        rival.or_else(|| self.atomics.iter().find(|atomic| !order.orders(atomic, &read)).copied())
    }

    fn update(&mut self, atomic: Access, order: &Order) -> Option<Access> {
        self.atomics.push(atomic);
        let mut others = self.reads.iter().map(|(read, _)| read).chain(&self.writes);
        others.find(|other| !order.orders(other, &atomic)).copied()
    }

    /// What comes before this write is forgotten, since whatever races with that races with this.
    fn write(&mut self, write: Access, order: &Order) -> Option<Access> {
        let would_change = |seen: &Option<Access>| seen.is_none_or(|seen| !are_equal_flags(&seen, &write));
        self.reads.retain(|(read, _)| !order.orders(read, &write));
        self.writes.retain(|earlier| !order.orders(earlier, &write));
        self.atomics.retain(|atomic| !order.orders(atomic, &write));
        let rival = (self.writes.iter().find(|earlier| !are_equal_flags(earlier, &write)))
            .or(self.reads.iter().find(|(_, seen)| would_change(seen)).map(|(read, _)| read))
            .or(self.atomics.first())
            .copied();
        self.writes.push(write);
        rival
    }
}

/// Whether it makes no difference which of two writes comes first.
fn are_equal_flags(a: &Access, b: &Access) -> bool {
    a.kind == AccessKind::WriteFlag && b.kind == AccessKind::WriteFlag && a.event.value == b.event.value
}
