//! Weights of ONNX's types of 2 and 4 bits and of its 8-bit floats. Each becomes its bytes, and a node that widens them.

use crate::{
    DType, Result, Tensor, TensorType,
    model::{ModelNode, attrs},
    tensor::{
        Scalar,
        proto::{TensorProto, stated_type},
    },
};

#[derive(Clone, Copy)]
pub(super) struct NarrowType {
    bits: u32,
    coding: Coding,
}

#[derive(Clone, Copy)]
enum Coding {
    Unsigned,
    Signed,
    /// A sign, an exponent, and so many bits of fraction.
    Float {
        fraction_bits: u32,
        bias: i32,
        specials: Specials,
    },
    /// An exponent alone.
    PowerOfTwo,
}

/// Which codes of a float are no finite numbers.
#[derive(Clone, Copy)]
enum Specials {
    None,
    /// Those with the greatest exponent.
    Ieee,
    /// Those with the greatest magnitude are NaN.
    Last,
    /// Negative zero is NaN.
    NegativeZero,
}

impl NarrowType {
    /// The type with this number in `TensorProto.DataType`, if it is one of these.
    pub fn of(data_type: i32) -> Option<NarrowType> {
        let float = |fraction_bits, bias, specials| Coding::Float { fraction_bits, bias, specials };
        let (bits, coding) = match data_type {
            17 => (8, float(3, 7, Specials::Last)),
            18 => (8, float(3, 8, Specials::NegativeZero)),
            19 => (8, float(2, 15, Specials::Ieee)),
            20 => (8, float(2, 16, Specials::NegativeZero)),
            21 => (4, Coding::Unsigned),
            22 => (4, Coding::Signed),
            23 => (4, float(1, 1, Specials::None)),
            24 => (8, Coding::PowerOfTwo),
            25 => (2, Coding::Unsigned),
            26 => (2, Coding::Signed),
            _ => return None,
        };
        Some(NarrowType { bits, coding })
    }

    /// The constants that stand for `tensor`, and the node that gives it from them. `read` reads a tensor of bytes.
    pub fn widen(
        self,
        tensor: TensorProto,
        read: impl FnOnce(TensorProto) -> Result<Tensor>,
    ) -> Result<([(String, Tensor); 2], ModelNode)> {
        let (name, data_type) = (tensor.name.clone(), DType::U8.onnx_code() as i32);
        let ty = stated_type(data_type, &tensor.dims)?;
        let dims = vec![(ty.len() * self.bits as usize).div_ceil(8) as i64];
        let bytes = read(TensorProto { data_type, dims, ..tensor })?;
        let constants = [(format!("{name} (bytes)"), bytes), (format!("{name} (levels)"), self.levels()?)];
        let node = ModelNode {
            op: "ks.Widen".to_owned(),
            inputs: constants.iter().map(|(name, _)| name.clone()).collect(),
            outputs: vec![name],
            attrs: attrs! { bits: self.bits as usize, shape: ty.shape() },
            ..ModelNode::default()
        };
        Ok((constants, node))
    }

    /// The value of each code, in the narrowest type that holds them all.
    fn levels(self) -> Result<Tensor> {
        let dtype = match self.coding {
            Coding::Unsigned => DType::U8,
            Coding::Signed => DType::I8,
            Coding::Float { .. } => DType::F16,
            Coding::PowerOfTwo => DType::F32,
        };
        let codes = 0..1 << self.bits;
        Tensor::from_scalars(TensorType::new(dtype, [codes.len()])?, codes.map(|code| Scalar::Float(self.level(code))))
    }

    fn level(self, code: i32) -> f64 {
        let sign_bit = 1 << (self.bits - 1);
        let (fraction_bits, bias, specials) = match self.coding {
            Coding::Unsigned => return code.into(),
            Coding::Signed => return ((code ^ sign_bit) - sign_bit).into(),
            Coding::PowerOfTwo => return if code == 255 { f64::NAN } else { 2f64.powi(code - 127) },
            Coding::Float { fraction_bits, bias, specials } => (fraction_bits, bias, specials),
        };
        let (magnitude, one) = (code & (sign_bit - 1), 1 << fraction_bits);
        let (exponent, fraction) = (magnitude / one, magnitude % one);
        let size = match specials {
            Specials::Ieee if magnitude == sign_bit - one => f64::INFINITY,
            Specials::Ieee if magnitude > sign_bit - one => f64::NAN,
            Specials::Last if magnitude == sign_bit - 1 => f64::NAN,
            Specials::NegativeZero if code == sign_bit => f64::NAN,
            _ => f64::from(fraction + one * exponent.min(1)) / f64::from(one) * 2f64.powi(exponent.max(1) - bias),
        };
        if code < sign_bit { size } else { -size }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_has_the_range_and_the_specials_of_its_specification() {
        // The type, its least value, its least positive and its greatest finite one, and how many are NaN or infinite.
        let ranges = [
            (17, -448.0, 2f64.powi(-9), 448.0, 2),
            (18, -240.0, 2f64.powi(-10), 240.0, 1),
            (19, -57344.0, 2f64.powi(-16), 57344.0, 8),
            (20, -57344.0, 2f64.powi(-17), 57344.0, 1),
            (21, 0.0, 1.0, 15.0, 0),
            (22, -8.0, 1.0, 7.0, 0),
            (23, -6.0, 0.5, 6.0, 0),
            (24, 2f64.powi(-127), 2f64.powi(-127), 2f64.powi(127), 1),
            (26, -2.0, 1.0, 1.0, 0),
        ];
        for (data_type, least, smallest, greatest, specials) in ranges {
            let levels = NarrowType::of(data_type).unwrap().levels().unwrap().to_f64();
            let mut finite = Vec::from_iter(levels.iter().copied().filter(|level| level.is_finite()));
            finite.sort_by(f64::total_cmp);
            let positive = finite.iter().copied().find(|&level| level > 0.0).unwrap();
            let found = (finite[0], positive, finite[finite.len() - 1], levels.len() - finite.len());
            assert_eq!(found, (least, smallest, greatest, specials), "type {data_type}");
        }
    }
}
