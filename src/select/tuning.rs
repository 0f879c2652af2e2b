//! The tuning file: the fastest kernel and values found for each problem. docs/tuning.md describes its format.

use std::{collections::BTreeMap, path::Path};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Problem;
use crate::{
    Result, Target, files,
    ops::{Choice, Kernel},
};

const FORMAT: u64 = 1;
const MAX_FILE_BYTES: u64 = 1 << 26;

/// What `kernsmith tune` found, for any number of devices and models.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    entries: BTreeMap<TuningKey, TuningEntry>,
    warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct TuningKey {
    device: String,
    problem: String,
    driver: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TuningEntry {
    #[serde(flatten)]
    key: TuningKey,
    pub kernel: String,
    /// A hash of the kernel's templates.
    template: String,
    pub values: IndexMap<String, i64>,
    pub microseconds: f64,
    pub default_microseconds: f64,
    /// Whether the search ran to its end.
    pub finished: bool,
}

#[derive(Serialize, Deserialize)]
struct TuningHeader {
    kernsmith_tuning: u64,
}

impl TuningKey {
    fn new(target: &Target, signature: &str) -> TuningKey {
        let device = target.device.as_ref().unwrap_or(&target.name).clone();
        TuningKey { device, problem: signature.to_owned(), driver: target.driver.clone().unwrap_or_default() }
    }
}

impl Tuning {
    /// Reads a tuning file. A damaged entry is left out, with a [warning](Self::warnings).
    pub fn open(path: impl AsRef<Path>) -> Result<Tuning> {
        let (bytes, shown) = (files::read_at_most(path.as_ref(), MAX_FILE_BYTES)?, path.as_ref().display());
        let text = files::plain_text(&String::from_utf8_lossy(&bytes));
        let mut lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let Some(TuningHeader { kernsmith_tuning: format }) =
            lines.next().and_then(|(line, _)| serde_json::from_str(line).ok())
        else {
            bail!(Invalid, "{shown} is not a tuning file; `kernsmith tune` writes one");
        };
        ensure!(
            format <= FORMAT,
            Unsupported,
            "{shown} has format version {format}; update kernsmith, which reads {FORMAT}"
        );
        let mut tuning = Tuning::default();
        let mut damaged = Vec::new();
        for (line, number) in lines {
            match serde_json::from_str::<TuningEntry>(line) {
                Ok(entry) => tuning.insert(entry),
                Err(_) => damaged.push(number),
            }
        }
        if let [first, more @ ..] = &damaged[..] {
            let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
            tuning.warnings.push(format!("{shown}: ignored the damaged entry on line {first}{more}"));
        }
        Ok(tuning)
    }

    /// What was amiss in the file.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub(crate) fn insert(&mut self, entry: TuningEntry) {
        self.entries.insert(entry.key.clone(), entry);
    }

    /// The entry for `problem` with its choice, or else why the entry that there is cannot be used.
    pub(crate) fn find(&self, problem: &Problem) -> Result<Option<Result<(&TuningEntry, Choice), &'static str>>> {
        let key = TuningKey::new(problem.selector.target, &problem.signature);
        let Some(entry) = self.entries.get(&key) else {
            let next = self.entries.range(TuningKey { driver: String::new(), ..key.clone() }..).next();
            let is_near = next.is_some_and(|(other, _)| (&other.device, &other.problem) == (&key.device, &key.problem));
            return Ok(is_near.then_some(Err("it was found with another driver")));
        };
        let kernels = problem.kernels()?;
        let kernel =
            kernels.into_iter().find(|kernel| kernel.name == entry.kernel && problem.hash(kernel) == entry.template);
        let Some(kernel) = kernel else { return Ok(Some(Err("its kernel has changed"))) };
        let values = kernel.parameters.keys().map(|name| entry.values.get(&**name).copied()).collect::<Option<_>>();
        let choice = values.map(|values| Choice { kernel: kernel.clone(), values });
        Ok(Some(match choice {
            Some(choice) if problem.allows(&choice)? => Ok((entry, choice)),
            _ => Err("its values are not among those that the kernel allows"),
        }))
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn save(&self, path: &Path) -> Result<()> {
        use std::io::Write;
        files::write_with(path, |file| {
            writeln!(file, "{}", serde_json::to_string(&TuningHeader { kernsmith_tuning: FORMAT })?)?;
            self.entries.values().try_for_each(|entry| writeln!(file, "{}", serde_json::to_string(entry)?))
        })
    }
}

impl Problem<'_> {
    fn hash(&self, kernel: &Kernel) -> String {
        let templates = &self.selector.ops.templates;
        let hooks = self.operation.op.template_hooks().map(|(_, template)| template);
        let names = kernel.passes.iter().map(|pass| &pass.template).chain(hooks);
        let sources = names.filter_map(|name| templates.source(name));
        let mut hasher = blake3::Hasher::new();
        for source in sources.flat_map(|source| templates.with_includes(source)) {
            hasher.update(source.text.as_bytes());
        }
        hasher.finalize().to_hex()[..16].to_owned()
    }

    /// An entry for `choice`, with no times yet.
    #[cfg(feature = "runtime")]
    pub fn entry(&self, choice: &Choice) -> TuningEntry {
        TuningEntry {
            key: TuningKey::new(self.selector.target, &self.signature),
            kernel: choice.kernel.name.clone(),
            template: self.hash(&choice.kernel),
            values: choice.tuning().map(|(name, value)| (name.to_owned(), value)).collect(),
            microseconds: 0.0,
            default_microseconds: 0.0,
            finished: false,
        }
    }
}
