//! `kernsmith doctor`

#[cfg(feature = "runtime")]
mod vulkan;

use std::env;

use serde::Serialize;

use super::print;
use crate::{Result, files};

/// Says what is installed, what is missing, and how to get it
///
/// It fails if something that this build needs is missing or does not work.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith doctor
  kernsmith doctor --json")]
pub(super) struct DoctorCommand {
    /// Prints the findings as JSON
    #[arg(long)]
    json: bool,
    #[cfg(feature = "runtime")]
    #[command(flatten)]
    device: super::device::DeviceArgs,
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    status: Status,
    found: String,
    advice: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// kernsmith works without it, if less well.
    Optional,
    Missing,
}

impl Finding {
    fn ok(name: &'static str, found: impl ToString) -> Finding {
        Finding { name, status: Status::Ok, found: found.to_string(), advice: None }
    }

    fn optional(name: &'static str, found: impl ToString, advice: &str) -> Finding {
        Finding { status: Status::Optional, advice: Some(advice.into()), ..Finding::ok(name, found) }
    }

    /// The library's messages end with the way out.
    fn missing(name: &'static str, failure: &crate::Error) -> Finding {
        let message = super::hints::worded(failure);
        let (found, advice) =
            message.split_once("; ").map_or((&*message, None), |(found, advice)| (found, Some(advice)));
        Finding { status: Status::Missing, advice: advice.map(String::from), ..Finding::ok(name, found) }
    }
}

impl DoctorCommand {
    pub fn run(self) -> Result<()> {
        let mut findings = vec![this_build()];
        #[cfg(feature = "compiler")]
        findings.push(shaderc().unwrap_or_else(|failure| Finding::missing("shaderc", &failure)));
        #[cfg(feature = "runtime")]
        findings.extend(vulkan::examine(&self.device));
        findings.extend([spirv_tools(), cache()]);

        if self.json {
            print::json(&findings)?;
        } else {
            findings.iter().try_for_each(show)?;
        }
        let missing = findings.iter().filter(|finding| finding.status == Status::Missing);
        let missing: Vec<&str> = missing.map(|finding| finding.name).collect();
        ensure!(missing.is_empty(), NoDevice, "missing or not working: {}", missing.join(", "));
        Ok(())
    }
}

fn show(Finding { name, status, found, advice }: &Finding) -> Result<()> {
    let status = match status {
        Status::Ok => "ok",
        Status::Optional => "optional",
        Status::Missing => "MISSING",
    };
    say!("{status:9} {name:17} {found}")?;
    advice.iter().try_for_each(|advice| say!("{:27} {advice}", ""))
}

fn this_build() -> Finding {
    let found = format!("{} for {} on {}", env!("CARGO_PKG_VERSION"), env::consts::OS, env::consts::ARCH);
    let lacks = |feature: &str, job: &str| {
        Finding::optional("kernsmith", &found, &format!("to {job}, build it with the `{feature}` feature"))
    };
    match (cfg!(feature = "compiler"), cfg!(feature = "runtime")) {
        (false, _) => lacks("compiler", "compile models"),
        (_, false) => lacks("runtime", "run modules"),
        _ => Finding::ok("kernsmith", &found),
    }
}

#[cfg(feature = "compiler")]
fn shaderc() -> Result<Finding> {
    // This preset has every feature that an old shaderc cannot serve.
    let compiler = crate::Compiler::new(crate::target::Description::preset("nvidia")?.target.clone())?;
    compiler.compile(&trial_model()?, &crate::Options::new())?;
    Ok(match compiler.warnings() {
        [] => Finding::ok("shaderc", "it compiles kernels, those for matrix units too"),
        _ => Finding::optional(
            "shaderc",
            "it compiles kernels, but is too old for some of those for matrix units",
            "build kernsmith with `--features bundled-shaderc`, or with a newer shaderc in SHADERC_LIB_DIR",
        ),
    })
}

/// It squares each of three numbers.
#[cfg(feature = "compiler")]
fn trial_model() -> Result<crate::Model> {
    let node = serde_json::json!({ "op": "Mul", "inputs": ["x", "x"], "outputs": ["y"] });
    let graph = serde_json::json!({ "inputs": { "x": "f32[3]" }, "nodes": [node], "outputs": ["y"] });
    crate::Model::from_json(&graph.to_string())
}

fn spirv_tools() -> Finding {
    let program = format!("spirv-val{}", env::consts::EXE_SUFFIX);
    let path = env::var_os("PATH").unwrap_or_default();
    match env::split_paths(&path).map(|folder| folder.join(&program)).find(|file| file.is_file()) {
        Some(file) => Finding::ok("spirv-val", file.display()),
        None => Finding::optional(
            "spirv-val",
            "it is not on PATH",
            "to validate dumped kernels, install spirv-tools or the Vulkan SDK",
        ),
    }
}

fn cache() -> Finding {
    match files::cache_folder("").filter(|folder| tempfile::tempfile_in(folder).is_ok()) {
        Some(folder) => Finding::ok("cache", folder.display()),
        None => Finding::optional(
            "cache",
            "there is no folder for it that can be written, so each process builds its pipelines again",
            "make the user's cache folder writable; on Linux, XDG_CACHE_HOME names it",
        ),
    }
}
