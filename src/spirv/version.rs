//! Versions of Vulkan and of SPIR-V.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A Vulkan or SPIR-V version, written as `1.3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    /// The number before the dot.
    pub major: u8,
    /// The number after the dot.
    pub minor: u8,
}

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u8, minor: u8) -> Version {
        Version { major, minor }
    }

    /// The least Vulkan, from 1.1 on, that must accept this version of SPIR-V.
    pub(crate) fn least_vulkan(self) -> Option<Version> {
        match (self.major, self.minor) {
            (1, 0..=3) => Some(Version::new(1, 1)),
            (1, 4..=5) => Some(Version::new(1, 2)),
            (1, 6) => Some(Version::new(1, 3)),
            _ => None,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Version> {
        let parse = |(major, minor): (&str, &str)| Some(Version::new(major.parse().ok()?, minor.parse().ok()?));
        text.split_once('.').and_then(parse).ok_or_else(|| error!(Invalid, "{text:?} is not a version such as \"1.3\""))
    }
}

impl TryFrom<String> for Version {
    type Error = Error;

    fn try_from(text: String) -> Result<Version> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> String {
        version.to_string()
    }
}
