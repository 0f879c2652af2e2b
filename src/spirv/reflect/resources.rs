//! The variables that take something from the device: descriptors, push constants and workgroup memory.

use rspirv::spirv::{Decoration, Dim, Op, StorageClass};

use super::{
    Binding, BindingKind, PushConstant, Reflector,
    access::{READ, WRITE, accesses},
    layout::{TypeLayout, dtype},
};
use crate::spirv::parse::Instruction;

/// A variable outside any function.
struct Global<'m> {
    index: usize,
    declaration: &'m Instruction<'m>,
    class: Option<StorageClass>,
    /// The type of what it holds.
    content: u32,
}

impl<'m> Reflector<'m> {
    fn globals(&self) -> impl Iterator<Item = Global<'m>> {
        let module = self.module;
        let outside = module.instructions.iter().enumerate().filter(|(_, found)| found.function.is_none());
        outside.filter_map(|(index, declaration)| {
            let content = match declaration.op {
                Op::Variable => module.defined_by(declaration.result_type, Op::TypePointer).map_or(0, |p| p.word(2)),
                Op::UntypedVariableKHR => declaration.word(3),
                _ => return None,
            };
            Some(Global { index, declaration, class: StorageClass::from_u32(declaration.word(2)), content })
        })
    }

    pub(super) fn bindings(&self, reached: &[bool]) -> Vec<Binding> {
        let marks = accesses(self.module, reached);
        let describe = |global: Global| {
            let id = global.declaration.result;
            let binding = self.notes.value(id, None, Decoration::Binding)?;
            let (descriptor, count) = self.without_arrays(global.content);
            Some(Binding {
                set: self.notes.value(id, None, Decoration::DescriptorSet).unwrap_or(0),
                binding,
                name: self.notes.name(id, None).or_else(|| self.notes.name(descriptor, None)).unwrap_or_default(),
                kind: self.binding_kind(global.class, descriptor),
                count,
                used: reached[global.index],
                reads: marks[global.index] & READ != 0,
                writes: marks[global.index] & WRITE != 0,
            })
        };
        let mut bindings: Vec<Binding> = self.globals().filter_map(describe).collect();
        bindings.sort_by_key(|variable| (variable.set, variable.binding));
        bindings
    }

    /// The innermost element of an array type, and how many there are.
    fn without_arrays(&self, mut type_id: u32) -> (u32, Option<u32>) {
        let mut count = Some(1u32);
        // Each element is declared before its array, so a damaged module cannot make this loop for ever.
        while let Some(array) = self.module.definition(type_id)
            && matches!(array.op, Op::TypeArray | Op::TypeRuntimeArray)
            && self.module.index_of(array.word(1)) < self.module.index_of(type_id)
        {
            count = count.zip(self.constants.small(array.word(2))).map(|(outer, inner)| outer.saturating_mul(inner));
            type_id = array.word(1);
        }
        (type_id, count)
    }

    fn binding_kind(&self, class: Option<StorageClass>, type_id: u32) -> BindingKind {
        use BindingKind::*;
        let image_kind = |image: &Instruction, sampled| match (Dim::from_u32(image.word(2)), image.word(6) == 2) {
            (Some(Dim::DimSubpassData), _) => InputAttachment,
            (Some(Dim::DimBuffer), true) => StorageTexelBuffer,
            (Some(Dim::DimBuffer), false) => UniformTexelBuffer,
            (_, true) => StorageImage,
            (_, false) => sampled,
        };
        match (class, self.module.definition(type_id)) {
            (Some(StorageClass::StorageBuffer), _) => StorageBuffer,
            (Some(StorageClass::Uniform), _) if self.notes.has(type_id, Decoration::BufferBlock) => StorageBuffer,
            (Some(StorageClass::Uniform), _) => UniformBuffer,
            (_, None) => Other,
            (_, Some(opaque)) => match opaque.op {
                Op::TypeSampler => Sampler,
                Op::TypeAccelerationStructureKHR => AccelerationStructure,
                Op::TypeImage => image_kind(opaque, SampledImage),
                Op::TypeSampledImage => self
                    .module
                    .definition(opaque.word(1))
                    .map_or(Other, |image| image_kind(image, CombinedImageSampler)),
                _ => Other,
            },
        }
    }

    pub(super) fn push_constants(&self, unknown: &mut Vec<String>) -> Vec<PushConstant> {
        let variables = self.globals().filter(|global| global.class == Some(StorageClass::PushConstant));
        let blocks: indexmap::IndexSet<u32> = variables.map(|global| global.content).collect();
        let mut constants = Vec::new();
        for block in blocks.into_iter().filter_map(|block| self.module.defined_by(block, Op::TypeStruct)) {
            for (member, &type_id) in (0..).zip(block.words_from(1)) {
                let name = self.notes.name(block.result, Some(member)).unwrap_or_default();
                let offset = self.notes.value(block.result, Some(member), Decoration::Offset);
                match offset.zip(self.layouts.of_member(block, member)) {
                    Some((offset, TypeLayout { size, .. })) => {
                        constants.push(PushConstant { name, offset, size, dtype: dtype(self.module, type_id) })
                    }
                    None => unknown.push(format!("word {}: push constant {member} has no known place", block.at)),
                }
            }
        }
        constants
    }

    pub(super) fn shared_bytes(&self, reached: &[bool], unknown: &mut Vec<String>) -> u32 {
        let mut variables = Vec::new();
        for global in
            self.globals().filter(|global| global.class == Some(StorageClass::Workgroup) && reached[global.index])
        {
            match self.layouts.of(global.content) {
                Some(layout) => variables.push((global, layout)),
                None => unknown.push(format!("word {}: a shared variable has no known size", global.declaration.at)),
            }
        }
        let bytes = |reached: &[bool]| {
            // Blocks in workgroup memory all start at 0, and alias one another.
            let offset = |global: &Global| self.notes.has(global.content, Decoration::Block).then_some(0);
            let used = variables.iter().filter(|(global, _)| reached[global.index]);
            used.fold(TypeLayout::EMPTY, |all, (global, layout)| all.with(*layout, offset(global))).size
        };
        let entries: Vec<u32> = self.module.all(Op::EntryPoint).map(|entry| entry.word(1)).collect();
        if entries.len() <= 1 || variables.is_empty() {
            return bytes(reached);
        }
        entries.into_iter().map(|entry| bytes(&self.module.reach([entry]))).max().unwrap_or(0)
    }
}
