//! What the code around a load says of it. glslang loads more than the source asks for, and some races are meant.

use std::collections::HashMap;

use rspirv::spirv::Op;

use super::{Piece, Prober};

#[derive(Clone, Copy)]
pub(super) struct LoadUse {
    /// Of a vector, a bit for each component that is used. A swizzle loads them all.
    pub components: u32,
    /// The condition under which it is used, and the value that this must have. `?:` loads both of two variables.
    pub guard: Option<(u32, bool)>,
    /// It is the first guess of a compare-and-swap, which notices if another thread came between.
    pub is_guess: bool,
}

impl LoadUse {
    pub const WHOLE: LoadUse = LoadUse { components: u32::MAX, guard: None, is_guess: false };
}

impl Prober<'_> {
    /// For the result of each load in `function`. glslang uses each once, so only a sole use is looked into.
    pub(super) fn load_uses(&self, function: &[Piece]) -> HashMap<u32, LoadUse> {
        let (mut uses, mut loads) = (HashMap::<u32, LoadUse>::new(), HashMap::new());
        // The variables that a compare-and-swap updates before the next barrier.
        let mut swapped = Vec::new();
        for piece in function.iter().rev() {
            match piece.op {
                Op::ControlBarrier => swapped.clear(),
                Op::AtomicCompareExchange => swapped.push(self.root(piece.words[2])),
                Op::Load => {
                    let found = uses.get(&piece.words[1]).copied().unwrap_or(LoadUse::WHOLE);
                    let is_guess = swapped.contains(&self.root(piece.words[2]));
                    loads.insert(piece.words[1], LoadUse { is_guess, ..found });
                }
                _ => {}
            }
            let mut operands = Vec::from_iter(piece.uses());
            operands.dedup();
            for id in operands {
                uses.entry(id).and_modify(|known| *known = LoadUse::WHOLE).or_insert(self.use_by(piece, id));
            }
        }
        loads
    }

    fn use_by(&self, user: &Piece, value: u32) -> LoadUse {
        let bit = |component: &u32| 1u32.checked_shl(*component).unwrap_or(u32::MAX);
        match (user.op, &user.words[..]) {
            (Op::VectorShuffle, [_, _, a, b, components @ ..]) if a == b => {
                LoadUse { components: components.iter().map(bit).fold(0, |all, one| all | one), ..LoadUse::WHOLE }
            }
            (Op::CompositeExtract, [_, _, _, component]) => LoadUse { components: bit(component), ..LoadUse::WHOLE },
            (Op::Select, &[_, _, condition, a, b]) if a != b => {
                let is_scalar = self.module.defined_by(self.type_of(condition), Op::TypeBool).is_some();
                let is_known = self.module.index_of(condition) < self.module.index_of(value);
                LoadUse { guard: (is_scalar && is_known).then_some((condition, value == a)), ..LoadUse::WHOLE }
            }
            _ => LoadUse::WHOLE,
        }
    }
}
