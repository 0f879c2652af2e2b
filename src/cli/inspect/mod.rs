//! `kernsmith inspect`

mod module;
mod page;
mod spirv;

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use self::page::Sources;
use super::print;
use crate::{
    Module, Result,
    files::{self, Holding, InputFile},
};

/// Describes a module (.ksm), a model as `gen` would compile it, or any SPIR-V file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith inspect model.ksm
  kernsmith inspect model.onnx --html -o model.html
  kernsmith inspect model.ksm --html --profile trace.json -o model.html
  kernsmith inspect model.ksm --extract 0 -o kernel.spv
  kernsmith inspect kernel.spv --json")]
#[command(group = clap::ArgGroup::new("writes").args(["html", "extract"]).conflicts_with("json"))]
pub(super) struct InspectCommand {
    /// A .ksm or .spv file, an ONNX model or a JSON graph
    file: PathBuf,
    /// Prints the description as JSON
    #[arg(long)]
    json: bool,
    /// Writes one page with the dispatches, barriers, memory and kernels
    #[arg(long)]
    html: bool,
    /// Adds to the page the times in this trace, from `bench --profile`
    #[arg(long, value_name = "TRACE.json", requires = "html")]
    profile: Option<PathBuf>,
    /// Writes the SPIR-V of the module's kernel with this number or name
    #[arg(long, value_name = "KERNEL", requires = "output")]
    extract: Option<String>,
    /// Where --extract or --html writes [default for --html: stdout or, on a terminal, FILE's name with .html]
    #[arg(short, long, value_name = "FILE", requires = "writes")]
    output: Option<PathBuf>,
    #[cfg(feature = "compiler")]
    #[command(flatten)]
    targets: super::targets::TargetArgs,
    #[cfg(feature = "compiler")]
    #[command(flatten)]
    compile: super::compile::CompileArgs,
}

impl InspectCommand {
    pub fn run(self) -> Result<()> {
        let file = InputFile::open(&self.file)?;
        if self.extract.is_none() && spirv::is_meant(&self.file, file.start()) {
            ensure!(!self.html, Invalid, "--html takes a module or a model; `kernsmith spirv dis` prints SPIR-V");
            return spirv::print(&file.read(Holding::Copy)?, self.json)
                .map_err(|failure| failure.within(self.file.display()));
        }
        let (module, sources) = self.open(file)?;
        match (&self.extract, &self.output) {
            (Some(kernel), Some(path)) => {
                files::write(path, crate::spirv::to_bytes(&module::kernel(&module, kernel)?.words))
            }
            _ if self.html => self.write_page(&module, &sources),
            _ => module::print(&module, self.json),
        }
    }

    fn open(&self, file: InputFile) -> Result<(Module, Sources)> {
        #[cfg(feature = "compiler")]
        if !Module::has_magic(file.start()) && self.file.extension().is_none_or(|end| !end.eq_ignore_ascii_case("ksm"))
        {
            let (model, mut options) = (crate::Model::from_file(file, Holding::Copy)?, self.compile.options()?);
            options.dump = self.html;
            let compilers = self.targets.all()?.into_iter().map(|target| self.compile.ops.compiler(target));
            let compiled = super::compile::compile(&compilers.collect::<Result<Vec<_>>>()?, &model, &options)?;
            let sources = Sources::of(&compiled)?;
            return Ok((compiled.into_module(), sources));
        }
        let module = Module::from_file(file)?;
        crate::plan::verify_variants(&module).map_err(|error| error.within(self.file.display()))?;
        Ok((module, Sources::default()))
    }

    fn write_page(&self, module: &Module, sources: &Sources) -> Result<()> {
        let name = Path::new(self.file.file_name().unwrap_or_default());
        let page = page::render(&name.to_string_lossy(), module, sources, self.profile.as_deref())?;
        match &self.output {
            Some(path) => files::write(path, page),
            None if io::stdout().is_terminal() => {
                let path = name.with_extension("html");
                files::write(&path, page).and_then(|()| say!("wrote {}", path.display()))
            }
            None => print::raw(page),
        }
    }
}
