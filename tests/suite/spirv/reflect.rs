//! Reflection.

use kernsmith::{
    DType,
    spirv::{BindingKind, Kind, MatrixScope, reflect},
};

use super::*;

#[test]
fn access_comes_from_reachable_instructions() {
    let words = module(ACCESS, &[]);
    validate(&words);
    let found = reflect(&words).unwrap();
    let access: Vec<_> = found.bindings.iter().map(|it| (it.name.as_str(), it.used, it.reads, it.writes)).collect();
    let expected = [
        ("loaded", true, true, false),
        ("stored", true, false, true),
        ("Words", false, false, false),
        ("atomic", true, true, true),
        ("copied_from", true, true, false),
        ("copied_to", true, false, true),
        ("selected", true, false, true),
        ("merged", true, true, false),
        ("passed", true, false, true),
        ("returned", true, true, false),
        ("escaped", true, true, true),
        ("measured", true, false, false),
        ("dead", false, false, false),
        ("split", true, false, true),
        ("uniform", true, true, false),
        ("image", true, false, true),
    ];
    assert_eq!(access, expected);
    assert_eq!(
        [0, 1, 3, 99].map(|slot| found.access(slot)),
        [(true, true), (false, false), (true, false), (false, false)]
    );
    let kinds: Vec<_> = found.bindings[13..].iter().map(|it| (it.set, it.binding, it.kind)).collect();
    assert_eq!(
        kinds,
        [(0, 12, BindingKind::StorageBuffer), (1, 1, BindingKind::UniformBuffer), (1, 2, BindingKind::StorageImage)]
    );
}

#[test]
fn an_unknown_use_counts_as_a_read_and_a_write() {
    let found = reflect(&module(ACCESS, &[("OpBranch %end", "OpUnknown(65000, 2) %dead OpBranch %end")])).unwrap();
    assert_eq!(found.access(11), (true, true));
    assert!(found.unknown[0].ends_with("unknown opcode 65000"), "{:?}", found.unknown);
}

#[test]
fn sizes_follow_specialisation_constants_at_their_defaults() {
    let found = reflect(&module(ACCESS, &[])).unwrap();
    assert_eq!(found.entry_points[0].workgroup_size, Some([5, 2, 1]));
    // A word, padded to the alignment of the ten 3-vectors that follow it. The third variable is unused.
    assert_eq!(found.shared_bytes, 16 + 10 * 16);
    let pushed: Vec<_> =
        found.push_constants.iter().map(|it| (it.name.as_str(), it.offset, it.size, it.dtype)).collect();
    assert_eq!(pushed, [("rows", 4, 4, Some(DType::U32)), ("scale", 16, 12, None)]);
    assert_eq!(found.push_constant_bytes, 28);
    let constant = &found.spec_constants[0];
    assert_eq!((constant.id, constant.name.as_str(), constant.default_bits), (7, "count", 5));
}

#[test]
fn a_size_that_cannot_be_worked_out_is_reported() {
    let found = reflect(&module(ACCESS, &[("IMul %width %two", "UDiv %width %zero")])).unwrap();
    assert!(found.unknown[0].contains("a shared variable has no known size"), "{:?}", found.unknown);
}

#[test]
fn shared_memory_is_that_of_the_largest_entry_point() {
    let edits = [
        ("%shared = ", "%other = OpVariable %shared_ptr Workgroup %shared = "),
        ("%light_start = OpLabel", "%light_start = OpLabel OpStore %other %half"),
    ];
    assert_eq!(reflect(&module(ENTRIES, &edits)).unwrap().shared_bytes, 8);
}

#[test]
fn matrix_and_tensor_instructions_are_followed() {
    let words = module(MATRICES, &[]);
    validate(&words);
    let found = reflect(&words).unwrap();
    let (read, written) = ((true, false), (false, true));
    assert_eq!([0, 1, 2, 3, 4].map(|slot| found.access(slot)), [read, read, read, written, written]);
    assert_eq!(found.entry_points[0].workgroup_size, Some([256, 1, 1]));
    let [product] = found.matrix_products[..] else { panic!("{:?}", found.matrix_products) };
    assert_eq!((product.scope, product.m, product.n, product.k), (MatrixScope::Workgroup, 128, 256, 64));
    assert_eq!((product.input, product.sum, found.matrix_types.len()), (DType::F16, DType::F32, 3));
}

#[test]
fn kinds_and_symbols_are_reported_in_file_order() {
    let found = reflect(&module(KINDS, &[])).unwrap();
    assert_eq!((found.kind, found.entry_points[0].subgroup_size), (Kind::Mixed, Some(8)));
    assert_eq!(found.exports, ["scalar", "offered"]);
    assert_eq!(found.imports, ["__spirv_BuiltInGlobalInvocationId"]);
}
