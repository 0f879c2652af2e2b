//! Which variables the code reads and writes.
//!
//! Each use of a pointer marks it, and marks flow back along the instructions that derive one pointer from another,
//! so the cost is linear. A use that is not listed here counts as a read and a write.

use rspirv::spirv::{GlslStd450Op, Op};

use crate::spirv::parse::{Instruction, Parsed};

pub(super) const READ: u8 = 1;
pub(super) const WRITE: u8 = 2;

/// By instruction, how the `reached` code accesses the memory that its result points to.
pub(super) fn accesses(module: &Parsed, reached: &[bool]) -> Vec<u8> {
    let mut flow = Flow { module, marks: vec![0; reached.len()], sources: vec![Vec::new(); reached.len()] };
    for (instruction, _) in module.instructions.iter().zip(reached).filter(|(_, reached)| **reached) {
        flow.visit(instruction);
    }
    let Flow { mut marks, sources, .. } = flow;
    let mut pending: Vec<usize> = (0..marks.len()).filter(|&value| marks[value] != 0).collect();
    while let Some(value) = pending.pop() {
        for &source in &sources[value] {
            if marks[value] & !marks[source] != 0 {
                marks[source] |= marks[value];
                pending.push(source);
            }
        }
    }
    marks
}

struct Flow<'m> {
    module: &'m Parsed<'m>,
    marks: Vec<u8>,
    /// For each value, those that it may be derived from. A function stands for the values that it returns.
    sources: Vec<Vec<usize>>,
}

impl<'m> Flow<'m> {
    fn mark(&mut self, id: u32, access: u8) {
        if let Some(value) = self.module.index_of(id) {
            self.marks[value] |= access;
        }
    }

    fn derive(&mut self, id: u32, source: u32) {
        if let (Some(value), Some(source)) = (self.module.index_of(id), self.module.index_of(source)) {
            self.sources[value].push(source);
        }
    }

    fn escape(&mut self, instruction: &Instruction<'m>) {
        self.module.possible_uses(instruction).for_each(|id| self.mark(id, READ | WRITE));
    }

    fn visit(&mut self, instruction: &Instruction<'m>) {
        use Op::*;
        let (result, word) = (instruction.result, |index| instruction.word(index));
        match instruction.op {
            _ if instruction.unknown_from.is_some() => self.escape(instruction),
            AccessChain
            | InBoundsAccessChain
            | PtrAccessChain
            | InBoundsPtrAccessChain
            | RawAccessChainNV
            | CopyObject
            | ImageTexelPointer
            | Image
            | SampledImage => self.derive(result, word(2)),
            UntypedAccessChainKHR
            | UntypedInBoundsAccessChainKHR
            | UntypedPtrAccessChainKHR
            | UntypedInBoundsPtrAccessChainKHR => self.derive(result, word(3)),
            Select => instruction.words_from(3).iter().for_each(|&choice| self.derive(result, choice)),
            Phi => instruction.words_from(2).iter().step_by(2).for_each(|&choice| self.derive(result, choice)),
            FunctionCall => self.call(instruction),
            ReturnValue => {
                let function = instruction.function.map_or(0, |function| self.module.functions[function].id);
                self.derive(function, word(0))
            }
            // Loading an image gives a handle, and the uses of that decide.
            Load if self.is_image(instruction.result_type) => self.derive(result, word(2)),
            Load
            | AtomicLoad
            | CooperativeMatrixLoadKHR
            | CooperativeMatrixLoadNV
            | CooperativeMatrixLoadTensorNV
            | CooperativeVectorLoadNV => self.mark(word(2), READ),
            Store => {
                self.mark(word(0), WRITE);
                self.mark(word(1), READ | WRITE); // A pointer put in memory can no longer be followed.
            }
            AtomicStore
            | AtomicFlagClear
            | ImageWrite
            | CooperativeMatrixStoreKHR
            | CooperativeMatrixStoreNV
            | CooperativeMatrixStoreTensorNV
            | CooperativeVectorStoreNV => self.mark(word(0), WRITE),
            CopyMemory | CopyMemorySized => {
                self.mark(word(0), WRITE);
                self.mark(word(1), READ);
            }
            ArrayLength | UntypedArrayLengthKHR | PtrEqual | PtrNotEqual | PtrDiff | Line => {}
            ExtInst | ExtInstWithForwardRefsKHR => self.extended(instruction),
            _ => match instruction.grammar.and_then(|entry| entry.opname.strip_prefix("Image")) {
                Some(rest) if rest.starts_with("Query") => {}
                Some(_) => instruction.words_from(2).iter().take(1).for_each(|&image| self.mark(image, READ)),
                None => self.escape(instruction),
            },
        }
    }

    fn is_image(&self, type_id: u32) -> bool {
        self.module.definition(type_id).is_some_and(|found| matches!(found.op, Op::TypeImage | Op::TypeSampledImage))
    }

    fn call(&mut self, call: &Instruction<'m>) {
        let Some(callee) = self.module.function(call.word(2)).filter(|callee| callee.has_body) else {
            return self.escape(call);
        };
        self.derive(call.result, callee.id);
        let head = self.module.body(callee).iter().take_while(|instruction| instruction.op != Op::Label);
        let mut parameters = head.filter(|instruction| instruction.op == Op::FunctionParameter);
        for &argument in call.words_from(3) {
            match parameters.next() {
                Some(parameter) => self.derive(parameter.result, argument),
                None => self.mark(argument, READ | WRITE),
            }
        }
    }

    fn extended(&mut self, instruction: &Instruction<'m>) {
        use rspirv::grammar::ExtInstOp::GlslStd450;
        let set = self.module.extended_set(instruction.word(2));
        match set.instruction(instruction.word(3)).map(|entry| entry.opcode) {
            _ if set.non_semantic => {}
            Some(GlslStd450(GlslStd450Op::Modf | GlslStd450Op::Frexp)) => self.mark(instruction.word(5), WRITE),
            _ => self.escape(instruction),
        }
    }
}
