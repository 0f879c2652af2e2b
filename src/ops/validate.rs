//! Checks that the parts of an entry agree with one another.

use std::path::{Component, Path};

use super::{Kernel, Op, Ops, Truth, Types, check_name, signature::class_names};
use crate::{DType, Model, Result, template::suggestion};

impl Ops {
    pub(super) fn validate(&self, op: &Op) -> Result<()> {
        let consistent = self.check_entry(op).and_then(|()| op.kernels.iter().try_for_each(|k| check_kernel(op, k)));
        consistent.map_err(|problem| op.file.error(line_of(op, &problem), format!("{}: {problem}", op.name)))?;
        self.check_graphs(op)?;
        let kernels = op.kernels.iter().flat_map(|kernel| kernel.expressions());
        let mut expressions = op.expressions().chain(kernels).filter(|e| e.text().parse::<DType>().is_err());
        expressions.try_for_each(|expression| expression.check(&op.file))
    }

    /// The graphs in `graph` and `reference` are well formed, and name only ops that exist.
    fn check_graphs(&self, op: &Op) -> Result<()> {
        for graph in op.graph.iter().chain(op.reference.iter().filter_map(|reference| reference.graph())) {
            let start = graph.span().start;
            let at = |word: &str| op.file.line_at(start + op.file.text[start..].find(word).unwrap_or(0));
            let model = Model::from_value(graph.get_ref(), None).map_err(|error| op.file.error(at(""), error))?;
            let known: Vec<&str> = input_names(op).into_iter().chain(op.attrs.keys().map(String::as_str)).collect();
            let variadic = op.inputs.last().filter(|last| last.variadic).map(|last| last.name.as_str());
            let names = model.graph.inputs.iter().map(|input| input.name.as_str());
            let single = names.filter(|name| Some(name.trim_end_matches(char::is_numeric)) != variadic);
            among("inputs", single, &known).map_err(|problem| op.file.error(at("inputs"), problem))?;
            for node in &model.graph.nodes {
                self.find(&node.op).map_err(|error| op.file.error(at(&format!("\"{}\"", node.op)), error))?;
            }
        }
        Ok(())
    }

    fn check_entry(&self, op: &Op) -> Result<(), String> {
        let has_kernels = !op.kernels.is_empty() || op.kernels_from.is_some();
        let forms = [op.expr.is_some(), has_kernels, op.graph.is_some(), op.rule.is_some()];
        if forms.into_iter().filter(|&form| form).count() != 1 {
            return Err("an op has exactly one of `expr`, `kernels`, `graph` and `rule`".into());
        } else if has_kernels == op.outputs.is_empty() {
            return Err("an op has `outputs` if, and only if, it has `kernels`".into());
        } else if op.inputs.iter().rev().skip(1).any(|input| input.variadic) {
            return Err("only the last input can be variadic".into());
        } else if op.expr.is_some() && (op.inputs.is_empty() || op.inputs.iter().any(|input| input.variadic)) {
            return Err("an `expr` takes a fixed list of inputs; `chain = true` extends one of two".into());
        } else if op.chain && op.inputs.len() != 2 {
            return Err("`chain` needs exactly two inputs".into());
        }
        let inputs = input_names(op);
        let classes = class_names();
        match &op.types {
            Some(Types::Shared(types)) => among("types", types.split('|').map(str::trim), &classes)?,
            Some(Types::ByInput(types)) => {
                among("types", types.keys(), &inputs)?;
                let named = types.values().flat_map(|types| types.split('|').map(str::trim));
                among("types", named, &[&classes[..], &inputs[..]].concat())?;
            }
            None => {}
        }
        match op.expr.as_ref().map(|expr| expr.get_ref()) {
            None | Some(toml::Value::String(_)) => {}
            Some(toml::Value::Table(table)) if table.values().all(toml::Value::is_str) => {
                among("expr", table.keys(), &classes)?;
            }
            Some(_) => return Err("`expr` is GLSL in a string, or a table of those by type".into()),
        }
        among("constant", &op.constant, &inputs)?;
        among("narrow", &op.narrow, &inputs)?;
        among("activations", &op.activations, &inputs)?;
        among("exact", &op.exact, &inputs)?;
        among("divisors", &op.divisors, &inputs)?;
        among("fixed", &op.fixed, &op.sizes.keys().map(String::as_str).collect::<Vec<_>>())?;
        among("kernels_from", &op.kernels_from, &self.entries.keys().map(AsRef::as_ref).collect::<Vec<_>>())?;
        let attrs: Vec<&str> = op.attrs.keys().map(String::as_str).collect();
        among("factors", &op.factors, &[&inputs[..], &attrs].concat())?;
        for reference in &op.reference {
            among("reference.attrs", reference.attrs.keys(), &attrs)?;
            if let Truth::Arrays(file) = &reference.truth
                && !Path::new(file.get_ref()).components().all(|part| matches!(part, Component::Normal(_)))
            {
                return Err(format!("the reference {:?} must lie in the entry's folder, or below it", file.get_ref()));
            } else if op.example.is_none() && op.expr.is_none() {
                return Err("a `reference` needs an `example`".into());
            }
        }
        let examples = op.example.iter().chain(&op.check.examples);
        among("example", examples.flat_map(|example| example.keys()), &[&inputs, &attrs, &["outputs"][..]].concat())
    }
}

