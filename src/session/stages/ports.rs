//! How values enter and leave a stage, whose model takes and gives only tensors.
//!
//! A new value of a constant makes a stage compile again, where a new shape of an input need not. So an integer that
//! decides a size enters as the length of an empty input, its *carrier*. A sequence passes as its [`ContainerPiece`]s.

use std::{collections::HashMap, rc::Rc};

use super::{driver::Frame, value::StageValue};
use crate::{
    DType, Result, Tensor, TensorType,
    build::ContainerPiece,
    model::{Declared, DeclaredDim, ModelNode, Subgraph, attrs},
    tensor::Scalar,
};

/// The most elements of a tensor that pass by carriers.
const MAX_CARRIED: usize = 64;

/// The outputs of a stage's model, by name.
pub(super) type Results<'a> = HashMap<String, StageValue<'a>>;

/// What a stage's model takes for granted of one input.
#[derive(PartialEq)]
pub(super) enum ValueForm {
    Data {
        dtype: DType,
        rank: usize,
    },
    /// It decides sizes. Each element is carried, or else it is as in `others`.
    Sizes {
        others: Tensor,
        is_carried: Vec<bool>,
    },
    /// With the rank of each item, if the stage reads them. Otherwise they stay outside it.
    Sequence {
        dtype: DType,
        ranks: Option<Vec<usize>>,
    },
    EmptyOptional,
}

impl ValueForm {
    /// The form of the input `name`, whose contents the stage may need to know. Adds the tensors that stand for it.
    pub fn of<'a>(
        name: &str,
        value: &StageValue<'a>,
        is_known: bool,
        arguments: &mut Vec<(String, StageValue<'a>)>,
    ) -> Result<ValueForm> {
        match value {
            StageValue::EmptyOptional => Ok(ValueForm::EmptyOptional),
            StageValue::Sequence { dtype, .. } if !is_known => Ok(ValueForm::Sequence { dtype: *dtype, ranks: None }),
            StageValue::Sequence { dtype, items } => {
                let mut ranks = Vec::new();
                for (position, item) in items.iter().enumerate() {
                    ranks.push(item.ty()?.shape().len());
                    arguments.push((ContainerPiece::Item(position).name_in(name), item.clone()));
                }
                Ok(ValueForm::Sequence { dtype: *dtype, ranks: Some(ranks) })
            }
            tensor if is_known => carry(name, &tensor.to_host()?, arguments),
            tensor => {
                arguments.push((name.to_owned(), tensor.clone()));
                Ok(ValueForm::Data { dtype: tensor.ty()?.dtype(), rank: tensor.ty()?.shape().len() })
            }
        }
    }

    /// Adds to `graph` the inputs and nodes that define `name`.
    fn declare(&self, name: &str, graph: &mut Subgraph) {
        let mut add_input = |name: String, dtype: DType, shape: Vec<DeclaredDim>| {
            graph.inputs.push(Declared { dtype: Some(dtype), shape: Some(shape), ..Declared::named(&name) });
            name
        };
        let node = |op: &str, inputs, attrs| ModelNode { attrs, ..ModelNode::new(op, inputs, name) };
        let maker = match self {
            ValueForm::Data { dtype, rank } => {
                add_input(name.to_owned(), *dtype, vec![DeclaredDim::Unknown; *rank]);
                return;
            }
            ValueForm::Sizes { others, is_carried } => {
                let mut operands = vec![format!("{name}#others")];
                graph.constants.push((operands[0].clone(), others.clone()));
                for (position, &is_carried) in is_carried.iter().enumerate() {
                    let carrier = || {
                        add_input(
                            carrier_name(name, position),
                            DType::F32,
                            vec![DeclaredDim::Unknown, DeclaredDim::Fixed(0)],
                        )
                    };
                    operands.push(is_carried.then(carrier).unwrap_or_default());
                }
                node("ks.FromSizes", operands, attrs! {})
            }
            ValueForm::Sequence { dtype, ranks: None } => {
                node("ks.SequenceInput", vec![], attrs! { name: name, dtype: *dtype })
            }
            ValueForm::Sequence { dtype, ranks: Some(ranks) } if ranks.is_empty() => {
                node("SequenceEmpty", vec![], attrs! { dtype: *dtype })
            }
            ValueForm::Sequence { dtype, ranks: Some(ranks) } => {
                let item = |(position, &rank)| {
                    add_input(ContainerPiece::Item(position).name_in(name), *dtype, vec![DeclaredDim::Unknown; rank])
                };
                node("SequenceConstruct", ranks.iter().enumerate().map(item).collect(), attrs! {})
            }
            ValueForm::EmptyOptional => node("Optional", vec![], attrs! {}),
        };
        graph.nodes.push(maker);
    }
}

fn carrier_name(input: &str, element: usize) -> String {
    format!("{input}#carrier{element}")
}

/// The form of an input that decides sizes. Adds a carrier for each of its elements that could be a size.
fn carry(name: &str, tensor: &Tensor, arguments: &mut Vec<(String, StageValue)>) -> Result<ValueForm> {
    if !matches!(tensor.dtype(), DType::I32 | DType::I64) || tensor.ty().len() > MAX_CARRIED {
        return Ok(ValueForm::Sizes { others: tensor.clone(), is_carried: Vec::new() });
    }
    let (mut others, mut is_carried) = (Vec::new(), Vec::new());
    for (position, element) in tensor.scalars().enumerate() {
        let is_size = (0..i32::MAX.into()).contains(&element.int());
        if is_size {
            let empty = TensorType::new(DType::F32, [element.int() as usize, 0])?;
            arguments.push((carrier_name(name, position), StageValue::Host(Tensor::from_bytes(empty, Vec::new())?)));
        }
        others.push(if is_size { Scalar::Int(0) } else { element });
        is_carried.push(is_size);
    }
    Ok(ValueForm::Sizes { others: Tensor::from_scalars(tensor.ty().clone(), others)?, is_carried })
}

/// `graph` with inputs of these forms.
pub(super) fn declared(graph: &Subgraph, forms: &[ValueForm]) -> Subgraph {
    let mut whole =
        Subgraph { constants: graph.constants.clone(), outputs: graph.outputs.clone(), ..Subgraph::default() };
    graph.inputs.iter().zip(forms).for_each(|(input, form)| form.declare(&input.name, &mut whole));
    whole.nodes.extend(graph.nodes.iter().cloned());
    whole
}

/// The output `name` of a stage that had these `inputs`.
pub(super) fn take_output<'a>(name: &str, results: &mut Results<'a>, inputs: &Frame<'a>) -> Result<StageValue<'a>> {
    if let Some(tensor) = results.remove(name) {
        return Ok(tensor);
    }
    let mut take = |piece: ContainerPiece| results.remove(&piece.name_in(name));
    if take(ContainerPiece::EmptyOptional).is_some() {
        return Ok(StageValue::EmptyOptional);
    }
    let dtype =
        take(ContainerPiece::Sequence).ok_or_else(|| error!(Internal, "a stage gives no {name:?}"))?.ty()?.dtype();
    let mut items = match inputs.iter().find(|(input, _)| take(ContainerPiece::Extends(input)).is_some()) {
        Some((_, StageValue::Sequence { items, .. })) => items.to_vec(),
        _ => Vec::new(),
    };
    items.extend((0..).map_while(|position| take(ContainerPiece::Item(position))));
    Ok(StageValue::Sequence { dtype, items: Rc::new(items) })
}
