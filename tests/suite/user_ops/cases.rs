//! Whether the cases of `op check` reach all of an op's code.

use super::{ENTRY, KERNEL, REFERENCE, assert_holds, folder, said};

#[track_caller]
fn check(entry: &str, kernel: &str, options: &str, status: i32) -> String {
    let entry = [entry, "\ncheck.vary = []", REFERENCE].concat();
    let home = folder(&[("ops/ops.def", &entry), ("ops/twice.comp", kernel)]);
    said(home, &format!("op check --ops ops {options}"), status)
}

#[test]
fn bytes_cover_their_range_unless_the_entry_narrows_it() {
    let (entry, one_case) = (ENTRY.replace("f32[", "u8["), "--shape x=4,16");
    let off_by_one = KERNEL.replace("2.0 * load_x(i)", "2u * load_x(i) + uint(load_x(i) > 127u)");
    assert_holds(&check(&entry, &off_by_one, one_case, 1), "elements differ");
    check(&format!("{entry}check.ranges.x = [0, 127]"), &off_by_one, one_case, 0);
    check(&format!("{entry}check.integer_tolerance = 1"), &off_by_one, one_case, 0);
    assert_holds(&check(&format!("{entry}check.ranges.xx = [0, 1]"), &off_by_one, one_case, 1), "did you mean `x`?");
}

#[test]
fn an_optional_input_is_tried_present_and_absent() {
    let entry = format!("{ENTRY}inputs = [\"x\", \"bias?\"]");
    let kernel = |with: &str, without: &str| {
        KERNEL.replace("2.0", &format!("({{% if bias %}}{with}{{% else %}}{without}{{% endif %}})"))
    };
    let right = kernel("2.0 + 0.0 * load_bias(0u)", "2.0");
    assert_holds(&check(&entry, &right, "--strict", 1), "it was compiled in but never ran");
    assert_holds(&check(&entry, &kernel("load_bais(0u)", "2.0"), "--shape x=4,16", 1), "did you mean `load_bias`?");
    let entry = entry.replace("16]\" }", "16]\", bias = \"f32[1]\" }");
    assert_holds(&check(&entry, &kernel("2.0", "two"), "", 1), "'two' : undeclared identifier");
}

#[test]
fn the_least_target_runs_too() {
    let wrong_there = KERNEL.replace("2.0", "{% if target.has.subgroup_arithmetic %}2.0{% else %}3.0{% endif %}");
    assert_holds(&check(ENTRY, &wrong_there, "", 1), "twice on vulkan1.1  FAILED");
    let beyond_it = KERNEL.replace("2.0", "subgroupMax(2.0)");
    assert_holds(&check(ENTRY, &beyond_it, "--strict", 0), "twice on vulkan1.1  not run: ");
}

#[test]
fn a_kernel_fails_that_fits_no_target_or_breaks_a_precondition() {
    let huge = KERNEL.replace("void main() {", "shared float all[1 << 20];\nvoid main() { all[THREAD_INDEX] = 0.0;");
    assert_holds(&check(ENTRY, &huge, "", 1), "it fits no target: ");
    let entry = |threads: u32| ENTRY.replace(".comp\" }", &format!(".comp\", tune.THREADS = [{threads}] }}"));
    let summing = KERNEL.replace("uint i =", "group_sum(1.0); uint i =");
    assert_holds(&check(&entry(32), &summing, "", 1), "THREADS to be the workgroup's size, 64, and it is 32");
    assert_holds(&check(&entry(96), &summing.replace("64", "96"), "", 1), "THREADS to be a power of two");
}
