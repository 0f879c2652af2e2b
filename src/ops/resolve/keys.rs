//! Refuses the keys that mean nothing for an entry of its form.

use super::Resolver;
use crate::{Result, ops::entry::Mention};

/// Each key that not every op can have, and the forms that can.
const LIMITED: [(&[&str], &[&str]); 4] = [
    (&["result", "chain", "cheap", "wide", "commutative"], &["expr"]),
    (&["outputs", "fixed", "signed", "hooks", "separable", "fault", "flops"], &["kernels"]),
    (&["computes", "fold", "narrow", "activations", "exact", "factors", "divisors"], &["expr", "kernels"]),
    (&["sizes"], &["expr", "kernels", "graph"]),
];

impl Resolver<'_> {
    pub(super) fn check_keys(&self, keys: &[Mention]) -> Result<()> {
        let has = |wanted: &str| keys.iter().any(|key| key.get_ref() == wanted);
        let is_of = |form: &&str| has(form) || *form == "kernels" && has("kernels_from");
        let forms: Vec<&str> = ["expr", "kernels", "graph", "rule"].into_iter().filter(is_of).collect();
        let [form] = forms[..] else {
            return Err(
                self.error(self.place.clone(), "an op has exactly one of `expr`, `kernels`, `graph` and `rule`")
            );
        };
        for key in keys {
            let limit = LIMITED.iter().find(|(limited, _)| limited.contains(&key.get_ref().as_str()));
            if limit.is_some_and(|(_, forms)| !forms.contains(&form)) {
                let problem = format!("`{}` means nothing for an op with `{form}`; remove it", key.get_ref());
                return Err(self.error(key.span(), problem));
            }
        }
        let has_expressions =
            ["kernels", "graph"].contains(&form) || ["require", "result", "reference"].into_iter().any(has);
        match keys.iter().find(|key| ["sizes", "constant"].contains(&key.get_ref().as_str())) {
            Some(key) if !has_expressions => {
                Err(self.error(key.span(), format!("nothing in this entry can read `{}`; remove it", key.get_ref())))
            }
            _ => Ok(()),
        }
    }
}
