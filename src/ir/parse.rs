//! Reads a graph from its text, for tests. A constant that is given by a hash gets elements seeded by that.

use std::{collections::HashMap, sync::Arc};

use super::{Access, Attr, Attrs, Def, Graph, Label, Operation, ValueId, View};
use crate::{Tensor, TensorType, ops::Ops, tensor::Scalar};

impl Graph {
    /// Panics on a line that is not well formed. It checks no invariant, and reads no `kernel` and no `merging`.
    pub fn parse(text: &str, ops: &Ops) -> Graph {
        let mut parser = GraphParser { ops, graph: Graph::default(), values: HashMap::new(), rest: "" };
        for line in text.lines().map(|line| line.split("//").next().unwrap().trim()).filter(|line| !line.is_empty()) {
            parser.rest = line;
            parser.line();
            assert!(parser.rest.is_empty(), "{:?} is left of {line:?}", parser.rest);
        }
        parser.graph
    }
}

struct GraphParser<'a> {
    ops: &'a Ops,
    graph: Graph,
    values: HashMap<&'a str, ValueId>,
    /// What is left of the line.
    rest: &'a str,
}

impl<'a> GraphParser<'a> {
    fn line(&mut self) {
        if self.accept("output") {
            let name = self.token().trim_matches('"').to_owned();
            self.expect("=");
            let id = self.value();
            return self.graph.outputs.push((name, id));
        }
        let defined = self.items("=", |parser| (parser.token(), parser.accept(":").then(|| parser.ty())));
        let kind = self.token();
        if self.accept("(") {
            return self.operation(kind, defined);
        }
        let [(name, Some(ty))] = &defined[..] else { panic!("`{kind}` defines one value, with its type") };
        let def = match kind {
            "input" => Def::Input,
            "assembled" => Def::Assembled,
            "constant" => Def::Constant(self.elements(ty.clone())),
            "view" => Def::View(self.view(ty)),
            _ => panic!("no definition is called `{kind}`"),
        };
        let id = self.graph.add_value(stem(name), ty.clone(), def);
        self.graph.inputs.extend((kind == "input").then_some(id));
        self.values.insert(name, id);
    }

    fn operation(&mut self, op: &str, results: Vec<(&'a str, Option<TensorType>)>) {
        let op = self.ops.find(op).unwrap().clone();
        let inputs = self.items(")", |parser| (!parser.accept("_")).then(|| parser.value()));
        let (mut label, mut attrs) = (Label { name: stem(results[0].0), op: op.name.clone() }, Attrs::new());
        while !self.rest.is_empty() {
            match self.token() {
                "from" => label = Label { name: stem(self.token()), op: self.token().into() },
                "narrowed" => _ = self.graph.narrowed.insert(label.clone()),
                name => {
                    self.expect("=");
                    attrs.insert(name.to_owned(), Attr::from_value(&self.json()).unwrap());
                }
            }
        }
        let mut operation = Operation::new(label, op.clone(), op.complete_attrs(attrs).unwrap(), inputs);
        if let [(part, None)] = results[..] {
            operation.outputs.push(self.values[part]);
            self.graph.redefine(operation);
        } else {
            let typed = results.iter().map(|(name, ty)| (stem(name), ty.clone().unwrap().into())).collect();
            let outputs = self.graph.add_operation(operation, typed).outputs.clone();
            self.values.extend(results.iter().map(|(name, _)| *name).zip(outputs));
        }
    }

    fn view(&mut self, ty: &TensorType) -> Access {
        let base = self.value();
        let sizes = if self.accept("sizes") { self.numbers() } else { ty.shape().to_vec() };
        self.expect("strides");
        let strides = self.numbers::<i64>();
        let offset = if self.accept("offset") { self.token().parse().unwrap() } else { 0usize };
        Access { base, view: View::new(&sizes, &strides, offset) }
    }

    fn elements(&mut self, ty: TensorType) -> Tensor {
        if self.accept("hash") {
            return Tensor::random(ty, u64::from_str_radix(self.token(), 16).unwrap()).unwrap();
        }
        Tensor::from_scalars(ty, self.numbers().into_iter().map(Scalar::Float)).unwrap()
    }

    fn value(&mut self) -> ValueId {
        let name = self.token();
        self.values[name]
    }

    fn ty(&mut self) -> TensorType {
        TensorType::new(self.token().parse().unwrap(), self.numbers::<usize>()).unwrap()
    }

    fn json(&mut self) -> serde_json::Value {
        if self.accept("[") { self.items("]", Self::json).into() } else { self.token().parse().unwrap() }
    }

    fn numbers<T: std::str::FromStr<Err: std::fmt::Debug>>(&mut self) -> Vec<T> {
        self.expect("[");
        self.items("]", |parser| parser.token().parse().unwrap())
    }

    fn items<T>(&mut self, closer: &str, item: impl Fn(&mut Self) -> T) -> Vec<T> {
        let mut items = Vec::new();
        while !self.accept(closer) {
            items.push(item(self));
            self.accept(",");
        }
        items
    }

    /// A punctuation mark, or all up to the next one or a space that stands outside quotes.
    fn token(&mut self) -> &'a str {
        let mut is_quoted = false;
        let end = self.rest.find(|next: char| {
            is_quoted ^= next == '"';
            !is_quoted && " =,:()[]".contains(next)
        });
        let (token, rest) = self.rest.split_at(end.map_or(self.rest.len(), |end| end.max(1)));
        assert!(!token.is_empty(), "a line ends too soon");
        self.rest = rest.trim_start();
        token
    }

    fn accept(&mut self, token: &str) -> bool {
        let before = self.rest;
        let is_next = !before.is_empty() && self.token() == token;
        if !is_next {
            self.rest = before;
        }
        is_next
    }

    fn expect(&mut self, token: &str) {
        assert!(self.accept(token), "{token:?} should come before {:?}", self.rest);
    }
}

/// The model's name in `%name`, `%"name"` or `%name.2`.
fn stem(name: &str) -> Arc<str> {
    let name = name.trim_start_matches('%');
    name.strip_prefix('"').map_or_else(|| name.split('.').next(), |quoted| quoted.split('"').next()).unwrap().into()
}
