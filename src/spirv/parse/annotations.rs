//! What a module says about its ids: names, decorations and linkage.

use std::collections::BTreeMap;

use rspirv::spirv::{Decoration, LinkageType, Op};

use super::Parsed;
use crate::spirv::words::{string_len, unpack_string};

/// An id, or a member of the struct with that id.
type Subject = (u32, Option<u32>);

#[derive(Default)]
pub(in crate::spirv) struct Annotations<'a> {
    names: BTreeMap<Subject, &'a [u32]>,
    /// Each decoration, followed by its parameters.
    decorations: BTreeMap<Subject, Vec<&'a [u32]>>,
    groups: BTreeMap<Subject, Vec<u32>>,
}

/// How an id is known to other modules.
#[derive(Clone, Debug)]
pub(in crate::spirv) struct Linkage {
    pub id: u32,
    pub name: String,
    pub kind: Option<LinkageType>,
}

impl Linkage {
    pub fn is_import(&self) -> bool {
        self.kind == Some(LinkageType::Import)
    }
}

impl<'a> Annotations<'a> {
    pub fn new(module: &Parsed<'a>) -> Annotations<'a> {
        let mut all = Annotations::default();
        for instruction in &module.instructions {
            match (instruction.op, instruction.words) {
                (Op::Name, [id, name @ ..]) => _ = all.names.insert((*id, None), name),
                (Op::MemberName, [id, member, name @ ..]) => _ = all.names.insert((*id, Some(*member)), name),
                (Op::Decorate | Op::DecorateId | Op::DecorateString, [id, decoration @ ..]) => {
                    all.decorations.entry((*id, None)).or_default().push(decoration)
                }
                (Op::MemberDecorate | Op::MemberDecorateString | Op::MemberDecorateIdEXT, [id, member, rest @ ..]) => {
                    all.decorations.entry((*id, Some(*member))).or_default().push(rest)
                }
                (Op::GroupDecorate, [group, ids @ ..]) => {
                    ids.iter().for_each(|&id| all.groups.entry((id, None)).or_default().push(*group))
                }
                (Op::GroupMemberDecorate, [group, pairs @ ..]) => {
                    for &[id, member] in pairs.as_chunks().0 {
                        all.groups.entry((id, Some(member))).or_default().push(*group)
                    }
                }
                _ => {}
            }
        }
        all
    }

    /// The debug name of an id or of its member, unless that is empty.
    pub fn name(&self, id: u32, member: Option<u32>) -> Option<String> {
        self.names.get(&(id, member)).map(|words| unpack_string(words)).filter(|name| !name.is_empty())
    }

    /// Every decoration of an id or of its member, direct or through a group.
    pub fn decorations(&self, id: u32, member: Option<u32>) -> impl Iterator<Item = &'a [u32]> {
        let groups = self.groups.get(&(id, member)).into_iter().flatten().map(|&group| (group, None));
        [(id, member)].into_iter().chain(groups).filter_map(|subject| self.decorations.get(&subject)).flatten().copied()
    }

    /// The parameters of a decoration, if it is there.
    pub fn find(&self, id: u32, member: Option<u32>, decoration: Decoration) -> Option<&'a [u32]> {
        self.decorations(id, member).find_map(|words| words.strip_prefix(&[decoration as u32]))
    }

    pub fn has(&self, id: u32, decoration: Decoration) -> bool {
        self.find(id, None, decoration).is_some()
    }

    /// The first parameter of a decoration.
    pub fn value(&self, id: u32, member: Option<u32>, decoration: Decoration) -> Option<u32> {
        self.find(id, member, decoration)?.first().copied()
    }

    pub fn linkage(&self, id: u32) -> Option<Linkage> {
        let words = self.find(id, None, Decoration::LinkageAttributes)?;
        let kind = LinkageType::from_u32(*words.get(string_len(words)?)?);
        Some(Linkage { id, name: unpack_string(words), kind })
    }

    /// Every import and export, in the order of their decorations in the file.
    pub fn symbols(&self, module: &Parsed) -> Vec<Linkage> {
        let decorated = module.instructions.iter().flat_map(|instruction| match instruction.op {
            Op::Decorate if instruction.word(1) == Decoration::LinkageAttributes as u32 => &instruction.words[..1],
            Op::GroupDecorate if self.linkage(instruction.word(0)).is_some() => instruction.words_from(1),
            _ => &[],
        });
        let ids: indexmap::IndexSet<u32> = decorated.copied().collect();
        let is_group = |id| module.defined_by(id, Op::DecorationGroup).is_some();
        ids.into_iter().filter(|&id| !is_group(id)).filter_map(|id| self.linkage(id)).collect()
    }
}
