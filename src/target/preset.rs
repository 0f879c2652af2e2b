//! The targets that are built in, each a target file.

use std::sync::LazyLock;

use super::{Description, Target, suggestion};
use crate::Result;

const FILES: &[&str] = &[
    include_str!("presets/vulkan1.1.json"),
    include_str!("presets/vulkan1.2.json"),
    include_str!("presets/vulkan1.3.json"),
    include_str!("presets/vulkan1.4.json"),
    include_str!("presets/nvidia.json"),
    include_str!("presets/amd-rdna3.json"),
    include_str!("presets/intel-arc.json"),
    include_str!("presets/adreno.json"),
    include_str!("presets/mali.json"),
    include_str!("presets/apple.json"),
];

impl Description {
    /// Every preset, `vulkan1.1` first.
    pub fn presets() -> &'static [Description] {
        // Validation consults the presets, so it is left to the tests.
        static PRESETS: LazyLock<Vec<Description>> = LazyLock::new(|| {
            FILES.iter().map(|text| Description::parse(text).expect("the tests open every preset")).collect()
        });
        &PRESETS
    }

    /// The preset of this name, in any letter case.
    pub fn preset(name: &str) -> Result<&'static Description> {
        let presets = Description::presets();
        let names = presets.iter().map(|preset| preset.target.name.as_str());
        let unknown = || error!(Invalid, "{name:?} is not a target preset; {}", suggestion(name, names));
        presets.iter().find(|preset| preset.target.name.eq_ignore_ascii_case(name)).ok_or_else(unknown)
    }
}

impl Target {
    /// A built-in target, such as `vulkan1.3` or `nvidia`.
    pub fn preset(name: &str) -> Result<Target> {
        Ok(Description::preset(name)?.target.clone())
    }

    /// `vulkan1.1`: what every supported device offers.
    pub fn minimum() -> Target {
        Description::presets()[0].target.clone()
    }
}
