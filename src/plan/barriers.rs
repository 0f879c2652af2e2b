//! Puts a barrier before each command that would otherwise race with an earlier one, and nowhere else.

use std::collections::BTreeMap;

use crate::module::{Command, Region, Space, Stages};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PipelineStage {
    Compute,
    Transfer,
    Host,
}

/// Bytes that a command may read or write.
#[derive(Clone, Debug)]
pub(super) struct Touch<'a> {
    pub region: Region,
    pub writes: bool,
    /// The tensor there, for the barrier's note.
    pub tensor: &'a str,
}

/// Disjoint byte ranges by their start, each with its end and the name of a tensor in it.
#[derive(Default)]
struct Ranges<'a>(BTreeMap<(Space, u64), (u64, &'a str)>);

impl<'a> Ranges<'a> {
    fn overlap(&self, region: Region) -> Option<(u64, u64, &'a str)> {
        let (&(space, start), (end, tensor)) =
            self.0.range(..(region.space, region.offset + region.len)).next_back()?;
        (space == region.space && *end > region.offset && region.len > 0).then_some((start, *end, *tensor))
    }

    fn insert(&mut self, touch: &Touch<'a>) {
        let mut region = touch.region;
        while let Some((start, end, _)) = self.overlap(region) {
            self.0.remove(&(region.space, start));
            let offset = start.min(region.offset);
            region = Region { offset, len: end.max(region.offset + region.len) - offset, ..region };
        }
        if region.len > 0 {
            self.0.insert((region.space, region.offset), (region.offset + region.len, touch.tensor));
        }
    }
}

#[derive(Default)]
struct Unordered<'a> {
    reads: Ranges<'a>,
    writes: Ranges<'a>,
}

impl Unordered<'_> {
    fn hazard(&self, touch: &Touch) -> Option<String> {
        let (earlier, (_, _, tensor)) = match self.writes.overlap(touch.region) {
            Some(found) => ("write", found),
            None => ("read", self.reads.overlap(touch.region).filter(|_| touch.writes)?),
        };
        let later = if touch.writes { "write" } else { "read" };
        Some(match tensor == touch.tensor {
            true => format!("{later} after {earlier} of {tensor:?}"),
            false => format!("{later} of {:?} after {earlier} of {tensor:?}", touch.tensor),
        })
    }
}

#[derive(Default)]
pub(super) struct Recorder<'a> {
    pub commands: Vec<Command>,
    /// By a later stage, then by an earlier one: the accesses that no barrier orders before the later stage yet.
    unordered: [[Unordered<'a>; 2]; 3],
    written: Ranges<'a>,
}

impl<'a> Recorder<'a> {
    pub fn record(&mut self, stage: PipelineStage, touches: &[Touch<'a>], command: Command) {
        self.order_before(stage, touches);
        for later in &mut self.unordered {
            let Unordered { reads, writes } = &mut later[stage as usize];
            touches.iter().for_each(|touch| if touch.writes { &mut *writes } else { &mut *reads }.insert(touch));
        }
        touches.iter().filter(|touch| touch.writes).for_each(|touch| self.written.insert(touch));
        self.commands.push(command);
    }

    /// Records a copy, and returns the read of its result.
    pub fn copy(&mut self, from: Region, to: Region, tensor: &'a str) -> Touch<'a> {
        self.copy_parts(from, to, tensor, [from, to])
    }

    /// Copies between `parts` of the two regions, with the barriers that any other parts would need.
    pub fn copy_parts(&mut self, from: Region, to: Region, tensor: &'a str, parts: [Region; 2]) -> Touch<'a> {
        let touch = |region: Region, writes: bool| Touch { region, writes, tensor };
        let copy = Command::Copy { from: parts[0], to: parts[1] };
        self.record(PipelineStage::Transfer, &[touch(from, false), touch(to, true)], copy);
        touch(to, false)
    }

    /// Whether a command may have written some of `region`.
    pub fn has_written(&self, region: Region) -> bool {
        self.written.overlap(region).is_some()
    }

    /// Adds a barrier if `touches`, made in `stage`, need one.
    pub fn order_before(&mut self, stage: PipelineStage, touches: &[Touch]) {
        let mut hazards = Vec::new();
        let mut must_wait_for = |earlier: PipelineStage| {
            let unordered = &mut self.unordered[stage as usize][earlier as usize];
            let Some(hazard) = touches.iter().find_map(|touch| unordered.hazard(touch)) else { return false };
            hazards.push(hazard);
            *unordered = Unordered::default();
            true
        };
        let (compute, transfer) = (must_wait_for(PipelineStage::Compute), must_wait_for(PipelineStage::Transfer));
        if compute || transfer {
            let before = Stages {
                compute: stage == PipelineStage::Compute,
                transfer: stage == PipelineStage::Transfer,
                host: stage == PipelineStage::Host,
            };
            let after = Stages { compute, transfer, host: false };
            self.commands.push(Command::Barrier { after, before, hazard: hazards.join("; ") });
        }
    }
}
