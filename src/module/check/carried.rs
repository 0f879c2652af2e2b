//! Checks that a caller's tensor can take the place of each carried buffer, and of both its ports, with no other effect.

use std::collections::HashMap;

use super::{FunctionCheck, describe};
use crate::{
    Result,
    module::{Carried, Command, Region, Space},
};

/// A carried tensor in each of its three spaces, and how far a run has got with it.
struct Journey {
    input: Region,
    buffer: Region,
    output: Region,
    is_copied_in: bool,
    is_copied_out: bool,
}

impl FunctionCheck<'_> {
    /// The function has passed all other checks, so each output is written whole.
    pub(super) fn check_carried(&self) -> Result<()> {
        let function = self.function;
        if function.carried.is_empty() {
            return Ok(());
        }
        let mut journeys = function.carried.iter().map(|carried| self.journey(carried)).collect::<Result<Vec<_>>>()?;
        let mut by_space = HashMap::new();
        for (index, Journey { input, buffer, output, .. }) in journeys.iter().enumerate() {
            for region in [input, buffer, output] {
                let is_new = by_space.insert(region.space, index).is_none();
                ensure!(is_new, Invalid, "{} is carried twice", describe(*region));
            }
        }
        for descriptor in function.sets.iter().flatten() {
            if let Some(&index) = by_space.get(&descriptor.region.space) {
                journeys[index].check_inside(descriptor.region)?;
            }
        }
        for command in &function.setup {
            let is_apart = self.accesses(command)?.iter().all(|access| !by_space.contains_key(&access.region.space));
            ensure!(is_apart, Invalid, "its setup uses a carried buffer");
        }
        for command in &function.commands {
            for access in self.accesses(command)? {
                if let Some(&index) = by_space.get(&access.region.space) {
                    journeys[index].advance(command, access.region, access.writes)?;
                }
            }
        }
        Ok(())
    }

    fn journey(&self, &Carried { input, output, scratch }: &Carried) -> Result<Journey> {
        let ports = self.function.inputs.get(input as usize).zip(self.function.outputs.get(output as usize));
        let Some((from, to)) = ports else {
            bail!(Invalid, "there is no input {input} or no output {output} to carry")
        };
        let len = from.ty.byte_len() as u64;
        ensure!(to.ty.byte_len() as u64 == len, Invalid, "input {:?} cannot become output {:?}", from.name, to.name);
        let whole = |space: Space| Region { space, offset: 0, len };
        let buffer = whole(Space::Scratch(scratch));
        self.check_region(buffer)?;
        let (input, output) = (whole(Space::Input(input)), whole(Space::Output(output)));
        Ok(Journey { input, buffer, output, is_copied_in: false, is_copied_out: false })
    }
}

impl Journey {
    fn check_inside(&self, region: Region) -> Result<()> {
        let is_inside = region.offset + region.len <= self.buffer.len.next_multiple_of(Carried::PADDING);
        ensure!(is_inside, Invalid, "{} runs past the tensor that is carried there", describe(region));
        Ok(())
    }

    /// Takes in one access of `command` to one of its spaces.
    fn advance(&mut self, command: &Command, region: Region, writes: bool) -> Result<()> {
        self.check_inside(region)?;
        let is_in_order = if *command == (Command::Copy { from: self.input, to: self.buffer }) {
            let is_first = !self.is_copied_in;
            self.is_copied_in = writes;
            is_first
        } else if *command == (Command::Copy { from: self.buffer, to: self.output }) {
            self.is_copied_out = true;
            self.is_copied_in
        } else {
            region.space == self.buffer.space && self.is_copied_in && !(writes && self.is_copied_out)
        };
        ensure!(is_in_order, Invalid, "{} is carried, and is used outside its two copies", describe(region));
        Ok(())
    }
}
