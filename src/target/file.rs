//! The target file: versioned JSON that a person can edit.

use std::{collections::BTreeSet, path::Path};

use serde::{Deserialize, Serialize};

use super::{Feature, Limits, MatrixShape, Subgroup, Target, Version, WorkgroupMatrixShape, capability};
use crate::{Error, Result, files};

const FORMAT: u64 = 1;

/// A target with the notes that its file may carry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// The target itself.
    pub target: Target,
    /// Where its figures come from.
    pub source: Option<String>,
    /// Whether modules generated for it have run on such hardware, if the file says.
    pub tried_on_hardware: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a target, as a JSON object")]
struct File {
    format: u64,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tried_on_hardware: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    driver: Option<String>,
    vulkan: Version,
    spirv: Version,
    #[serde(default)]
    features: BTreeSet<Feature>,
    /// Another way to give features.
    #[serde(default, skip_serializing)]
    capabilities: Vec<String>,
    #[serde(default, skip_serializing)]
    extensions: Vec<String>,
    limits: Limits,
    subgroup: Subgroup,
    #[serde(default)]
    matrices: Vec<MatrixShape>,
    #[serde(default)]
    workgroup_matrices: Vec<WorkgroupMatrixShape>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compute_units: Option<u32>,
    /// Written for the reader and never read back, so that editing `features` is enough.
    implied: Option<Implied>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Implied {
    capabilities: Vec<String>,
    extensions: Vec<String>,
}

impl Description {
    /// Reads a target file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Description> {
        let path = path.as_ref();
        Description::from_json(&files::read_text(path)?).map_err(|error| error.within(path.display()))
    }

    /// The preset of this name, or else the target file at this path.
    pub fn preset_or_file(name: &str) -> Result<Description> {
        let is_path = Path::new(name).exists() || name.ends_with(".json") || name.contains(std::path::is_separator);
        match Description::preset(name) {
            Err(_) if is_path => Description::from_file(name),
            preset => preset.cloned(),
        }
    }

    /// Reads the text of a target file, and refuses one that no Vulkan device could match.
    pub fn from_json(text: &str) -> Result<Description> {
        let description = Description::parse(&files::plain_text(text))?;
        description.target.validate()?;
        Ok(description)
    }

    pub(super) fn parse(text: &str) -> Result<Description> {
        // The format comes first: a later one has keys that are unknown here.
        let value: serde_json::Value = serde_json::from_str(text).map_err(invalid)?;
        if let Some(format) = value["format"].as_u64().filter(|&format| format != FORMAT) {
            bail!(Unsupported, "the target file has format {format}, but this kernsmith reads format {FORMAT}")
        }
        let mut file: File = serde_json::from_str(text).map_err(invalid)?;
        for name in &file.capabilities {
            file.features.extend(capability::features_of(name)?);
        }
        let File {
            name,
            device,
            driver,
            vulkan,
            spirv,
            limits,
            subgroup,
            matrices,
            workgroup_matrices,
            compute_units,
            ..
        } = file;
        let features = Feature::with_implied(file.features);
        let target = Target {
            name,
            device,
            driver,
            vulkan,
            spirv,
            features,
            limits,
            subgroup,
            matrices,
            workgroup_matrices,
            compute_units,
        };
        file.extensions.iter().try_for_each(|name| capability::ensure_extension(&target, name))?;
        Ok(Description { target, source: file.source, tried_on_hardware: file.tried_on_hardware })
    }

    /// The text of its target file.
    pub fn to_json(&self) -> String {
        let extensions = self.target.extensions().into_iter().map(String::from).collect();
        let implied = Some(Implied { capabilities: self.target.capabilities(), extensions });
        let Description { target, source, tried_on_hardware } = self.clone();
        let Target {
            name,
            device,
            driver,
            vulkan,
            spirv,
            features,
            limits,
            subgroup,
            matrices,
            workgroup_matrices,
            compute_units,
        } = target;
        let file = File {
            format: FORMAT,
            name,
            source,
            tried_on_hardware,
            device,
            driver,
            vulkan,
            spirv,
            features,
            capabilities: Vec::new(),
            extensions: Vec::new(),
            limits,
            subgroup,
            matrices,
            workgroup_matrices,
            compute_units,
            implied,
        };
        serde_json::to_string_pretty(&file).expect("a target has only string keys") + "\n"
    }
}

