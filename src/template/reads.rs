//! The names that Tera text reads. Its result depends on their values alone, which can therefore key a cache.

use std::collections::BTreeSet;

use tera::Value;

use super::{Scope, engine, instrument};

/// These reach values that the text does not name: all of them, or through a parent template.
const OPEN_ENDED: [&str; 2] = ["__tera_context", "extends"];

/// It errs towards too many names, as it cannot tell the scope's from those of locals, filters and keywords.
#[derive(Debug, Default)]
pub(crate) struct Reads {
    /// Each dotted name, in its parts.
    paths: BTreeSet<Vec<String>>,
    everything: bool,
}

impl Reads {
    /// Adds an expression, or what stands inside a tag.
    pub(super) fn add(&mut self, code: &str) {
        // A component can take arguments from its caller's scope unasked.
        self.everything |= code.trim_start_matches(['-', ' ', '\t', '\n']).starts_with('<') || code.contains("/>");
        for name in instrument::names(code) {
            self.everything |= OPEN_ENDED.iter().any(|word| name.starts_with(word));
            self.paths.insert(name.split('.').map(str::to_owned).collect());
        }
    }

    pub fn includes(&self, name: &str) -> bool {
        self.everything || self.paths.iter().any(|path| path[0] == name)
    }

    /// Appends bytes to `key` that are equal for two scopes only if all that is read is equal in them.
    pub fn write_key(&self, scope: &Scope, key: &mut Vec<u8>) {
        if self.everything {
            return scope.write_key(key);
        }
        for path in &self.paths {
            let (mut value, mut rest) = (scope.get(&path[0]), &path[1..]);
            // Where a path leaves the maps, what it has reached counts whole.
            while let Some(inner) = value.zip(rest.first()).and_then(|(map, name)| field(map, name)) {
                (value, rest) = (Some(inner), &rest[1..]);
            }
            let fact = match rest {
                [fact] => value.and_then(|size| engine::fact_of(size, fact)),
                _ => None,
            };
            key.extend([rest.len() as u8, fact.is_some().into()]);
            write_value(fact.as_ref().or(value), key);
        }
    }
}

impl Scope {
    /// Appends bytes to `key` that are equal only for equal scopes.
    pub fn write_key(&self, key: &mut Vec<u8>) {
        key.extend(self.0.len().to_le_bytes());
        for (name, value) in &self.0 {
            write_text(name, key);
            write_value(Some(value), key);
        }
    }
}

fn field<'a>(map: &'a Value, name: &'a str) -> Option<&'a Value> {
    map.is_map().then(|| map.get_from_path(name))?
}

fn write_text(text: &str, key: &mut Vec<u8>) {
    key.extend(text.len().to_le_bytes());
    key.extend(text.as_bytes());
}

/// Tera's own equality will not do, since it takes 1 for 1.0.
fn write_value(value: Option<&Value>, key: &mut Vec<u8>) {
    let Some(value) = value else { return key.push(u8::MAX) };
    key.push(value.kind() as u8);
    if let Some(items) = value.as_array() {
        key.extend(items.len().to_le_bytes());
        items.iter().for_each(|item| write_value(Some(item), key));
    } else if let Some(map) = value.as_map() {
        key.extend(map.len().to_le_bytes());
        for (name, item) in map {
            // A scope's maps come from JSON or from structs, whose keys are text.
            write_text(name.as_str().unwrap_or_default(), key);
            write_value(Some(item), key);
        }
    } else if value.is_f64() {
        key.extend(value.as_f64().unwrap_or_default().to_le_bytes());
    } else if value.is_i64() || value.is_u64() {
        key.extend(&value.as_i128().unwrap_or_default().to_le_bytes()[..8]);
    } else if let Some(text) = value.as_str() {
        write_text(text, key);
    } else {
        write_text(&value.to_string(), key);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn tells_apart(code: &str, a: Value, b: Value) -> bool {
        let mut reads = Reads::default();
        reads.add(code);
        let [a, b] = [a, b].map(|values| {
            let mut key = Vec::new();
            reads.write_key(&Scope::of(values.as_object().unwrap()), &mut key);
            key
        });
        a != b
    }

    #[test]
    fn a_key_follows_what_is_read_and_nothing_else() {
        let operand = |len: u32| json!({ "x": { "type": "f32", "shape": [len] } });
        for code in ["x.shape[0]", "x['shape']", "x?.shape", "x.shape.0", "__tera_context", "<c/>", "-<c>", "extends"] {
            assert!(tells_apart(code, operand(3), operand(5)), "{code}");
        }
        for code in ["x.type == 'x'", "y"] {
            assert!(!tells_apart(code, operand(3), operand(5)), "{code}");
        }
        let size = |n: Value| json!({ "N": n });
        assert!(!tells_apart("N.max + N.multiple_of", size(json!(36)), size(json!(44))));
        assert!(tells_apart("N.multiple_of", size(json!(36)), size(json!(40))));
        assert!(tells_apart("N.max", size(json!(64)), size(json!(65))));
        let unlike = [json!(1), json!(1.0), json!("1"), json!(true), json!(false), json!([1]), json!(null), json!(-1)];
        for (at, a) in unlike.iter().enumerate() {
            assert!(unlike[..at].iter().all(|b| tells_apart("N", size(a.clone()), size(b.clone()))), "{a}");
        }
        assert!(tells_apart("N is defined", size(json!(null)), json!({})));
    }
}
