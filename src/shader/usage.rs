//! What a rendered template really names and calls. That, and never its comments, decides what can fuse into it.

use foldhash::{HashMap, HashSet};

use super::{glslang, link};
use crate::template::{
    Line,
    glsl::{declares_bindings, without_comments, words},
};

/// Built-in variables that tell a workgroup's place only while the grid is not wrapped.
const GRID_VARIABLES: [&str; 3] = ["gl_GlobalInvocationID", "gl_WorkGroupID", "gl_NumWorkGroups"];

/// What may stand before `_y` in an accessor of the output `y`.
const STORES: [&str; 2] = ["store", "store4"];
const FINISHES: [&str; 3] = ["finish", "finish4", "finish_prefetched"];
const READS: [&str; 8] = ["load", "load4", "read", "read4", "read_bits", "atomic_add", "atomic_min", "atomic_max"];

#[derive(Debug)]
pub(crate) struct BodyUsage {
    /// Whether it declares its own bindings, so that the generator supplies nothing.
    pub is_plain: bool,
    /// The words that it takes from the generator, or from GLSL.
    named: HashSet<String>,
    /// Those of them that `main` can reach.
    reached: HashSet<String>,
}

impl BodyUsage {
    pub(super) fn of(body: &[Line]) -> BodyUsage {
        let lines =
            body.iter().map(|line| line.text.as_str()).filter(|text| !text.trim_start().starts_with("#version"));
        let mut code = without_comments(&Vec::from_iter(lines).join("\n"));
        // Only the preprocessor can tell which names are pasted together.
        if let Some(expanded) = code.contains("##").then(|| glslang::expand_macros(&code)).flatten() {
            code = format!("{code}\n{expanded}");
        }
        let (definitions, rest) = definitions(&code);
        let variables: HashSet<&str> = rest.iter().filter_map(|declaration| link::defined_name(declaration)).collect();
        let mut reached = HashSet::default();
        let mut pending: Vec<&str> = rest.into_iter().flat_map(words).chain(["main"]).collect();
        while let Some(word) = pending.pop() {
            if reached.insert(word) {
                pending.extend(definitions.get(word).into_iter().flatten().flat_map(|text| words(text)));
            }
        }
        let is_foreign = |word: &&str| !definitions.contains_key(word) && !variables.contains(word);
        BodyUsage {
            is_plain: declares_bindings(&code),
            named: words(&code).filter(is_foreign).map(str::to_owned).collect(),
            reached: reached.into_iter().filter(is_foreign).map(str::to_owned).collect(),
        }
    }

    pub(super) fn named(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(String::as_str)
    }

    /// Whether it finds its place in the grid by means that hold when a line of workgroups is wrapped.
    pub fn allows_wrapped_grid(&self) -> bool {
        !self.is_plain && !GRID_VARIABLES.iter().any(|variable| self.named.contains(*variable))
    }

    /// Whether all that it puts in `output` passes through an epilogue, and it never reads that back.
    pub fn applies_epilogue(&self, output: &str) -> bool {
        let has = |words: &HashSet<String>, verbs: &[&str]| {
            verbs.iter().any(|verb| words.contains(&format!("{verb}_{output}")))
        };
        let writes = has(&self.reached, &FINISHES) || has(&self.reached, &STORES) && !self.addresses(output);
        !self.is_plain && writes && !has(&self.named, &READS)
    }

    /// Whether it names the buffer of `operand`, whose elements must then lie as it expects.
    pub fn addresses(&self, operand: &str) -> bool {
        self.named.contains(&format!("{operand}_data"))
    }

    /// A word by which it would write `operand`.
    pub(super) fn writer_of(&self, operand: &str) -> Option<String> {
        let verbs = STORES.iter().chain(READS.iter().filter(|verb| verb.starts_with("atomic")));
        verbs.map(|verb| format!("{verb}_{operand}")).find(|word| self.named.contains(word))
    }
}

/// The texts of the functions and macros in `code`, by name, and the stretches that are neither.
fn definitions(code: &str) -> (HashMap<&str, Vec<&str>>, Vec<&str>) {
    let (mut defined, mut others) = (HashMap::<&str, Vec<&str>>::default(), Vec::new());
    let mut rest = code.trim_start();
    while !rest.is_empty() {
        let (declaration, after) = rest.split_at(declaration_len(rest));
        match function_or_macro(declaration) {
            Some(name) => defined.entry(name).or_default().push(declaration),
            None => others.push(declaration),
        }
        rest = after.trim_start();
    }
    (defined, others)
}

/// The length of the directive, or of all up to the semicolon or the closing brace, that `code` starts with.
fn declaration_len(code: &str) -> usize {
    if code.starts_with('#') {
        let mut ends = code.match_indices('\n').map(|(at, _)| at);
        return ends.find(|&at| !code[..at].ends_with('\\')).unwrap_or(code.len());
    }
    let mut depth = 0;
    for (at, byte) in code.bytes().enumerate() {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        if depth <= 0 && matches!(byte, b';' | b'}') {
            return at + 1;
        }
    }
    code.len()
}

fn function_or_macro(declaration: &str) -> Option<&str> {
    if let Some(directive) = declaration.strip_prefix('#') {
        return words(directive.trim_start().strip_prefix("define")?).next();
    }
    let head = declaration.split_once('{')?.0.trim_end();
    let (before_parameters, _) = head.strip_suffix(')')?.rsplit_once('(')?;
    words(before_parameters).next_back()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(code: &str) -> BodyUsage {
        BodyUsage::of(&Vec::from_iter(code.lines().map(|text| Line { text: text.to_owned(), origin: None })))
    }

    #[test]
    fn only_what_runs_takes_an_epilogue() {
        let taking = [
            "void main() { store_y(0u, 1.0); }",
            "// load_y\n/* y_data,\n layout(binding = 0) */ void main() { store4_y(0u, vec4(1.0)); }",
            "#define PUT(v) \\\n store_y(0u, v)\n void put() { PUT(1.0); }\n void main()\n{ if (true) { put(); } }",
            "void main() { y_data[0] = finish_y(0u, 1.0); }",
            "#define PUT(to) store_##to\nvoid main() { PUT(y)(0u, 1.0); }",
            "float load_y(uint i) { return 1.0; } void main() { store_y(0u, load_y(0u)); }",
        ];
        let refusing = [
            "void main() { store_y(0u, load_y(1u)); }",
            "void main() { store_y(0u, read_y(1u)); }",
            "#define GET(from) load_##from\nvoid main() { store_y(0u, GET(y)(1u)); }",
            "void main() { store_y(0u, 1.0); y_data[1] = 2.0; }",
            "  void store_y(uint i, float v) { y_data[i] = v; }\nvoid main() { store_y(0u, 1.0); }",
            "float unused() { return finish_y(0u, 1.0); } void main() { y_data[0] = 1.0; }",
            "layout (std430, binding = 0) buffer Y { float ys[]; }; void main() { store_y(0u, 1.0); }",
        ];
        taking.iter().for_each(|code| assert!(usage(code).applies_epilogue("y"), "{code}"));
        refusing.iter().for_each(|code| assert!(!usage(code).applies_epilogue("y"), "{code}"));
    }
}
