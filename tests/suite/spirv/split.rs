//! Splitting by kind and by entry point.

use kernsmith::spirv::{Kind, Part, link, reflect, split_by_entry, split_by_kind};

use super::*;

const SECOND_ENTRY: &str = "OpEntryPoint Kernel %second_kernel \"second\" OpExecutionMode %kernel";
const SECOND_KERNEL: &str = "%second_kernel = OpFunction %void None %action %label = OpLabel OpReturn OpFunctionEnd \
                             %kernel = OpFunction";

#[track_caller]
fn valid<const N: usize>(parts: Vec<Part>, names: [&str; N]) -> [Vec<u32>; N] {
    assert_eq!(parts.iter().map(|part| part.name.as_str()).collect::<Vec<_>>(), names);
    parts.iter().for_each(|part| validate(&part.words));
    std::array::from_fn(|index| parts[index].words.clone())
}

#[test]
fn calls_and_variables_across_the_halves_become_symbols() {
    let whole = module(KINDS, &[]);
    validate(&whole);
    let [spmd, esimd] = valid(split_by_kind(&whole).unwrap(), ["spmd", "esimd"]);
    let (of_spmd, of_esimd) = (reflect(&spmd).unwrap(), reflect(&esimd).unwrap());
    assert_eq!((of_spmd.kind, of_spmd.entry_points.len()), (Kind::Spmd, 1));
    assert_eq!((of_esimd.kind, of_esimd.entry_points.len()), (Kind::Esimd, 0));
    // Nothing calls `offered`, but StackCallINTEL asks for its declaration.
    assert_eq!(of_spmd.imports, ["__spirv_BuiltInGlobalInvocationId", "vector", "offered"]);
    assert_eq!(of_esimd.exports, ["offered", "vector"]);
    assert_eq!(of_spmd.exports, ["scalar", "counter"]);
    assert_eq!(of_esimd.imports, ["counter", "scalar"]);

    // The bodies of the helper, of the exported SPMD function and of the ESIMD function.
    let bodies = |half| ["OpISub", "OpUDiv", "OpConvertUToF"].map(|opcode| count(half, opcode));
    assert_eq!((bodies(&spmd), bodies(&esimd)), ([1, 1, 0], [1, 0, 1]));
    assert_eq!((count(&spmd, "DebugInfoNone"), count(&esimd, "DebugInfoNone")), (1, 0));

    let joined = link(&[("spmd", &spmd), ("esimd", &esimd)]).unwrap();
    validate(&joined);
    assert_eq!((reflect(&joined).unwrap().imports.len(), count(&joined, "OpVariable")), (0, 2));
}

#[test]
fn an_esimd_entry_point_goes_with_its_half() {
    let whole = module(KINDS, &[("%esimd %vector %offered", "%esimd %vector %offered %kernel")]);
    let halves = valid(split_by_kind(&whole).unwrap(), ["spmd", "esimd"]);
    assert_eq!(halves.map(|half| reflect(&half).unwrap().entry_points.len()), [0, 1]);
}

#[test]
fn a_module_of_one_kind_has_no_other_half() {
    let spmd = module(ENTRIES, &[]);
    assert_eq!(valid(split_by_kind(&spmd).unwrap(), ["spmd"]), [spmd]);
    let esimd = module(KINDS, &[("%esimd %vector %offered", "%esimd %vector %offered %kernel %helper %scalar")]);
    assert_eq!(valid(split_by_kind(&esimd).unwrap(), ["esimd"]), [esimd]);
}

#[test]
fn each_entry_point_keeps_only_what_it_reaches() {
    let parts = valid(split_by_entry(&module(ENTRIES, &[])).unwrap(), ["light", "heavy"]);
    assert_eq!(parts.each_ref().map(|part| count(part, "OpFunction")), [2, 2]);
    let [light, heavy] = parts.map(|part| reflect(&part).unwrap());
    assert_eq!(
        (light.entry_points[0].workgroup_size, light.bindings.len(), light.shared_bytes),
        (Some([32, 1, 1]), 1, 0)
    );
    assert_eq!(
        (heavy.entry_points[0].workgroup_size, heavy.bindings.len(), heavy.shared_bytes),
        (Some([4, 4, 4]), 2, 8)
    );
    assert_eq!(
        (light.capabilities.join(" "), heavy.capabilities.join(" ")),
        ("Shader".into(), "Shader Float64".into())
    );
}

#[test]
fn a_part_keeps_grouped_decorations_and_the_workgroup_size_constant() {
    let [part] = valid(split_by_entry(&module(ACCESS, &[])).unwrap(), ["main"]);
    let found = reflect(&part).unwrap();
    assert_eq!((found.entry_points[0].workgroup_size, count(&part, "DescriptorSet")), (Some([5, 2, 1]), 14));
}

#[test]
fn a_hint_that_only_a_group_can_give_is_dropped() {
    let hint = "OpDecorate %hint Constant %hint = OpDecorationGroup OpGroupDecorate %hint %list OpDecorate %total";
    valid(split_by_entry(&module(PROGRAM, &[("OpDecorate %total", hint)])).unwrap(), ["main"]);
}

#[test]
fn what_cannot_be_split_is_refused() {
    let empty = module("OpMemoryModel Logical GLSL450 %void = OpTypeVoid", &[]);
    let unknown = module(ENTRIES, &[("OpDecorate %Word Block", "OpDecorate %Word !9999 !3")]);
    for split in [split_by_kind, split_by_entry] {
        assert_refused(split(&empty), &["no functions"]);
        assert_refused(split(&unknown), &["word ", "unknown operand 9999 of OpDecorate", "cannot split"]);
    }
    assert_refused(split_by_entry(&module(LIBRARY, &[])), &["no entry points"]);

    let two = edited(KINDS, &[("OpExecutionMode %kernel", SECOND_ENTRY), ("%kernel = OpFunction", SECOND_KERNEL)]);
    let both_kinds = module(&two, &[("%esimd %vector", "%esimd %second_kernel %vector")]);
    assert_refused(split_by_kind(&both_kinds), &["both kinds", "SPMD \"kernel\" and ESIMD \"second\""]);
    let two_sizes =
        module(&two, &[("SubgroupSize 8", "SubgroupSize 8 OpExecutionMode %second_kernel SubgroupSize 16")]);
    assert_refused(split_by_kind(&two_sizes), &["conflicting subgroup sizes, {8, 16}"]);
    valid(split_by_entry(&two_sizes).unwrap(), ["kernel", "second"]);
}
