//! As much of GLSL's syntax as tells code from comments, and one word from the next.

/// The words that GLSL for Vulkan keeps for itself, but for the types of vectors, matrices, samplers and images.
const KEYWORDS: &str = "\
    active asm atomic_uint attribute bool break buffer case cast centroid class coherent common const continue default \
    discard do double else enum extern external false filter fixed flat float for goto half highp if in inline inout \
    input int interface invariant layout long lowp mediump namespace noinline noperspective out output partition patch \
    precise precision public readonly resource restrict return sample sampler shared short sizeof smooth static struct \
    subroutine superp switch template this true typedef uint uniform union unsigned using varying void volatile while \
    writeonly";

/// Whether GLSL refuses `word` as the name of a variable.
pub(crate) fn is_keyword(word: &str) -> bool {
    let stem = word.trim_end_matches(['2', '3', '4', 'x']);
    let is_type =
        stem != word && ["vec", "bvec", "dvec", "fvec", "hvec", "ivec", "uvec", "mat", "dmat"].contains(&stem);
    is_type && word.ends_with(['2', '3', '4']) || KEYWORDS.split(' ').any(|keyword| keyword == word)
}

/// `text` with a space in place of each comment.
pub(crate) fn without_comments(text: &str) -> String {
    let (mut code, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(slash) = rest.find('/') {
        code.push_str(&rest[..slash]);
        let after = &rest[slash + 1..];
        let (kept, next) = if after.starts_with('/') {
            (' ', &after[after.find('\n').unwrap_or(after.len())..])
        } else if let Some(comment) = after.strip_prefix('*') {
            (' ', comment.split_once("*/").map_or("", |(_, next)| next))
        } else {
            ('/', after)
        };
        code.push(kept);
        rest = next;
    }
    code + rest
}

/// The identifiers and keywords in `code`.
pub(crate) fn words(code: &str) -> impl DoubleEndedIterator<Item = &str> {
    let words = code.split(|next: char| !next.is_ascii_alphanumeric() && next != '_');
    words.filter(|word| word.starts_with(|first: char| !first.is_ascii_digit()))
}

/// Whether `code` declares a binding or a push constant of its own.
pub(crate) fn declares_bindings(code: &str) -> bool {
    let mut qualifiers =
        code.split("layout").skip(1).filter_map(|rest| rest.trim_start().strip_prefix('(')?.split(')').next());
    qualifiers.any(|listed| words(listed).any(|word| matches!(word, "binding" | "push_constant")))
}
