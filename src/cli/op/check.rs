//! `kernsmith op check`.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use serde_json::{Value, json};

use crate::{
    Attr, Result, Target,
    cli::{
        compile::{OpsArgs, save_dump, sizes},
        device::DeviceArgs,
        hints, print,
        progress::Progress,
    },
    compiler::Dump,
    op_check::{OpChecker, OpReport, Settings, VariantReport, Verdict, indented},
    ops::Op,
    runtime::Workbench,
    sanitiser,
};

const POLL: Duration = Duration::from_millis(10);
/// An editor may save in several steps.
const SETTLE: Duration = Duration::from_millis(25);
const LAVAPIPE_TRADE_OFFS: &str = "GALLIVM_PERF";

/// Sanitises an op's kernels on its example and on awkward shapes, and compares them with its reference and one another
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kernsmith op check --ops my_ops --watch
  kernsmith op check acme.RowScale --ops my_ops --shape x=4096,4096 --set THREADS=256 --stats
  kernsmith op check ks.MatMul --target vulkan1.1")]
pub(super) struct OpCheckCommand {
    /// The ops [default: those in the folders of --ops, or else all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    ops: OpsArgs,
    /// Checks again whenever a file in those folders changes
    #[arg(long, requires = "folders")]
    watch: bool,
    /// Tries only this shape; sizes that are equal in the example follow it. Repeatable
    #[arg(long = "shape", value_name = "INPUT=N,N..", value_parser = sizes)]
    shapes: Vec<(String, Vec<usize>)>,
    /// Sets an attribute, or picks one of a tuning parameter's values. Repeatable
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    values: Vec<(String, Attr)>,
    /// Runs every combination of tuning values on every case [default: for a kernel with over 8, a few in which every
    /// value occurs]
    #[arg(long)]
    exhaustive: bool,
    /// Fails an op with anything unverified: a kernel, a variant or an optional input
    #[arg(long)]
    strict: bool,
    /// Generates for a preset or a target file that the device can run [default: the device, and a case each
    /// for vulkan1.1 and the device's other subgroup sizes]
    #[arg(long, value_name = "NAME|FILE")]
    target: Option<String>,
    #[command(flatten)]
    device: DeviceArgs,
    /// Shows registers and spills, where the driver reports them
    #[arg(long)]
    stats: bool,
    /// Writes each variant's context, GLSL, SPIR-V and assembly, and plan.txt
    #[arg(long)]
    dump_asm: bool,
    /// Where the dump goes; it implies --dump-asm [default: dump]
    #[arg(long, value_name = "DIR")]
    dump_dir: Option<PathBuf>,
    /// Prints each op's verdict and variants as JSON
    #[arg(long, conflicts_with = "watch")]
    json: bool,
}

impl OpCheckCommand {
    pub fn run(self) -> Result<()> {
        print::begin(None, self.json);
        if self.watch && self.shapes.is_empty() {
            hurry_lavapipe();
        }
        let device = self.device.open()?;
        let target = match self.target.as_deref() {
            None | Some("device") => device.target().clone(),
            Some(name) => crate::target::Description::preset_or_file(name)?.target,
        };
        let bench = Workbench::new(&device);
        if !self.watch {
            return self.check(&bench, &target);
        }
        loop {
            let (seen, start) = (self.files(), Instant::now());
            if let Err(failure) = self.check(&bench, &target) {
                note!("error: {}", hints::worded(&failure));
            }
            say!("watching for changes; that took {:.2} s\n", start.elapsed().as_secs_f64())?;
            while self.files() == seen {
                std::thread::sleep(POLL);
            }
            std::thread::sleep(SETTLE);
        }
    }

