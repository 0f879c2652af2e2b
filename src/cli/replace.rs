//! `--replace`: compiles a model with the edited kernels of a dump.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;
use serde::Deserialize;

use super::compile::compile;
use crate::{
    Compiled, Compiler, Error, Model, Options, Result, Shader, Target,
    compiler::{PLAN_FILE, fingerprint},
    files,
    shader::Edits,
    source::Source,
    spelling::{quoted, suggestion},
    target::Description,
};

pub(super) struct EditedDump {
    folder: PathBuf,
    /// Each `NAME.comp`, by its name.
    sources: BTreeMap<String, Arc<Source>>,
    /// Each kernel's as it was dumped, unless the folder has no plan.
    fingerprints: Option<BTreeMap<String, String>>,
    /// What it was dumped for, if that was one target.
    target: Option<Target>,
}

/// As much of the plan as tells what was dumped.
#[derive(Deserialize)]
struct PlanOutline {
    functions: Vec<FunctionOutline>,
    targets: IndexMap<String, serde_json::Value>,
}

#[derive(Deserialize)]
struct FunctionOutline {
    setup: Vec<CommandOutline>,
    run: Vec<CommandOutline>,
}

#[derive(Deserialize)]
struct CommandOutline {
    name: Option<String>,
    fingerprint: Option<String>,
}

impl EditedDump {
    pub fn open(folder: &Path) -> Result<EditedDump> {
        let mut dump = EditedDump { folder: folder.into(), sources: BTreeMap::new(), fingerprints: None, target: None };
        let plan = folder.join(PLAN_FILE);
        if plan.exists() {
            dump.read_plan(&files::read_text(&plan)?).map_err(|error| error.within(plan.display()))?;
        }
        for entry in fs::read_dir(folder).map_err(|cause| Error::io("read", folder, cause))? {
            let path = entry.map_err(|cause| Error::io("read", folder, cause))?.path();
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            // What the plan does not name is left from an earlier dump.
            let is_dumped = |name: &&str| dump.fingerprints.as_ref().is_none_or(|known| known.contains_key(*name));
            if let Some(name) = file.strip_suffix(".comp").filter(|name| !name.starts_with('.')).filter(is_dumped) {
                let source = Source { path: path.display().to_string(), text: files::read_text(&path)? };
                dump.sources.insert(name.to_owned(), source.into());
            }
        }
        ensure!(!dump.sources.is_empty(), Invalid, "{} holds no kernel of a dump, as NAME.comp", folder.display());
        Ok(dump)
    }

    fn read_plan(&mut self, text: &str) -> Result<()> {
        let plan: PlanOutline =
            serde_json::from_str(text).map_err(|cause| error!(Invalid, "it is no dump's plan").caused_by(cause))?;
        let commands = plan.functions.into_iter().flat_map(|function| function.setup.into_iter().chain(function.run));
        self.fingerprints = Some(commands.filter_map(|command| command.name.zip(command.fingerprint)).collect());
        if plan.targets.len() == 1 {
            self.target = Some(Description::from_json(&plan.targets[0].to_string())?.target);
        }
        Ok(())
    }

    /// Compiles with the first of `choices` that gives the kernels which were dumped.
    pub fn compile(&self, compiler: Compiler, model: &Model, choices: &[Options]) -> Result<Compiled> {
        let compiler = match &self.target {
            Some(target) if target.name != compiler.target().name => Compiler::of(compiler.ops, target.clone()),
            _ => compiler,
        };
        let mut failure = error!(Internal, "there are no options to compile with");
        for options in choices {
            let options = options.clone().keep_sources();
            match compiler.compile(model, &options).and_then(|original| self.edits(&original)) {
                Ok(edits) => return compile(&[compiler.with_edits(edits)], model, &options),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// With free dimensions a node has several kernels, and the inputs pick one. `running` has those that they pick.
    pub fn check_edits_run(&self, compiled: &Compiled, running: &[&[u32]]) -> Result<()> {
        let runs = |shader: &Shader| running.contains(&shader.spirv());
        let edited = || compiled.kernels().filter(|(_, shader)| shader.is_edited());
        let Some((name, idle)) = edited().next().filter(|_| !edited().any(|(_, shader)| runs(shader))) else {
            return Ok(());
        };
        let nodes = |shader: &Shader| shader.launch().map(|launch| launch.nodes.clone());
        let instead = compiled.kernels().filter(|(_, shader)| runs(shader) && nodes(shader) == nodes(idle));
        let instead = instead.map(|(name, _)| format!("; they run {name}.comp")).next().unwrap_or_default();
        bail!(Invalid, "no edit would run, since {name}.comp is for other sizes than these inputs have{instead}")
    }

    fn edits(&self, original: &Compiled) -> Result<Edits> {
        let (kernels, folder) = (BTreeMap::from_iter(original.kernels()), self.folder.display());
        for (name, dumped) in self.fingerprints.iter().flatten() {
            ensure!(
                kernels.get(name.as_str()).is_some_and(|shader| fingerprint(shader.glsl()) == *dumped),
                Invalid,
                "{folder} is the dump of another model, or of other options, sizes or ops: the kernel {name:?} differs; \
                 give the options that `gen` had, or dump again"
            );
        }
        let (mut edits, mut edited) = (Edits::default(), Vec::new());
        for (name, source) in &self.sources {
            let Some(shader) = kernels.get(name.as_str()) else {
                bail!(Invalid, "{} is no kernel of this model{}", source.path, suggestion(name, kernels.keys()));
            };
            if source.text == shader.glsl() {
                continue;
            }
            if let Some(other) = edits.insert(shader, source.clone()).filter(|other| other.text != source.text) {
                bail!(Invalid, "{} and {} are one kernel of one node; edit only one", other.path, source.path);
            }
            edited.push(&source.path);
        }
        match edited.is_empty() {
            true => note!("note: no kernel in {folder} is edited"),
            false => note!("note: took {} in place of the generated code", quoted(edited)),
        }
        Ok(edits)
    }
}
