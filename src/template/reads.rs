//! The names that a template reads. It is rendered from their values alone, which can therefore key a cache.

use std::collections::BTreeMap;

use super::instrument::{self, NameUse};
use crate::{
    expr::{Scope, Value},
    size::Size,
};

/// These reach values that the text does not name: all of them, or through a parent template.
const OPEN_ENDED: [&str; 2] = ["__tera_context", "extends"];

/// The parts of a value that are read. It errs towards too many, as it cannot tell the context's names from those of
/// locals, filters and keywords.
#[derive(Debug, Default)]
pub(crate) struct Reads {
    is_whole: bool,
    /// Its truth is asked, as in `{% if mask %}`.
    is_tested: bool,
    /// Its length is asked.
    is_counted: bool,
    fields: BTreeMap<String, Reads>,
}

impl Reads {
    /// Adds what stands inside a tag.
    pub(super) fn add(&mut self, code: &str) {
        // A component can take arguments from its caller's scope unasked.
        self.is_whole |= code.trim_start_matches(['-', ' ', '\t', '\n']).starts_with('<') || code.contains("/>");
        for (name, usage) in instrument::names(code) {
            self.is_whole |= OPEN_ENDED.iter().any(|word| name.starts_with(word));
            let path = name.split('.');
            let reads = path.fold(&mut *self, |reads, field| reads.fields.entry(field.to_owned()).or_default());
            match usage {
                NameUse::Whole => reads.is_whole = true,
                NameUse::Truth => reads.is_tested = true,
                NameUse::Length => reads.is_counted = true,
            }
        }
    }

    pub fn includes(&self, name: &str) -> bool {
        self.is_whole || self.fields.contains_key(name)
    }

    /// `context`, without all that is not read. A symbolic size that is read as a number gets fixed.
    pub fn project(&self, context: &Scope) -> Scope {
        if self.is_whole {
            return context.with_numbers(Size::fixed);
        }
        let mut projected = Scope::default();
        for (name, value) in context.iter() {
            if let Some(reads) = self.fields.get(&**name) {
                projected.push(name.clone(), reads.part_of(value));
            }
        }
        projected
    }

    /// A size that is read only as `.max` or `.multiple_of` becomes a table of those, which near sizes share. A value
    /// that lacks a field stays whole, so that the error can offer the fields that it has.
    fn part_of(&self, value: &Value) -> Value {
        let field = |(name, reads): (&String, &Reads)| {
            let part = match value.is_integer() {
                true => value.size_fact(name)?.into(),
                false => reads.part_of(value.field(name)?),
            };
            Some((name.clone().into(), part))
        };
        let is_summarised = !self.is_whole && self.fields.is_empty();
        if let Some(items) = value.as_list().filter(|_| is_summarised && self.is_counted) {
            return items.iter().map(|_| Value::Int(0)).collect();
        }
        if is_summarised && self.is_tested && !self.is_counted {
            return value.is_true().into();
        }
        let is_whole = self.is_whole || self.is_counted || self.is_tested && !value.is_true();
        let part = if is_whole { None } else { self.fields.iter().map(field).collect() };
        part.map_or_else(|| value.with_numbers(Size::fixed), Value::Table)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tells_apart(code: &str, name: &str, a: serde_json::Value, b: serde_json::Value) -> bool {
        let mut reads = Reads::default();
        reads.add(code);
        let [a, b] = [a, b].map(|value| {
            let mut context = Scope::default();
            context.push(name, &value);
            reads.project(&context)
        });
        a != b
    }

    #[test]
    fn a_projection_keeps_what_is_read_and_nothing_else() {
        let operand = |len: u32| json!({ "type": "f32", "shape": [len] });
        for code in ["x.shape[0]", "x['shape']", "x?.shape", "x.shape.0", "__tera_context", "<c/>", "-<c>", "extends"] {
            assert!(tells_apart(code, "x", operand(3), operand(5)), "{code}");
        }
        for code in ["if (x or y).shape %}", "if x == y %}", "set y = x or z %}", "1 if y else z or x }}"] {
            assert!(tells_apart(code, "x", operand(3), operand(5)), "{code}");
        }
        assert!(tells_apart("if x %}", "x", operand(3), json!(null)));
        for code in ["x.type == 'x'", "y", "if x %}", "elif y and not x -%}", "x.type if x else 0 }}"] {
            assert!(!tells_apart(code, "x", operand(3), operand(5)), "{code}");
        }
        assert!(!tells_apart("x.type if x is defined else 0 }}", "x", operand(3), operand(5)));
        assert!(!tells_apart("N.max + N.multiple_of", "N", json!(36), json!(44)));
        assert!(tells_apart("N.multiple_of", "N", json!(36), json!(40)));
        assert!(tells_apart("N.max", "N", json!(64), json!(65)));
        assert!(tells_apart("N.max + N", "N", json!(36), json!(44)));
        assert!(!tells_apart("set rank = N | length", "N", json!([2, 3]), json!([4, 5])));
        assert!(tells_apart("set rank = N | length", "N", json!([2, 3]), json!([2])));
        assert!(tells_apart("set rank = N | length", "N", json!("ab"), json!("a")));
        assert!(tells_apart("(N | length) + N[0]", "N", json!([2, 3]), json!([4, 3])));
        let unlike = [json!(1), json!(1.0), json!("1"), json!(true), json!([1]), json!(null), json!(0.0), json!(-0.0)];
        for (at, a) in unlike.iter().enumerate() {
            assert!(unlike[..at].iter().all(|b| tells_apart("N", "N", a.clone(), b.clone())), "{a}");
        }
    }
}
