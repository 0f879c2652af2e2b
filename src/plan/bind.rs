//! A dispatch's descriptors and push constants, once every tensor has its place.

use smallvec::SmallVec;

use super::{
    Planner, Spill,
    barriers::{Recorder, Touch},
    grid,
    phase::PhaseMemory,
};
use crate::{
    Result,
    module::{
        ALIGNMENT, Backing, Descriptor, Dispatch, Region, ScheduledBinding, ScheduledLaunch, ScheduledWindow,
        SizeValues, Space, Word,
    },
};

pub(super) struct Bound<'a> {
    pub dispatch: Dispatch,
    pub touches: Vec<Touch<'a>>,
    pub moved: Vec<Moved<'a>>,
    /// Parameters that a command must write, and where.
    pub spilled: Option<(Region, Vec<u32>)>,
}

/// An operand that lies too far from the others in its slot, and is copied next to them for one dispatch.
pub(super) struct Moved<'a> {
    home: Region,
    bound: Region,
    written: bool,
    tensor: &'a str,
}

impl<'a> Moved<'a> {
    pub fn fetch(&self, recorder: &mut Recorder<'a>) {
        // A kernel may write only a part of an output, or add to it.
        if !self.written || recorder.has_written(self.home) {
            recorder.copy(self.home, self.bound, self.tensor);
        }
    }

    pub fn put_back(&self, recorder: &mut Recorder<'a>) {
        if self.written {
            recorder.copy(self.bound, self.home, self.tensor);
        }
    }
}

/// Where a window lies.
struct Located<'a> {
    region: Region,
    /// All of its tensor.
    whole: Region,
    tensor: &'a str,
}

/// A binding's descriptor, and the windows in it.
struct Covered<'a> {
    region: Region,
    windows: SmallVec<[Located<'a>; 1]>,
}

/// What one dispatch's parameters are evaluated from.
struct Words<'a, 't> {
    values: &'a SizeValues,
    step: u32,
    line: u32,
    covered: &'a [Covered<'t>],
}

impl Words<'_, '_> {
    fn evaluate(&self, word: &Word) -> Result<u32> {
        match *word {
            Word::Size(size) => self.values.word(size),
            Word::Bits(bits) => Ok(bits),
            Word::Step => Ok(self.step),
            Word::Groups => Ok(self.line),
            Word::Offset { binding, window, first, element_bytes } => {
                let Covered { region, windows } = &self.covered[binding as usize];
                let before = (windows[window as usize].region.offset - region.offset) / u64::from(element_bytes);
                let offset = before + self.values.count::<u64>(first)?;
                u32::try_from(offset).map_err(|_| error!(Limit, "an operand starts at {offset}, past 32-bit indices"))
            }
        }
    }

    /// They are only an estimate, so too many are no error.
    fn flops(&self, launch: &ScheduledLaunch) -> u64 {
        if self.step == 0 { self.values.count(launch.flops).unwrap_or(u64::MAX) } else { 0 }
    }
}

