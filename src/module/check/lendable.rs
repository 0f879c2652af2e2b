//! Checks that a caller's tensor can take the place of each lendable buffer and of its port, with no other effect.

use std::collections::HashSet;

use super::{FunctionCheck, describe};
use crate::{
    Result,
    module::{Carried, Command, Region, Space},
};

impl FunctionCheck<'_> {
    /// The function has passed all other checks, so each output is written whole.
    pub(super) fn check_lendable(&self) -> Result<()> {
        let function = self.function;
        let mut taken: HashSet<u32> = function.carried.iter().map(|carried| carried.scratch).collect();
        for &(port, scratch) in &function.lendable {
            ensure!(taken.insert(scratch), Invalid, "scratch {scratch} is lent twice");
            let (space, found) = match port.checked_sub(function.inputs.len()) {
                None => (Space::Input(port as u32), function.inputs.get(port)),
                Some(output) => (Space::Output(output as u32), function.outputs.get(output)),
            };
            let Some(found) = found else { bail!(Invalid, "there is no port {port} to lend") };
            let port = Region { space, offset: 0, len: found.ty.byte_len() as u64 };
            self.check_loan(port, Region { space: Space::Scratch(scratch), ..port })?;
        }
        Ok(())
    }

    /// With a loan, `buffer` is `port`. So one copy joins them, and nothing tells them apart: an input's buffer is only
    /// read, after that copy, and an output's is not written after it.
    fn check_loan(&self, port: Region, buffer: Region) -> Result<()> {
        self.check_region(buffer)?;
        let check_inside = |region: Region| {
            let end = buffer.len.next_multiple_of(Carried::PADDING);
            let is_inside = region.space != buffer.space || region.offset + region.len <= end;
            ensure!(is_inside, Invalid, "{} runs past the tensor that is lent there", describe(region));
            Ok(())
        };
        self.function.sets.iter().flatten().try_for_each(|descriptor| check_inside(descriptor.region))?;
        for command in &self.function.setup {
            let is_apart = self.accesses(command)?.iter().all(|access| access.region.space != buffer.space);
            ensure!(is_apart, Invalid, "its setup uses a buffer that is lent");
        }

        let is_input = matches!(port.space, Space::Input(_));
        let (from, to) = if is_input { (port, buffer) } else { (buffer, port) };
        let mut is_copied = false;
        for command in &self.function.commands {
            if !is_copied && *command == (Command::Copy { from, to }) {
                is_copied = true;
                continue;
            }
            for access in self.accesses(command)? {
                check_inside(access.region)?;
                let is_allowed = match (access.region.space == buffer.space, is_input) {
                    (true, true) => is_copied && !access.writes,
                    (true, false) => !(is_copied && access.writes),
                    (false, _) => is_input || access.region.space != port.space,
                };
                ensure!(is_allowed, Invalid, "{} is lent, and is used out of turn", describe(access.region));
            }
        }
        ensure!(is_copied, Invalid, "no copy joins {} and the buffer that it is lent as", describe(port));
        Ok(())
    }
}
