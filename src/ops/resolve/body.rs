//! What an entry says that its op computes.

use std::sync::Arc;

use toml::Spanned;

use super::{Lender, Resolver};
use crate::{
    Result,
    expr::{Expected, Type},
    ops::{
        Body, Code, Definition, Elementwise, Hook, KernelOp,
        context::tensor_type,
        entry::{ByName, Entry, Mention, Spelt},
        signature::class_names,
    },
    template::glsl::is_keyword,
};

impl Resolver<'_> {
    pub(super) fn body(&self, entry: &Entry) -> Result<Body> {
        if let Some(expr) = &entry.expr {
            self.elementwise(expr, entry).map(Body::Elementwise)
        } else if let Some(graph) = &entry.graph {
            self.graph(graph, entry).map(Body::Graph)
        } else if let Some(rule) = &entry.rule {
            self.position(rule, "rule", self.around.rules).map(Body::Rule)
        } else {
            self.kernel_op(entry).map(Body::Kernels)
        }
    }

    fn elementwise(&self, expr: &Spelt, entry: &Entry) -> Result<Elementwise> {
        if self.inputs.is_empty() || self.inputs.iter().any(|input| input.variadic) {
            let problem = "an `expr` takes a fixed list of inputs; `chain = true` extends one of two";
            return Err(self.error_near("inputs", problem));
        }
        if let Some(input) = self.inputs.iter().find(|input| is_keyword(&input.name)) {
            let list = self.file.source.find(self.place.start, "inputs").end;
            let problem = format!("`{}` is a keyword of GLSL, so `expr` cannot name it; rename the input", input.name);
            return Err(self.error(self.file.source.find(list, &input.name), problem));
        }
        if entry.chain && self.inputs.len() != 2 {
            return Err(self.error_near("chain", "`chain` needs exactly two inputs"));
        }
        let by_class = match expr.get_ref() {
            toml::Value::Table(table) => table.iter().map(|(class, code)| (class.as_str(), code)).collect(),
            code => vec![("any", code)],
        };
        let (source, mut code) = (&self.file.source, Vec::new());
        for (class, text) in by_class {
            let located = Spanned::new(source.find(expr.span().start, class), class.to_owned());
            self.position(&located, "type", &class_names())?;
            let Some(text) = text.as_str().map(str::trim) else {
                return Err(self.error(expr.span(), "`expr` is GLSL in a string, or a table of those by type"));
            };
            let line = source.line_at(source.find(expr.span().start, text.lines().next().unwrap_or_default()).start);
            code.push((class.to_owned(), Arc::new(Code { text: text.to_owned(), path: source.path.clone(), line })));
        }
        let result = self.optional(&entry.result, Expected::ElementType)?;
        Ok(Elementwise { code, result, is_chain: entry.chain, is_cheap: entry.cheap, is_wide: entry.wide })
    }

    fn check_counts(&self, entry: &Entry) -> Result<()> {
        let mut scratch = entry.kernels.iter().flat_map(|kernel| kernel.get_ref().scratch.values());
        if let Some(counted) = scratch.find_map(|tensor| tensor.counted.as_ref()) {
            return Err(self.error(counted.by.span(), "only an output can be `counted`"));
        }
        let counts = Vec::from_iter(entry.outputs.values().filter_map(|output| Some(&output.counted.as_ref()?.by)));
        for (name, output) in entry.outputs.iter().skip_while(|(name, _)| !counts.contains(name)) {
            if !counts.contains(&name) {
                return Err(self.error(name.span(), "the outputs that hold counts must come last"));
            } else if output.counted.is_some() {
                return Err(self.error(name.span(), "an output that holds a count cannot be `counted`"));
            }
        }
        if !counts.is_empty() && !entry.separable.is_empty() {
            return Err(self.error_near("separable", "an op with a `counted` output cannot be cut into pieces"));
        }
        Ok(())
    }

    fn check_updates(&self, entry: &Entry) -> Result<()> {
        let kernels = || entry.kernels.iter().map(Spanned::get_ref);
        let mut scratch = kernels().flat_map(|kernel| kernel.scratch.values());
        if let Some(name) = scratch.find_map(|tensor| tensor.updates.as_ref()) {
            return Err(self.error(name.span(), "only an output can update an input"));
        }
        let mut updated = Vec::new();
        for output in entry.outputs.values() {
            let Some(name) = &output.updates else { continue };
            let input = self.inputs.iter().find(|input| input.name == *name.get_ref());
            let problem = if input.is_some_and(|input| input.optional || input.variadic) {
                "an input that is updated cannot be optional or variadic"
            } else if entry.constant.contains(name) {
                "this input is `constant`, and so has no memory to update"
            } else if updated.contains(&name) {
                "two outputs cannot update one input"
            } else if output.zeroed {
                "an output that updates an input starts as that, and so cannot be `zeroed`"
            } else if kernels().any(|kernel| kernel.split.is_some()) {
                "a kernel that has `split` cannot update an input"
            } else {
                updated.push(name);
                continue;
            };
            return Err(self.error(name.span(), problem));
        }
        Ok(())
    }

    fn kernel_op(&self, entry: &Entry) -> Result<KernelOp> {
        if entry.outputs.is_empty() {
            return Err(self.error(self.place.clone(), "an op with `kernels` needs `outputs`"));
        }
        self.check_counts(entry)?;
        self.check_updates(entry)?;
        let mut with_outputs = self.clone();
        for name in entry.outputs.keys() {
            with_outputs.declare(name, tensor_type(false))?;
        }

        let own = Lender::of(self.file, entry);
        let lender = entry.kernels_from.as_ref().map(|name| self.lender(name)).transpose()?;
        let hooks = self.hooks(&own, lender)?;
        let hook_type = |hook: &Hook| if let Hook::Value(value) = hook { value.ty().clone() } else { Type::Text };
        let mut in_kernels = self.clone();
        if !hooks.is_empty() {
            let types = hooks.iter().map(|(name, hook)| (name.as_str(), hook_type(hook)));
            in_kernels.declare(&Spanned::new(self.place.clone(), "hooks".to_owned()), Type::table(types))?;
        }
        in_kernels.names.push("target", self.around.target.clone());
        let mut kernels = in_kernels.kernels_of(&own, entry)?;
        if let Some((lender, name)) = lender.zip(entry.kernels_from.as_ref()) {
            let inputs = Vec::from_iter(self.inputs.iter().map(|input| &input.name));
            let borrowed = in_kernels.kernels_of(&lender.lent_to(&inputs), entry);
            let line = self.file.source.line_at(name.span().start);
            let borrower = format!("the kernels that {}:{line} borrows", self.file.source.path);
            kernels.extend(borrowed.map_err(|error| error.within(borrower))?);
        }

        let mut sizes: Vec<&str> = entry.sizes.keys().map(|name| name.get_ref().as_str()).collect();
        let fixed = self.all_among(&entry.fixed, "size", &sizes)?;
        for kernel in &kernels {
            let of_passes = kernel.passes.iter().flat_map(|pass| &pass.sizes);
            sizes.extend(kernel.derived.iter().chain(of_passes).map(|defined| &*defined.name));
            sizes.extend(kernel.parameters.keys().map(|name| &**name));
        }
        Ok(KernelOp {
            outputs: self.tensors(&entry.outputs)?,
            fixed,
            signed: self.all_among(&entry.signed, "size", &sizes)?,
            hooks,
            separable: entry.separable.iter().map(|axes| self.separable(axes, entry)).collect::<Result<_>>()?,
            fault: entry.fault.clone(),
            flops: with_outputs.optional(&entry.flops, Expected::Int)?,
            kernels,
        })
    }

    fn lender(&self, name: &Mention) -> Result<&Lender> {
        self.position(name, "op", self.around.op_names)?;
        let lender = self.around.lenders.get(name.get_ref().as_str()).map(Arc::as_ref);
        lender.ok_or_else(|| self.error(name.span(), "that op has no kernels of its own"))
    }

    /// The op's own hooks, and then those of the lender's that it leaves as they are.
    fn hooks(&self, own: &Lender, lender: Option<&Lender>) -> Result<Vec<(String, Hook)>> {
        if let Some(lender) = lender.filter(|_| own.kernels.is_empty()) {
            let declared: Vec<&String> = lender.hooks.keys().map(Spanned::get_ref).collect();
            own.hooks.keys().try_for_each(|name| self.position(name, "hook of those kernels", &declared).map(drop))?;
        }
        let mut hooks: Vec<(String, Hook)> = Vec::new();
        for Lender { file, hooks: declared, .. } in [own].into_iter().chain(lender) {
            let resolver = Resolver { file, ..self.clone() };
            for (name, spelt) in declared {
                if hooks.iter().all(|(known, _)| known != name.get_ref()) {
                    hooks.push((name.get_ref().clone(), resolver.hook(spelt)?));
                }
            }
        }
        Ok(hooks)
    }

    fn hook(&self, spelt: &Spelt) -> Result<Hook> {
        let Some(table) = spelt.get_ref().as_table() else {
            return self.expression(spelt, Expected::Any).map(Hook::Value);
        };
        match table.get("template").and_then(toml::Value::as_str).filter(|_| table.len() == 1) {
            Some(name) => self.template(&Spanned::new(spelt.span(), name.to_owned())).map(Hook::Template),
            None => Err(self.error(spelt.span(), "a hook is an expression, or `{ template = \"..\" }`")),
        }
    }

    fn separable(&self, axes: &ByName<Spelt>, entry: &Entry) -> Result<Vec<Definition>> {
        let outputs = entry.outputs.keys().map(Spanned::get_ref);
        if let Some(output) = outputs.clone().find(|output| !axes.contains_key(output.as_str())) {
            let place = axes.keys().next().map_or(self.place.clone(), Spanned::span);
            return Err(
                self.error(place, format!("`separable` must give an axis of each output, and lacks `{output}`"))
            );
        }
        let operands: Vec<&String> = self.inputs.iter().map(|input| &input.name).chain(outputs).collect();
        let axis = |(name, axis): (&Mention, &Spelt)| {
            self.position(name, "operand", &operands)?;
            Ok(Definition { name: name.get_ref().as_str().into(), value: self.expression(axis, Expected::Int)? })
        };
        axes.iter().map(axis).collect()
    }
}