impl<'a> Planner<'a, '_> {
    /// The dispatch of one of the launch's grids, unless that has no workgroup.
    pub(super) fn bind(
        &mut self,
        launch: &ScheduledLaunch,
        grid: usize,
        iteration: usize,
        memory: &mut PhaseMemory,
    ) -> Result<Option<Bound<'a>>> {
        let fitted = grid::fit(launch.grids[grid], self.values, self.limits.workgroup_count)?;
        if fitted.groups.contains(&0) {
            return Ok(None);
        }
        let (mut set, mut touches, mut moved, mut covered) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut bytes = 0;
        let takes_room = !self.ample_scratch.is_empty() && launch.pushes_every_offset();
        for binding in &launch.bindings {
            let Covered { region, windows } = self.cover(binding, takes_room, memory, &mut moved)?;
            set.push(Descriptor { slot: binding.slot, uniform: false, region });
            if binding.reads || binding.writes {
                bytes += if takes_room { span(&windows).len } else { region.len };
                touches.push(Touch { region, writes: binding.writes, tensor: windows[0].tensor });
            }
            covered.push(Covered { region, windows });
        }

        let step = launch.first_step.saturating_add((grid + iteration) as u32);
        let words = Words { values: self.values, step, line: fitted.line, covered: &covered };
        let evaluate = |word: &Word| words.evaluate(word);
        let push = launch.push.iter().map(evaluate).collect::<Result<_>>()?;
        let mut spilled = None;
        if let Some(block) = &launch.spilled {
            let mut words: Vec<u32> = block.words.iter().map(evaluate).collect::<Result<_>>()?;
            let len = (words.len() as u64 * 4).next_multiple_of(16);
            let region = match &mut self.spill {
                Spill::ToWeights(add_weight) => {
                    let weight = add_weight(words.iter().flat_map(|word| word.to_le_bytes()).collect());
                    Region { space: Space::Weight(weight), offset: 0, len }
                }
                Spill::ByCommands => {
                    let room = memory.spill_room.as_mut().ok_or_else(|| error!(Invalid, "it spills no parameter"))?;
                    let region = Region { len, ..*room };
                    room.offset += len.next_multiple_of(ALIGNMENT);
                    words.resize(len as usize / 4, 0);
                    touches.push(Touch { region, writes: false, tensor: "parameters" });
                    spilled = Some((region, words));
                    region
                }
            };
            set.push(Descriptor { slot: block.slot, uniform: true, region });
        }

        let dispatch = Dispatch {
            nodes: launch.nodes.clone(),
            kernel: launch.kernel,
            set: self.set_number(set),
            push,
            groups: fitted.groups,
            flops: words.flops(launch),
            bytes,
        };
        Ok(Some(Bound { dispatch, touches, moved, spilled }))
    }

    /// Gives `dispatch`, which was bound for other sizes, the grid and the parameters for these. Fails unless its descriptors,
    /// `set`, hold the operands.
    pub(super) fn rebind(
        &self,
        dispatch: &mut Dispatch,
        launch: &ScheduledLaunch,
        grid: usize,
        set: &[Descriptor],
        memory: &PhaseMemory,
    ) -> Option<()> {
        let fitted = grid::fit(launch.grids[grid], self.values, self.limits.workgroup_count).ok()?;
        let (mut covered, mut bytes) = (SmallVec::<[Covered; 8]>::new(), 0);
        for (binding, &Descriptor { region, .. }) in launch.bindings.iter().zip(set) {
            let windows = binding.windows.iter().map(|window| self.locate_window(window, memory).ok());
            let windows: SmallVec<[Located; 1]> = windows.collect::<Option<_>>()?;
            if !windows.iter().all(|window| region.contains(window.region)) {
                return None;
            }
            bytes += span(&windows).len;
            covered.push(Covered { region, windows });
        }
        let step = launch.first_step.saturating_add(grid as u32);
        let words = Words { values: self.values, step, line: fitted.line, covered: &covered };
        for (pushed, word) in dispatch.push.iter_mut().zip(&launch.push) {
            *pushed = words.evaluate(word).ok()?;
        }
        (dispatch.groups, dispatch.flops, dispatch.bytes) = (fitted.groups, words.flops(launch), bytes);
        (!fitted.groups.contains(&0)).then_some(())
    }

    /// The smallest region that holds a binding's windows, or with `takes_room` all the room of their tensors.
    fn cover(
        &self,
        binding: &ScheduledBinding,
        takes_room: bool,
        memory: &mut PhaseMemory,
        moved: &mut Vec<Moved<'a>>,
    ) -> Result<Covered<'a>> {
        let mut windows: SmallVec<[Located; 1]> =
            binding.windows.iter().map(|window| self.locate_window(window, memory)).collect::<Result<_>>()?;
        let is_one_buffer = windows.iter().all(|window| window.region.space == windows[0].region.space);
        let is_too_wide = windows.len() > 1 && span(&windows).len > self.limits.storage_buffer_bytes;
        let is_one_weight = is_one_buffer && matches!(windows[0].region.space, Space::Weight(_));
        if !is_one_weight && (!is_one_buffer || is_too_wide) {
            gather(binding, &mut windows, memory, moved);
        } else if takes_room && let Some(region) = self.room_around(binding, &windows) {
            return Ok(Covered { region, windows });
        }

        let mut region = span(&windows);
        let tensor = binding.windows[0].of.tensor();
        if binding.is_exact {
            let len = if tensor.is_some() { windows[0].whole.len } else { region.len };
            region.len = len.next_multiple_of(4);
        } else if let (Space::Scratch(buffer), Some(_)) = (region.space, tensor) {
            // Some devices drop a write that is past its descriptor, so that no guard would see it.
            let room = memory.buffer_sizes[buffer as usize] - region.offset;
            let guarded = region.len + self.layout.guard_blocks * ALIGNMENT;
            region.len = guarded.min(room).min(self.limits.storage_buffer_bytes).max(region.len);
        }
        Ok(Covered { region, windows })
    }

    /// A region that holds the windows wherever in their tensors' rooms they lie, if one descriptor can.
    fn room_around(&self, binding: &ScheduledBinding, windows: &[Located]) -> Option<Region> {
        let room = |(scheduled, window): (&ScheduledWindow, &Located)| match scheduled.of {
            // Nothing need have written a tensor whose window is empty.
            Backing::Tensor(_) if window.region.len > 0 => {
                Region { len: window.whole.len.max(1).next_multiple_of(ALIGNMENT), ..window.whole }
            }
            _ => window.region,
        };
        let region = hull(binding.windows.iter().zip(windows).map(room));
        (matches!(region.space, Space::Scratch(_)) && region.len <= self.limits.storage_buffer_bytes).then_some(region)
    }

    fn locate_window(&self, window: &ScheduledWindow, memory: &PhaseMemory) -> Result<Located<'a>> {
        let (whole, tensor) = self
            .locate(window.of, memory)
            .ok_or_else(|| error!(Invalid, "it binds {:?}, which has no place", window.of))?;
        let (start, end) = (self.values.bytes(window.start)?, self.values.bytes(window.end)?);
        let is_inside = start <= end.min(whole.len) && end <= whole.len.max(1).next_multiple_of(ALIGNMENT);
        ensure!(is_inside, Invalid, "it binds the bytes {start}..{end} of {tensor:?}, which has {}", whole.len);
        Ok(Located { region: Region { offset: whole.offset + start, len: end - start, ..whole }, whole, tensor })
    }
}

