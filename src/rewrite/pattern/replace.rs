//! Puts matched ops into a graph.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::product::Term;
use crate::{
    Result, Tensor,
    build::{Args, Builder},
    graph::{Attr, Def, Graph, Label, Operation, ValueId, View},
    ops::Ops,
    rewrite::current,
};

pub(super) struct Match {
    /// Its inputs mean nothing outside the trial that made them; `operands` stands for them.
    pub args: Args,
    /// With a constant that is not in the model, if that is what it reads.
    pub operands: Vec<Option<(Term, Option<Tensor>)>>,
    /// For each output, the model's result, and where that one's elements lie in the output.
    pub results: Vec<(ValueId, View)>,
    /// The positions of the operations that go.
    pub covered: BTreeSet<usize>,
    /// The position of the operation before which the op goes.
    pub position: usize,
}

pub(super) fn replace(mut graph: Graph, ops: &Ops, mut matches: Vec<Match>) -> Result<Graph> {
    let (operations, outputs) = (std::mem::take(&mut graph.operations), std::mem::take(&mut graph.outputs));
    let covered: HashSet<usize> = matches.iter().flat_map(|found| found.covered.iter().copied()).collect();
    matches.sort_by_key(|found| (found.position, found.covered.contains(&found.position)));
    let mut matches = matches.into_iter().peekable();
    let (mut b, mut replaced) = (Builder::new(graph, ops), HashMap::default());
    for (position, operation) in operations.iter().enumerate() {
        while let Some(found) = matches.next_if(|found| found.position == position) {
            found.apply(&mut b, &operations, &mut replaced)?;
        }
        if !covered.contains(&position) {
            let mut operation = Operation::clone(operation);
            b.label = operation.label.clone();
            for input in operation.inputs.iter_mut().flatten() {
                *input = current(&mut b, &replaced, *input)?;
            }
            b.keep(operation);
        }
    }
    for (name, id) in outputs {
        let id = current(&mut b, &replaced, id)?;
        b.graph.outputs.push((name, id));
    }
    b.graph.prune();
    Ok(b.graph)
}

impl Match {
    fn apply(self, b: &mut Builder, all: &[Arc<Operation>], replaced: &mut HashMap<ValueId, ValueId>) -> Result<()> {
        let Args { op, attrs, .. } = self.args;
        let mut labels: Vec<&Label> = self.covered.iter().map(|&position| &all[position].label).collect();
        labels.dedup();
        b.label = Label { name: labels.last().map(|last| last.name.clone()).unwrap_or_default(), op: op.name.clone() };
        b.graph.absorb(b.label.clone(), labels.iter().copied());
        let settings: String = attrs.iter().map(setting).collect();
        let nodes: Vec<String> = labels.iter().map(|at| format!("{:?} ({})", at.name, at.op.escape_debug())).collect();
        b.graph.matches.push(format!("{}{settings} for {}", op.name, nodes.join(", ")));

        let mut input = |(Term { access, shape }, constant): (Term, Option<Tensor>)| {
            let base = constant.map_or(access.base, |tensor| b.add_constant(tensor));
            let base = current(b, replaced, base)?;
            b.view(base, &access.view, &shape)
        };
        let inputs = self.operands.into_iter().map(|operand| operand.map(&mut input).transpose());
        let inputs = inputs.collect::<Result<_>>()?;
        for (output, (old, view)) in b.apply(&op.name, inputs, attrs, self.results.len())?.into_iter().zip(self.results)
        {
            let (name, shape) = (b[old].name.clone(), b.shape(old).to_vec());
            replaced.insert(old, b.view(output, &view, &shape)?);
            if matches!(b[output].def, Def::Result(_)) {
                b.graph.value_mut(output).name = name;
            }
        }
        Ok(())
    }
}

fn setting((name, attr): (&String, &Attr)) -> String {
    match *attr {
        Attr::Float(value) => format!(" {name}={:?}", value as f32),
        _ => format!(" {name}={}", attr.to_value()),
    }
}
