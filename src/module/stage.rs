//! How values enter and leave a stage, whose function takes and gives only tensors.
//!
//! A function serves any shape of an input, but knows none of its values. So an integer that decides a size enters as the
//! length of an empty input, its *carrier*. A sequence passes as its [`ValuePiece`]s.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{DType, Tensor, TensorType};

/// The most elements of a tensor that pass by carriers.
const MAX_CARRIED: usize = 64;

pub(crate) fn can_be_carried(ty: &TensorType) -> bool {
    matches!(ty.dtype(), DType::Bool | DType::I32 | DType::I64) && ty.len() <= MAX_CARRIED
}

/// A stage of a module: a function for each combination of forms that its inputs can have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CompiledStage {
    pub awaited: AwaitedInputs,
    pub functions: Vec<StageFunction>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StageFunction {
    /// One for each of the call's inputs.
    pub forms: Vec<ValueForm>,
    /// That of one of the program's free functions.
    pub name: String,
}

/// The inputs whose contents a stage must know, by name.
pub(crate) type AwaitedInputs = BTreeMap<String, Awaited>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Awaited {
    /// A node that needs it, as errors name it.
    pub node: String,
    /// For the compiler: the tensor and the axis whose filled places it counts, if it is a count.
    #[serde(skip)]
    #[cfg_attr(not(feature = "compiler"), allow(dead_code))]
    pub counts: Option<(String, usize)>,
}

/// What a stage's function takes for granted of one input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ValueForm {
    Data {
        dtype: DType,
        rank: usize,
    },
    /// Integers that decide sizes.
    Sizes {
        ty: TensorType,
        elements: Vec<ElementForm>,
    },
    /// Anything else that decides sizes. Only a session can compile for each value.
    #[serde(skip)]
    Constant(Tensor),
    /// A sequence that the stage only appends to or passes on. Its tensors stay outside.
    OpaqueSequence {
        dtype: DType,
    },
    /// A sequence of tensors of one type, which enters as their stack.
    StackedSequence {
        dtype: DType,
        item_rank: usize,
    },
    /// Any other sequence, whose tensors enter one by one.
    ListedSequence {
        dtype: DType,
        ranks: Vec<usize>,
    },
    EmptyOptional,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ElementForm {
    /// The length of its carrier.
    Length,
    MinusLength,
    /// Further from zero than any length.
    Huge(i64),
}

/// One of the tensors that stand for a value among a stage's inputs and outputs.
pub(crate) enum ValuePiece<'a> {
    /// The carrier of the element at this position.
    Carrier(usize),
    /// An empty tensor of a sequence's element type.
    Sequence,
    /// Says that a sequence starts with all of this input.
    Extends(&'a str),
    Item(usize),
    /// All the items, along a new first axis.
    Stack,
    EmptyOptional,
}

impl ValuePiece<'_> {
    pub fn name_in(&self, value: &str) -> String {
        match self {
            ValuePiece::Carrier(position) => format!("{value}#carrier{position}"),
            ValuePiece::Sequence => format!("{value}#sequence"),
            ValuePiece::Extends(input) => format!("{value}#extends#{input}"),
            ValuePiece::Item(position) => format!("{value}#item{position}"),
            ValuePiece::Stack => format!("{value}#stack"),
            ValuePiece::EmptyOptional => format!("{value}#nothing"),
        }
    }
}

/// An axis of a stage's input in the model's own terms, as `boxes.shape[0]`. That of a carrier is the magnitude of
/// the number that it carries.
pub(crate) fn axis_label(input: &str, axis: usize) -> String {
    let Some((value, piece)) = input.rsplit_once('#') else { return format!("{input}.shape[{axis}]") };
    let numbered = |stem: &str| piece.strip_prefix(stem).and_then(|number| number.parse::<usize>().ok());
    if let Some(position) = numbered("carrier") {
        return match value.strip_suffix("#count") {
            Some(counted) => format!("count({counted})"),
            None => format!("abs({value}[{position}])"),
        };
    }
    match (piece, numbered("item")) {
        (_, Some(position)) => format!("{value}[{position}].shape[{axis}]"),
        ("stack", _) if axis == 0 => format!("len({value})"),
        ("stack", _) => format!("{value}[0].shape[{}]", axis - 1),
        ("whole", _) => format!("capacity({value})[{axis}]"),
        _ if numbered("parts").is_some() => format!("part({value}, {}).shape[{axis}]", &piece["parts".len()..]),
        _ => format!("{input}.shape[{axis}]"),
    }
}
