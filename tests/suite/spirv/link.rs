//! Linking.

use kernsmith::spirv::{disassemble, link, reflect};

use super::*;

fn with_library(edits: &[(&str, &str)]) -> Result<Vec<u32>> {
    link(&[("program", &module(PROGRAM, &[])), ("library", &module(LIBRARY, edits))])
}

#[test]
fn imports_resolve_and_equal_types_merge_in_either_order() {
    let (program, library) = (module(PROGRAM, &[]), module(LIBRARY, &[]));
    for modules in [[("a", &program[..]), ("b", &library[..])], [("a", &library[..]), ("b", &program[..])]] {
        let joined = link(&modules).unwrap();
        validate(&joined);
        let counts = ["OpTypeStruct", "OpTypeForwardPointer", "OpFunction", "OpVariable"].map(|it| count(&joined, it));
        assert_eq!(counts, [1, 1, 2, 3]);
        let found = reflect(&joined).unwrap();
        assert_eq!((found.version.to_string().as_str(), found.imports.len()), ("1.4", 0));
        assert_eq!(found.exports, ["visit", "total"]);
    }
}

#[test]
fn spare_copies_of_an_inline_symbol_are_dropped() {
    let inline = module(LIBRARY, &[(" Export", " LinkOnceODR")]);
    let strong = module(LIBRARY, &[("%u32 9", "%u32 10"), ("%nine", "%ten")]);
    let joined = link(&[("a", &inline), ("b", &module(PROGRAM, &[])), ("c", &strong), ("d", &inline)]).unwrap();
    validate(&joined);
    assert_eq!((count(&joined, "OpFunction"), count(&joined, "OpVariable")), (2, 3));
    assert!(disassemble(&joined).unwrap().contains("CrossWorkgroup %u32_10"));
}

#[test]
fn a_linked_shader_is_fit_for_vulkan() {
    let linkage = ("OpCapability Shader", "OpCapability Shader OpCapability Linkage");
    let import =
        ("OpDecorate %Word Block", "OpDecorate %helper LinkageAttributes \"helper\" Import OpDecorate %Word Block");
    let main =
        module(ENTRIES, &[linkage, import, ("%helper_start = OpLabel\n%word = OpLoad %Word %first\nOpReturn\n", "")]);
    let no_entries: String =
        ENTRIES.lines().filter(|line| !line.starts_with("OpE")).map(|line| format!("{line}\n")).collect();
    let library = module(&edited(&no_entries, &[linkage, import]), &[("Import", "Export"), ("Binding ", "Binding 2")]);
    let joined = link(&[("main", &main), ("library", &library)]).unwrap();
    khronos("spirv-val", &["--target-env", "vulkan1.2"], kernsmith::spirv::to_bytes(&joined));
    assert_eq!(reflect(&joined).unwrap().access(20), (true, false));
}

#[test]
fn one_modules_workgroup_size_does_not_resize_the_others() {
    let (entries, specialised) = (module(ENTRIES, &[]), module(ACCESS, &[]));
    assert_refused(link(&[("a", &specialised), ("b", &entries)]), &["a: ", "WorkgroupSize"]);
    let fixed = module(ACCESS, &[("OpSpecConstantComposite %u32x3 %count", "OpConstantComposite %u32x3 %two")]);
    let joined = link(&[("a", &fixed), ("b", &entries)]).unwrap();
    validate(&joined);
    let sizes: Vec<_> = reflect(&joined).unwrap().entry_points.iter().filter_map(|it| it.workgroup_size).collect();
    assert_eq!(sizes, [[2, 2, 1], [32, 1, 1], [4, 4, 4]]);
}

#[test]
fn what_cannot_be_linked_is_refused() {
    let (program, library, entries) = (module(PROGRAM, &[]), module(LIBRARY, &[]), module(ENTRIES, &[]));
    assert_refused(link(&[]), &["no modules"]);
    assert_refused(link(&[("p", &program)]), &["unresolved", "\"visit\", imported by p", "\"total\""]);
    assert_refused(link(&[("a", &library), ("b", &library)]), &["duplicate symbol \"visit\": both a and b"]);
    assert_refused(link(&[("a", &entries), ("b", &entries)]), &["duplicate entry point \"light\""]);
    assert_refused(link(&[("a", &library), ("b", &entries)]), &["memory model Physical32 OpenCL", "Logical GLSL450"]);
    let old = module(ACCESS, &[("%Float Block", "%Float BufferBlock")]);
    assert_refused(link(&[("a", &old), ("b", &entries)]), &["a uses BufferBlock"]);

    let other_result = ("OpTypeFunction %void", "OpTypeFunction %u32");
    assert_refused(with_library(&[other_result]), &["mistyped symbol \"visit\"", "-> void", "-> u32"]);
    let other_member = ("%Node = OpTypeStruct %u32", "%Node = OpTypeStruct %u32 %u32");
    assert_refused(with_library(&[other_member]), &["mistyped symbol \"visit\""]);
    let packed = ("OpDecorate %lanes BuiltIn", "OpDecorate %Node CPacked OpDecorate %lanes BuiltIn");
    assert_refused(with_library(&[packed]), &["mistyped symbol \"visit\"", "decorations"]);
    let swapped = [
        ("%visit LinkageAttributes", "%x LinkageAttributes"),
        ("%total Linkage", "%visit Linkage"),
        ("%x ", "%total "),
    ];
    assert_refused(with_library(&swapped), &["mistyped symbol \"visit\"", "library defines *u32"]);
    assert_refused(
        with_library(&[("OpReturn", "OpUnknown(65000, 1) OpReturn")]),
        &["library: word ", "unknown opcode 65000"],
    );
}
