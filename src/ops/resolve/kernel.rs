//! An entry's kernels. Those that it borrows are checked again, against its own operands and sizes.

use std::{path::Path, sync::Arc};

use indexmap::IndexMap;
use toml::Spanned;

use super::{DefFile, Resolver};
use crate::{
    Result,
    expr::{Expected, Type},
    ops::{
        Definition, Extent, Kernel, KernelPass,
        context::tensor_type,
        entry::{ByName, Entry, KernelEntry, Mention, PassEntry, Spelt},
        kernel::ROW_ALIGNMENTS,
    },
    spelling::suggestion,
};

/// The most combinations that a kernel's tuning parameters may have.
const MAX_COMBINATIONS: usize = 20_000;

/// An op's own kernels and hooks as they are written, for itself and for those that borrow them.
#[derive(Debug)]
pub(in crate::ops) struct Lender {
    pub(super) file: DefFile,
    pub(super) hooks: ByName<Spelt>,
    pub(super) kernels: Vec<Spanned<KernelEntry>>,
}

impl Lender {
    pub fn of(file: &DefFile, entry: &Entry) -> Lender {
        Lender { file: file.clone(), hooks: entry.hooks.clone(), kernels: entry.kernels.clone() }
    }

    /// Its kernels for a borrower with these inputs. Its hooks may stand in for an input that the kernels address,
    /// which it may then lack. So a pass that reads such an input gets all the borrower's.
    pub(super) fn lent_to(&self, inputs: &[&String]) -> Lender {
        let mut kernels = self.kernels.clone();
        for KernelEntry { direct, passes, .. } in kernels.iter_mut().map(Spanned::get_mut) {
            for reads in passes.iter_mut().filter_map(|pass| pass.reads.as_mut()) {
                if let Some(place) = reads.iter().find(|&name| direct.contains_key(name)).map(Spanned::span) {
                    reads.retain(|name| !direct.contains_key(name));
                    reads.extend(inputs.iter().map(|&name| Spanned::new(place.clone(), name.clone())));
                }
            }
            direct.retain(|name, _| inputs.contains(&name.get_ref()));
        }
        Lender { file: self.file.clone(), hooks: self.hooks.clone(), kernels }
    }
}

