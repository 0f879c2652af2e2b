//! What an op should compute, stated apart from its kernels.

use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::{Map, Value};
use toml::Spanned;

use crate::model::{Attr, Attrs};

/// `G` is a graph, at first as it is written.
#[derive(Debug)]
pub(crate) struct Reference<G = Spanned<Value>> {
    /// The values of attributes for which it holds.
    pub attrs: Attrs,
    /// The op replaces this graph wherever a model spells it out.
    pub is_pattern: bool,
    pub truth: Truth<G>,
}

#[derive(Debug)]
pub(crate) enum Truth<G> {
    Graph(G),
    /// An `.npz` file beside the entry, with the op's inputs and outputs by name.
    Arrays(Spanned<String>),
}

impl<G> Reference<G> {
    pub fn graph(&self) -> Option<&G> {
        if let Truth::Graph(graph) = &self.truth { Some(graph) } else { None }
    }

    #[cfg(feature = "runtime")]
    pub fn holds_for(&self, attrs: &Attrs) -> bool {
        self.attrs.iter().all(|(name, value)| match (value, attrs.get(name)) {
            (&Attr::Int(whole), Some(&Attr::Float(given))) => whole as f64 == given,
            (value, given) => Some(value) == given,
        })
    }
}

impl Reference {
    fn new(mut table: Map<String, Value>, span: std::ops::Range<usize>) -> Result<Reference, &'static str> {
        let attr = |(name, value): (&String, &Value)| Some((name.clone(), Attr::from_value(value)?));
        let attrs = table.remove("attrs").map_or(Some(Attrs::new()), |all| all.as_object()?.iter().map(attr).collect());
        let attrs = attrs.ok_or("a reference's `attrs` is a table of attributes' values")?;
        let is_pattern = table.remove("match").map_or(Some(false), |flag| flag.as_bool());
        let is_pattern = is_pattern.ok_or("a reference's `match` is true or false")?;
        let truth = match table.remove("file") {
            None => Truth::Graph(Spanned::new(span, table.into())),
            Some(Value::String(file)) if table.is_empty() && !is_pattern => Truth::Arrays(Spanned::new(span, file)),
            Some(_) => {
                return Err("a reference is a graph, or the name of a `file` with nothing but `attrs` beside it");
            }
        };
        Ok(Reference { attrs, is_pattern, truth })
    }
}

/// Reads one table, or a list of them.
pub(super) fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Reference>, D::Error> {
    let value = Spanned::<Value>::deserialize(deserializer)?;
    let span = value.span();
    let tables = match value.into_inner() {
        Value::Array(tables) => tables,
        table => vec![table],
    };
    let read = |table: Value| match table {
        Value::Object(table) => Reference::new(table, span.clone()),
        _ => Err("`reference` is a table, or a list of tables"),
    };
    tables.into_iter().map(read).collect::<Result<_, _>>().map_err(D::Error::custom)
}
