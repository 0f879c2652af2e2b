//! The probes on pointers into shared memory, into local arrays, and into the buffers that a template names.

use rspirv::spirv::{CooperativeMatrixLayout, Decoration, Op, StorageClass};

use super::{AccessKind, Bound, Limit, LoadUse, Piece, Probe, Prober, Watched};
use crate::spirv::parse::Instruction;

/// How the names of the generator's own variables begin. Its buffers' accessors are probed in their place.
pub(super) const GENERATED_PREFIX: &str = "ks_";

#[derive(Clone, Copy)]
pub(super) struct Pointer {
    memory: usize,
    pointee: u32,
    /// The `uint` that is the number of its first cell.
    cell: u32,
    /// The last index that led to it, as a `uint`, and that index's limit.
    last_step: Option<(u32, Limit)>,
}

impl Prober<'_> {
    pub(super) fn find_memories(&mut self) {
        for variable in self.module.all(Op::Variable) {
            let (id, ty) = (variable.result, self.pointee(variable.result));
            let cell_bytes = self.least_bytes(ty);
            let (name, shared_cells, array) = match StorageClass::from_u32(variable.word(2)) {
                Some(StorageClass::Workgroup) => (self.notes.name(id, None), Some(self.cells(ty, cell_bytes)), ty),
                Some(StorageClass::StorageBuffer) => {
                    let Some(block) = self.module.defined_by(ty, Op::TypeStruct) else { continue };
                    match block.words_from(1) {
                        &[only] => (self.notes.name(ty, Some(0)), None, only),
                        _ => (self.notes.name(ty, None), None, ty),
                    }
                }
                _ => continue,
            };
            let name = name.unwrap_or_default();
            if shared_cells.is_none() && name.starts_with(GENERATED_PREFIX) {
                continue;
            }
            let element = |&ty: &u32| {
                let array = self.module.definition(ty)?;
                matches!(array.op, Op::TypeArray | Op::TypeRuntimeArray).then(|| array.word(1))
            };
            let strides =
                std::iter::successors(element(&array), element).map(|ty| self.cells(ty, cell_bytes)).collect();
            // It has an initial value, or is a block, which shares its bytes with the others.
            let has_unseen_writes = variable.words.len() > 3 || self.notes.has(ty, Decoration::Block);
            let has_rival_stores = self.is_stored(id) && !self.is_coherent(id);
            let (memory, cell) = (self.probes.memories.len(), self.editor.constant(0));
            self.probes.memories.push(Watched {
                name,
                shared_cells,
                cell_bytes,
                strides,
                has_unseen_writes,
                has_rival_stores,
            });
            self.pointers.insert(id, Pointer { memory, pointee: ty, cell, last_step: None });
        }
    }

    fn is_stored(&self, variable: u32) -> bool {
        let mut stores = self.module.all(Op::Store).chain(self.module.all(Op::CooperativeMatrixStoreKHR));
        stores.any(|store| self.root(store.word(0)) == variable)
    }

    /// Through such a buffer, workgroups may hand results to one another by means that no probe sees.
    fn is_coherent(&self, buffer: u32) -> bool {
        let is_marked = |decoration| {
            self.notes.has(buffer, decoration) || self.notes.find(self.pointee(buffer), Some(0), decoration).is_some()
        };
        is_marked(Decoration::Coherent) || is_marked(Decoration::Volatile)
    }

    /// Adds the chain with each of its indices brought into bounds.
    pub(super) fn add_access_chain(&mut self, mut chain: Piece) {
        let base = chain.words[2];
        if let Some(mut pointer) = self.pointers.get(&base).copied() {
            let mut member = 0;
            for index in &mut chain.words[3..] {
                let Some(ty) = self.module.definition(pointer.pointee) else { break };
                if ty.op == Op::TypeStruct {
                    member = self.constants.small(*index).unwrap_or(0);
                    pointer = self.step_to_member(pointer, ty, member as usize);
                } else {
                    let limit = self.limit(pointer.memory, ty, base, member);
                    (pointer, *index) = self.step_to_element(pointer, ty.word(1), *index, limit);
                }
            }
            self.pointers.insert(chain.words[1], pointer);
        } else {
            self.check_own_array(base, &mut chain.words[3..]);
        }
        self.editor.draft.pieces.push(chain);
    }

    /// Brings into bounds the indices into an array or a vector that is a thread's own. Nothing else of such memory is watched.
    fn check_own_array(&mut self, variable: u32, indices: &mut [u32]) {
        let class = self.module.type_of(variable).and_then(|pointer| StorageClass::from_u32(pointer.word(1)));
        if !matches!(class, Some(StorageClass::Function | StorageClass::Private)) {
            return;
        }
        let mut pointee = self.pointee(variable);
        for index in indices {
            let (Some(ty), constant) = (self.module.definition(pointee), self.constants.small(*index)) else { return };
            if ty.op != Op::TypeStruct && constant.is_none() {
                let name = self.notes.name(variable, None).unwrap_or_default();
                let limit = Limit::Fixed { memory: self.probes.memories.len(), len: self.len(ty) };
                self.probes.memories.push(Watched {
                    name,
                    cell_bytes: self.least_bytes(pointee),
                    ..Watched::default()
                });
                let number = self.bits(self.type_of(*index), *index);
                *index = self.check(number, limit);
            }
            pointee = match ty.op {
                Op::TypeStruct => ty.word(1 + constant.unwrap_or(0) as usize),
                Op::TypeArray | Op::TypeMatrix => ty.word(1),
                _ => return,
            };
        }
    }

    fn step_to_member(&mut self, pointer: Pointer, ty: &Instruction, member: usize) -> Pointer {
        let cell_bytes = self.probes.memories[pointer.memory].cell_bytes;
        let before = ty.words_from(1).iter().take(member).map(|&ty| self.cells(ty, cell_bytes));
        let offset = self.editor.constant(before.fold(0, u32::saturating_add));
        let cell = self.editor.compute(Op::IAdd, self.editor.uint, &[pointer.cell, offset]);
        Pointer { pointee: ty.word(1 + member), cell, last_step: None, ..pointer }
    }

    /// Returns the index that is in bounds too.
    fn step_to_element(&mut self, pointer: Pointer, element: u32, index: u32, limit: Limit) -> (Pointer, u32) {
        let is_safe = matches!((self.constants.small(index), limit), (Some(at), Limit::Fixed { len, .. }) if at < len);
        let number = self.bits(self.type_of(index), index);
        let checked = if is_safe { number } else { self.check(number, limit) };
        let stride = self.editor.constant(self.cells(element, self.probes.memories[pointer.memory].cell_bytes));
        let cell = self.multiply_add(checked, stride, pointer.cell);
        (Pointer { pointee: element, cell, last_step: Some((checked, limit)), ..pointer }, checked)
    }

    /// The limit of an index into `ty`. If that is an array of no stated length, it is this member of `variable`.
    fn limit(&mut self, memory: usize, ty: &Instruction, variable: u32, member: u32) -> Limit {
        if ty.op != Op::TypeRuntimeArray {
            return Limit::Fixed { memory, len: self.len(ty) };
        }
        let (notes, block) = (&self.notes, self.pointee(variable));
        self.given(Bound::Array {
            name: notes.name(block, Some(member)).unwrap_or_default(),
            binding: notes.value(variable, None, Decoration::Binding).unwrap_or(0),
            offset: notes.value(block, Some(member), Decoration::Offset).unwrap_or(0),
            stride: notes.value(ty.result, None, Decoration::ArrayStride).unwrap_or(1),
        })
    }

    /// Logs what an instruction does through a pointer into watched memory, if anything.
    pub(super) fn probe_access(&mut self, piece: &Piece) {
        if piece.op == Op::Store {
            self.stored.insert(piece.words[0], piece.words[1]);
        }
        let Some(pointer) = piece.uses().find_map(|id| self.pointers.get(&id).copied()) else { return };
        let (memory, words) = (&mut self.probes.memories[pointer.memory], &piece.words);
        let (is_shared, cell_bytes) = (memory.shared_cells.is_some(), memory.cell_bytes);
        let (kind, digest) = match piece.op {
            Op::CooperativeMatrixLoadKHR => return self.log_matrix(pointer, AccessKind::Read, words[0], &words[3..]),
            Op::CooperativeMatrixStoreKHR => {
                return self.log_matrix(pointer, AccessKind::Write, self.type_of(words[1]), &words[2..]);
            }
            Op::Store if is_shared => (AccessKind::WriteFlag, self.digest(words[1])),
            Op::Store => self.tensor_write(words[1]),
            _ if !is_shared && !memory.has_rival_stores => return,
            Op::Load => return self.log_load(pointer, self.loads[&words[1]]),
            Op::AtomicStore | Op::AtomicExchange => (AccessKind::Atomic { reads: false }, pointer.cell),
            op if format!("{op:?}").starts_with("Atomic") => (AccessKind::Atomic { reads: true }, pointer.cell),
            _ => return memory.has_unseen_writes = true,
        };
        let cells = self.cells(pointer.pointee, cell_bytes);
        let site = self.site(Probe::Access { memory: pointer.memory, kind, rows: 1, cells });
        self.call("event", &[site, pointer.cell, digest]);
    }

    fn log_load(&mut self, pointer: Pointer, LoadUse { components, guard, is_guess }: LoadUse) {
        let Pointer { memory, pointee, .. } = pointer;
        let kind = if is_guess { AccessKind::Atomic { reads: true } } else { AccessKind::Read };
        let (count, components) = match self.module.defined_by(pointee, Op::TypeVector) {
            Some(vector) => (self.len(vector), components),
            None => (1, 1),
        };
        let each = self.cells(pointee, self.probes.memories[memory].cell_bytes) / count;
        let used = Vec::from_iter((0..count).filter(|component| components >> component & 1 == 1));
        for run in used.chunk_by(|a, b| a + 1 == *b) {
            let offset = self.editor.constant(run[0] * each);
            let cell = self.editor.compute(Op::IAdd, self.editor.uint, &[pointer.cell, offset]);
            let site = self.site(Probe::Access { memory, kind, rows: 1, cells: run.len() as u32 * each });
            match guard {
                Some((condition, true)) => self.call("event_if", &[condition, site, cell]),
                Some((condition, false)) => self.call("event_unless", &[condition, site, cell]),
                None => self.call("event", &[site, cell, cell]),
            };
        }
    }

    /// One thread logs a cooperative matrix's load or store for all. `operands` start with its layout and its stride.
    fn log_matrix(&mut self, pointer: Pointer, kind: AccessKind, ty: u32, operands: &[u32]) {
        let (Some(matrix), &[layout, stride, ..]) = (self.module.definition(ty), operands) else { return };
        let [mut rows, mut columns] = [3, 4].map(|at| self.constants.small(matrix.word(at)).unwrap_or(1).max(1));
        if self.constants.small(layout) == Some(CooperativeMatrixLayout::ColumnMajorKHR as u32) {
            (rows, columns) = (columns, rows);
        }
        let Watched { cell_bytes, shared_cells, has_rival_stores, .. } = self.probes.memories[pointer.memory];
        let cells = columns.saturating_mul(self.least_bytes(matrix.word(1))).div_ceil(cell_bytes);
        let element_cells = self.cells(pointer.pointee, cell_bytes).max(1);
        let stride = self.bits(self.type_of(stride), stride);

        if let Some((first, limit)) = pointer.last_step {
            let [one, last_row, last_column] =
                [1, rows - 1, cells.div_ceil(element_cells) - 1].map(|number| self.editor.constant(number));
            let end_of_first_row = self.multiply_add(last_column, one, first);
            let last = self.multiply_add(last_row, stride, end_of_first_row);
            self.check(last, limit);
        }
        if shared_cells.is_some() || has_rival_stores || kind == AccessKind::Write {
            let element_cells = self.editor.constant(element_cells);
            let stride = self.editor.compute(Op::IMul, self.editor.uint, &[stride, element_cells]);
            let site = self.site(Probe::Access { memory: pointer.memory, kind, rows, cells });
            let function = if self.is_subgroup(matrix.word(2)) { "subgroup_event" } else { "workgroup_event" };
            self.call(function, &[site, pointer.cell, stride]);
        }
    }

    fn multiply_add(&mut self, a: u32, b: u32, c: u32) -> u32 {
        let product = self.editor.compute(Op::IMul, self.editor.uint, &[a, b]);
        self.editor.compute(Op::IAdd, self.editor.uint, &[product, c])
    }

    /// The number of elements in an array, a vector or a matrix.
    pub(super) fn len(&self, ty: &Instruction) -> u32 {
        if ty.op == Op::TypeArray { self.constants.small(ty.word(2)).unwrap_or(u32::MAX) } else { ty.word(2) }
    }

    /// The size of a type, with no padding.
    pub(super) fn cells(&self, ty: u32, cell_bytes: u32) -> u32 {
        let Some(declared) = self.module.definition(ty) else { return 0 };
        let of_part = |&part: &u32| self.cells(part, cell_bytes);
        match declared.op {
            Op::TypeArray | Op::TypeVector | Op::TypeMatrix => {
                of_part(&declared.word(1)).saturating_mul(self.len(declared))
            }
            Op::TypeStruct => declared.words_from(1).iter().map(of_part).fold(0, u32::saturating_add),
            _ => self.least_bytes(ty) / cell_bytes,
        }
    }

    /// The size of the smallest number in a type. A boolean takes a word.
    pub(super) fn least_bytes(&self, ty: u32) -> u32 {
        match self.module.definition(ty).map(|declared| (declared.op, declared.words_from(1))) {
            Some((Op::TypeInt | Op::TypeFloat, [bits, ..])) => bits.div_ceil(8),
            Some((Op::TypeArray | Op::TypeRuntimeArray | Op::TypeVector | Op::TypeMatrix, [element, ..])) => {
                self.least_bytes(*element)
            }
            Some((Op::TypeStruct, members)) => members.iter().map(|&ty| self.least_bytes(ty)).min().unwrap_or(4),
            _ => 4,
        }
    }
}
