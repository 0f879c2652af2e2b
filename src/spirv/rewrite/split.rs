//! Splitting a module by the kind of its functions, or by entry point.

use std::collections::{BTreeSet, HashMap, HashSet};

use rspirv::spirv::{Capability, Decoration, ExecutionMode, LinkageType, Op, StorageClass};

use super::{
    draft::{Draft, Piece},
    extract::Whole,
};
use crate::{
    Result,
    spirv::{
        Kind,
        parse::{Annotations, Parsed},
        reflect::{is_esimd, kind},
        words::{in_native_order, unpack_string},
    },
};

/// One of the modules that a split gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// `spmd`, `esimd`, or an entry point's name. That comes from the module, so it may be no safe name for a file.
    pub name: String,
    /// The module.
    pub words: Vec<u32>,
}

/// One module for each entry point, holding only what that reaches.
pub fn split_by_entry(words: &[u32]) -> Result<Vec<Part>> {
    let words = in_native_order(words)?;
    let module = &splittable(&words)?;
    let (notes, draft) = (Annotations::new(module), Draft::new(module)?);
    let (whole, nothing_foreign) = (Whole::new(&draft), HashSet::new());
    let mut parts = Vec::new();
    for entry in draft.pieces.iter().filter(|piece| piece.op == Op::EntryPoint) {
        one_subgroup_size(module, |function| function == entry.words[1])?;
        let mut part = whole.extract(&whole.reach(&[], &[entry], &nothing_foreign), &[entry]);
        // Each part has its own copy of a function, and two that exported it could not be linked.
        let is_exported_function = |id| module.function(id).is_some() && is_exported(&notes, id);
        part.pieces
            .retain(|piece| !(piece.decorates(Decoration::LinkageAttributes) && is_exported_function(piece.words[0])));
        if !part.pieces.iter().any(|piece| piece.decorates(Decoration::LinkageAttributes)) {
            part.pieces.retain(|piece| !piece.declares(Capability::Linkage));
        }
        parts.push(Part { name: unpack_string(&entry.words[2..]), words: part.finish()? });
    }
    ensure!(!parts.is_empty(), Invalid, "the module has no entry points to split by");
    Ok(parts)
}

/// The SPMD half of a module, named `spmd`, and its ESIMD half, named `esimd`. A module of one kind is its only half.
///
/// A function is ESIMD if it has the decoration `VectorComputeFunctionINTEL`. Calls from one half to the other become
/// imports and exports, and so do variables that both may write. SPMD functions that ESIMD code calls are copied,
/// unless they are exported.
pub fn split_by_kind(words: &[u32]) -> Result<Vec<Part>> {
    let words = in_native_order(words)?;
    let module = &splittable(&words)?;
    let notes = &Annotations::new(module);
    let entry_of = |esimd| module.all(Op::EntryPoint).find(|entry| is_esimd(notes, entry.word(1)) == esimd);
    if let (Some(spmd), Some(esimd)) = (entry_of(false), entry_of(true)) {
        let (spmd, esimd) = (spmd.string(2), esimd.string(2));
        bail!(
            Unsupported,
            "the module has entry points of both kinds, SPMD {spmd:?} and ESIMD {esimd:?}; split it by entry first"
        )
    }
    one_subgroup_size(module, |_| true)?;
    match kind(module, notes) {
        Kind::Mixed => halves(module, notes),
        only => Ok(vec![Part { name: only.to_string(), words: words.to_vec() }]),
    }
}

fn splittable(words: &[u32]) -> Result<Parsed<'_>> {
    let module = Parsed::new(words)?;
    module.ensure_known("split")?;
    let has_code = module.functions.iter().any(|function| function.has_body);
    ensure!(has_code, Invalid, "the module defines no functions, so there is nothing to split");
    Ok(module)
}

fn one_subgroup_size(module: &Parsed, counts: impl Fn(u32) -> bool) -> Result<()> {
    let modes = module.all(Op::ExecutionMode).filter(|mode| mode.word(1) == ExecutionMode::SubgroupSize as u32);
    let sizes: BTreeSet<u32> = modes.filter(|mode| counts(mode.word(0))).map(|mode| mode.word(2)).collect();
    ensure!(
        sizes.len() <= 1,
        Unsupported,
        "the module forces conflicting subgroup sizes, {sizes:?}, where a part can have only one"
    );
    Ok(())
}

fn is_exported(notes: &Annotations, id: u32) -> bool {
    notes.linkage(id).is_some_and(|linkage| linkage.kind == Some(LinkageType::Export))
}

