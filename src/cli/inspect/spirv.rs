//! `kernsmith inspect` of a SPIR-V module.

use std::path::Path;

use serde::Serialize;

use crate::{
    Result,
    cli::{print, target::section},
    spirv::{Binding, EntryPoint, PushConstant, Reflection, SpecConstant, from_bytes, reflect},
    target::Least,
};

#[derive(Serialize)]
struct SpirvReport {
    #[serde(flatten)]
    module: Reflection,
    least_target: Least,
}

/// Whether a file starts as SPIR-V does, or is named as if it should.
pub(super) fn is_meant(file: &Path, bytes: &[u8]) -> bool {
    bytes.get(..4).is_some_and(|magic| from_bytes(magic).is_ok()) || file.extension().is_some_and(|it| it == "spv")
}

pub(super) fn print(bytes: &[u8], json: bool) -> Result<()> {
    let module = reflect(&from_bytes(bytes)?)?;
    let report = SpirvReport { least_target: Least::new(&module), module };
    if json {
        return print::json(&report);
    }
    let SpirvReport { module, least_target } = &report;
    let quoted = |names: &[String]| names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>();
    say!("SPIR-V {}, {}", module.version, module.kind.to_string().to_uppercase())?;
    section("entry points", module.entry_points.iter().map(entry_point))?;
    section("bindings", module.bindings.iter().map(binding))?;
    section("push constants", module.push_constants.iter().map(push_constant))?;
    section("specialisation constants", module.spec_constants.iter().map(spec_constant))?;
    section("exports", quoted(&module.exports))?;
    section("imports", quoted(&module.imports))?;
    section("least target", least(least_target))?;
    section("not understood", &module.unknown)
}

fn entry_point(entry: &EntryPoint) -> String {
    let workgroup = entry.workgroup_size.map(|[x, y, z]| format!(", workgroups of {x}x{y}x{z}")).unwrap_or_default();
    let subgroup = entry.subgroup_size.map(|size| format!(", subgroups of {size}")).unwrap_or_default();
    format!("{:?}: {}{workgroup}{subgroup}", entry.name, entry.model)
}

fn binding(variable: &Binding) -> String {
    let access = match (variable.reads, variable.writes, variable.used) {
        (true, true, _) => "read and written",
        (true, false, _) => "read",
        (false, true, _) => "written",
        (false, false, true) => "neither read nor written",
        (false, false, false) => "unused",
    };
    let count = match variable.count {
        Some(1) => String::new(),
        Some(count) => format!("[{count}]"),
        None => "[]".into(),
    };
    format!(
        "set {} binding {} {:?}: {:?}{count}, {access}",
        variable.set, variable.binding, variable.name, variable.kind
    )
}

fn push_constant(constant: &PushConstant) -> String {
    let content = constant.dtype.map_or_else(|| format!("{} bytes", constant.size), |dtype| dtype.to_string());
    format!("offset {} {:?}: {content}", constant.offset, constant.name)
}

fn spec_constant(constant: &SpecConstant) -> String {
    use crate::DType::*;
    let bits = constant.default_bits;
    let value = match constant.dtype {
        Some(Bool) => (bits != 0).to_string(),
        Some(F16) => half::f16::from_bits(bits as u16).to_string(),
        Some(BF16) => half::bf16::from_bits(bits as u16).to_string(),
        Some(F32) => format!("{:?}", f32::from_bits(bits as u32)),
        Some(F64) => format!("{:?}", f64::from_bits(bits)),
        Some(I8) => (bits as i8).to_string(),
        Some(I16) => (bits as i16).to_string(),
        Some(I32) => (bits as i32).to_string(),
        Some(I64) => (bits as i64).to_string(),
        Some(_) => bits.to_string(),
        None => format!("{bits:#x}"),
    };
    format!("id {} {:?}: {} = {value}", constant.id, constant.name, constant.dtype.map_or("bits", |dtype| dtype.name()))
}

fn least(least: &Least) -> Vec<String> {
    let vulkan = least.vulkan.map_or("not for Vulkan".into(), |version| format!("Vulkan {version}"));
    let limits = least.limits.each().filter(|&(.., value)| value > 0).map(|(name, _, value)| format!("{name} {value}"));
    let lists: [(&str, Vec<String>); 6] = [
        ("capabilities", least.capabilities.clone()),
        ("extensions", least.extensions.iter().map(|name| name.escape_debug().to_string()).collect()),
        ("features", least.features.iter().map(ToString::to_string).collect()),
        ("limits", limits.collect()),
        ("matrices", least.matrices.iter().map(ToString::to_string).collect()),
        ("workgroup matrices", least.workgroup_matrices.iter().map(ToString::to_string).collect()),
    ];
    let lists = lists
        .into_iter()
        .filter(|(_, items)| !items.is_empty())
        .map(|(name, items)| format!("{name}: {}", items.join(", ")));
    let beyond = least.beyond_targets.iter().map(|need| format!("{need}, which no kernsmith target offers"));
    [format!("SPIR-V {}, {vulkan}", least.spirv)].into_iter().chain(lists).chain(beyond).collect()
}
