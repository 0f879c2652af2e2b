//! What a model tells the page, and its module does not.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use crate::module::{Descriptor, Dispatch};

#[derive(Default)]
pub(in crate::cli::inspect) struct Sources {
    /// Each kernel's GLSL and assembly, and how their lines correspond, by its SPIR-V.
    pub(super) code: HashMap<Arc<[u32]>, Value>,
    /// Each node's op, by the node's name.
    pub(super) ops: HashMap<Arc<str>, Arc<str>>,
    names: HashMap<BindingKey, BoundNames>,
}

/// A dispatch's nodes, the number of one of its bindings, and where that starts.
type BindingKey = (Vec<String>, u32, String, u64);

/// What lies in a binding, as the template and the model name it.
pub(super) struct BoundNames {
    pub operands: Vec<String>,
    pub tensors: Vec<String>,
}

impl Sources {
    #[cfg(feature = "compiler")]
    pub fn of(compiled: &crate::Compiled) -> crate::Result<Sources> {
        use std::collections::hash_map::Entry;

        let mut sources = Sources { ops: compiled.dump.ops.clone(), ..Sources::default() };
        for (_, shader) in compiled.kernels() {
            if let Entry::Vacant(unknown) = sources.code.entry(shader.binary().words.clone()) {
                unknown.insert(code(shader)?);
            }
            let Some(launch) = shader.launch() else { continue };
            for crate::BoundBuffer { binding, operands, tensors, buffer, offset, .. } in launch.buffers.iter().cloned()
            {
                sources.names.insert((launch.nodes.clone(), binding, buffer, offset), BoundNames { operands, tensors });
            }
        }
        Ok(sources)
    }

    pub(super) fn names_in(
        &self,
        dispatch: &Dispatch,
        Descriptor { slot, region, .. }: &Descriptor,
    ) -> Option<&BoundNames> {
        self.names.get(&(dispatch.nodes.to_vec(), *slot, region.space.to_string(), region.offset))
    }
}

/// `origins` has each line of GLSL's place in a template, and `lines` each line of assembly's line of GLSL.
#[cfg(feature = "compiler")]
fn code(shader: &crate::Shader) -> crate::Result<Value> {
    let listing = shader.listing()?;
    let origins = shader.lines().iter().map(|line| line.origin.as_ref().map(|(path, at)| format!("{path}:{at}")));
    Ok(serde_json::json!({
        "glsl": shader.glsl(),
        "origins": Vec::from_iter(origins),
        "assembly": String::from_iter(listing.iter().flat_map(|line| [line.text.as_str(), "\n"])),
        "lines": Vec::from_iter(listing.iter().map(|line| line.source_line)),
    }))
}
