//! Finding the name that a misspelt one stands for.

/// Comparing costs the product of two lengths, so longer names, and names past this count, are not tried.
const MAX_NAME_BYTES: usize = 100;
const MAX_NAMES: usize = 10_000;

/// The first of the `known` names that are nearest to `word`, if about a third of its letters or fewer differ.
pub(crate) fn nearest<S: AsRef<str>>(word: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let lower = word.to_lowercase();
    let short = known.into_iter().filter(|name| name.as_ref().len().max(word.len()) <= MAX_NAME_BYTES);
    let distance = |name: &S| strsim::damerau_levenshtein(&lower, &name.as_ref().to_lowercase());
    let (distance, name) = short.take(MAX_NAMES).map(|name| (distance(&name), name)).min_by_key(|found| found.0)?;
    (distance <= word.len().div_ceil(3) && distance < word.len()).then_some(name)
}

/// "; did you mean `x`?" for the one of `known` that is nearest to `word`, or nothing if none is near.
pub(crate) fn suggestion<S: AsRef<str>>(word: &str, known: impl IntoIterator<Item = S>) -> String {
    nearest(word, known).map(|name| format!("; did you mean `{}`?", name.as_ref())).unwrap_or_default()
}

/// The first few names in quotes, and a count of the rest.
pub(crate) fn quoted(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    list(names.into_iter().map(|name| format!("{:?}", name.as_ref())))
}

/// The first few items, and a count of the rest.
pub(crate) fn list(mut items: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 16;
    let shown = Vec::from_iter(items.by_ref().take(SHOWN));
    match items.count() {
        0 if shown.is_empty() => "none".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_near_name_is_offered() {
        let nearest = |word| super::nearest(word, ["Softmax", "Softplus", "y"]);
        assert_eq!(["softmxa", "Softplu", "Gemm", "x"].map(nearest), [Some("Softmax"), Some("Softplus"), None, None]);
    }
}
