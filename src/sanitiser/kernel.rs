//! A kernel with probes in it.

use std::sync::Arc;

use foldhash::HashSet;

use super::log::STRAYS;
use crate::{
    Result, Shader,
    shader::compile_with_lines,
    spirv::{
        self, Reflection,
        probes::{AccessKind, Probes, Role, add_probes},
    },
    template::{Line, glsl::words},
};

const PROBES: &str = include_str!("probes.glsl");
const PROBED_MAIN: &str = "ks_probed_main";

/// The accessors that take a row-major index, with the elements that each reaches from it.
pub(super) const BY_INDEX: [(&str, u32); 11] = [
    ("load_", 1),
    ("load4_", 4),
    ("store_", 1),
    ("store4_", 4),
    ("finish_", 1),
    ("finish4_", 4),
    ("prefetch4_", 4),
    ("finish_prefetched_", 4),
    ("atomic_add_", 1),
    ("atomic_min_", 1),
    ("atomic_max_", 1),
];
/// Those that take a place in a buffer.
pub(super) const BY_PLACE: [&str; 3] = ["read_bits_", "read_", "read4_"];

pub(super) struct ProbedKernel {
    pub words: Arc<[u32]>,
    pub reflection: Arc<Reflection>,
    pub probes: Probes,
    pub log_binding: u32,
    /// The room for bounds in its log.
    pub bounds: usize,
    /// In a workgroup.
    pub threads: u32,
    lines: Vec<Line>,
}

impl ProbedKernel {
    pub fn new(shader: &Shader) -> Result<ProbedKernel> {
        let slots = shader.interface.slots.len() as u32;
        let log_binding = shader.bindings().iter().map(|variable| variable.binding + 1).fold(slots + 1, u32::max);
        let (threads, bounds) = (shader.workgroup_size().iter().product(), most_bounds(shader));
        let each_bound = Vec::from_iter((0..bounds).map(|bound| format!("ks_bounds[{bound}].xyz"))).join(", ");
        let glsl = format!(
            "{}#define KS_LOG_BINDING {log_binding}\n#define KS_GROUP_THREADS {threads}u\n#define KS_STRAYS {STRAYS}u\n\
             #define KS_BOUNDS {bounds}\n#define KS_READ_BOUNDS uvec3[]({each_bound})\n{PROBES}",
            with_main_renamed(shader.glsl())
        );
        let words = compile_with_lines(&glsl, shader.reflection().version);
        let words = words.map_err(|log| error!(Unsupported, "it does not compile with probes: {}", log.trim()))?;

        let lines = shader.lines().to_vec();
        let stored = stored_tensors(shader);
        let roles = |name: &str, line: u32| role(name, lines.get(line.checked_sub(1)? as usize)?, &stored);
        let (words, probes) = add_probes(&words, &roles)?;
        let words = spirv::strip_names(&spirv::hide_specials(words)?)?;
        let reflection = spirv::reflect(&words)?.into();
        Ok(ProbedKernel { words: words.into(), reflection, probes, log_binding, bounds, threads, lines })
    }

    /// The places in templates of these lines of GLSL, each with its text. The generator's own are left out.
    pub fn places(&self, lines: &[u32]) -> impl Iterator<Item = (String, &str)> {
        lines.iter().filter_map(|number| {
            let line = self.lines.get(number.checked_sub(1)? as usize).filter(|line| !line.is_generated())?;
            let (path, number) = line.origin.as_ref()?;
            Some((format!("{path}:{number}"), line.text.trim()))
        })
    }
}

/// The room for bounds in the log, which must be known before the probes are: one for each accessor that the kernel
/// names, and for each buffer.
fn most_bounds(shader: &Shader) -> usize {
    let verbs = || BY_INDEX.iter().map(|(verb, _)| verb).chain(&BY_PLACE);
    let accessors = HashSet::from_iter(words(shader.glsl()).filter(|word| verbs().any(|verb| word.starts_with(verb))));
    (accessors.len() + shader.bindings().len()).max(1)
}

/// The tensors for which the kernel names `store_` or `store4_`.
fn stored_tensors(shader: &Shader) -> HashSet<&str> {
    words(shader.glsl()).filter_map(|word| word.strip_prefix("store_").or(word.strip_prefix("store4_"))).collect()
}

/// `line` defines the function. A template may have one of its own with an accessor's name. Only the accesses to the
/// `stored` tensors can race.
fn role(name: &str, line: &Line, stored: &HashSet<&str>) -> Option<Role> {
    if name == "ks_print" {
        return Some(Role::Prints);
    } else if !line.is_generated() {
        return None;
    }
    for (verb, elements) in BY_INDEX {
        let Some(tensor) = name.strip_prefix(verb) else { continue };
        let kind = match verb {
            _ if !stored.contains(tensor) => return Some(Role::Indexes),
            "store_" | "store4_" => AccessKind::Write,
            "load_" | "load4_" => AccessKind::Read,
            _ if verb.starts_with("atomic_") => AccessKind::Atomic { reads: true },
            _ => return Some(Role::Indexes),
        };
        return Some(Role::Accesses { tensor: tensor.to_owned(), kind, elements });
    }
    BY_PLACE.iter().any(|verb| name.starts_with(verb)).then_some(Role::Indexes)
}

/// A macro would not do, since the generated code may have one of that name.
fn with_main_renamed(glsl: &str) -> String {
    let is_separator = |next: char| !next.is_ascii_alphanumeric() && next != '_';
    let mut renamed = String::with_capacity(glsl.len());
    for piece in glsl.split_inclusive(is_separator) {
        let (word, separator) = piece.split_at(piece.trim_end_matches(is_separator).len());
        renamed.extend([if word == "main" { PROBED_MAIN } else { word }, separator]);
    }
    renamed
}