impl Resolver<'_> {
    pub(super) fn kernels_of(&self, lender: &Lender, op: &Entry) -> Result<Vec<Arc<Kernel>>> {
        let resolve = |kernel: &Spanned<KernelEntry>| {
            Resolver { file: &lender.file, place: kernel.span(), ..self.clone() }.kernel(kernel.get_ref(), op)
        };
        lender.kernels.iter().map(|kernel| resolve(kernel).map(Arc::new)).collect()
    }

    /// The full name of a template that is given beside the entry, or from the root of an op folder.
    pub(super) fn template(&self, given: &Mention) -> Result<String> {
        let (templates, beside) = (self.around.templates, format!("{}{}", self.file.folder, given.get_ref()));
        let found = [&beside, given.get_ref()].into_iter().find(|name| templates.source(name).is_some());
        found.cloned().ok_or_else(|| {
            let nearest = suggestion(&beside, templates.names());
            self.error(given.span(), format!("no template is named {:?}{nearest}", given.get_ref()))
        })
    }

    fn kernel(mut self, entry: &KernelEntry, op: &Entry) -> Result<Kernel> {
        self.check_kernel_keys(entry, op)?;
        let when = self.optional(&entry.when, Expected::Any)?;
        let pays = self.optional(&entry.pays, Expected::Any)?;

        let mut parameters = IndexMap::new();
        for (name, values) in &entry.tune {
            parameters.insert(self.declare(name, Type::Int)?, values.clone());
        }
        let derived = self.define(&entry.r#let, Expected::Any)?;
        let constraint = self.optional(&entry.r#where, Expected::Any)?;
        let cost = self.optional(&entry.cost, Expected::Number)?;
        let split = self.optional(&entry.split, Expected::Int)?;
        let scratch = self.tensors(&entry.scratch)?;

        for name in op.outputs.keys().chain(entry.scratch.keys()) {
            self.declare(name, tensor_type(false))?;
        }
        let passes = self.passes(entry, op)?;
        let stem = Path::new(&passes[0].template).file_stem().unwrap_or_default().to_string_lossy();
        let mut kernel = Kernel {
            is_for_cost: Vec::new(),
            name: entry.name.clone().unwrap_or_else(|| stem.into_owned()),
            needs: entry.needs.clone(),
            combinations: self.combinations(entry)?,
            direct: self.direct(entry)?,
            inline: self.input_names(&entry.inline)?,
            subgroup_size: self.optional(&entry.subgroup_size, Expected::Int)?,
            when,
            pays,
            parameters,
            derived,
            constraint,
            cost,
            split,
            scratch,
            passes,
        };
        kernel.is_for_cost = self.only_for_cost(&kernel)?;
        Ok(kernel)
    }

    /// Whether each `let` reaches neither GLSL nor a template nor any expression but the cost.
    fn only_for_cost(&self, kernel: &Kernel) -> Result<Vec<bool>> {
        let (mut needed, mut flags) = (kernel.expressions(), Vec::new());
        for Definition { name, value } in kernel.derived.iter().rev() {
            let mut is_needed = name.starts_with(|first: char| first.is_ascii_uppercase())
                || needed.iter().any(|expression| expression.mentions(name));
            for pass in &kernel.passes {
                is_needed = is_needed || self.around.templates.outline(&pass.template)?.reads.includes(name);
            }
            needed.extend(is_needed.then_some(value));
            flags.insert(0, !is_needed);
        }
        Ok(flags)
    }

    fn check_kernel_keys(&self, entry: &KernelEntry, op: &Entry) -> Result<()> {
        let mut loaded = entry.inline.iter().chain(entry.direct.keys());
        if let Some(name) = loaded.find(|name| op.constant.contains(name)) {
            Err(self.error(name.span(), "this input is `constant`, and so is never loaded"))
        } else if let Some(name) = entry.inline.iter().find(|name| entry.direct.contains_key(*name)) {
            Err(self.error(name.span(), "this input is `direct`, and so nothing fuses into it"))
        } else if let Some((name, _)) = entry.scratch.iter().find(|(_, tensor)| tensor.wide) {
            Err(self.error(name.span(), "`wide` means nothing for a scratch tensor; remove it"))
        } else if let Some(cost) = entry.cost.as_ref().filter(|_| entry.tune.is_empty()) {
            Err(self
                .error(cost.span(), "`cost` means nothing without `tune`, as it compares only this kernel's values"))
        } else if let Some(split) = entry.split.as_ref().filter(|_| op.outputs.len() > 1 || entry.passes.len() > 1) {
            Err(self.error(split.span(), "`split` needs one output and one pass"))
        } else {
            Ok(())
        }
    }

    fn direct(&self, entry: &KernelEntry) -> Result<IndexMap<String, usize>> {
        let names = self.input_names(&Vec::from_iter(entry.direct.keys().cloned()))?;
        match entry.direct.iter().find(|(_, rows)| !rows.is_power_of_two() || !ROW_ALIGNMENTS.contains(rows)) {
            Some((name, _)) => Err(self.error(name.span(), "an alignment in `direct` is 1, 2, 4, 8 or 16")),
            None => Ok(names.into_iter().zip(entry.direct.values().copied()).collect()),
        }
    }

    /// The combinations of tuning values that agree with some row of the shortlist, in order.
    fn combinations(&self, KernelEntry { tune, shortlist, .. }: &KernelEntry) -> Result<Vec<Vec<i64>>> {
        let names: Vec<&String> = tune.keys().map(Spanned::get_ref).collect();
        for name in shortlist.iter().flat_map(|row| row.keys()) {
            self.position(name, "tuning parameter", &names)?;
        }
        let (mut begun, mut count) = (vec![(Vec::new(), Vec::from_iter(shortlist))], 1usize);
        for (name, values) in tune {
            count = count.saturating_mul(values.len());
            if values.is_empty() {
                return Err(self.error(name.span(), "this tuning parameter has no values"));
            } else if count > MAX_COMBINATIONS {
                let problem = format!("the tuning values have over {MAX_COMBINATIONS} combinations");
                return Err(self.error(name.span(), problem));
            }
            let mut longer = Vec::new();
            for (chosen, rows) in &begun {
                for value in values {
                    let agrees = |row: &&ByName<i64>| row.get(name).is_none_or(|listed| listed == value);
                    let agreeing: Vec<_> = rows.iter().copied().filter(agrees).collect();
                    if shortlist.is_empty() || !agreeing.is_empty() {
                        longer.push(([&chosen[..], &[*value]].concat(), agreeing));
                    }
                }
            }
            begun = longer;
        }
        Ok(begun.into_iter().map(|(chosen, _)| chosen).collect())
    }

    /// There is at least one.
    fn passes(&self, entry: &KernelEntry, op: &Entry) -> Result<Vec<KernelPass>> {
        let only_pass = |template: &Mention| PassEntry {
            template: template.clone(),
            groups: entry.groups.clone(),
            threads: entry.threads.clone(),
            reads: None,
            writes: None,
            repeat: None,
            sizes: ByName::new(),
        };
        let written = match (&entry.template, &entry.groups, &entry.threads) {
            (Some(template), ..) if entry.passes.is_empty() => vec![only_pass(template)],
            (None, None, None) if !entry.passes.is_empty() => entry.passes.clone(),
            _ => {
                let problem = "a kernel has either a `template`, or `passes` that each have one";
                return Err(self.error(self.place.clone(), problem));
            }
        };
        let passes = written.iter().map(|pass| self.clone().pass(pass, entry, op)).collect::<Result<Vec<_>>>()?;
        match op.outputs.keys().find(|name| passes.iter().all(|pass| !pass.writes.contains(name.get_ref()))) {
            Some(name) => {
                Err(self.error(self.place.clone(), format!("no pass writes the output `{}`", name.get_ref())))
            }
            None => Ok(passes),
        }
    }

    fn pass(mut self, entry: &PassEntry, kernel: &KernelEntry, op: &Entry) -> Result<KernelPass> {
        let inputs = Vec::from_iter(self.inputs.iter().map(|input| input.name.clone()));
        let outputs = Vec::from_iter(op.outputs.keys().map(|name| name.get_ref().clone()));
        let scratch = Vec::from_iter(kernel.scratch.keys().map(|name| name.get_ref().clone()));
        let writable = [&outputs[..], &scratch].concat();
        let reads = match &entry.reads {
            Some(names) => self.all_among(names, "tensor", &[&inputs[..], &writable].concat())?,
            None => inputs,
        };
        let writes = match &entry.writes {
            Some(names) if !names.is_empty() => self.all_among(names, "output or scratch tensor", &writable)?,
            None if kernel.passes.len() <= 1 => outputs,
            _ => {
                return Err(
                    self.error(entry.template.span(), "each of several passes lists the tensors that it `writes`")
                );
            }
        };

        let repeat = self.optional(&entry.repeat, Expected::Int)?;
        self.names.push("STEP", Type::Int);
        let sizes = self.define(&entry.sizes, Expected::Size)?;
        let extent = match (&entry.groups, &entry.threads) {
            (None, None) => Extent::Elements,
            (None, Some(threads)) => Extent::Threads(self.expression(threads, Expected::Int)?),
            (Some(groups), None) => Extent::Groups(self.expression(groups, Expected::IntOrInts)?),
            (Some(_), Some(threads)) => {
                return Err(self.error(threads.span(), "a pass has `groups` or `threads`, not both"));
            }
        };
        Ok(KernelPass { template: self.template(&entry.template)?, extent, reads, writes, repeat, sizes })
    }
}
