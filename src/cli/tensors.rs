//! Tensors named on the command line, as `FILE.npz` or `NAME=FILE`.

use std::path::Path;

use indexmap::IndexMap;

use crate::{Result, Tensor, npz};

pub(super) type Tensors = IndexMap<String, Tensor>;

pub(super) const VALUE_NAME: &str = "FILE.npz|NAME=FILE";

pub(super) fn read(arguments: &[String]) -> Result<Tensors> {
    let mut tensors = Tensors::new();
    for argument in arguments {
        for (name, tensor) in read_one(argument)? {
            ensure!(!tensors.contains_key(&name), Invalid, "{name:?} is given twice, the second time by {argument}");
            tensors.insert(name, tensor);
        }
    }
    Ok(tensors)
}

fn read_one(argument: &str) -> Result<Vec<(String, Tensor)>> {
    // A name and a path may each hold an `=`, so the file that exists decides.
    let splits = || argument.match_indices('=').map(|(at, _)| (&argument[..at], &argument[at + 1..]));
    let named = splits().find(|(_, path)| Path::new(path).exists()).or_else(|| splits().next());
    if let Some((name, path)) = named.filter(|_| !Path::new(argument).exists()) {
        return Ok(vec![(name.into(), Tensor::open(path)?)]);
    }
    npz::read(argument).map_err(|failure| match Tensor::open(argument) {
        Ok(_) => error!(Invalid, "{argument} holds one tensor, which needs a name: NAME={argument}"),
        Err(_) => failure,
    })
}
