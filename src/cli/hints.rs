//! Errors in the command line's own words.

use crate::{Error, Hint, spelling};

/// The whole text of `error`, with flags and commands as its ways out.
pub(super) fn worded(error: &Error) -> String {
    error.worded(word)
}

pub(super) fn word(hint: &Hint) -> String {
    match hint {
        Hint::GiveSizes { dims, inputs } => {
            let dims = dims.iter().map(|dim| format!("--dim {dim:?}=N"));
            let shapes = inputs.iter().map(|input| format!("--shape {input:?}=N,N.."));
            format!("give them with {}", Vec::from_iter(dims.chain(shapes)).join(" "))
        }
        Hint::FixInputs(inputs) => format!("fix that with {}, or cut the graph", flags("--const", inputs, "=FILE")),
        Hint::RunInSession => {
            "no module can hold this model, but a session runs it, as `kernsmith run MODEL` does".into()
        }
        Hint::CutAtOutputs(tensors) => format!("the part before them compiles with {}", flags("--output", tensors, "")),
        Hint::StateType(tensor) => format!("state the type of {tensor:?}, as in --input {tensor:?}=f32[1,8]"),
        Hint::AddOps => "`kernsmith op list` shows the ops, and --ops DIR adds more".into(),
        Hint::KeepF32(nodes) => format!("try {}", flags("--keep-f32", nodes, "")),
        Hint::CompileModel => "`kernsmith gen` makes one from a model".into(),
        Hint::CompileForShapes => "pad the inputs, or generate the module for them with --dim or --shape".into(),
        Hint::CompileForDevice => "generate it with `--target device` or `--target vulkan1.1`".into(),
        Hint::NameFunction(names) => format!("name one of {} with --function", spelling::quoted(names)),
        Hint::ConvertInput { numpy_name, .. } => format!("convert it, in NumPy with `.astype({numpy_name:?})`"),
        Hint::UseLessMemory => "close what else uses it, or use a smaller batch or `--precision f16`".into(),
        // No command meets the first two.
        Hint::UseSessionDevice | Hint::Spawn | Hint::ReportBug => hint.to_string(),
    }
}

/// `flag` once for each name, each followed by `value`.
fn flags(flag: &str, names: &[String], value: &str) -> String {
    Vec::from_iter(names.iter().map(|name| format!("{flag} {name:?}{value}"))).join(" ")
}
