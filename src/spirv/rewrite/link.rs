//! Joining modules into one.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use rspirv::{
    grammar::OperandKind,
    spirv::{Capability, Decoration, ExecutionMode, ExecutionModel, Op},
};

use super::{
    draft::{Draft, Piece, Section},
    extract::{is_input_or_output, sets_workgroup_size},
    merge,
    symbols::{self, LinkSymbol},
};
use crate::{
    Result,
    spirv::Version,
    spirv::{
        grammar::name_or_number,
        parse::{Annotations, Linkage, MAX_ID, Parsed},
        words::{ModuleHeader, in_native_order},
    },
};

/// From this version on an entry point lists every variable that it uses, and `BufferBlock` is gone.
const FULL_INTERFACES: Version = Version::new(1, 4);

/// Joins modules, each given with a name for error messages.
///
/// Equal types and constants are merged, and each import is replaced by the export of its name. Exports stay, except
/// in a shader with entry points, because Vulkan accepts none.
pub fn link(modules: &[(&str, &[u32])]) -> Result<Vec<u32>> {
    let native = |&(name, words)| in_native_order(words).map_err(|error| error.within(name));
    let words = modules.iter().map(native).collect::<Result<Vec<_>>>()?;
    let mut inputs = Vec::new();
    for (&(name, _), words) in modules.iter().zip(&words) {
        let parsed = Parsed::new(words).and_then(|module| module.ensure_known("link").map(|()| module));
        inputs.push((name, parsed.map_err(|error| error.within(name))?));
    }
    let version = compatible_version(&inputs)?;

    let mut joined = Draft { header: ModuleHeader { version, generator: 0, bound: 0, schema: 0 }, pieces: Vec::new() };
    let mut symbols = Vec::new();
    for (index, (name, module)) in inputs.iter().enumerate() {
        let others = inputs.iter().enumerate().filter(|(other, _)| *other != index);
        let others_have_entries = others.flat_map(|(_, other)| other.1.all(Op::EntryPoint)).next().is_some();
        let draft = prepared(module, others_have_entries).map_err(|error| error.within(name))?;
        let found = append(&mut joined, module, draft)?;
        symbols.extend(found.into_iter().map(|linkage| LinkSymbol { linkage, module: name }));
    }
    let equals = merge::first_equals(&joined)?;
    merge::replace(&mut joined, equals);
    let definitions = symbols::resolve(&joined, &symbols)?;
    merge::replace(&mut joined, definitions);
    merge::simplify_copies(&mut joined);
    merge::hoist_variables(&mut joined);

    let has = |test: fn(&Piece) -> bool| joined.pieces.iter().any(test);
    if has(|piece| piece.op == Op::EntryPoint) && !has(|piece| piece.declares(Capability::Kernel)) {
        let is_linkage =
            |piece: &Piece| piece.decorates(Decoration::LinkageAttributes) || piece.declares(Capability::Linkage);
        joined.pieces.retain(|piece| !is_linkage(piece));
    }
    with_full_interfaces(&joined.finish()?)
}

/// The version of the joined module, if the inputs can be one.
fn compatible_version(inputs: &[(&str, Parsed)]) -> Result<Version> {
    let model = |module: &Parsed| {
        let (addressing, memory) = module.all(Op::MemoryModel).next().map_or((0, 0), |it| (it.word(0), it.word(1)));
        format!(
            "{} {}",
            name_or_number(OperandKind::AddressingModel, addressing),
            name_or_number(OperandKind::MemoryModel, memory)
        )
    };
    let Some((latest_name, latest)) = inputs.iter().max_by_key(|(_, module)| module.header.version) else {
        bail!(Invalid, "there are no modules to link")
    };
    let (version, mut entries) = (latest.header.version, HashMap::new());
    for (name, module) in inputs {
        let (own, theirs) = (model(module), model(latest));
        ensure!(own == theirs, Invalid, "{name} has the memory model {own}, but {latest_name} has {theirs}");
        let is_outdated = version >= FULL_INTERFACES
            && module.all(Op::Decorate).any(|it| it.word(1) == Decoration::BufferBlock as u32);
        ensure!(
            !is_outdated,
            Unsupported,
            "{name} uses BufferBlock, which the SPIR-V {version} of {latest_name} no longer has; build both for \
             one version"
        );
        for entry in module.all(Op::EntryPoint) {
            if let Some(first) = entries.insert((entry.word(0), entry.string(2)), name) {
                bail!(Invalid, "duplicate entry point {:?}: both {first} and {name} have it", entry.string(2))
            }
        }
    }
    Ok(version)
}