fn check_kernel(op: &Op, kernel: &Kernel) -> Result<(), String> {
    let inputs = input_names(op);
    let written: Vec<&str> = op.outputs.keys().chain(kernel.scratch.keys()).map(String::as_str).collect();
    let tensors = [&inputs[..], &written[..]].concat();
    among("direct", kernel.direct.keys(), &inputs)?;
    among("inline", &kernel.inline, &inputs)?;
    among(
        "shortlist",
        kernel.shortlist.iter().flat_map(|row| row.keys()),
        &Vec::from_iter(kernel.tune.keys().map(String::as_str)),
    )?;
    for pass in &kernel.passes {
        among("reads", pass.reads.iter().flatten(), &tensors)?;
        among("writes", pass.writes.iter().flatten(), &written)?;
        let values = op.sizes.keys().chain(kernel.tune.keys()).chain(kernel.r#let.keys()).chain(pass.sizes.keys());
        let names: Vec<&str> = tensors.iter().copied().chain(values.map(String::as_str)).collect();
        for (position, name) in names.iter().enumerate() {
            check_name(name)?;
            if names[..position].contains(name) {
                return Err(format!("`{name}` names two things"));
            }
        }
        if pass.groups.is_some() && pass.threads.is_some() {
            return Err("a pass has `groups` or `threads`, not both".into());
        } else if pass.writes.as_ref().map_or(kernel.passes.len() > 1, Vec::is_empty) {
            return Err("each of several passes lists the tensors that it `writes`".into());
        }
    }
    let writes = |name: &String| kernel.passes.iter().any(|p| p.writes.as_ref().is_none_or(|all| all.contains(name)));
    if let Some(name) = op.outputs.keys().find(|name| !writes(name)) {
        Err(format!("no pass writes the output `{name}`"))
    } else if let Some((name, _)) = kernel.tune.iter().find(|(_, values)| values.is_empty()) {
        Err(format!("the tuning parameter `{name}` has no values"))
    } else if kernel.direct.values().any(|alignment| !alignment.is_power_of_two() || *alignment > 16) {
        Err("an alignment in `direct` is 1, 2, 4, 8 or 16".into())
    } else if kernel.split.is_some() && (op.outputs.len() != 1 || kernel.passes.len() != 1) {
        Err("`split` needs one output and one pass".into())
    } else {
        Ok(())
    }
}

/// The line that a `problem` from [`among`] is about, or else the entry's first.
fn line_of(op: &Op, problem: &str) -> usize {
    let after = |start: usize, word: &str| Some(start + op.file.text[start..].find(word)?);
    let found = match problem.split('`').collect::<Vec<_>>()[..] {
        ["", name, " in ", key, ..] => after(op.offset, key).and_then(|key| after(key, name)),
        _ => None,
    };
    op.file.line_at(found.unwrap_or(op.offset))
}

fn input_names(op: &Op) -> Vec<&str> {
    op.inputs.iter().map(|input| input.name.as_str()).collect()
}

/// Fails unless each of `names`, found under `key`, is one of `known`.
fn among<S: AsRef<str>>(key: &str, names: impl IntoIterator<Item = S>, known: &[&str]) -> Result<(), String> {
    match names.into_iter().find(|name| !known.contains(&name.as_ref())) {
        Some(name) => Err(format!("`{}` in `{key}` is not known{}", name.as_ref(), suggestion(name.as_ref(), known))),
        None => Ok(()),
    }
}
