//! The arguments of every command that compiles.

use std::{
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use super::progress::Progress;
use crate::{
    Compiled, Compiler, Model, Options, Precision, Result, Target, Tensor, Tuning,
    compiler::{Dump, MAX_FUNCTIONS},
    files::{self, guard},
};

/// Compiles a program for each compiler's target, under a progress bar, and prints any warnings.
pub(super) fn compile(compilers: &[Compiler], model: &Model, options: &Options) -> Result<Compiled> {
    let progress = Progress::new("compiling");
    let compiled = Compiler::compile_reporting(compilers, model, options, |done, total| progress.set(done, total))?;
    compiled.warnings().iter().for_each(|warning| note!("warning: {warning}"));
    Ok(compiled)
}

/// An earlier dump may be replaced even inside an op folder, where its GLSL was read along with the templates.
pub(super) fn save_dump(dump: &Dump, folder: &Path, with_listings: bool) -> Result<()> {
    for (name, _) in &dump.kernels {
        if folder.join(format!("{name}.spv")).exists() {
            guard::unprotect(&folder.join(format!("{name}.comp")));
        }
    }
    dump.write(folder, with_listings)
}

#[derive(clap::Args)]
pub(super) struct OpsArgs {
    /// A folder of ops and templates that add to, or replace, the built-in ones. Repeatable
    #[arg(long = "ops", value_name = "DIR")]
    pub folders: Vec<PathBuf>,
}

impl OpsArgs {
    pub fn compiler(&self, target: Target) -> Result<Compiler> {
        let compiler = self.folders.iter().try_fold(Compiler::new(target)?, Compiler::with_ops)?;
        compiler.warnings().iter().for_each(|warning| note!("warning: {warning}"));
        Ok(compiler)
    }
}

#[derive(clap::Args)]
pub(super) struct TuningArgs {
    /// The file that `tune` writes and `gen` reads [default: one in the user's cache]
    #[arg(long, value_name = "FILE")]
    tuning: Option<PathBuf>,
    /// Reads no tuning file
    #[arg(long, conflicts_with = "tuning")]
    no_tuning: bool,
}

impl TuningArgs {
    pub fn is_default(&self) -> bool {
        self.tuning.is_none()
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.tuning
            .clone()
            .or_else(|| Some(files::cache_folder("tuning")?.join("kernels.tuning")))
            .filter(|_| !self.no_tuning)
    }

    /// A file that was named must open; the cache's may be missing or damaged.
    pub fn open(&self) -> Result<Option<Tuning>> {
        match self.path().filter(|path| !self.is_default() || path.exists()).map(Tuning::open).transpose() {
            Err(error) if self.is_default() => {
                note!("warning: ignored the tuning in the cache: {error}");
                Ok(None)
            }
            opened => opened
                .inspect(|found| found.iter().flat_map(Tuning::warnings).for_each(|text| note!("warning: {text}"))),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Compiling a model")]
pub(super) struct CompileArgs {
    /// A named dimension's value; several, for a function each; or a range such as 1..128, for one function. Repeatable
    #[arg(long = "dim", value_name = "NAME=N[,N..]", value_parser = dimension)]
    dims: Vec<DimValues>,
    /// An input's whole shape. Repeatable
    #[arg(long = "shape", value_name = "INPUT=N,N..", value_parser = sizes)]
    shapes: Vec<(String, Vec<usize>)>,
    /// Fixes an input that decides a shape, from a .npy or .pb file. Repeatable
    #[arg(long = "const", value_name = "INPUT=FILE", value_parser = named_file)]
    constants: Vec<(String, PathBuf)>,
    /// The type that f32 tensors are stored in
    #[arg(long, default_value = "f32", ignore_case = true)]
    precision: Precision,
    /// With --precision f16, keeps in f32 the nodes whose name or op matches; * is any text. Repeatable
    #[arg(long, value_name = "PATTERN")]
    keep_f32: Vec<String>,
    #[command(flatten)]
    pub ops: OpsArgs,
    #[command(flatten)]
    pub tuning: TuningArgs,
}

impl CompileArgs {
    pub fn options(&self) -> Result<Options> {
        let options = self.untuned_options()?;
        let Some(tuning) = self.tuning.open()? else { return Ok(options) };
        if let Some(path) = self.tuning.path().filter(|_| self.tuning.is_default()) {
            note!("note: read the tuning in {}; --no-tuning leaves it out", path.display());
        }
        Ok(options.tuning(tuning))
    }

    pub fn untuned_options(&self) -> Result<Options> {
        let mut options = Options::new().precision(self.precision);
        for DimValues { name, ranges } in &self.dims {
            let is_alone = self.dims.iter().filter(|dim| dim.name == *name).count() == 1;
            options = match &ranges[..] {
                [range] if is_alone && range.start() < range.end() => options.dim_range(name, range.clone()),
                _ => options.dim(name, ranges.iter().flat_map(|range| range.clone().take(MAX_FUNCTIONS + 1))),
            };
            // The many functions of a listed range share their kernels.
            options.push_sizes |=
                (ranges.len() > 1 || !is_alone) && ranges.iter().any(|range| range.start() < range.end());
        }
        options = self.shapes.iter().fold(options, |options, (name, shape)| options.shape(name, shape.clone()));
        options = self.keep_f32.iter().fold(options, Options::keep_f32);
        self.constants.iter().try_fold(options, |options, (name, path)| Ok(options.constant(name, Tensor::open(path)?)))
    }
}

#[derive(Clone)]
struct DimValues {
    name: String,
    /// A single value is a range of one.
    ranges: Vec<RangeInclusive<usize>>,
}

fn dimension(text: &str) -> Result<DimValues, String> {
    let (name, list) = text.rsplit_once('=').ok_or("expected a name, `=` and numbers")?;
    let mut ranges = Vec::new();
    for item in list.split(',').filter(|_| !list.is_empty()) {
        let (first, last) = item.split_once("..").unwrap_or((item, item));
        let parse =
            |size: &str| size.trim().parse().map_err(|_| format!("{item:?} is not a size, nor a range like 1..128"));
        let (first, last): (usize, usize) = (parse(first)?, parse(last)?);
        if last < first {
            return Err(format!("the range {item} is empty; its least value comes first"));
        }
        ranges.push(first..=last);
    }
    Ok(DimValues { name: name.to_owned(), ranges })
}

pub(super) fn sizes(text: &str) -> Result<(String, Vec<usize>), String> {
    let (name, values) = text.rsplit_once('=').ok_or("expected a name, `=` and numbers")?;
    let values = values.split(',').map(str::trim).filter(|_| !values.is_empty());
    let values = values.map(|value| value.parse().map_err(|_| format!("{value:?} is not a size")));
    Ok((name.to_owned(), values.collect::<Result<_, _>>()?))
}

fn named_file(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=').map(|(name, path)| (name.to_owned(), path.into())).ok_or("expected a name, `=` and a file")
}
