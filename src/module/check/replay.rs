//! Replays a function's commands, to see that each byte is written before it is read and each hazard has a barrier.

use super::{
    FunctionCheck, check_limit, describe,
    hazards::{AccessStage, Hazards, MemoryAccess},
    ranges::ByteSet,
};
use crate::{
    Error, Result,
    module::{ALIGNMENT, Command, Region, Space},
};

/// The most that `vkCmdUpdateBuffer` takes.
const MAX_WRITTEN_BYTES: u64 = 65_536;

impl FunctionCheck<'_> {
    pub(super) fn replay_all(&self) -> Result<()> {
        let function = self.function;
        let in_setup = self.replay(&function.setup, true).map_err(|error| error.within("setup"))?;
        let in_run = self.replay(&function.commands, false)?;
        for (port, region) in function.outputs.iter().zip(self.outputs()) {
            ensure!(in_run.covers(region), Invalid, "output {:?} is not written whole", port.name);
        }
        for (index, fault) in function.faults.iter().enumerate() {
            let word = Region { space: Space::Status, offset: index as u64 * ALIGNMENT, len: 4 };
            let reported = in_setup.covers(word) || in_run.covers(word);
            ensure!(reported, Invalid, "nothing writes the status word of the fault {:?}", fault.message);
        }
        Ok(())
    }

    /// Returns the bytes that `commands` write. A list starts with no hazard, since the one before it has ended.
    fn replay(&self, commands: &[Command], is_setup: bool) -> Result<ByteSet> {
        let (mut hazards, mut written) = (Hazards::default(), ByteSet::default());
        for (index, command) in commands.iter().enumerate() {
            let mut step = || {
                if let Command::Barrier { after, before, .. } = *command {
                    let named = (after.compute || after.transfer) && (before.compute || before.transfer || before.host);
                    ensure!(named, Invalid, "it must name stages on both sides");
                    hazards.barrier(after, before);
                }
                let accesses = self.accesses(command)?;
                // A kernel may read what it has itself written, so its writes count first.
                accesses.iter().filter(|access| access.writes).for_each(|access| written.insert(access.region));
                for &access in &accesses {
                    check_permitted(access, is_setup, &written)?;
                    if let Some(earlier) = hazards.conflict(access) {
                        return Err(self.hazard(access, earlier, &commands[..index]));
                    }
                }
                hazards.record(&accesses);
                Ok(())
            };
            step().map_err(|error| error.within(name(index, command)))?;
        }

        let status = Region { space: Space::Status, offset: 0, len: self.function.status_len() };
        for region in self.outputs().chain([status]) {
            let access = MemoryAccess { stage: AccessStage::Host, region, writes: false };
            if let Some(earlier) = hazards.conflict(access) {
                return Err(self.hazard(access, earlier, commands).within("the host's final read"));
            }
        }
        Ok(written)
    }

    fn outputs(&self) -> impl Iterator<Item = Region> {
        (0..).zip(&self.function.outputs).map(|(index, port)| Region {
            space: Space::Output(index),
            offset: 0,
            len: port.ty.byte_len() as u64,
        })
    }

    /// Checks one command by itself, and returns what it touches.
    pub(super) fn accesses(&self, command: &Command) -> Result<Vec<MemoryAccess>> {
        let transfer = |region, writes| MemoryAccess { stage: AccessStage::Transfer, region, writes };
        Ok(match *command {
            Command::Dispatch(ref dispatch) => self.check_dispatch(dispatch)?,
            Command::Copy { from, to } => {
                self.check_region(from)?;
                self.check_region(to)?;
                ensure!(from.len == to.len, Invalid, "it copies {} bytes into {}", from.len, to.len);
                ensure!(!overlap(from, to), Invalid, "{} overlaps {}", describe(from), describe(to));
                vec![transfer(from, false), transfer(to, true)]
            }
            Command::Zero(region) => {
                self.check_region(region)?;
                ensure!((region.offset | region.len) % 4 == 0, Invalid, "{} is not whole words", describe(region));
                vec![transfer(region, true)]
            }
            Command::Write { to, ref words } => {
                self.check_region(to)?;
                let fits = to.offset % 4 == 0 && to.len == size_of_val(&words[..]) as u64;
                ensure!(fits, Invalid, "{} is not {} whole words", describe(to), words.len());
                check_limit("the number of bytes", to.len, MAX_WRITTEN_BYTES)?;
                vec![transfer(to, true)]
            }
            Command::Barrier { .. } | Command::Submit => Vec::new(),
        })
    }

    /// Names the other side of a hazard. Only a failure pays for this search.
    fn hazard(&self, access: MemoryAccess, earlier: MemoryAccess, commands: &[Command]) -> Error {
        let matches = |other: &MemoryAccess| {
            other.stage == earlier.stage && other.writes == earlier.writes && overlap(other.region, access.region)
        };
        let culprit =
            commands.iter().rposition(|command| self.accesses(command).is_ok_and(|all| all.iter().any(matches)));
        error!(
            Invalid,
            "{} after {} of {}: no {} to {} barrier follows {}",
            access.verb(),
            earlier.verb(),
            describe(access.region),
            earlier.stage.name(),
            access.stage.name(),
            culprit.map_or("an earlier command".into(), |index| name(index, &commands[index]))
        )
    }
}

fn check_permitted(access: MemoryAccess, is_setup: bool, written: &ByteSet) -> Result<()> {
    let reason = match (access.region.space, access.writes) {
        (Space::Weight(_) | Space::Input(_), true) => "which is read-only",
        (Space::Output(_) | Space::Status, false) => "which only the host may read",
        (Space::Input(_) | Space::Output(_) | Space::Generator, _) if is_setup => "which only a run may use",
        // A descriptor may be wider than what its kernel touches, so an overlap is all that can be asked.
        (Space::Scratch(_), false) if access.region.len > 0 && !written.overlaps(access.region) => {
            "which nothing has written"
        }
        _ => return Ok(()),
    };
    bail!(Invalid, "it {}s {}, {reason}", access.verb(), describe(access.region))
}

fn overlap(a: Region, b: Region) -> bool {
    a.space == b.space && a.offset.max(b.offset) < (a.offset + a.len).min(b.offset + b.len)
}

fn name(index: usize, command: &Command) -> String {
    match command {
        Command::Dispatch(dispatch) => format!("command {index} (dispatch of {:?})", dispatch.nodes.join(", ")),
        Command::Copy { .. } => format!("command {index} (copy)"),
        Command::Zero(_) => format!("command {index} (zero)"),
        Command::Write { .. } => format!("command {index} (write)"),
        Command::Barrier { .. } => format!("command {index} (barrier)"),
        Command::Submit => format!("command {index} (submit)"),
    }
}
