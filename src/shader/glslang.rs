//! GLSL to SPIR-V with shaderc, in process.

use std::{
    sync::{LazyLock, Once, OnceLock},
    thread,
};

use shaderc::{CompileOptions, EnvVersion, OptimizationLevel, ShaderKind, SpirvVersion, TargetEnv};

use super::Node;
use crate::{
    Error, Result, Target,
    ops::Ops,
    source::Source,
    spelling::suggestion,
    spirv::Version,
    target::Feature,
    template::{Line, TeraContext, glsl::words},
};

static SHADERC: LazyLock<shaderc::Result<shaderc::Compiler>> = LazyLock::new(shaderc::Compiler::new);
const FILE: &str = "kernel";

/// The SPIR-V, or shaderc's log. It is not optimised: drivers do that anyway, and shaderc's optimiser is slow and has
/// broken matrix kernels.
pub(super) fn compile(glsl: &str, target: &Target) -> Result<Vec<u32>, String> {
    compile_with(glsl, target.spirv, |_| ())
}

/// As [`compile`], with an OpLine wherever the code of another line of `glsl` starts.
pub(crate) fn compile_with_lines(glsl: &str, spirv: Version) -> Result<Vec<u32>, String> {
    compile_with(glsl, spirv, CompileOptions::set_generate_debug_info)
}

/// As [`compile_with_lines`], with every call inlined and the rest optimised.
pub(super) fn optimise(glsl: &str, spirv: Version) -> Result<Vec<u32>, String> {
    compile_with(glsl, spirv, |options| {
        options.set_generate_debug_info();
        options.set_optimization_level(OptimizationLevel::Performance);
    })
}

/// What `work` gives. Meanwhile glslang builds its tables for `target`, which takes as long as a dozen kernels.
pub(crate) fn while_starting<T>(target: &Target, work: impl FnOnce() -> T) -> T {
    static STARTED: Once = Once::new();
    thread::scope(|scope| {
        let start = || _ = compile("#version 450\nvoid main() {}", target);
        // With no thread, the first kernel builds them.
        STARTED.call_once(|| _ = thread::Builder::new().spawn_scoped(scope, start));
        work()
    })
}

/// `code`, which has no `#version`, with its own macros expanded. `None` if it has a mistake, which compiling reports.
pub(super) fn expand_macros(code: &str) -> Option<String> {
    ensure_no_nul(code).ok()?;
    let expanded = SHADERC.as_ref().ok()?.preprocess(&format!("#version 450\n{code}\n"), FILE, "main", None);
    Some(expanded.ok()?.as_text())
}

