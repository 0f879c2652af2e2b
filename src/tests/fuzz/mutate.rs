//! Small changes to a file. Text mostly has whole words and numbers replaced, so that it still parses.

use std::ops::Range;

use crate::tests::Dice;

const NUMBERS: [&str; 20] = [
    "0",
    "0",
    "1",
    "1",
    "2",
    "3",
    "4",
    "7",
    "-1",
    "-2",
    "-9",
    "0.5",
    "1e39",
    "65536",
    "2147483648",
    "4294967297",
    "1099511627776",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
];
const BYTES: [u8; 10] = [0, 0, 1, 1, 2, 3, 0x40, 0x7f, 0x80, 0xff];

pub fn mutant(dice: &mut Dice, corpus: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = corpus[dice.below(corpus.len())].clone();
    for _ in 0..dice.pick(&[1, 1, 1, 2, 2, 4]) {
        let donor = &corpus[dice.below(corpus.len())];
        let is_text = bytes.is_ascii() && !bytes.contains(&0);
        let edit = if is_text && !dice.one_in(8) { word_edit(dice, &bytes, donor) } else { None };
        let (range, new) = edit.unwrap_or_else(|| byte_edit(dice, &bytes, donor));
        bytes.splice(range, new);
    }
    bytes
}

type Edit = (Range<usize>, Vec<u8>);

fn stretch(dice: &mut Dice, bytes: &[u8], most: usize) -> Range<usize> {
    let start = dice.below(bytes.len().max(1));
    start..bytes.len().min(start + 1 + dice.below(most))
}

fn byte_edit(dice: &mut Dice, bytes: &[u8], donor: &[u8]) -> Edit {
    let (one, some) = (stretch(dice, bytes, 1), stretch(dice, bytes, 12));
    let old = bytes.get(one.start).copied().unwrap_or(0);
    match dice.below(12) {
        0 => (one.start..bytes.len(), Vec::new()),
        1 => (some, Vec::new()),
        2 => (one.start..one.start, donor[stretch(dice, donor, 40)].to_vec()),
        3 => (some.clone(), vec![dice.pick(&BYTES); some.len()]),
        4 | 5 => (one, vec![old ^ (1 << dice.below(8))]),
        6 | 7 => (one, vec![old.wrapping_add_signed(dice.pick(&[-2, -1, 1, 2]))]),
        _ => (one, vec![dice.pick(&BYTES)]),
    }
}

/// Where the words lie that start as numbers do, or else those that do not.
fn words(text: &[u8], numbers: bool) -> Vec<Range<usize>> {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
    let mut end = 0;
    let runs = text.chunk_by(|a, b| is_part(a) == is_part(b)).map(|run| {
        end += run.len();
        end - run.len()..end
    });
    runs.filter(|run| is_part(&text[run.start]) && matches!(text[run.start], b'0'..=b'9' | b'-') == numbers).collect()
}

fn word_edit(dice: &mut Dice, text: &[u8], donor: &[u8]) -> Option<Edit> {
    let numbers = !dice.one_in(3);
    let mut any_word =
        |text: &[u8]| Some(words(text, numbers)).filter(|all| !all.is_empty()).map(|all| dice.pick(&all));
    let (old, given) = (any_word(text)?, any_word(donor));
    Some(match dice.below(10) {
        0 if numbers => (old.start..old.start, [&text[old], b","].concat()),
        1 if numbers => (old.start..old.end + usize::from(text.get(old.end) == Some(&b',')), Vec::new()),
        _ if numbers => (old, dice.pick(&NUMBERS).into()),
        _ => (old, donor[given?].to_vec()),
    })
}
