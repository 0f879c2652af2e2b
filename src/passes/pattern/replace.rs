//! Puts matched ops into a graph.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashSet;

use super::product::ProductTerm;
use crate::{
    Result, Tensor,
    build::{Args, Builder},
    ir::{Attr, Def, Graph, Label, Operation, ValueId, View},
    ops::Ops,
    passes::rewrite::Rewriter,
};

pub(super) struct Match {
    /// Its inputs mean nothing outside the trial that made them; `operands` stands for them.
    pub args: Args,
    /// With a constant that is not in the model, if that is what it reads.
    pub operands: Vec<Option<(ProductTerm, Option<Tensor>)>>,
    /// For each output, the model's result, and where that one's elements lie in the output.
    pub results: Vec<(ValueId, View)>,
    /// The positions of the operations that go.
    pub covered: BTreeSet<usize>,
    /// The position of the operation before which the op goes.
    pub position: usize,
}

pub(super) fn replace(graph: Graph, ops: &Ops, mut matches: Vec<Match>) -> Result<Graph> {
    let covered: HashSet<usize> = matches.iter().flat_map(|found| found.covered.iter().copied()).collect();
    matches.sort_by_key(|found| (found.position, found.covered.contains(&found.position)));
    let mut matches = matches.into_iter().peekable();
    // A matched op may be a graph of others, which then mean what they would in a model.
    let (mut rewriter, operations) = Rewriter::new(Builder::new(graph, ops));
    for (position, operation) in operations.iter().enumerate() {
        while let Some(found) = matches.next_if(|found| found.position == position) {
            found.apply(&mut rewriter, &operations)?;
        }
        if !covered.contains(&position) {
            let operation = rewriter.updated(operation)?;
            rewriter.builder.keep(operation);
        }
    }
    rewriter.finish()
}

impl Match {
    fn apply(self, rewriter: &mut Rewriter, all: &[Arc<Operation>]) -> Result<()> {
        let (b, Args { op, attrs, .. }) = (&mut rewriter.builder, self.args);
        let mut labels: Vec<&Label> = self.covered.iter().map(|&position| &all[position].label).collect();
        labels.dedup();
        b.label = Label { name: labels.last().map(|last| last.name.clone()).unwrap_or_default(), op: op.name.clone() };
        b.graph.note_merge(b.label.clone(), labels.iter().copied());
        let settings: String = attrs.iter().map(setting).collect();
        let nodes: Vec<String> = labels.iter().map(|at| format!("{:?} ({})", at.name, at.op.escape_debug())).collect();
        b.graph.matches.push(format!("{}{settings} for {}", op.name, nodes.join(", ")));

        let mut input = |(ProductTerm { access, shape }, constant): (ProductTerm, Option<Tensor>)| {
            let base = constant.map_or(access.base, |tensor| rewriter.builder.add_constant(tensor));
            let base = rewriter.current(base)?;
            rewriter.builder.view(base, &access.view, &shape)
        };
        let inputs = self.operands.into_iter().map(|operand| operand.map(&mut input).transpose());
        let args = Args::new(&op, inputs.collect::<Result<_>>()?, attrs, self.results.len());

        let b = &mut rewriter.builder;
        for (output, (old, view)) in b.call(args)?.into_iter().zip(self.results) {
            let (name, shape) = (b[old].name.clone(), b.dims(old).to_vec());
            rewriter.replaced.insert(old, b.view(output, &view, &shape)?);
            if matches!(b[output].def, Def::Result(_)) {
                b.graph.rename(output, name);
            }
        }
        Ok(())
    }
}

fn setting((name, attr): (&String, &Attr)) -> String {
    match *attr {
        Attr::Float(value) => format!(" {name}={:?}", value as f32),
        _ => format!(" {name}={:#}", attr.to_value()),
    }
}