/// A module's draft, with nothing left in it that would change the meaning of the others.
fn prepared(module: &Parsed, others_have_entries: bool) -> Result<Draft> {
    let mut draft = Draft::new(module)?;
    // A constant decorated as WorkgroupSize sets the size of every entry point in its module, so it becomes a mode.
    let constants =
        draft.pieces.iter().filter(|piece| sets_workgroup_size(piece)).filter_map(|it| module.definition(it.words[0]));
    let Some(constant) = constants.filter(|_| others_have_entries).find(|it| it.op.is_constant()) else {
        return Ok(draft);
    };
    let literal = |&id: &u32| module.defined_by(id, Op::Constant).map(|axis| axis.word(2));
    let size: Option<Vec<u32>> = constant.words_from(2).iter().map(literal).collect();
    let Some(size) = size.filter(|size| size.len() == 3) else {
        bail!(
            Unsupported,
            "its workgroup size is specialised through the WorkgroupSize built-in, which would resize the other \
             modules' entry points too"
        )
    };
    let modes = [ExecutionMode::LocalSize as u32, ExecutionMode::LocalSizeId as u32];
    let is_size_mode = |piece: &Piece| piece.section == Section::Modes && modes.contains(&piece.words[1]);
    let compute = module.all(Op::EntryPoint).filter(|entry| entry.word(0) == ExecutionModel::GLCompute as u32);
    let mut sized: IndexSet<u32> = compute.map(|entry| entry.word(1)).collect();
    sized.extend(draft.pieces.iter().filter(|piece| is_size_mode(piece)).map(|mode| mode.words[0]));
    draft
        .pieces
        .retain(|piece| !(is_size_mode(piece) || sets_workgroup_size(piece) && piece.words[0] == constant.result));
    let mode = |entry| Piece::new(Section::Modes, Op::ExecutionMode, [&[entry, modes[0]], &size[..]].concat(), &[0]);
    draft.pieces.extend(sized.into_iter().map(mode));
    Ok(draft)
}

/// Adds a module under ids of its own, and gives its symbols.
fn append(joined: &mut Draft, module: &Parsed, mut draft: Draft) -> Result<Vec<Linkage>> {
    let base = joined.header.bound;
    ensure!(
        module.instructions.len() <= (4 * MAX_ID - base) as usize,
        Limit,
        "the modules have too many instructions to link"
    );
    joined.header.bound += module.instructions.len() as u32;
    let new_id = |id| module.index_of(id).map_or(0, |index| base + 1 + index as u32);

    // OpenCL modules declare built-in variables as imports, but the device provides those, not another module.
    let notes = Annotations::new(module);
    let is_built_in = |symbol: &Linkage| symbol.is_import() && notes.has(symbol.id, Decoration::BuiltIn);
    let (built_ins, symbols): (Vec<Linkage>, Vec<Linkage>) = notes.symbols(module).into_iter().partition(is_built_in);
    let built_ins: HashSet<u32> = built_ins.iter().map(|symbol| symbol.id).collect();
    draft
        .pieces
        .retain(|piece| !(piece.decorates(Decoration::LinkageAttributes) && built_ins.contains(&piece.words[0])));
    draft.pieces.retain(|piece| base == 0 || piece.op != Op::MemoryModel);
    for mut piece in draft.pieces {
        piece.rename(new_id);
        piece.function = new_id(piece.function);
        joined.pieces.push(piece);
    }
    Ok(symbols.into_iter().map(|symbol| Linkage { id: new_id(symbol.id), ..symbol }).collect())
}

/// An entry point must list the variables that it now reaches through what it imported.
fn with_full_interfaces(words: &[u32]) -> Result<Vec<u32>> {
    let module = Parsed::new(words)?;
    let mut draft = Draft::new(&module)?;
    for entry in draft.pieces.iter_mut().filter(|piece| piece.op == Op::EntryPoint) {
        let reached = module.instructions.iter().zip(module.reach([entry.words[1]])).filter(|it| it.1).map(|it| it.0);
        let variables =
            reached.filter(|it| it.function.is_none() && matches!(it.op, Op::Variable | Op::UntypedVariableKHR));
        let listed = variables.filter(|it| module.header.version >= FULL_INTERFACES || is_input_or_output(it.word(2)));
        let interface: IndexSet<u32> = entry.interface().into_iter().chain(listed.map(|it| it.result)).collect();
        entry.set_interface(interface);
    }
    draft.finish()
}
