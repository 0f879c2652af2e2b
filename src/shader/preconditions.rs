//! What the library's functions ask of a kernel that calls them, and GLSL cannot check.

use super::{key::ShaderKey, link::identifiers, render::RenderedBody};
use crate::{Error, Result, source::Source};

/// The functions of `lib/group.glsl`.
const OVER_WORKGROUP: [&str; 10] = [
    "group_sum",
    "group_min",
    "group_max",
    "group_inclusive_sum",
    "group_inclusive_min",
    "group_inclusive_max",
    "group_exclusive_sum",
    "group_broadcast",
    "group_argmin",
    "group_argmax",
];

/// Before the kernel is compiled there is no `workgroup_size`, and the rest is checked.
pub(super) fn check<'a>(
    key: &ShaderKey,
    body: &RenderedBody,
    workgroup_size: Option<[u32; 3]>,
    source_at: impl Fn(&str) -> Option<&'a Source>,
) -> Result<()> {
    let is_called = |name: &&str| !body.usage.is_plain && body.usage.named().any(|word| word == *name);
    let Some(function) = OVER_WORKGROUP.into_iter().find(is_called) else { return Ok(()) };
    let declared = key.declarations.iter().find(|declared| declared.name == "THREADS");
    let stated = declared.and_then(|declared| declared.literal.as_ref()?.trim_end_matches('u').parse::<u32>().ok());
    let threads = workgroup_size.map(|size| size.iter().product::<u32>());
    let problem = match (stated, threads) {
        (None, _) => "a constant THREADS, from the entry's `tune` or `let`, or from the context".to_owned(),
        (Some(stated), Some(threads)) if stated != threads => {
            format!("THREADS to be the workgroup's size, {threads}, and it is {stated}")
        }
        (Some(stated), _) if !stated.is_power_of_two() => format!("THREADS to be a power of two, and it is {stated}"),
        _ => return Ok(()),
    };
    Err(error_at_word(body, function, format!("`{function}` needs {problem}"), source_at))
}

/// An error at the first line of the template that holds `word`.
pub(super) fn error_at_word<'a>(
    body: &RenderedBody,
    word: &str,
    problem: String,
    source_at: impl Fn(&str) -> Option<&'a Source>,
) -> Error {
    let line = body.lines.chunks(1).find(|line| identifiers(line).any(|found| found == word));
    match line.and_then(|line| line[0].origin.as_ref()).and_then(|(path, number)| Some((source_at(path)?, *number))) {
        Some((source, number)) => source.error(number, problem),
        None => error!(Template, "{problem}"),
    }
}
