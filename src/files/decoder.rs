//! The files that exporters leave around a language model.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::read_text;
use crate::Result;

/// Where exporters put the model, best first, if no configuration names it.
const USUAL_NAMES: [&str; 4] = ["model.onnx", "decoder_model_merged.onnx", "onnx/model.onnx", "model.ksm"];

pub(crate) struct DecoderFiles {
    pub model: PathBuf,
    /// The longest context that it was made for, if a file beside it says.
    pub longest_context: Option<usize>,
}

impl DecoderFiles {
    /// `path` is a model, a module, or a folder that has one.
    pub fn find(path: &Path) -> Result<DecoderFiles> {
        if !path.is_dir() {
            // The file needs no neighbours, so one that cannot be read is no obstacle.
            let folder = path.parent().unwrap_or(path);
            return Ok(DecoderFiles { model: path.to_owned(), longest_context: longest_context(folder) });
        }
        let config = read_json(&path.join("genai_config.json"))?;
        let named = config["model"]["decoder"]["filename"].as_str().map(|name| path.join(name));
        let model = named.or_else(|| USUAL_NAMES.iter().map(|name| path.join(name)).find(|file| file.exists()));
        let model = model.ok_or_else(|| {
            error!(Invalid, "{} has no genai_config.json and no model.onnx; name the model's file", path.display())
        })?;
        Ok(DecoderFiles { model, longest_context: longest_context(path) })
    }
}

fn longest_context(folder: &Path) -> Option<usize> {
    let places = [
        ("genai_config.json", "/model/context_length"),
        ("config.json", "/max_position_embeddings"),
        ("config.json", "/n_positions"),
    ];
    let stated = |(file, pointer): (&str, &str)| read_json(&folder.join(file)).ok()?.pointer(pointer)?.as_u64();
    places.into_iter().find_map(stated).and_then(|size| usize::try_from(size).ok()).filter(|&size| size > 0)
}

/// Null if there is no such file.
fn read_json(path: &Path) -> Result<Value> {
    if !path.is_file() {
        return Ok(Value::Null);
    }
    serde_json::from_str(&read_text(path)?)
        .map_err(|cause| error!(Invalid, "{} is not JSON", path.display()).caused_by(cause))
}
