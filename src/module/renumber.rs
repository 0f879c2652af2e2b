//! Moves a program's references from its module's kernels and weights to another list of them.

#[cfg(feature = "compiler")]
use std::collections::BTreeSet;

use super::{Backing, Command, Function, Program, Region, Schedule, Space};

/// Gives the new number of a kernel, and of a weight. Each is asked only about those that are used.
pub(crate) struct Renumbering<'a> {
    pub kernel: &'a mut dyn FnMut(u32) -> u32,
    pub weight: &'a mut dyn FnMut(u32) -> u32,
}

#[cfg(feature = "compiler")]
impl super::Module {
    /// Drops the kernels and weights of traces that were given up.
    pub(crate) fn drop_unused(&mut self) {
        let (mut kernels, mut weights) = (BTreeSet::new(), BTreeSet::new());
        let note = |used: &mut BTreeSet<u32>, index: u32| {
            used.insert(index);
            index
        };
        self.renumber(Renumbering {
            kernel: &mut |it| note(&mut kernels, it),
            weight: &mut |it| note(&mut weights, it),
        });

        let (kernels, weights) = (Vec::from_iter(kernels), Vec::from_iter(weights));
        let place = |used: &[u32], index: u32| used.partition_point(|&other| other < index) as u32;
        self.renumber(Renumbering { kernel: &mut |it| place(&kernels, it), weight: &mut |it| place(&weights, it) });
        self.kernels = kernels.iter().map(|&index| self.kernels[index as usize].clone()).collect();
        self.weights = weights.iter().map(|&index| self.weights[index as usize].clone()).collect();
    }

    fn renumber(&mut self, mut renumbering: Renumbering) {
        self.programs.iter_mut().for_each(|program| renumbering.apply(program));
    }
}

impl Renumbering<'_> {
    pub fn apply(&mut self, program: &mut Program) {
        program.functions.iter_mut().for_each(|function| self.function(function));
        for variant in program.free_functions.iter_mut().flat_map(|function| &mut function.variants) {
            self.schedule(&mut variant.schedule);
        }
    }

    fn function(&mut self, function: &mut Function) {
        function.sets.iter_mut().flatten().for_each(|descriptor| self.region(&mut descriptor.region));
        for command in function.setup.iter_mut().chain(&mut function.commands) {
            match command {
                Command::Dispatch(dispatch) => dispatch.kernel = (self.kernel)(dispatch.kernel),
                Command::Copy { from, .. } => self.region(from),
                // No weight is ever written.
                Command::Zero(_) | Command::Write { .. } | Command::Barrier { .. } | Command::Submit => {}
            }
        }
    }

    fn region(&mut self, region: &mut Region) {
        if let Space::Weight(index) = &mut region.space {
            *index = (self.weight)(*index);
        }
    }

    fn schedule(&mut self, schedule: &mut Schedule) {
        for launch in schedule.setup.launches.iter_mut().chain(&mut schedule.run.launches) {
            launch.kernel = (self.kernel)(launch.kernel);
            for window in launch.bindings.iter_mut().flat_map(|binding| &mut binding.windows) {
                self.backing(&mut window.of);
            }
        }
        for (backing, _) in schedule.outputs.iter_mut().filter_map(|output| output.source.as_mut()) {
            self.backing(backing);
        }
    }

    fn backing(&mut self, backing: &mut Backing) {
        if let Backing::Weight(index) = backing {
            *index = (self.weight)(*index);
        }
    }
}
