//! The enumerations of `OpenCL.DebugInfo.100`, whose values rspirv does not name.

use rspirv::grammar::{OperandKind, opencl_debuginfo_100::ExtOperandKind as Kind};

pub(super) const FLAGS: OperandKind = OperandKind::OpenclDebuginfo100(Kind::DebugInfoFlags);

/// The names of an enumeration's values from 0 up, or of a mask's bits.
fn names(kind: OperandKind) -> impl Iterator<Item = &'static str> {
    let OperandKind::OpenclDebuginfo100(kind) = kind else { return "".split_whitespace() };
    let names = match kind {
        Kind::DebugInfoFlags => {
            "FlagIsProtected FlagIsPrivate FlagIsLocal FlagIsDefinition FlagFwdDecl FlagArtificial FlagExplicit
            FlagPrototyped FlagObjectPointer FlagStaticMember FlagIndirectVariable FlagLValueReference
            FlagRValueReference FlagIsOptimized FlagIsEnumClass FlagTypePassByValue FlagTypePassByReference"
        }
        Kind::DebugBaseTypeAttributeEncoding => {
            "Unspecified Address Boolean Float Signed SignedChar Unsigned UnsignedChar"
        }
        Kind::DebugCompositeType => "Class Structure Union",
        Kind::DebugTypeQualifier => "ConstType VolatileType RestrictType AtomicType",
        Kind::DebugOperation => "Deref Plus Minus PlusUconst BitPiece Swap Xderef StackValue Constu Fragment",
        Kind::DebugImportedEntity => "ImportedModule ImportedDeclaration",
    };
    names.split_whitespace()
}

pub(super) fn name(kind: OperandKind, word: u32) -> Option<String> {
    if kind != FLAGS {
        return names(kind).nth(word as usize).map(String::from);
    }
    let set_bits = (0..32).filter(|bit| word >> bit & 1 == 1);
    let flags: Vec<&str> = set_bits.map(|bit| names(kind).nth(bit)).collect::<Option<_>>()?;
    Some(if flags.is_empty() { "None".into() } else { flags.join("|") })
}

pub(super) fn value(kind: OperandKind, name: &str) -> Option<u32> {
    let position = names(kind).position(|known| known == name).map(|position| position as u32);
    match (kind, name) {
        (FLAGS, "None") => Some(0),
        (FLAGS, "FlagIsPublic") => Some(3),
        (FLAGS, _) => position.map(|bit| 1 << bit),
        _ => position,
    }
}
