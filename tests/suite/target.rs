//! Targets: their files and presets, and the checking of kernels against them.

use kernsmith::{
    ErrorKind, Result, Target,
    spirv::{Reflection, reflect},
    target::{Description, Feature, Version},
};
use serde_json::{Value, json};

use crate::{
    kernsmith,
    spirv::{ENTRIES, MATRICES, assert_refused, edited, module},
};

const FILE: &str = include_str!("../fixtures/targets/format1.json");
const SMALLEST: &str = "; Version: 1.3
    OpCapability Shader OpMemoryModel Logical GLSL450 OpEntryPoint GLCompute %main \"main\"
    OpExecutionMode %main LocalSize 1 1 1
    %void = OpTypeVoid %action = OpTypeFunction %void %u32 = OpTypeInt 32 0 %three = OpConstant %u32 3
    %main = OpFunction %void None %action %start = OpLabel OpReturn OpFunctionEnd";

fn file(edits: &[(&str, &str)]) -> Result<Target> {
    Ok(Description::from_json(&edited(FILE, edits))?.target)
}

fn kernel(text: &str, edits: &[(&str, &str)]) -> Reflection {
    reflect(&module(text, edits)).unwrap()
}

/// The smallest kernel, with declarations before its memory model, globals before its function, and code in it.
fn smallest(declarations: &str, globals: &str, code: &str) -> Reflection {
    let edits = [("OpMemoryModel", declarations), ("%main = OpFunction", globals), ("OpReturn", code)];
    let edits = edits.map(|(place, text)| (place, format!("{text} {place}")));
    kernel(SMALLEST, &edits.each_ref().map(|(old, new)| (*old, new.as_str())))
}

