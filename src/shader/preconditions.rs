//! What the library's functions ask of a kernel that calls them, and GLSL cannot check.

use super::{key::ShaderKey, link::identifiers, render::RenderedBody};
use crate::{Result, source::Source};

/// The functions of `lib/group.glsl`.
const OVER_WORKGROUP: [&str; 3] = ["group_sum", "group_min", "group_max"];

pub(super) fn check<'a>(
    key: &ShaderKey,
    body: &RenderedBody,
    workgroup_size: [u32; 3],
    source_at: impl Fn(&str) -> Option<&'a Source>,
) -> Result<()> {
    let is_called = |name: &&str| body.usage.named().any(|word| word == *name);
    let Some(function) = OVER_WORKGROUP.into_iter().find(is_called) else { return Ok(()) };
    let declared = key.declarations.iter().find(|declared| declared.name == "THREADS");
    let stated = declared.and_then(|declared| declared.literal.as_ref()?.trim_end_matches('u').parse::<u32>().ok());
    let threads: u32 = workgroup_size.iter().product();
    let problem = match stated {
        Some(stated) if stated != threads => {
            format!("`{function}` needs THREADS to be the workgroup's size, {threads}, and it is {stated}")
        }
        Some(stated) if !stated.is_power_of_two() => {
            format!("`{function}` needs THREADS to be a power of two, and it is {stated}")
        }
        _ => return Ok(()),
    };
    let call = body.lines.chunks(1).find(|line| identifiers(line).any(|word| word == function));
    match call.and_then(|line| line[0].origin.as_ref()).and_then(|(path, number)| Some((source_at(path)?, *number))) {
        Some((source, number)) => Err(source.error(number, problem)),
        None => Err(error!(Template, "{problem}")),
    }
}
