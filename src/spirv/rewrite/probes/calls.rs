//! The probes around a call.

use rspirv::spirv::Op;

use super::{AccessKind, Bound, Piece, Probe, Prober, Role, Watched};
use crate::spirv::rewrite::draft::Section;

impl Prober<'_> {
    pub(super) fn role(&self, function: u32) -> Option<Role> {
        let body = self.module.body(self.module.function(function)?);
        let start = self.module.instructions[..self.module.index_of(function)?].last();
        let line = start.into_iter().chain(body).find(|instruction| instruction.op == Op::Line);
        (self.roles)(&self.function_name(function), line.map_or(0, |line| line.word(1)))
    }

    pub(super) fn add_call(&mut self, call: Piece) {
        let callee = call.words[2];
        match (self.role(callee), &call.words[3..]) {
            (Some(Role::Indexes), &[index, ..]) => _ = self.check_argument(callee, index),
            (Some(Role::Accesses { tensor, kind, elements }), &[index, ref value @ ..]) => {
                let index = self.check_argument(callee, index);
                let (kind, digest) = match (kind, value) {
                    (AccessKind::Write, [value]) => self.tensor_write(self.stored.get(value).copied().unwrap_or(0)),
                    _ => (kind, index),
                };
                let memory = self.tensor(tensor);
                let site = self.site(Probe::Access { memory, kind, rows: 1, cells: elements });
                self.call("event", &[site, index, digest]);
            }
            (Some(Role::Prints), &[value]) => self.log_print(value),
            _ => return self.add_plain_call(call),
        }
        self.editor.draft.pieces.push(call);
    }

    /// Numbers the callee's sites on from the caller's, while the call lasts.
    fn add_plain_call(&mut self, call: Piece) {
        let mut inlined = self.sites_of.get(&call.words[2]).cloned().unwrap_or_default();
        if inlined.is_empty() {
            return self.editor.draft.pieces.push(call);
        }
        let first = self.sites.len() as u32;
        inlined.iter_mut().for_each(|site| site.lines.push(self.line));
        self.sites.append(&mut inlined);
        let [forth, back] = [first, first.wrapping_neg()].map(|offset| self.editor.constant(offset));
        self.call("shift", &[forth]);
        self.editor.draft.pieces.push(call);
        self.call("shift", &[back]);
    }

    /// Brings the index in the variable `argument` into bounds, and returns it.
    fn check_argument(&mut self, accessor: u32, argument: u32) -> u32 {
        let limit = self.given(Bound::Accessor(self.function_name(accessor)));
        let index = self.editor.compute(Op::Load, self.editor.uint, &[argument]);
        let checked = self.check(index, limit);
        self.editor.add(Section::Definitions, Op::Store, vec![argument, checked], &[0, 1]);
        checked
    }

    /// The memory that is the tensor of this name.
    fn tensor(&mut self, name: String) -> usize {
        let memories = &mut self.probes.memories;
        memories.iter().position(|memory| memory.name == name && memory.is_tensor()).unwrap_or_else(|| {
            memories.push(Watched { name, strides: vec![1], ..Watched::default() });
            memories.len() - 1
        })
    }

    /// The kind and the digest of a write of `value` to a tensor. glslang declares each constant once.
    pub(super) fn tensor_write(&mut self, value: u32) -> (AccessKind, u32) {
        let is_constant = self.module.definition(value).is_some_and(|value| value.op.is_constant());
        (if is_constant { AccessKind::WriteFlag } else { AccessKind::Write }, self.editor.constant(value))
    }

    fn log_print(&mut self, argument: u32) {
        let ty = self.pointee(argument);
        let value = self.editor.compute(Op::Load, ty, &[argument]);
        let scalars = self.scalars(ty, value);
        let dtype = self.printed_type(scalars.first().map_or(ty, |&(ty, _)| ty));
        let site = self.site(Probe::Print { dtype, components: scalars.len() as u32 });
        for (ty, scalar) in scalars {
            let bits = self.bits(ty, scalar);
            self.call("print", &[site, bits]);
        }
    }
}
