//! Damaged and hostile input.

use kernsmith::{
    Target,
    spirv::{
        assemble, disassemble, disassemble_exact, from_bytes, link, reflect, split_by_entry, split_by_kind,
        strip_names, to_bytes,
    },
};

use super::*;

const ROUNDS: usize = 2000;

/// SplitMix64, so that every run tries the same mutations.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % limit as u64) as usize
    }
}

#[test]
fn every_truncation_is_refused_with_its_offset() {
    let bytes = to_bytes(&module(ENTRIES, &[]));
    // Cut right after its OpMemoryModel, a module is whole again, though empty.
    for len in (0..bytes.len()).filter(|&len| len != 12 * 4) {
        assert_refused(from_bytes(&bytes[..len]).and_then(|words| reflect(&words)), &["word "]);
    }
    assert_refused(from_bytes(&bytes[..30]), &["word 7: ", "misaligned"]);
    assert_refused(from_bytes(b"#version 450"), &["word 0: this is not SPIR-V"]);
}

#[test]
fn broken_instructions_are_refused_with_their_offset() {
    let with = |line: &str| reflect(&module(&format!("OpMemoryModel Logical GLSL450 %1 = OpTypeVoid {line}"), &[]));
    for (line, message) in [
        ("!17", "word 10: OpCapability has a word count of 0"),
        ("!0x90011", "word 10: the module is truncated: OpCapability takes 9 words, but only 1 are left"),
        ("OpUnknown(17, 1)", "word 10: OpCapability ends before its Capability operand"),
        ("OpName %1 !0x61616161", "word 12: the string in OpName has no end"),
        ("OpUnknown(19, 2) 2", "word 11: OpTypeVoid has id 2, but ids are above 0 and below 2"),
        ("OpUnknown(19, 2) 1", "word 10: %1 is already defined, by OpTypeVoid at word 8"),
        ("OpFunctionEnd", "word 10: OpFunctionEnd is outside any function"),
    ] {
        assert_eq!(with(line).unwrap_err().to_string(), message);
    }
}

#[test]
fn either_byte_order_works() {
    let words = module(KINDS, &[]);
    let swapped: Vec<u32> = words.iter().map(|word| word.swap_bytes()).collect();
    assert_eq!(from_bytes(&to_bytes(&swapped)).unwrap(), words);
    assert_eq!(reflect(&swapped).unwrap(), reflect(&words).unwrap());
    assert_eq!(disassemble(&swapped).unwrap(), disassemble(&words).unwrap());
    assert_eq!(split_by_kind(&swapped).unwrap(), split_by_kind(&words).unwrap());
    assert_eq!(link(&[("a", &swapped)]).unwrap(), link(&[("a", &words)]).unwrap());
}

#[test]
fn a_huge_bound_and_deep_types_cost_neither_memory_nor_stack() {
    let nested: String = (3..20_000).map(|id| format!(" %{id} = OpTypeStruct %{}", id - 1)).collect();
    let words = module(&format!("; Bound: 4294967295\nOpMemoryModel Logical GLSL450 %2 = OpTypeBool {nested}"), &[]);
    assert!(reflect(&words).unwrap().unknown.is_empty());
    assert_eq!(link(&[("a", &words), ("b", &words)]).unwrap().len(), words.len());
}

#[test]
fn no_mutation_of_words_panics_and_whatever_prints_comes_back() {
    let (modules, target) = (ALL.map(|text| module(text, &[])), Target::preset("nvidia").unwrap());
    let (mut random, mut accepted) = (Random(1), 0);
    for round in 0..ROUNDS {
        let mut words = modules[round % modules.len()].clone();
        for _ in 0..1 + random.below(2) {
            let (at, other) = (random.below(words.len()), random.below(words.len()));
            words[at] = match random.below(6) {
                0 => words[at] ^ 1 << random.below(32),
                1 => words[other],
                2 => words[at] & 0xffff_0000 | random.below(400) as u32,
                3 => [0, 1, 0xffff, u32::MAX][random.below(4)],
                _ => random.below(words[3].clamp(1, 200) as usize) as u32,
            };
        }
        let Ok(found) = reflect(&words) else { continue };
        accepted += 1;
        assert!(assemble(&disassemble_exact(&words).unwrap()).unwrap() == words, "round {round}");
        disassemble(&words).unwrap();
        strip_names(&words).unwrap();
        let _ = target.least_for(&[&found]);
        let parts = [split_by_kind(&words), split_by_entry(&words)].into_iter().flatten().flatten();
        let linked = [link(&[("a", &words)]), link(&[("a", &modules[6]), ("b", &words)])].into_iter().flatten();
        for result in parts.map(|part| part.words).chain(linked) {
            assert!(reflect(&result).is_ok(), "round {round}: {:?}", reflect(&result));
        }
    }
    assert!(accepted > ROUNDS / 5, "only {accepted} mutants got past the parser");
}

#[test]
fn no_mutation_of_text_panics() {
    let odd =
        ["!", "=", "%", "\"", "\\", "!7", "0x", "-", "0x1p+99999", "1e999", "OpUnknown(", "é", "0", "64", "|", ";"];
    let (mut random, mut accepted) = (Random(2), 0);
    for round in 0..ROUNDS {
        let mut tokens: Vec<&str> = [OPERANDS, LIBRARY][round % 2].split(' ').collect();
        let (at, other) = (random.below(tokens.len()), random.below(tokens.len()));
        tokens[at] = if random.below(2) == 0 { odd[random.below(odd.len())] } else { tokens[other] };
        accepted += usize::from(assemble(&tokens.join(" ")).is_ok());
    }
    assert!(0 < accepted && accepted < ROUNDS);
}
