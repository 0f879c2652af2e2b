//! Puts probes in a kernel, for the sanitiser: calls that check an index, or that log an access or a barrier.
//!
//! The kernel comes from shaderc with its line numbers, and already holds the functions that probes call. Each call
//! passes a site: the number of that probe in the kernel as it would be with every function inlined. So a site stands
//! for a whole stack of calls, and costs nothing once the driver has inlined them.

mod calls;
mod loads;
mod memory;
mod sites;
mod values;
mod variables;

use std::collections::HashMap;

use rspirv::spirv::{LoopControl, Op, Scope};

pub(crate) use self::sites::*;
use self::{loads::LoadUse, memory::Pointer};
use super::{
    draft::{Draft, Piece},
    editor::Editor,
};
use crate::{
    Result,
    spirv::{
        parse::{Annotations, Parsed},
        reflect::Constants,
    },
};

/// How the names of the functions that probes call begin.
const RUNTIME_PREFIX: &str = "ks_probe_";
const MAX_SITES: usize = 1 << 20;

/// What a function is for, where its calls are probed in place of its body.
pub(crate) enum Role {
    /// Its first argument is an index into a tensor.
    Indexes,
    /// It also reaches this many elements of a tensor. What it writes is its second argument.
    Accesses {
        tensor: String,
        kind: AccessKind,
        elements: u32,
    },
    Prints,
}

/// The role of a function, given its name and the line that defines it.
pub(crate) type Roles<'a> = &'a dyn Fn(&str, u32) -> Option<Role>;

/// The kernel with its probes, and what they mean.
pub(crate) fn add_probes(words: &[u32], roles: Roles) -> Result<(Vec<u32>, Probes)> {
    let module = &Parsed::new(words)?;
    module.ensure_known("sanitise")?;
    let mut editor = Editor::new(Draft::new(module)?);
    let code = editor.take_code();
    let main = module.all(Op::EntryPoint).next().map_or(0, |entry| entry.word(1));
    let mut prober = Prober {
        module,
        main,
        notes: Annotations::new(module),
        constants: Constants::new(module),
        roles,
        editor,
        runtime: HashMap::new(),
        probes: Probes::default(),
        sites_of: HashMap::new(),
        pointers: HashMap::new(),
        stored: HashMap::new(),
        loads: HashMap::new(),
        sites: Vec::new(),
        line: 0,
    };
    for function in &module.functions {
        if let Some(name) = prober.function_name(function.id).strip_prefix(RUNTIME_PREFIX) {
            prober.runtime.insert(name.to_owned(), function.id);
        }
    }
    prober.find_memories();

    let mut unprobed: HashMap<u32, &[Piece]> =
        code.chunk_by(|a, b| a.function == b.function).map(|function| (function[0].function, function)).collect();
    prober.add_function(main, &mut unprobed)?;
    let Prober { mut editor, mut probes, mut sites_of, .. } = prober;
    editor.draft.pieces.extend(code.iter().filter(|piece| unprobed.contains_key(&piece.function)).cloned());
    probes.sites = sites_of.remove(&main).unwrap_or_default();
    Ok((editor.draft.finish()?, probes))
}

struct Prober<'m> {
    module: &'m Parsed<'m>,
    /// The entry point.
    main: u32,
    notes: Annotations<'m>,
    constants: Constants<'m>,
    roles: Roles<'m>,
    editor: Editor,
    /// The functions that probes call, by their names without the prefix.
    runtime: HashMap<String, u32>,
    probes: Probes,
    /// The sites in each function that is done, with those of all that it calls.
    sites_of: HashMap<u32, Vec<Site>>,
    /// The pointers into memory that is watched.
    pointers: HashMap<u32, Pointer>,
    /// What was last stored in each local variable, which is how glslang passes arguments.
    stored: HashMap<u32, u32>,
    /// The loads in the function at hand, by their results.
    loads: HashMap<u32, LoadUse>,
    /// The sites so far in the function at hand, and the line that it has come to.
    sites: Vec<Site>,
    line: u32,
}