fn names(target: &Target) -> String {
    target.features.iter().map(|feature| feature.name()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_file_of_format_1_opens_with_all_that_it_implies() {
    let target =
        Target::from_file(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/targets/format1.json")).unwrap();
    let expected = "float16 memory_model local_size_id subgroup_basic subgroup_arithmetic subgroup_size_control \
                    cooperative_matrix cooperative_matrix2";
    assert_eq!(names(&target), expected);
    assert_eq!(
        (target.vulkan, target.compute_units, target.workgroup_matrices.len()),
        (Version::new(1, 3), Some(100), 2)
    );
    assert_eq!(Description::from_json(&target.to_json()).unwrap().target, target);
    assert_eq!(file(&[("\n", "\r\n"), ("{\r\n  \"format", "\u{feff}{\"format")]).unwrap(), target);
}

#[test]
fn the_manual_has_a_valid_example_and_names_every_feature_and_preset() {
    let manual = include_str!("../../docs/targets.md");
    let example = manual.split("```json").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    assert!(Description::from_json(example).unwrap().target.has(Feature::MemoryModel));
    let presets = Description::presets().iter().map(|preset| preset.target.name.as_str());
    for name in Feature::ALL.iter().map(|feature| feature.name()).chain(presets) {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn nonsense_in_a_file_is_named() {
    for (old, new, phrase) in [
        ("\"driver\"", "\"drivr\"", "unknown key `drivr`"),
        ("\"shared_bytes\": 49152", "\"shared\": 1", "unknown key `shared`"),
        ("\"min_size\"", "\"least\"", "unknown key `least`"),
        ("\"threads\": 128", "\"thread\": 128", "unknown key `thread`"),
        ("\"spirv\": \"1.6\",", "", "missing key `spirv`"),
        ("\"format\": 1,", "\"format\": 2, \"novelty\": 0,", "has format 2"),
        ("\"1.3\"", "\"1.x\"", "\"1.x\" is not a version"),
        ("\"1.3\"", "\"1.0\"", "must be 1.1 or"),
        ("\"1.3\"", "\"2.0\"", "must be 1.1 or"),
        ("\"1.6\"", "\"1.7\"", "does not accept"),
        ("local_size_id", "Flaot16", "did you mean \"float16\"?"),
        ("\"Float16\"", "\"Flot16\"", "did you mean \"Float16\"?"),
        ("SPV_NV_tensor_addressing", "SPV_NV_tensor_adressing", "did you mean \"SPV_NV_tensor_addressing\"?"),
        ("\"cooperative_matrix2\",", "", "the feature cooperative_matrix2 would allow it"),
        ("\"size\": 32", "\"size\": 0", "subgroup.size is 0"),
        ("\"size\": 32", "\"size\": 64", "outside min_size 16 to max_size 32"),
        (
            "\"storage_buffers\": 32",
            "\"storage_buffers\": 3",
            "limits.storage_buffers is 3, but Vulkan promises at least 4",
        ),
        ("\"m\": 16", "\"m\": 0", "\"matrices\" has 0x8x16"),
        ("\"threads\": 128", "\"threads\": 0", "\"workgroup_matrices\" has"),
        ("\"compute_units\": 100", "\"compute_units\": 0", "\"compute_units\" is 0"),
    ] {
        let no_absorbed = (", \"SPV_KHR_non_semantic_info\"", "");
        assert_refused(file(&[no_absorbed, (old, new)]), &[phrase]);
    }
    assert_refused(Description::from_json(&FILE[..100]), &["line 5"]);
}

#[test]
fn every_preset_is_a_valid_file_that_names_its_source() {
    let presets = Description::presets();
    assert_eq!(presets.len(), 10);
    for preset in presets {
        assert_eq!(&Description::from_json(&preset.to_json()).unwrap(), preset);
        assert!(preset.source.is_some() && preset.tried_on_hardware.is_some());
        let promised = Target::preset(&format!("vulkan{}", preset.target.vulkan)).unwrap();
        assert_eq!(preset.target.lacks(&promised), [""; 0], "{}", preset.target.name);
    }
    presets[..4].windows(2).for_each(|pair| assert_eq!(pair[1].target.lacks(&pair[0].target), [""; 0]));
    assert_eq!(Target::preset("VULKAN1.1").unwrap(), Target::minimum());
    assert_refused(Target::preset("nvida"), &["did you mean \"nvidia\"?"]);
}

#[test]
fn a_refusal_names_the_instruction_and_what_would_allow_it() {
    let sum = "%sum = OpGroupNonUniformIAdd %u32 %three Reduce %three";
    let shared = "%len = OpConstant %u32 4097 %T = OpTypeArray %u32 %len %P = OpTypePointer Workgroup %T \
                  %tile = OpVariable %P Workgroup";
    let push = "OpMemberDecorate %T 0 Offset 128 %T = OpTypeStruct %u32 %P = OpTypePointer PushConstant %T \
                %push = OpVariable %P PushConstant";
    let sized = |size| kernel(SMALLEST, &[("1 1 1", size)]);
    for (kernel, phrases) in [
        (kernel(SMALLEST, &[("1.3", "1.5")]), ["SPIR-V 1.5", "Vulkan 1.2 would allow it"]),
        (smallest("OpCapability Float16", "%h = OpTypeFloat 16", ""), ["OpTypeFloat at word", "the feature float16"]),
        (
            smallest("OpCapability GroupNonUniformArithmetic", "", sum),
            ["OpGroupNonUniformIAdd at", "subgroup_arithmetic"],
        ),
        (smallest("OpCapability Geometry", "", ""), ["capability Geometry", "no kernsmith target offers it"]),
        (smallest("OpCapability !9999", "", ""), ["unknown operand 9999", "cannot be checked"]),
        (
            smallest("OpExtension \"SPV_KHR_non_semantic_info\"", "", ""),
            ["SPV_KHR_non_semantic_info", "Vulkan 1.3 would"],
        ),
        (
            sized("1 1 1 OpExecutionMode %main SignedZeroInfNanPreserve 32"),
            ["OpExecutionMode at", "preserve_specials32"],
        ),
        (sized("16 16 1"), ["workgroup_threads of 256", "maxComputeWorkGroupInvocations"]),
        (sized("1 1 65"), ["workgroup_size[2] of 65", "allows 64"]),
        (smallest("", shared, "%all = OpLoad %T %tile"), ["shared_bytes of 16388", "allows 16384"]),
        (smallest("", push, ""), ["push_constant_bytes of 132", "allows 128"]),
    ] {
        assert_refused(Target::minimum().check(&kernel), &phrases);
    }
    assert_eq!(Target::minimum().check(&sized("16 16 1")).unwrap_err().kind(), ErrorKind::Limit);
    Target::minimum().check(&sized("2 1 64")).unwrap();
}

#[test]
fn needs_without_a_capability_are_checked_too() {
    let mut target = Target::preset("nvidia").unwrap();
    let narrow = "%u16 = OpTypeInt 16 0 %one = OpConstant %u16 1";
    let sum = smallest("", narrow, "%sum = OpGroupNonUniformIAdd %u16 %three Reduce %one");
    assert_eq!(names(&target.least_for(&[&sum]).unwrap()), "subgroup_extended_types");
    let wide = "%u64 = OpTypeInt 64 0 %P = OpTypePointer Workgroup %u64 %cell = OpVariable %P Workgroup";
    let atomic = smallest("", wide, "%old = OpAtomicIIncrement %u64 %cell %three %three");
    assert_refused(target.check(&atomic), &["OpAtomicIIncrement", "64-bit atomics in shared memory"]);

    // Each kernel is fine alone, but the device that runs both has the memory model enabled.
    let modelled = smallest("OpCapability VulkanMemoryModel", "", "");
    let barrier = smallest("", "%device = OpConstant %u32 1", "OpMemoryBarrier %device %three");
    assert_eq!(names(&target.least_for(&[&barrier]).unwrap()), "");
    assert_eq!(names(&target.least_for(&[&barrier, &modelled]).unwrap()), "memory_model memory_model_device_scope");
    target.features.remove(&Feature::MemoryModelDeviceScope);
    assert_refused(target.least_for(&[&barrier, &modelled]), &["memory_model_device_scope would allow it"]);
}

#[test]
fn aliased_variables_take_one_binding() {
    let mut target = file(&[]).unwrap();
    target.limits.storage_buffers = 4;
    assert_refused(target.check(&kernel(MATRICES, &[])), &["storage_buffers of 5", "allows 4"]);
    target.check(&kernel(MATRICES, &[("Binding 4", "Binding 3")])).unwrap();
}

#[test]
fn matrices_must_fit_a_shape_and_leave_the_reserved_memory() {
    let target = file(&[]).unwrap();
    let check = |edits: &[_]| target.check(&kernel(MATRICES, edits));
    check(&[]).unwrap();
    assert_refused(check(&[("%u32 64", "%u32 24")]), &["OpCooperativeMatrixMulAddKHR of 128x256x24", "32x32x16"]);
    assert_refused(check(&[("%u32 64", "%u32 2048")]), &["128x256x2048", "up to 1024"]);
    assert_refused(check(&[("%threads = OpConstant %u32 256", "%threads = OpConstant %u32 64")]), &["with 64 threads"]);
    assert_refused(check(&[("%u32 100", "%u32 7289")]), &["shared_bytes of 49156 with the 20000 kept"]);
    let narrow_sum = ("%Layout =", "%Half = OpTypeCooperativeMatrixKHR %f16 %scope %m %n %two %Layout =");
    assert_refused(check(&[narrow_sum]), &["OpTypeCooperativeMatrixKHR of 128x256 f16 as Accumulator"]);

    let subgroup = ("%scope = OpConstant %u32 2", "%scope = OpConstant %u32 3");
    assert_refused(check(&[subgroup]), &["\"matrices\"", "has 16x8x16 f16 into f32"]);
    check(&[
        subgroup,
        ("%u32 128", "%u32 16"),
        ("%n = OpConstant %u32 256", "%n = OpConstant %u32 8"),
        ("%u32 64", "%u32 16"),
    ])
    .unwrap();
}

#[test]
fn the_least_target_runs_its_kernels_and_has_nothing_to_spare() {
    let (target, matrices) = (file(&[]).unwrap(), kernel(MATRICES, &[]));
    let least = target.least_for(&[&matrices, &smallest("", "", "")]).unwrap();
    assert_eq!(names(&least), "float16 memory_model local_size_id cooperative_matrix cooperative_matrix2");
    assert_eq!((least.name.as_str(), least.limits.shared_bytes, least.limits.storage_buffers), ("tiles", 20400, 5));
    assert_eq!((&least.matrices[..], &least.workgroup_matrices[..]), (&[][..], &target.workgroup_matrices[1..]));
    least.check(&matrices).unwrap();
    assert_eq!(target.lacks(&least), [""; 0]);

    let nvidia = Target::preset("nvidia").unwrap();
    assert_eq!(nvidia.least_for(&[&kernel(ENTRIES, &[])]).unwrap().vulkan, Version::new(1, 2));
    let absorbed = smallest("OpExtension \"SPV_KHR_non_semantic_info\"", "", "");
    assert_eq!(nvidia.least_for(&[&absorbed]).unwrap().vulkan, Version::new(1, 3));
    let mode = ("1 1 1", "1 1 1 OpExecutionMode %main SignedZeroInfNanPreserve 16");
    let declared =
        ("OpMemoryModel", "OpCapability SignedZeroInfNanPreserve OpExtension \"SPV_KHR_float_controls\" OpMemoryModel");
    let least = nvidia.least_for(&[&kernel(SMALLEST, &[mode, declared])]).unwrap();
    assert_eq!((names(&least).as_str(), least.vulkan), ("preserve_specials16", Version::new(1, 1)));
}

#[test]
fn a_lesser_device_lists_what_it_lacks() {
    let needs = file(&[]).unwrap().least_for(&[&kernel(MATRICES, &[])]).unwrap();
    let missing = Target::minimum().lacks(&needs);
    for expected in ["Vulkan 1.3 (it has 1.1)", "the feature float16", "shared_bytes of 20400 (it has 16384)"] {
        assert!(missing.iter().any(|phrase| phrase == expected), "{missing:?}");
    }
    assert_eq!(file(&[("\"m\": 32", "\"m\": 16")]).unwrap().lacks(&needs), [""; 0]);
    assert!(file(&[("\"m\": 32", "\"m\": 64")]).unwrap().lacks(&needs)[0].starts_with("workgroup matrices"));
    assert_eq!(file(&[("20000", "49000")]).unwrap().lacks(&needs), ["shared_bytes of 49400 (it has 49152)"]);

    let (device, mut needs) = (file(&[]).unwrap(), needs);
    (needs.subgroup.min_size, needs.subgroup.max_size) = (8, 8);
    assert_eq!(device.lacks(&needs), [""; 0]);
    needs.features.insert(Feature::SubgroupSizeControl);
    assert_eq!(device.lacks(&needs), ["subgroups of 8 (it has 16 to 32)"]);
}

fn stdout(args: &[&str]) -> String {
    String::from_utf8(kernsmith().arg("target").args(args).assert().success().get_output().stdout.clone()).unwrap()
}

#[test]
fn the_command_lists_shows_and_writes_targets() {
    assert_eq!(stdout(&[]).lines().count(), 11);
    assert!(stdout(&["mali"]).contains("not tried on hardware"));
    let implied = |name| serde_json::from_str::<Value>(&stdout(&[name, "--json"])).unwrap()["implied"].clone();
    let has = |list: &Value, name: &str| list.as_array().unwrap().contains(&json!(name));
    assert!(has(&implied("mali")["capabilities"], "Float16") && !has(&implied("vulkan1.4")["capabilities"], "Float16"));
    assert_eq!(
        ["vulkan1.1", "vulkan1.2"].map(|name| has(&implied(name)["extensions"], "SPV_KHR_float_controls")),
        [false, true]
    );
    kernsmith()
        .args(["target", "nvida"])
        .assert()
        .code(1)
        .stderr("error: \"nvida\" is not a target preset; did you mean \"nvidia\"?\n");
}

#[cfg(feature = "runtime")]
#[test]
fn a_devices_file_reads_back() {
    let (folder, text) = (tempfile::tempdir().unwrap(), stdout(&["device", "--json"]));
    let path = folder.path().join("my gpu.json");
    std::fs::write(&path, &text).unwrap();
    assert_eq!(stdout(&[path.to_str().unwrap(), "--json"]), text);
    assert!(Target::from_file(path).unwrap().device.is_some());
}