/// Moves a binding's windows next to each other, in a spare buffer that no other binding of the dispatch has.
fn gather<'a>(
    binding: &ScheduledBinding,
    windows: &mut [Located<'a>],
    memory: &mut PhaseMemory,
    moved: &mut Vec<Moved<'a>>,
) {
    let spare = memory.first_spare + moved.chunk_by(|a, b| a.bound.space == b.bound.space).count();
    let (space, mut end) = ((memory.space)(spare as u32), 0);
    for (Located { region, whole, tensor }, window) in windows.iter_mut().zip(&binding.windows) {
        let home = Region { len: region.len.min(whole.offset + whole.len - region.offset), ..*region };
        *region = Region { space, offset: end, len: region.len };
        end += region.len.next_multiple_of(ALIGNMENT);
        moved.push(Moved { home, bound: Region { len: home.len, ..*region }, written: window.is_written, tensor });
    }
    let sizes = &mut memory.buffer_sizes;
    sizes.resize(sizes.len().max(spare + 1), 0);
    sizes[spare] = sizes[spare].max(end);
}

fn span(windows: &[Located]) -> Region {
    hull(windows.iter().map(|window| window.region))
}

/// Of some regions of one buffer. The checker lets no binding be without a window.
fn hull(regions: impl Iterator<Item = Region>) -> Region {
    let joined = |ours: Region, theirs: Region| {
        let offset = ours.offset.min(theirs.offset);
        Region { offset, len: (ours.offset + ours.len).max(theirs.offset + theirs.len) - offset, ..ours }
    };
    regions.reduce(joined).expect("a binding has a window")
}

impl ScheduledLaunch {
    /// Whether it is told where each window of its operands starts. If not, as where an operand takes several bindings, its
    /// descriptors must start just there.
    fn pushes_every_offset(&self) -> bool {
        let is_pushed = |place: (u32, u32)| {
            self.push
                .iter()
                .any(|word| matches!(*word, Word::Offset { binding, window, .. } if (binding, window) == place))
        };
        let places =
            |(number, binding): (u32, &ScheduledBinding)| (0..binding.windows.len() as u32).map(move |it| (number, it));
        (0..).zip(&self.bindings).flat_map(places).all(is_pushed)
    }
}