impl Prober<'_> {
    /// Adds a function with its probes, after those that it calls. GLSL has no recursion.
    fn add_function(&mut self, id: u32, unprobed: &mut HashMap<u32, &[Piece]>) -> Result<()> {
        let Some(function) = unprobed.remove(&id) else { return Ok(()) };
        for callee in function.iter().filter(|piece| piece.op == Op::FunctionCall).map(|call| call.words[2]) {
            if self.role(callee).is_none() && !self.function_name(callee).starts_with(RUNTIME_PREFIX) {
                self.add_function(callee, unprobed)?;
            }
        }
        self.loads = self.load_uses(function);
        let doubtful = self.doubtful_variables(function);
        let last_variable = function.iter().rposition(|piece| piece.op == Op::Variable);
        let last_declaration = last_variable.or_else(|| function.iter().position(|piece| piece.op == Op::Label));
        for (place, piece) in function.iter().cloned().enumerate() {
            match piece.op {
                Op::FunctionCall => self.add_call(piece),
                Op::LoopMerge => self.add_rolled_loop(piece),
                Op::AccessChain | Op::InBoundsAccessChain => self.add_access_chain(piece),
                _ => {
                    self.probe_before(&piece);
                    self.editor.draft.pieces.push(piece);
                }
            }
            if Some(place) == last_declaration {
                self.fill(&doubtful);
            }
            ensure!(self.sites.len() <= MAX_SITES, Limit, "it has over {MAX_SITES} accesses to sanitise");
        }
        self.sites_of.insert(id, std::mem::take(&mut self.sites));
        Ok(())
    }

    /// To unroll a loop would copy its probes, and drivers take far longer over those than over the kernel's own code.
    fn add_rolled_loop(&mut self, mut merge: Piece) {
        merge.truncate(3);
        merge.words[2] = LoopControl::DONT_UNROLL.bits();
        self.editor.draft.pieces.push(merge);
    }

    fn probe_before(&mut self, piece: &Piece) {
        match piece.op {
            Op::Line => self.line = piece.words[1],
            Op::ControlBarrier if self.is_subgroup(piece.words[0]) => {
                let site = self.site(Probe::SubgroupBarrier);
                self.call("subgroup_barrier", &[site]);
            }
            Op::ControlBarrier => {
                let (site, zero) = (self.site(Probe::Barrier), self.editor.constant(0));
                self.call("event", &[site, zero, zero]);
            }
            _ => self.probe_access(piece),
        }
    }

    fn is_subgroup(&self, scope: u32) -> bool {
        self.constants.small(scope) == Some(Scope::Subgroup as u32)
    }

    /// Adds a site on the line at hand, and returns the constant that is its number within the function.
    fn site(&mut self, probe: Probe) -> u32 {
        self.sites.push(Site { probe, lines: vec![self.line] });
        self.editor.constant(self.sites.len() as u32 - 1)
    }

    /// Calls the function that is [`RUNTIME_PREFIX`] and `name`.
    fn call(&mut self, name: &str, arguments: &[u32]) -> u32 {
        let function = self.runtime[name];
        let result_type = self.module.definition(function).map_or(0, |function| function.result_type);
        self.editor.compute(Op::FunctionCall, result_type, &[&[function], arguments].concat())
    }

    /// Checks a `uint`, and returns one that is in bounds.
    fn check(&mut self, index: u32, limit: Limit) -> u32 {
        let (function, argument) = match limit {
            Limit::Fixed { len, .. } => ("below", len),
            Limit::Given(bound) => ("within", bound as u32),
        };
        let arguments = [self.site(Probe::Index(limit)), index, self.editor.constant(argument)];
        self.call(function, &arguments)
    }

    /// The limit that the host gives for `bound`.
    fn given(&mut self, bound: Bound) -> Limit {
        let bounds = &mut self.probes.bounds;
        Limit::Given(bounds.iter().position(|known| *known == bound).unwrap_or_else(|| {
            bounds.push(bound);
            bounds.len() - 1
        }))
    }

    /// glslang puts the types of the parameters after a name.
    fn function_name(&self, function: u32) -> String {
        let name = self.notes.name(function, None).unwrap_or_default();
        name.split('(').next().unwrap_or_default().to_owned()
    }
}
