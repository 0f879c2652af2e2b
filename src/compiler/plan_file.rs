//! `plan.json` and `weights.bin`: the plan of a dump, for other programs. docs/dump.md is their reference.

use foldhash::HashMap;
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::{
    Shader, Target,
    module::{Command, Function, Port, Region, Space, Stages, Weight},
    target::Least,
};

pub(crate) const PLAN_FILE: &str = "plan.json";
pub(super) const WEIGHTS_FILE: &str = "weights.bin";
/// A dump is no second copy of a model: tables and small constants are all that it holds.
const MAX_WEIGHT_BYTES: usize = 1 << 20;
const MAX_BYTES_IN_ALL: usize = 16 << 20;

/// A function, with what its commands refer to.
#[derive(Debug)]
pub(super) struct DumpedFunction {
    pub function: Function,
    pub target: Target,
    pub weights: Vec<Weight>,
}

#[derive(Default)]
struct WeightsFile {
    bytes: Vec<u8>,
    starts: HashMap<[u8; 32], usize>,
}

/// What tells a dump's GLSL from that of another compilation.
pub(crate) fn fingerprint(glsl: &str) -> String {
    blake3::hash(glsl.as_bytes()).to_hex()[..16].to_owned()
}

/// The contents of both files. `kernels` has the dispatches of all `functions`, in order.
pub(super) fn describe(functions: &[DumpedFunction], kernels: &[(String, Shader)]) -> (Value, Vec<u8>) {
    let (mut kernels, mut weights) = (kernels.iter(), WeightsFile::default());
    let (mut targets, mut described) = (Map::new(), Vec::new());
    for dumped @ DumpedFunction { function, target, .. } in functions {
        targets.entry(&target.name).or_insert_with(|| target.to_json().parse().unwrap_or_default());
        let mut commands = |commands: &[Command]| {
            Vec::from_iter(commands.iter().filter_map(|command| describe_command(command, &mut kernels)))
        };
        described.push(json!({
            "name": function.name,
            "target": target.name,
            "inputs": ports(&function.inputs, Space::Input),
            "outputs": ports(&function.outputs, Space::Output),
            "buffers": buffers(dumped, &mut weights),
            "setup": commands(&function.setup),
            "run": commands(&function.commands),
        }));
    }
    (json!({ "functions": described, "targets": targets }), weights.bytes)
}

fn ports(ports: &[Port], space: fn(u32) -> Space) -> Vec<Value> {
    let port = |(port, number): (&Port, u32)| json!({ "name": port.name, "type": port.ty.to_string(), "buffer": space(number).to_string() });
    ports.iter().zip(0..).map(port).collect()
}

fn buffers(DumpedFunction { function, weights, .. }: &DumpedFunction, file: &mut WeightsFile) -> Map<String, Value> {
    let mut regions = Vec::from_iter(function.sets.iter().flatten().map(|descriptor| descriptor.region));
    for command in function.setup.iter().chain(&function.commands) {
        match *command {
            Command::Copy { from, to } => regions.extend([from, to]),
            Command::Zero(region) | Command::Write { to: region, .. } => regions.push(region),
            _ => {}
        }
    }
    let mut lens = IndexMap::new();
    for Region { space, offset, len } in regions {
        let known: &mut u64 = lens.entry(space).or_default();
        *known = (offset + len).max(*known);
    }
    let buffer = |(space, len): (Space, u64)| {
        let described = match space {
            Space::Weight(number) => {
                let weight = &weights[number as usize];
                json!({ "bytes": weight.padded_len().max(len), "contents": file.add(weight) })
            }
            _ => json!({ "bytes": len }),
        };
        (space.to_string(), described)
    };
    lens.into_iter().map(buffer).collect()
}

fn describe_command<'a>(command: &Command, kernels: &mut impl Iterator<Item = &'a (String, Shader)>) -> Option<Value> {
    let region = |it: &Region| json!({ "buffer": it.space.to_string(), "offset": it.offset, "bytes": it.len });
    let stages = |stages: &Stages| Vec::from_iter(stages.to_string().split(" and ").map(str::to_owned));
    Some(match command {
        Command::Copy { from, to } => json!({ "kind": "copy", "from": region(from), "to": region(to) }),
        Command::Zero(to) => json!({ "kind": "zero", "to": region(to) }),
        Command::Write { to, words } => json!({ "kind": "write", "to": region(to), "words": words }),
        Command::Barrier { after, before, .. } => {
            json!({ "kind": "barrier", "after": stages(after), "before": stages(before) })
        }
        Command::Submit => return None,
        Command::Dispatch(_) => {
            let (name, shader) = kernels.next()?;
            let mut dispatch = json!({
                "kind": "dispatch",
                "name": name,
                "entry": "main",
                "fingerprint": fingerprint(shader.glsl()),
                "workgroup_size": shader.workgroup_size(),
            });
            dispatch.as_object_mut()?.append(json!(shader.launch()).as_object_mut()?);
            dispatch["needs"] = json!(Least::new(shader.reflection()));
            dispatch
        }
    })
}

impl WeightsFile {
    /// Where the weight lies in the file, unless it is too large.
    fn add(&mut self, weight: &Weight) -> Option<Value> {
        let len = weight.bytes.len();
        if !self.starts.contains_key(&weight.hash) {
            if len > MAX_WEIGHT_BYTES || self.bytes.len() + len > MAX_BYTES_IN_ALL {
                return None;
            }
            self.starts.insert(weight.hash, self.bytes.len());
            weight.bytes.pieces().iter().for_each(|piece| self.bytes.extend_from_slice(piece));
        }
        Some(json!({ "offset": self.starts[&weight.hash], "bytes": len }))
    }
}
