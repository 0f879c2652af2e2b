//! Matching imports with exports.

use std::collections::{HashMap, hash_map::Entry};

use rspirv::spirv::{LinkageType, Op};

use super::draft::{Draft, Piece};
use crate::{Result, spirv::parse::Linkage};

/// An import or export, by its id in the joined module.
pub(super) struct LinkSymbol<'n> {
    pub linkage: Linkage,
    /// The name of the module that it came from.
    pub module: &'n str,
}

/// For each import and each spare `LinkOnceODR` definition, the id that takes its place. Equal types must be merged.
pub(super) fn resolve(draft: &Draft, symbols: &[LinkSymbol]) -> Result<HashMap<u32, u32>> {
    let is_strong = |symbol: &LinkSymbol| symbol.linkage.kind == Some(LinkageType::Export);
    let mut definitions: HashMap<&str, &LinkSymbol> = HashMap::new();
    for symbol in symbols.iter().filter(|symbol| !symbol.linkage.is_import()) {
        match definitions.entry(&symbol.linkage.name) {
            Entry::Vacant(entry) => _ = entry.insert(symbol),
            Entry::Occupied(_) if !is_strong(symbol) => {}
            Entry::Occupied(mut entry) => {
                let (name, first) = (&symbol.linkage.name, entry.insert(symbol));
                ensure!(
                    !is_strong(first),
                    Invalid,
                    "duplicate symbol {name:?}: both {} and {} export it",
                    first.module,
                    symbol.module
                );
            }
        }
    }

    let by_id: HashMap<u32, &Piece> = draft.pieces.iter().filter_map(|piece| Some((piece.result()?, piece))).collect();
    let type_of = |symbol: &LinkSymbol| match by_id.get(&symbol.linkage.id) {
        Some(function) if function.op == Op::Function => Ok(function.words[3]),
        Some(variable) if matches!(variable.op, Op::Variable | Op::UntypedVariableKHR) => Ok(variable.words[0]),
        _ => bail!(Invalid, "{}: symbol {:?} is neither a function nor a variable", symbol.module, symbol.linkage.name),
    };
    let (mut replacements, mut unresolved) = (HashMap::new(), Vec::new());
    for symbol in symbols {
        let name = &symbol.linkage.name;
        let Some(&definition) = definitions.get(name.as_str()) else {
            unresolved.push(format!("{name:?}, imported by {}", symbol.module));
            continue;
        };
        let (wanted, found) = (type_of(symbol)?, type_of(definition)?);
        if wanted != found {
            let (wanted, found) = (describe(&by_id, wanted, 3), describe(&by_id, found, 3));
            let hint = if wanted == found { ", which differ in their parts or decorations" } else { "" };
            bail!(
                Invalid,
                "mistyped symbol {name:?}: {} has {wanted}, but {} defines {found}{hint}",
                symbol.module,
                definition.module
            )
        }
        replacements.insert(symbol.linkage.id, definition.linkage.id);
    }
    ensure!(unresolved.is_empty(), Invalid, "unresolved symbols, which no module exports: {}", unresolved.join("; "));
    Ok(replacements)
}

/// A type in brief, down to `depth` levels.
fn describe(by_id: &HashMap<u32, &Piece>, id: u32, depth: u32) -> String {
    let Some(ty) = by_id.get(&id).filter(|_| depth > 0) else { return "..".into() };
    let part = |id: &u32| describe(by_id, *id, depth - 1);
    let list = |ids: &[u32]| ids.iter().take(16).map(part).collect::<Vec<_>>().join(", ");
    match (ty.op, ty.words.as_slice()) {
        (Op::TypeInt, [_, bits, signed]) => format!("{}{bits}", if *signed == 0 { 'u' } else { 'i' }),
        (Op::TypeFloat, [_, bits]) => format!("f{bits}"),
        (Op::TypeVector, [_, element, len]) => format!("{}x{len}", part(element)),
        (Op::TypePointer, [_, _, pointee]) => format!("*{}", part(pointee)),
        (Op::TypeStruct, [_, members @ ..]) => format!("{{{}}}", list(members)),
        (Op::TypeFunction, [_, result, parameters @ ..]) => format!("fn({}) -> {}", list(parameters), part(result)),
        (op, _) => format!("{op:?}").trim_start_matches("Type").to_lowercase(),
    }
}
