//! `kernsmith spirv`: the toolkit for SPIR-V modules.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use super::print;
use crate::{Error, Result, files, spirv};

/// Prints, assembles, splits and links SPIR-V modules, Vulkan's or OpenCL's
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith spirv dis kernel.spv > kernel.spvasm
  kernsmith spirv as kernel.spvasm -o kernel.spv
  kernsmith spirv split mixed.spv --by kind -o parts
  kernsmith spirv link parts/spmd.spv parts/esimd.spv -o mixed.spv")]
pub(super) struct SpirvCommand {
    #[command(subcommand)]
    tool: Tool,
}

#[derive(clap::Subcommand)]
enum Tool {
    /// Prints a module as Khronos's text, which assembles to the same words
    #[command(after_help = "Example:\n  kernsmith spirv dis kernel.spv --names")]
    Dis {
        /// A .spv file
        file: PathBuf,
        /// Names ids after their debug names, types and values; assembling then renumbers them
        #[arg(long)]
        names: bool,
    },
    /// Assembles Khronos's text
    #[command(after_help = "Example:\n  kernsmith spirv as kernel.spvasm -o kernel.spv")]
    As {
        /// The text; a comment such as `; Version: 1.3` at its top sets the version, which is otherwise 1.6
        file: PathBuf,
        /// The .spv file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Splits a module, and prints the files written
    #[command(after_help = "Example:\n  kernsmith spirv split kernels.spv --by entry -o parts")]
    Split {
        /// A .spv file
        file: PathBuf,
        /// What each part holds
        #[arg(long)]
        by: By,
        /// The folder to write to, made if need be
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
    },
    /// Joins modules, resolving imports against exports
    #[command(after_help = "Example:\n  kernsmith spirv link main.spv library.spv -o program.spv")]
    Link {
        /// The .spv files
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// The .spv file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    /// One kind of function: spmd.spv and esimd.spv
    Kind,
    /// One entry point and what it reaches: NAME.spv
    Entry,
}

impl SpirvCommand {
    pub(super) fn run(self) -> Result<()> {
        match self.tool {
            Tool::Dis { file, names: true } => print::raw(with_words(&file, spirv::disassemble)?),
            Tool::Dis { file, names: false } => print::raw(with_words(&file, spirv::disassemble_exact)?),
            Tool::As { file, output } => {
                // The text is read as it is, since a string in it may hold a carriage return.
                let bytes = files::read(&file)?;
                let text = str::from_utf8(&bytes)
                    .map_err(|cause| error!(Invalid, "this is not assembly text").caused_by(cause));
                let words = text.and_then(spirv::assemble).map_err(|error| error.within(file.display()))?;
                files::write(&output, spirv::to_bytes(&words))
            }
            Tool::Split { file, by: By::Kind, output } => {
                write_parts(with_words(&file, spirv::split_by_kind)?, &output)
            }
            Tool::Split { file, by: By::Entry, output } => {
                write_parts(with_words(&file, spirv::split_by_entry)?, &output)
            }
            Tool::Link { files, output } => {
                let read = |file: &PathBuf| with_words(file, |words| Ok((file.display().to_string(), words.to_vec())));
                let modules = files.iter().map(read).collect::<Result<Vec<_>>>()?;
                let borrowed: Vec<_> = modules.iter().map(|(name, words)| (name.as_str(), words.as_slice())).collect();
                files::write(&output, spirv::to_bytes(&spirv::link(&borrowed)?))
            }
        }
    }
}

/// Applies `action` to a `.spv` file, whose name starts any error.
fn with_words<T>(file: &Path, action: impl FnOnce(&[u32]) -> Result<T>) -> Result<T> {
    spirv::from_bytes(&files::read(file)?)
        .and_then(|words| action(&words))
        .map_err(|error| error.within(file.display()))
}

fn write_parts(parts: Vec<spirv::Part>, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
    let mut taken = HashSet::new();
    let paths = Vec::from_iter(parts.iter().map(|part| folder.join(file_name(&part.name, &mut taken))));
    paths.iter().try_for_each(|path| files::guard::ensure_writable(path))?;
    for (part, path) in parts.iter().zip(&paths) {
        files::write(path, spirv::to_bytes(&part.words))?;
        say!("{}", path.display())?;
    }
    Ok(())
}

/// A name that stays inside its folder, and differs from those `taken` even where letter case does not count.
fn file_name(name: &str, taken: &mut HashSet<String>) -> String {
    let safe =
        |(index, c): (usize, char)| if c.is_alphanumeric() || index > 0 && matches!(c, '-' | '.') { c } else { '_' };
    let within_limit = name.char_indices().take_while(|&(index, _)| index < 230);
    let stem: String = if name.is_empty() { "_".into() } else { within_limit.map(safe).collect() };
    let mut candidate = format!("{stem}.spv");
    for number in 2.. {
        if taken.insert(candidate.to_lowercase()) {
            break;
        }
        candidate = format!("{stem}-{number}.spv");
    }
    candidate
}
