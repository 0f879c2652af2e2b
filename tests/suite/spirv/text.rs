//! The assembler and the disassembler.

use kernsmith::spirv::{assemble, disassemble, disassemble_exact, reflect, strip_names, to_bytes};

use super::*;

/// Both assemblers must give back the very words from our text.
#[track_caller]
fn assert_round_trip(words: &[u32]) -> String {
    let text = disassemble_exact(words).unwrap();
    assert!(assemble(&text).unwrap() == words, "kernsmith assembles other words");
    assert!(khronos_as(&text)[5..] == words[5..], "spirv-as assembles other words");
    text
}

#[test]
fn text_assembles_as_khronos_assembles_it_and_comes_back() {
    for text in ALL {
        let words = module(text, &[]);
        let theirs = String::from_utf8(khronos("spirv-dis", &["--raw-id"], to_bytes(&words))).unwrap();
        assert_eq!(assemble(&theirs).unwrap()[5..], words[5..]);
        // The two number names in another order, so instructions are compared with their ids left out.
        let without_ids = |words: &[u32]| {
            let text = disassemble_exact(words).unwrap();
            text.split_whitespace().skip(14).filter(|word| !word.starts_with('%')).collect::<Vec<_>>().join(" ")
        };
        // spirv-as cannot read the mask of a tensor load by its names.
        let text = text.replace("Aligned|MakePointerVisible|NonPrivatePointer 16 %two None", "!50 !16 %two !0");
        assert_eq!(without_ids(&words), without_ids(&khronos_as(&text)));
        assert_round_trip(&words);
    }
}

#[test]
fn friendly_names_are_distinct_and_assemble() {
    let text = disassemble(&module(OPERANDS, &[])).unwrap();
    for expected in ["%i8_n128 = OpConstant %i8 -128", "%_7_odd = OpFunction %void", "%f32x2 = OpTypeVector %f32 2"] {
        assert!(text.contains(expected), "{text}");
    }
    for text in ALL {
        let named = disassemble(&module(text, &[])).unwrap();
        assert_eq!(khronos_as(&named).len(), module(text, &[]).len());
    }
    validate(&assemble(&disassemble(&module(ACCESS, &[])).unwrap()).unwrap());
}

#[test]
fn floats_keep_their_bits() {
    let mut text = "OpMemoryModel Logical Simple %1 = OpTypeFloat 16 %2 = OpTypeFloat 32 %3 = OpTypeFloat 64 \
                    %4 = OpTypeFloat 16 BFloat16KHR"
        .to_owned();
    // Every exponent of each format, with fractions of many lengths.
    for (index, high) in (0..=0xffff_u32).step_by(11).chain([0x7c00, 0x8000, 0x7f80, 0xfff0]).enumerate() {
        let low = high.wrapping_mul(0x9e37_79b9) << (index % 32);
        let single = high << 16 | low >> 16;
        text += &format!(" %h{index} = OpConstant %1 !{high} %s{index} = OpConstant %2 !{single}");
        text += &format!(" %d{index} = OpConstant %3 !{low} !{single} %b{index} = OpConstant %4 !{high}");
    }
    let printed = assert_round_trip(&assemble(&text).unwrap());
    assert!(!printed.contains('!'));
    for expected in ["%1 0x1p+16\n", "%1 -0\n", "%1 1.0068359\n"] {
        assert!(printed.contains(expected), "no {expected}");
    }
}

#[test]
fn what_the_grammar_does_not_know_survives() {
    for (old, new, shown) in [
        ("OpCapability Float64", "OpCapability !9999", "OpCapability !9999"),
        ("OpDecorate %Word Block", "OpDecorate %Word !9999 !1 !70000", "!9999 !1 !0x00011170"),
        ("%light_start = OpLabel", "%light_start = OpLabel OpUnknown(65000, 3) 1 2", "OpUnknown(65000, 3) 1 2"),
        ("OpCopyMemory %second %first", "OpCopyMemory %second %first !0x40000000 !4", "!0x40000000 !4"),
        ("OpStore %shared %half", "OpUnknown(253, 2) 77", "OpUnknown(253, 2) 77 ; OpReturn !77"),
        ("OpMemoryModel", "%set = OpExtInstImport \"Acme\" OpMemoryModel", "OpExtInstImport \"Acme\""),
        ("OpName %first \"first\"", "OpName %first !0x1bff", "!7167"),
        ("OpName %first \"first\"", "OpName %first !0x61006100", "!0x61006100"),
    ] {
        let words = module(ENTRIES, &[(old, new)]);
        let text = assert_round_trip(&words);
        assert!(text.contains(shown), "{text}");
        assert_eq!(reflect(&words).unwrap().entry_points.len(), 2);
        assert_eq!(khronos_as(&disassemble(&words).unwrap()).len(), words.len());
    }
}

#[test]
fn the_header_comes_from_the_comments() {
    let text = "\u{feff}; Version: 1.3\r\n; Generator: 0x00080001\r\n; Bound: 50\r\nOpMemoryModel Logical GLSL450\r\n";
    assert_eq!(assemble(text).unwrap(), [0x0723_0203, 0x1_0300, 0x8_0001, 50, 0, 0x3_000e, 0, 1]);
    assert_eq!(assemble("OpNop").unwrap()[1], 0x1_0600);
}

#[test]
fn earlier_names_of_instructions_are_accepted() {
    let decorate = |name| assemble(&format!("%1 = OpTypeVoid {name} %1 UserSemantic \"a\"")).unwrap();
    assert_eq!(decorate("OpDecorateStringGOOGLE"), decorate("OpDecorateString"));
}

#[test]
fn mistakes_in_text_name_their_line() {
    for (line, phrase) in [
        ("OpFrobnicate", "\"OpFrobnicate\" is not an instruction"),
        ("OpCapability Shadr", "\"Shadr\" is not a known Capability"),
        ("OpCapability", "ends before a known Capability"),
        ("OpCapability Shader Kernel", "\"Kernel\" is one operand too many"),
        ("OpTypeVoid", "has a result"),
        ("%x = OpNop", "has no result"),
        ("%u8 = OpTypeVoid", "\"%u8\" is defined a second time"),
        ("OpName %nobody \"a\"", "\"%nobody\" is never defined"),
        ("OpName %u8 \"open", "no closing quote"),
        ("%c = OpConstant %u8 256", "\"256\" is not a value"),
        ("%c = OpConstant %u8 -1", "\"-1\" is not a value"),
        ("%h = OpTypeFloat 16 %c = OpConstant %h 1e6", "\"1e6\" is not a value"),
        ("%99999999 = OpTypeVoid", "past SPIR-V's limit"),
        ("OpUnknown(9, 5) 1", "says 5 words, but has 2"),
    ] {
        assert_refused(assemble(&format!("; a comment\n%u8 = OpTypeInt 8 0\n{line}")), &["line 3", phrase]);
    }
    assert_refused(assemble("; nothing"), &["no instructions"]);
    assert_refused(assemble(&format!("%s = OpString \"{}\"", "a".repeat(300_000))), &["line 1", "65535"]);
}

#[test]
fn stripping_keeps_only_the_strings_that_code_uses() {
    let unused = ("OpName %vector ", "%unused = OpString \"unused\" OpSource Unknown 0 %unused OpName %vector ");
    let stripped = strip_names(&module(KINDS, &[unused])).unwrap();
    validate(&stripped);
    assert_eq!(["OpName", "OpLine", "OpSource", "OpString"].map(|opcode| count(&stripped, opcode)), [0, 0, 0, 2]);
    assert_eq!(reflect(&stripped).unwrap().exports, ["scalar", "offered"]);
}