fn halves(module: &Parsed, notes: &Annotations) -> Result<Vec<Part>> {
    let draft = Draft::new(module)?;
    let whole = Whole::new(&draft);
    let entries = draft.pieces.iter().filter(|piece| piece.op == Op::EntryPoint);
    let (esimd_entries, spmd_entries): (Vec<_>, Vec<_>) = entries.partition(|entry| is_esimd(notes, entry.words[1]));
    let defined = module.functions.iter().filter(|function| function.has_body).map(|function| function.id);
    let (mut esimd_roots, mut spmd_roots): (Vec<u32>, Vec<u32>) = defined.partition(|&id| is_esimd(notes, id));
    let esimd_functions: HashSet<u32> = esimd_roots.iter().copied().collect();
    let spmd_functions = spmd_roots.clone();
    let mut spmd_owned: HashSet<u32> = spmd_functions.iter().copied().filter(|&id| is_exported(notes, id)).collect();

    // A variable lives in the SPMD half, unless only the ESIMD half uses it.
    let symbols = notes.symbols(module).into_iter().filter(|symbol| !symbol.is_import());
    let public_variables: Vec<u32> =
        symbols.map(|symbol| symbol.id).filter(|&id| whole.variable(id).is_some()).collect();
    let used_by_esimd = whole.reach(&esimd_roots, &esimd_entries, &spmd_owned).kept;
    spmd_roots.extend(public_variables.iter().filter(|id| !used_by_esimd.contains(id)));
    spmd_roots.extend(module.functions.iter().map(|it| it.id).filter(|&id| notes.has(id, Decoration::StackCallINTEL)));
    let spmd_reach = whole.reach(&spmd_roots, &spmd_entries, &esimd_functions);
    spmd_owned
        .extend(spmd_reach.kept.iter().filter(|&&id| whole.variable(id).is_some_and(|it| must_be_one(notes, it))));
    esimd_roots.extend(public_variables.iter().filter(|id| !spmd_reach.kept.contains(id)));
    let esimd_reach = whole.reach(&esimd_roots, &esimd_entries, &spmd_owned);

    let mut spmd = whole.extract(&spmd_reach, &spmd_entries);
    let mut esimd = whole.extract(&esimd_reach, &esimd_entries);
    let is_copied = |id: &u32| esimd_reach.kept.contains(id) && !spmd_owned.contains(id);
    let copies: Vec<u32> = spmd_functions.into_iter().filter(is_copied).collect();
    drop_linkage(&mut esimd, &copies);
    esimd.pieces.extend(copies.iter().map(|&id| Piece::decoration(id, Decoration::VectorComputeFunctionINTEL, &[])));

    let (for_spmd, for_esimd) = (spmd_reach.imports(), esimd_reach.imports());
    let names = symbol_names(module, notes, for_spmd.iter().chain(&for_esimd).copied());
    connect(notes, &names, &for_spmd, &mut spmd, &mut esimd);
    connect(notes, &names, &for_esimd, &mut esimd, &mut spmd);
    let finish = |(kind, mut half): (Kind, Draft)| {
        half.pieces.push(Piece::capability(Capability::Linkage));
        Ok(Part { name: kind.to_string(), words: half.finish()? })
    };
    [(Kind::Spmd, spmd), (Kind::Esimd, esimd)].into_iter().map(finish).collect()
}

/// Whether two copies of a variable would be wrong: they would not see each other's writes, or export one name twice.
fn must_be_one(notes: &Annotations, variable: &Piece) -> bool {
    let is_read_only = [StorageClass::Input as u32, StorageClass::UniformConstant as u32].contains(&variable.words[2]);
    let id = variable.words[1];
    notes.linkage(id).map_or(!is_read_only && !notes.has(id, Decoration::Binding), |linkage| !linkage.is_import())
}

/// Each id's linkage name, or else its debug name or number, made distinct from every other name.
fn symbol_names(module: &Parsed, notes: &Annotations, ids: impl Iterator<Item = u32>) -> HashMap<u32, String> {
    let mut taken: HashSet<String> = notes.symbols(module).into_iter().map(|symbol| symbol.name).collect();
    taken.extend(module.all(Op::EntryPoint).map(|entry| entry.string(2)));
    let mut invent = |id| {
        let mut name = notes.name(id, None).unwrap_or_else(|| format!("split_{id}"));
        while !taken.insert(name.clone()) {
            name = format!("{name}_{id}");
        }
        name
    };
    ids.map(|id| (id, notes.linkage(id).map_or_else(|| invent(id), |linkage| linkage.name))).collect()
}

fn connect(notes: &Annotations, names: &HashMap<u32, String>, ids: &[u32], importer: &mut Draft, owner: &mut Draft) {
    drop_linkage(importer, ids);
    for &id in ids {
        importer.pieces.push(Piece::linkage(id, &names[&id], LinkageType::Import));
        owner.pieces.extend(notes.linkage(id).is_none().then(|| Piece::linkage(id, &names[&id], LinkageType::Export)));
    }
}

fn drop_linkage(draft: &mut Draft, ids: &[u32]) {
    let ids: HashSet<&u32> = ids.iter().collect();
    draft.pieces.retain(|piece| !(piece.decorates(Decoration::LinkageAttributes) && ids.contains(&piece.words[0])));
}
