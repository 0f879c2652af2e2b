//! The command line. Each command is one file, with a struct of its arguments, whose doc comment is its help, and
//! which has a `run`.

#[macro_use]
mod print;

#[cfg(feature = "runtime")]
mod bench;
#[cfg(feature = "compiler")]
mod compile;
mod completions;
#[cfg(feature = "runtime")]
mod debug;
#[cfg(feature = "runtime")]
mod device;
mod doctor;
#[cfg(feature = "compiler")]
mod generate;
mod hints;
mod inspect;
#[cfg(feature = "runtime")]
mod load;
#[cfg(feature = "compiler")]
mod op;
mod progress;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod registers;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod replace;
#[cfg(feature = "runtime")]
mod run;
mod spirv;
mod target;
#[cfg(feature = "compiler")]
mod targets;
#[cfg(feature = "runtime")]
mod tensors;
#[cfg(all(feature = "compiler", feature = "runtime"))]
mod tune;
mod verbose;
#[cfg(feature = "runtime")]
mod verify;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

pub use self::progress::show_pipelines;
use crate::{Result, files::guard};

/// A template-based kernel generator for Vulkan: GLSL templates in, ONNX models on any GPU out.
#[derive(Parser)]
#[command(name = "kernsmith", version, after_help = "Each command's --help has examples.")]
struct Cli {
    #[command(subcommand)]
    command: AnyCommand,
    /// Says on stderr what is being done, and when. Twice, it names each kernel too
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Any command")]
    verbose: u8,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one, for the life of the process")]
enum AnyCommand {
    #[cfg(feature = "compiler")]
    Gen(generate::GenCommand),
    #[cfg(feature = "runtime")]
    Run(run::RunCommand),
    #[cfg(feature = "runtime")]
    Verify(verify::VerifyCommand),
    #[cfg(feature = "runtime")]
    Bench(bench::BenchCommand),
    #[cfg(all(feature = "compiler", feature = "runtime"))]
    Tune(tune::TuneCommand),
    #[cfg(all(feature = "compiler", feature = "runtime"))]
    Registers(registers::RegistersCommand),
    Inspect(inspect::InspectCommand),
    Target(target::TargetCommand),
    #[cfg(feature = "compiler")]
    Op(op::OpCommand),
    Spirv(spirv::SpirvCommand),
    Doctor(doctor::DoctorCommand),
    Completions(completions::CompletionsCommand),
}

impl AnyCommand {
    fn run(self) -> Result<()> {
        match self {
            #[cfg(feature = "compiler")]
            AnyCommand::Gen(args) => args.run(),
            #[cfg(feature = "runtime")]
            AnyCommand::Run(args) => args.run(),
            #[cfg(feature = "runtime")]
            AnyCommand::Verify(args) => args.run(),
            #[cfg(feature = "runtime")]
            AnyCommand::Bench(args) => args.run(),
            #[cfg(all(feature = "compiler", feature = "runtime"))]
            AnyCommand::Tune(args) => args.run(),
            #[cfg(all(feature = "compiler", feature = "runtime"))]
            AnyCommand::Registers(args) => args.run(),
            AnyCommand::Inspect(args) => args.run(),
            AnyCommand::Target(args) => args.run(),
            #[cfg(feature = "compiler")]
            AnyCommand::Op(args) => args.run(),
            AnyCommand::Spirv(args) => args.run(),
            AnyCommand::Doctor(args) => args.run(),
            AnyCommand::Completions(args) => args.run(),
        }
    }
}

/// Runs a command line whose first word is the program's name.
///
/// Returns the exit status: 0, 1 for a failure or 2 for wrong usage, the last two with a message on stderr.
pub fn main(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    print::begin(None, false);
    let run = |cli: Cli| {
        verbose::enable(cli.verbose);
        guard::protecting_inputs(|| cli.command.run())
    };
    match Cli::try_parse_from(args).map(run) {
        Ok(Ok(())) => 0,
        Ok(Err(failure)) => {
            note!("error: {}", hints::worded(&failure));
            1
        }
        Err(usage) => {
            // Help comes this way too, and a reader that has left is owed none.
            let _ = usage.print();
            if usage.use_stderr() { 2 } else { 0 }
        }
    }
}

/// Parses a tolerance or a time.
#[cfg(feature = "runtime")]
fn non_negative(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..f64::INFINITY).contains(value)).ok_or("expected a number, 0 or more")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_has_consistent_arguments_and_an_example() {
        let cli = super::Cli::command();
        let outer = || cli.get_subcommands().map(|command| (command.get_name().to_owned(), command));
        let inner = outer().flat_map(|(name, command)| {
            command.get_subcommands().map(move |inner| (format!("{name} {}", inner.get_name()), inner))
        });
        for (name, command) in outer().chain(inner) {
            let help = command.clone().render_long_help().to_string();
            assert!(help.contains(&format!("  kernsmith {name}")), "no example in:\n{help}");
        }
        cli.debug_assert();
    }
}
