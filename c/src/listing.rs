//! Functions and their ports in C's structs, with the memory that those point to.

use std::ffi::{CString, c_char};

use kernsmith::{DType, Dim, FreeSignature, PortInfo, Signature, TensorType};

use crate::{
    boundary::to_c,
    host::{KS_FREE, KS_UNKNOWN_TYPE, ks_function, ks_port, ks_type},
};

/// It only grows, and what its pointers point to never moves.
#[derive(Default)]
pub struct Listing {
    texts: Vec<CString>,
    shapes: Vec<Vec<i64>>,
    dim_names: Vec<Vec<*const c_char>>,
    ports: Vec<Vec<ks_port>>,
}

impl Listing {
    pub fn fixed(&mut self, function: Signature) -> ks_function {
        let mut port = |(name, ty): (&str, &TensorType)| {
            self.port(name, Some(ty.dtype()), Some(&Vec::from_iter(ty.shape().iter().copied().map(Dim::Fixed))))
        };
        let (inputs, outputs) = (function.inputs().map(&mut port).collect(), function.outputs().map(port).collect());
        self.function(function.name(), inputs, outputs)
    }

    pub fn free(&mut self, function: FreeSignature) -> ks_function {
        let mut port = |port: &PortInfo| self.port(&port.name, port.dtype, port.shape.as_deref());
        let inputs = function.inputs().iter().map(&mut port).collect();
        let outputs = function.outputs().iter().map(port).collect();
        self.function(function.name(), inputs, outputs)
    }

    fn function(&mut self, name: &str, inputs: Vec<ks_port>, outputs: Vec<ks_port>) -> ks_function {
        ks_function {
            name: self.text(name),
            input_count: inputs.len(),
            inputs: keep(&mut self.ports, inputs),
            output_count: outputs.len(),
            outputs: keep(&mut self.ports, outputs),
        }
    }

    fn port(&mut self, name: &str, dtype: Option<DType>, dims: Option<&[Dim]>) -> ks_port {
        let (mut shape, mut dim_names) = (Vec::new(), Vec::new());
        for dim in dims.unwrap_or_default() {
            shape.push(if let Dim::Fixed(size) = dim { *size as i64 } else { KS_FREE });
            dim_names.push(self.text(if let Dim::Named(name) = dim { name } else { "" }));
        }
        ks_port {
            name: self.text(name),
            r#type: dtype.map_or(KS_UNKNOWN_TYPE, type_code),
            has_rank: dims.is_some(),
            rank: shape.len(),
            shape: keep(&mut self.shapes, shape),
            dim_names: keep(&mut self.dim_names, dim_names),
        }
    }

    fn text(&mut self, text: &str) -> *const c_char {
        self.texts.push(to_c(text));
        self.texts[self.texts.len() - 1].as_ptr()
    }
}

fn keep<T>(lists: &mut Vec<Vec<T>>, list: Vec<T>) -> *const T {
    let start = list.as_ptr();
    lists.push(list);
    start
}

pub fn type_code(dtype: DType) -> ks_type {
    dtype.onnx_code() as ks_type
}
