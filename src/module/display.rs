//! How the parts of commands are written in dumps and pages.

use std::fmt;

use super::{Region, Space, Stages};

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.space {
            Space::Weight(index) => write!(f, "weight{index}"),
            Space::Scratch(index) => write!(f, "scratch{index}"),
            Space::State(index) => write!(f, "state{index}"),
            Space::Input(index) => write!(f, "input{index}"),
            Space::Output(index) => write!(f, "output{index}"),
            Space::Status => f.write_str("status"),
            Space::Generator => f.write_str("generator"),
        }?;
        write!(f, "[{}..{}]", self.offset, self.offset.saturating_add(self.len))
    }
}

impl fmt::Display for Stages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = [(self.compute, "compute"), (self.transfer, "transfer"), (self.host, "host")];
        let names: Vec<&str> = named.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| *name).collect();
        f.write_str(&names.join(" and "))
    }
}
