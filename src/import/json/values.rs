//! Turns numbers and nested lists into tensors and attributes.

use super::syntax::Literal;
use crate::{DType, Result, Tensor, TensorType, memory, model::Attr, tensor::Scalar};

/// A number, or nested lists of numbers, in row-major order.
pub(super) struct Values {
    shape: Vec<usize>,
    scalars: Vec<Scalar>,
    only_bools: bool,
}

impl Values {
    pub fn new(literal: &Literal) -> Result<Values> {
        let (mut shape, mut first) = (Vec::new(), Some(literal));
        while let Some(Literal::List(items)) = first {
            shape.push(items.len());
            first = items.first();
        }
        let mut values = Values { shape, scalars: Vec::new(), only_bools: first.is_some() };
        values.gather(literal, 0)?;
        Ok(values)
    }

    fn gather(&mut self, literal: &Literal, axis: usize) -> Result<()> {
        match (literal, self.shape.get(axis)) {
            (Literal::List(items), Some(&size)) if items.len() == size => {
                items.iter().try_for_each(|item| self.gather(item, axis + 1))?;
            }
            (&Literal::Number(number), None) => {
                self.scalars.push(number);
                self.only_bools = false;
            }
            (&Literal::Bool(truth), None) => self.scalars.push(Scalar::Int(truth.into())),
            (Literal::Text(text), _) => bail!(Invalid, "{text:?} is not a number, \"inf\", \"-inf\" or \"nan\""),
            (Literal::Object(_), _) => bail!(Invalid, "an object is not a number"),
            _ => bail!(Invalid, "its lists differ in length or depth; the first make the shape {:?}", self.shape),
        }
        Ok(())
    }

    fn has_floats(&self) -> bool {
        self.scalars.iter().any(|scalar| matches!(scalar, Scalar::Float(_)))
    }

    /// A tensor of the type that the values' own spelling implies.
    pub fn untyped(self) -> Result<Tensor> {
        let whole = if self.only_bools { DType::Bool } else { DType::I64 };
        let ty = TensorType::new(if self.has_floats() { DType::F32 } else { whole }, self.shape.clone())?;
        Tensor::from_bytes(ty.clone(), self.bytes(ty.dtype())?)
    }

    /// The values are nested as `ty` is, or flat, or one number that fills it.
    pub fn typed(self, ty: TensorType) -> Result<Tensor> {
        let mut bytes = self.bytes(ty.dtype())?;
        if self.shape.is_empty() {
            let element = std::mem::replace(&mut bytes, memory::zeros(ty.byte_len())?);
            bytes.chunks_exact_mut(element.len()).for_each(|place| place.copy_from_slice(&element));
        } else if self.shape != ty.shape() && self.shape != [ty.len()] {
            bail!(Invalid, "values of shape {:?} do not fill {ty}", self.shape);
        }
        Tensor::from_bytes(ty, bytes)
    }

    pub fn attr(self) -> Result<Attr> {
        let floats = || self.scalars.iter().map(|scalar| scalar.float());
        let ints = || {
            self.bytes(DType::I64).map(|_| self.scalars.iter().map(|scalar| scalar.int() as i64).collect::<Vec<_>>())
        };
        Ok(match (self.shape.len(), self.has_floats()) {
            (0, true) => Attr::Float(self.scalars[0].float()),
            (0, false) => Attr::Int(ints()?[0]),
            (1, true) => Attr::Floats(floats().collect()),
            (1, false) => Attr::Ints(ints()?),
            _ => Attr::Tensor(self.untyped()?),
        })
    }

    /// Floats may round. Nothing may overflow, wrap or lose a fraction.
    fn bytes(&self, dtype: DType) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.scalars.len() * dtype.size());
        for &given in &self.scalars {
            given.append(dtype, &mut bytes);
            let stored = Scalar::read(dtype, &bytes[bytes.len() - dtype.size()..]);
            let fits = match stored {
                Scalar::Float(stored) => stored.is_finite() == given.float().is_finite(),
                Scalar::Int(stored) => stored == given.int() && given.float().fract() == 0.0,
            };
            match given {
                Scalar::Int(given) => ensure!(fits, Invalid, "{given} does not fit in {dtype}"),
                Scalar::Float(given) => ensure!(fits, Invalid, "{given:?} does not fit in {dtype}"),
            }
        }
        Ok(bytes)
    }
}
