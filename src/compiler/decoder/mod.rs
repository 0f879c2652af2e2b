//! Compiles a language model into the functions that a `Decoder` runs.
//!
//! All have fixed sizes, and read their position from a tensor. So each is recorded once, whatever the cache's length.

mod positions;
mod roles;
mod wrap;

use foldhash::HashSet;

use self::roles::Roles;
use super::{Compiled, Compiler, Options};
use crate::{
    Model, Result,
    build::{Bindings, build},
    ir::Graph,
    module::decoder::{FILL, POSITION, STEP, TOKENS},
    ops::{Fold, Ops},
};

/// How many tokens of a prompt one function takes. Past the last, a matmul gains little and needs much memory.
const CHUNKS: [usize; 4] = [8, 32, 128, 512];
const USUAL_CONTEXT: usize = 4096;
const CONTEXTS: std::ops::RangeInclusive<usize> = 2..=1 << 24;

/// How many tokens the cache holds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Context {
    Exactly(usize),
    /// Or as many as the model allows, if that is fewer.
    AtMost(usize),
}

impl Context {
    /// `longest` is what the model was made for, if that is known.
    pub fn new(stated: Option<usize>, longest: Option<usize>) -> Context {
        stated.map_or(Context::AtMost(longest.unwrap_or(USUAL_CONTEXT).min(USUAL_CONTEXT)), Context::Exactly)
    }
}

pub(super) fn compile(
    compilers: &[&Compiler],
    model: &Model,
    options: &Options,
    context: Context,
    report: impl Fn(usize, usize),
) -> Result<Compiled> {
    let Some(first) = compilers.first() else { bail!(Invalid, "there is no target to compile for") };
    let bindings = options.for_decoder()?;
    let roles = Roles::of(model, &bindings, &first.ops, options).map_err(|error| error.within("it is no decoder"))?;
    let capacity = capacity(&roles, &bindings, &first.ops, context)?;

    let fills = CHUNKS.into_iter().filter(|&count| count < capacity);
    let mut functions = vec![(STEP.to_owned(), roles.step(capacity))];
    functions.extend(fills.map(|count| (format!("{FILL}{count}"), roles.fill(count, capacity))));
    let mut done = 0;
    Compiler::assemble(compilers, options, |compiler, sink| {
        let mut fixed = Vec::new();
        for (name, model) in &functions {
            report(done, compilers.len() * functions.len());
            log::info!("compiling the function {name:?} for the target {:?}", compiler.target.name);
            let mut graph = compiler.graph(model, &bindings, options)?;
            graph.title += &format!(", the function {name:?}");
            fixed.push(compiler.function(graph, name.clone(), options, sink.chooser, sink.store, sink.dump)?.function);
            done += 1;
        }
        Ok(super::Functions { fixed, free: Vec::new() })
    })
}

fn capacity(roles: &Roles, bindings: &Bindings, ops: &Ops, context: Context) -> Result<usize> {
    let (Context::Exactly(wanted) | Context::AtMost(wanted)) = context;
    let (least, most) = CONTEXTS.into_inner();
    ensure!(CONTEXTS.contains(&wanted), Limit, "the context is {wanted} tokens, and must be from {least} to {most}");
    let step = build(&roles.step(wanted), bindings, ops)?;
    roles.check_positions(&step)?;
    match (most_positions(&step).filter(|&most| most < wanted), context) {
        (None, _) => Ok(wanted),
        (Some(most), Context::AtMost(_)) if most >= least => Ok(most),
        (Some(most), _) => bail!(Limit, "the context is {wanted} tokens, and the model's tables end at {most}"),
    }
}

/// The fewest rows of any constant table that is looked up by position alone.
fn most_positions(graph: &Graph) -> Option<usize> {
    let input = |name: &str| HashSet::from_iter(graph.inputs.iter().copied().filter(|&id| *graph[id].name == *name));
    let (mut of_position, mut of_tokens, mut tables) = (input(POSITION), input(TOKENS), Vec::new());
    for operation in &graph.operations {
        for followers in [&mut of_position, &mut of_tokens] {
            if operation.given_inputs().any(|id| followers.contains(&graph.base(id))) {
                followers.extend(&operation.outputs);
            }
        }
        if let (Some(Fold::Gather), &[Some(table), Some(rows)]) = (operation.op.properties.fold, &operation.inputs[..])
            && graph.is_constant(table)
            && of_position.contains(&graph.base(rows))
            && !of_tokens.contains(&graph.base(rows))
        {
            tables.push(graph.fixed_shape(table)[1]);
        }
    }
    tables.into_iter().min()
}
