//! How a session is opened, as kernsmith/_session.py states it.

use std::path::PathBuf;

use kernsmith::{Options, Precision, Result, Session, SessionOptions, Target, Tuning};
use pyo3::prelude::*;

use crate::{kernel::GivenKernel, session::Given};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    half: bool,
    keep_f32: Vec<String>,
    ops: Vec<PathBuf>,
    kernels: Vec<GivenKernel>,
    tuning: Option<PathBuf>,
    preset: Option<String>,
    target_file: Option<PathBuf>,
    dims: Vec<(String, usize)>,
    shapes: Vec<(String, Vec<usize>)>,
    overrides_by_name: Vec<(String, usize)>,
    overrides_by_denotation: Vec<(String, usize)>,
    constants: Vec<(String, Given)>,
    /// Each cut, with its type if that is stated.
    inputs: Vec<(String, Option<String>)>,
    outputs: Vec<String>,
    cached_shapes: usize,
    memory_budget: Option<u64>,
}

impl Settings {
    pub fn options(self) -> Result<SessionOptions> {
        let mut options = Session::options().cached_shapes(self.cached_shapes);
        options = options.memory_budget(self.memory_budget.unwrap_or(u64::MAX));
        for folder in &self.ops {
            options = options.ops(folder);
        }
        for GivenKernel { native } in &self.kernels {
            options = options.kernel(&native.get().0);
        }
        if let Some(name) = &self.preset {
            options = options.target(Target::preset(name)?);
        }
        if let Some(path) = &self.target_file {
            options = options.target(Target::from_file(path)?);
        }
        for (name, size) in &self.overrides_by_name {
            options = options.override_dim(name, *size);
        }
        for (denotation, size) in &self.overrides_by_denotation {
            options = options.override_denotation(denotation, *size);
        }
        Ok(match self.for_compiling()? {
            Some(compile) => options.compile(compile),
            None => options,
        })
    }

    /// None if none is given, since a module takes none.
    fn for_compiling(self) -> Result<Option<Options>> {
        let mut options = self.half.then(|| Options::new().precision(Precision::F16));
        for pattern in self.keep_f32 {
            options = Some(options.unwrap_or_default().keep_f32(pattern));
        }
        if let Some(path) = self.tuning {
            options = Some(options.unwrap_or_default().tuning(Tuning::open(path)?));
        }
        for (name, size) in self.dims {
            options = Some(options.unwrap_or_default().dim(name, [size]));
        }
        for (name, shape) in self.shapes {
            options = Some(options.unwrap_or_default().shape(name, shape));
        }
        for (name, value) in self.constants {
            options = Some(options.unwrap_or_default().constant(name, value.into_tensor()?));
        }
        for (name, ty) in self.inputs {
            options = Some(options.unwrap_or_default().input(name, ty.map(|ty| ty.parse()).transpose()?));
        }
        for name in self.outputs {
            options = Some(options.unwrap_or_default().output(name));
        }
        Ok(options)
    }
}