fn compile_with(glsl: &str, spirv: Version, adjust: fn(&mut CompileOptions<'static>)) -> Result<Vec<u32>, String> {
    ensure_no_nul(glsl)?;
    let shaderc = SHADERC.as_ref().map_err(ToString::to_string)?;
    let mut options = CompileOptions::new().map_err(|cause| cause.to_string())?;
    // Vulkan 1.4 adds nothing to 1.3 here, and older libraries do not know it.
    let (vulkan, spirv) = match spirv.minor {
        0..=3 => (EnvVersion::Vulkan1_1, SpirvVersion::V1_3),
        4 => (EnvVersion::Vulkan1_1, SpirvVersion::V1_4),
        5 => (EnvVersion::Vulkan1_2, SpirvVersion::V1_5),
        _ => (EnvVersion::Vulkan1_3, SpirvVersion::V1_6),
    };
    options.set_target_env(TargetEnv::Vulkan, vulkan as u32);
    options.set_target_spirv(spirv);
    adjust(&mut options);
    match shaderc.compile_into_spirv(glsl, ShaderKind::Compute, FILE, "main", Some(&options)) {
        Ok(artifact) => Ok(artifact.as_binary().to_vec()),
        Err(shaderc::Error::CompilationError(_, log)) => Err(log),
        Err(other) => Err(other.to_string()),
    }
}

/// The crate panics on one.
fn ensure_no_nul(glsl: &str) -> Result<(), String> {
    let line = glsl.lines().position(|line| line.contains('\0'));
    line.map_or(Ok(()), |line| Err(format!("{FILE}:{}: error: the text holds a NUL character", line + 1)))
}

/// The first error in shaderc's `log`, shown at the line of the template that it came from.
pub(super) fn explain<'a>(
    log: &str,
    lines: &[Line],
    names: Vec<String>,
    source_at: impl Fn(&str) -> Option<&'a Source>,
) -> Error {
    let located = log.lines().find_map(|entry| {
        let (number, message) = entry.strip_prefix(FILE)?.strip_prefix(':')?.split_once(": error: ")?;
        Some((lines.get(number.parse::<usize>().ok()?.checked_sub(1)?)?, message))
    });
    let Some((line, message)) = located else { return error!(Template, "GLSL: {}", log.trim().replace(FILE, "")) };
    let mut message = format!("GLSL: {}", message.trim_start_matches("'' :").trim().trim_end_matches(':'));
    if message.contains("undeclared identifier") || message.contains("no matching overloaded function") {
        let word = message.split('\'').nth(1).unwrap_or_default().to_owned();
        let declared = super::link::identifiers(lines).map(str::to_owned).chain(names);
        message += &suggestion(&word, declared.filter(|name| *name != word));
    }
    if let Some(family) = message.split_once("not requested: GL_KHR_shader_").map(|(_, family)| family.to_owned()) {
        message += &format!("; the kernel's entry should say `needs = [\"{family}\"]`, and the target must have that");
    }
    let Some((source, number)) = line.origin.as_ref().and_then(|(path, number)| Some((source_at(path)?, *number)))
    else {
        return error!(Template, "{message}, in: {}", line.text.trim());
    };
    let error = source.error(number, message);
    match source.text.lines().nth(number - 1).is_some_and(|own| own.trim() == line.text.trim()) {
        true => error,
        false => {
            error!(Template, "{error}\n{} = rendered as: {}", " ".repeat(number.to_string().len()), line.text.trim())
        }
    }
}

/// Names that the generator would have supplied, for suggestions.
pub(super) fn offered(node: &Node, ops: &Ops) -> Vec<String> {
    let mut names = Vec::from(["THREAD_INDEX", "GROUP_INDEX"].map(str::to_owned));
    for (operands, verbs) in [(&node.inputs, &["load", "load4"][..]), (&node.outputs, &["store", "store4", "finish"])] {
        for operand in operands {
            names.extend(verbs.iter().map(|verb| format!("{verb}_{}", operand.name)));
            names.push(format!("{}_LEN", operand.name));
        }
    }
    let library = ops.templates.sources().filter(|source| source.path.starts_with("templates/lib/"));
    let functions =
        library.flat_map(|source| words(&source.text)).filter(|word| word.starts_with("ks_") && !word.ends_with('_'));
    names.extend(functions.chain(node.sizes.iter().map(|size| &*size.name)).map(str::to_owned));
    names
}

/// The features that the linked shaderc is too old to write kernels for.
pub(crate) fn beyond_shaderc(ops: &Ops, target: &Target) -> Vec<Feature> {
    static PROBES: [(Feature, &str, OnceLock<bool>); 2] = [
        (Feature::CooperativeMatrix, "GL_KHR_cooperative_matrix", OnceLock::new()),
        (Feature::CooperativeMatrix2, "GL_NV_cooperative_matrix2", OnceLock::new()),
    ];
    let compiles = |extension: &str| {
        let lines = ops.templates.render("generated/probe.glsl", &TeraContext::default().with("extension", &extension));
        lines.is_ok_and(|lines| compile(&text_of(&lines), target).is_ok())
    };
    let wanted = PROBES.iter().filter(|(feature, ..)| target.has(*feature));
    let lacking = wanted.filter(|(_, extension, is_known)| !is_known.get_or_init(|| compiles(extension)));
    lacking.map(|(feature, ..)| *feature).collect()
}

pub(super) fn text_of(lines: &[Line]) -> String {
    lines.iter().flat_map(|line| [line.text.as_str(), "\n"]).collect()
}