/// serde's message names the key, the line and the column, but repeats the key's control characters too.
fn invalid(cause: serde_json::Error) -> Error {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let message: String = cause.to_string().replacen("field `", "key `", 1).chars().map(escape).collect();
    error!(Invalid, "{message}")
}

impl From<Target> for Description {
    fn from(target: Target) -> Description {
        Description { target, source: None, tried_on_hardware: None }
    }
}

impl Target {
    /// Reads a target file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Target> {
        Ok(Description::from_file(path)?.target)
    }

    /// The text of its target file.
    pub fn to_json(&self) -> String {
        Description::from(self.clone()).to_json()
    }

    fn validate(&self) -> Result<()> {
        let Target { vulkan, spirv, subgroup: Subgroup { size, min_size, max_size }, .. } = *self;
        ensure!(
            !self.name.is_empty() && !self.name.contains(char::is_control),
            Invalid,
            "\"name\" is empty or has control characters"
        );
        ensure!(
            vulkan.major == 1 && vulkan.minor >= 1,
            Unsupported,
            "\"vulkan\" is {vulkan}, but must be 1.1 or a later 1.x"
        );
        // VK_KHR_spirv_1_4 lets Vulkan 1.1 go one version further.
        let accepted = spirv.least_vulkan().is_some_and(|least| least <= vulkan) || spirv == Version::new(1, 4);
        ensure!(accepted, Invalid, "\"spirv\" is {spirv}, which Vulkan {vulkan} does not accept");
        ensure!(
            spirv >= Version::new(1, 3),
            Invalid,
            "\"spirv\" is {spirv}, but every Vulkan {vulkan} device accepts 1.3"
        );
        if let Some((name, vulkan, has, least)) = self.limits.short_of(&Target::minimum().limits).next() {
            bail!(Invalid, "limits.{name} is {has}, but Vulkan promises at least {least} for {vulkan}")
        }
        ensure!(
            self.limits.storage_buffer_bytes <= 1 << 32,
            Invalid,
            "limits.storage_buffer_bytes is past the 4 GiB that Vulkan can report"
        );
        for (name, value) in [("size", size), ("min_size", min_size), ("max_size", max_size)] {
            ensure!(
                value.is_power_of_two() && value <= 128,
                Invalid,
                "subgroup.{name} is {value}, but must be a power of two from 1 to 128"
            );
        }
        ensure!(
            (min_size..=max_size).contains(&size),
            Invalid,
            "subgroup.size is {size}, outside min_size {min_size} to max_size {max_size}"
        );
        ensure!(self.compute_units != Some(0), Invalid, "\"compute_units\" is 0; leave it out if it is unknown");
        let is_size = |size: &u32| (1..=1 << 16).contains(size);
        if let Some(shape) = self.matrices.iter().find(|it| ![it.m, it.n, it.k].iter().all(is_size)) {
            bail!(Invalid, "\"matrices\" has {shape}, but each size must be from 1 to 65536")
        }
        let is_usable = |shape: &&WorkgroupMatrixShape| {
            let WorkgroupMatrixShape { m, n, k, threads, max_size, reserved_shared_bytes, .. } = **shape;
            [m, n, k, threads, max_size].iter().all(is_size)
                && m.max(n).max(k) <= max_size
                && reserved_shared_bytes <= self.limits.shared_bytes
        };
        if let Some(shape) = self.workgroup_matrices.iter().find(|shape| !is_usable(shape)) {
            bail!(
                Invalid,
                "\"workgroup_matrices\" has {shape}, which no kernel could use: check its sizes and \
                 reserved_shared_bytes"
            )
        }
        Ok(())
    }
}
