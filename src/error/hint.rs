//! The ways out of a failure, as data. The words here are for Rust callers; the command line and Python have their own.

use std::fmt;

use crate::spelling::quoted;

/// What a caller can do about an [`Error`](crate::Error). It is written as advice to a Rust caller.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hint {
    /// Give the sizes that a model leaves open.
    GiveSizes {
        /// The named dimensions that need a value.
        dims: Vec<String>,
        /// The inputs that need a whole shape.
        inputs: Vec<String>,
    },
    /// Fix the values of these inputs, which decide shapes.
    FixInputs(Vec<String>),
    /// Run the model in a session, which can wait for sizes and conditions that a module cannot.
    RunInSession,
    /// Compile only the part of the model that ends at these tensors.
    CutAtOutputs(Vec<String>),
    /// State the type of this tensor, which is made an input.
    StateType(String),
    /// Provide the missing ops.
    AddOps,
    /// Keep these nodes in f32.
    KeepF32(Vec<String>),
    /// Compile the model into a module first.
    CompileModel,
    /// Compile the module again, for the inputs' shapes.
    CompileForShapes,
    /// Compile the module again, for this device.
    CompileForDevice,
    /// Say which of these functions to run.
    NameFunction(Vec<String>),
    /// Convert an input to this type.
    ConvertInput {
        /// As [`DType`](crate::DType) writes and parses it.
        name: &'static str,
        /// As NumPy, or ml_dtypes, knows it.
        numpy_name: &'static str,
    },
    /// Make the tensor on the session's own device.
    UseSessionDevice,
    /// Ask less of the device's memory.
    UseLessMemory,
    /// Start a new process in place of a fork.
    Spawn,
    /// Report a bug in kernsmith.
    ReportBug,
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let calls = |names: &[String], call: fn(&String) -> String| names.iter().map(call).collect::<String>();
        match self {
            Hint::GiveSizes { dims, inputs } => {
                let dims = calls(dims, |dim| format!(".dim({dim:?}, [N])"));
                let shapes = calls(inputs, |input| format!(".shape({input:?}, [N, ..])"));
                write!(f, "give them with `Options::new(){dims}{shapes}`")
            }
            Hint::FixInputs(inputs) => {
                let constants = calls(inputs, |input| format!(".constant({input:?}, tensor)"));
                write!(f, "fix that with `Options::new(){constants}`, or cut the graph")
            }
            Hint::RunInSession => f.write_str("no module can hold this model, but a `Session` runs it"),
            Hint::CutAtOutputs(tensors) => {
                let outputs = calls(tensors, |tensor| format!(".output({tensor:?})"));
                write!(f, "the part before them compiles with `Options::new(){outputs}`")
            }
            Hint::StateType(tensor) => write!(f, "state the type of {tensor:?} in `Options::input`"),
            Hint::AddOps => f.write_str("`Compiler::with_ops` and `SessionOptions::ops` add a folder of ops"),
            Hint::KeepF32(nodes) => {
                write!(f, "try `Options::new(){}`", calls(nodes, |node| format!(".keep_f32({node:?})")))
            }
            Hint::CompileModel => f.write_str("`Compiler::compile`, of the `compiler` feature, makes one from a model"),
            Hint::CompileForShapes => {
                f.write_str("pad the inputs, or compile the module for them with `Options::dim` or `Options::shape`")
            }
            Hint::CompileForDevice => f.write_str("compile it for `Device::target` or for `Target::minimum`"),
            Hint::NameFunction(names) => write!(f, "name one of {} in `Runner::call`", quoted(names)),
            Hint::ConvertInput { name, .. } => write!(f, "convert its elements to {name}"),
            Hint::UseSessionDevice => f.write_str("make it on `Session::device`"),
            Hint::UseLessMemory => f.write_str("close what else uses it, or use a smaller batch or `Precision::F16`"),
            Hint::Spawn => f.write_str("start the child with `std::process::Command`, or fork before using kernsmith"),
            Hint::ReportBug => {
                f.write_str("this is a bug in kernsmith; please report it, with the input that shows it")
            }
        }
    }
}