    fn check(&self, bench: &Workbench, target: &Target) -> Result<()> {
        let compiler = self.ops.compiler(sanitiser::leaving_room(target.clone(), bench.device()))?;
        let known = compiler.ops.clone();
        let mut ops: Vec<&Arc<Op>> = self.names.iter().map(|name| known.find(name)).collect::<Result<_>>()?;
        if ops.is_empty() {
            let has_own = known.iter().any(|op| !op.origin.is_built_in);
            ops = known.iter().filter(|op| !(has_own && op.origin.is_built_in)).collect();
        }
        let settings = Settings {
            shapes: self.shapes.clone(),
            values: self.values.iter().cloned().collect(),
            exhaustive: self.exhaustive,
            other_targets: self.target.is_none() && self.shapes.is_empty(),
            statistics: self.stats,
            dump: self.dump_asm || self.dump_dir.is_some(),
        };
        let (checker, mut dump) = (OpChecker::new(compiler, bench, &settings), Dump::default());
        let (mut verdicts, mut described, progress) = (Vec::new(), Vec::new(), Progress::new("checking"));
        let mut failures = Vec::new();
        progress.set(0, ops.len());
        checker.check_each(&ops, &mut dump, |op, checked| {
            let verdict = print_report(op, &checked, &settings)?;
            verdicts.push(verdict);
            progress.set(verdicts.len(), ops.len());
            described.push(describe(op, &checked, verdict));
            let is_all_verified = checked.iter().flatten().any(|report| report.is_all_verified());
            match verdict {
                Verdict::Failed => failures.push(op.name.to_string()),
                Verdict::Ok if is_all_verified => {}
                _ => failures.extend(self.strict.then(|| format!("{} (not all verified)", op.name))),
            }
            Ok(())
        })?;
        drop(progress);
        if settings.dump {
            save_dump(&dump, self.dump_folder(), true)?;
            say!("dumped {} kernels and plan.txt in {}", dump.kernels.len(), self.dump_folder().display())?;
        }
        let [ok, unverified, failed] = [Verdict::Ok, Verdict::Unverified, Verdict::Failed]
            .map(|kind| verdicts.iter().filter(|verdict| **verdict == kind).count());
        say!("{ok} ok, {unverified} unverified, {failed} failed")?;
        print::answer(&described)?;
        ensure!(failures.is_empty(), Template, "the check failed for {}", failures.join(", "));
        Ok(())
    }

    fn dump_folder(&self) -> &Path {
        self.dump_dir.as_deref().unwrap_or(Path::new("dump"))
    }

    /// The length and the time of each file that may bear on the ops.
    fn files(&self) -> Vec<(PathBuf, u64, Option<SystemTime>)> {
        let dump = self.dump_folder().canonicalize().ok();
        let counts = |entry: &walkdir::DirEntry| {
            let is_dump = entry.file_type().is_dir() && entry.path().canonicalize().ok() == dump;
            entry.depth() == 0 || !is_dump && !entry.file_name().to_string_lossy().starts_with('.')
        };
        let walk = |folder| walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(counts);
        let stamp = |entry: walkdir::DirEntry| {
            let found = entry.path().metadata().ok().filter(|found| found.is_file())?;
            let is_source =
                ["def", "comp", "glsl", "npz"].iter().any(|end| entry.path().extension() == Some(end.as_ref()));
            is_source.then(|| (entry.into_path(), found.len(), found.modified().ok()))
        };
        self.ops.folders.iter().flat_map(walk).flatten().filter_map(stamp).collect()
    }
}

/// lavapipe optimises one kernel at a time, which takes far longer than a check's small cases run. It ignores Vulkan's
/// flag against that, and reads this variable when it is loaded.
fn hurry_lavapipe() {
    if env::var_os(LAVAPIPE_TRADE_OFFS).is_none() {
        // SAFETY: the program has only parsed its arguments, so no other thread is reading the environment.
        unsafe { env::set_var(LAVAPIPE_TRADE_OFFS, "nopt") };
    }
}

fn print_report(op: &Op, checked: &Result<Option<OpReport>>, settings: &Settings) -> Result<Verdict> {
    let name = &op.name;
    match checked {
        Ok(Some(report)) => say!("{}", report.text(name, settings)).map(|()| report.verdict()),
        Ok(None) => say!("{name}: unverified: it has no example").map(|()| Verdict::Unverified),
        Err(error) => say!("{name}: FAILED\n{}", indented(&hints::worded(error))).map(|()| Verdict::Failed),
    }
}

fn describe(op: &Op, checked: &Result<Option<OpReport>>, verdict: Verdict) -> Value {
    let variant = |variant: &VariantReport| {
        json!({
            "name": variant.name,
            "cases": variant.cases,
            "verified": variant.verified,
            "failure": variant.failure.as_ref().map(|(case, problem)| json!({ "case": case, "problem": problem })),
            "refusal": variant.refusal,
            "unsanitised": variant.unsanitised,
            "us": variant.timing.as_ref().map(|timing| timing.time.as_secs_f64() * 1e6),
        })
    };
    let variants: Vec<Value> = checked.iter().flatten().flat_map(|report| &report.variants).map(variant).collect();
    let error = checked.as_ref().err().map(hints::worded);
    let unreached = checked.iter().flatten().flat_map(|report| &report.unreached);
    let unreached =
        Vec::from_iter(unreached.map(|it| json!({ "name": it.name, "why": it.why, "failed": it.is_wrong })));
    json!({ "op": op.name, "verdict": verdict, "error": error, "variants": variants, "unreached": unreached })
}

/// A value is JSON, or else a word.
fn setting(text: &str) -> Result<(String, Attr), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected a name, `=` and a value")?;
    let attr = value.parse().map_or_else(|_| Some(value.into()), |json| Attr::from_value(&json));
    Ok((name.to_owned(), attr.ok_or("expected a number, a word or a list such as [1,2]")?))
}
