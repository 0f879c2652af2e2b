//! Declares a stage's inputs, given their forms.

use super::StageGraph;
use crate::{
    DType, Result, Tensor,
    model::{Declared, DeclaredDim, ModelNode, Subgraph, attrs},
    module::{ElementForm, ValueForm, ValuePiece},
    tensor::Scalar,
};

impl StageGraph {
    /// The graph of a model that takes only tensors, of any size.
    pub fn declared(&self, forms: &[ValueForm]) -> Result<Subgraph> {
        let Subgraph { inputs, constants, nodes, outputs } = &self.graph;
        let mut whole = Subgraph { constants: constants.clone(), outputs: outputs.clone(), ..Subgraph::default() };
        for (input, form) in inputs.iter().zip(forms) {
            declare(&input.name, form, &mut whole)?;
        }
        whole.nodes.extend(nodes.iter().cloned());
        Ok(whole)
    }
}

/// Adds to `graph` the inputs, constants and nodes that define `name`.
fn declare(name: &str, form: &ValueForm, graph: &mut Subgraph) -> Result<()> {
    let mut add_input = |name: String, dtype: DType, shape: Vec<DeclaredDim>| {
        graph.inputs.push(Declared { dtype: Some(dtype), shape: Some(shape), ..Declared::named(&name) });
        name
    };
    let any_shape = |rank: usize| vec![DeclaredDim::Unknown; rank];
    let (op, inputs, attrs) = match *form {
        ValueForm::Data { dtype, rank } => {
            add_input(name.to_owned(), dtype, any_shape(rank));
            return Ok(());
        }
        ValueForm::Constant(ref tensor) => {
            graph.constants.push((name.to_owned(), tensor.clone()));
            return Ok(());
        }
        ValueForm::Sizes { ref ty, ref elements } => {
            let (mut operands, mut factors) = (vec![format!("{name}#factors")], Vec::new());
            for (position, element) in elements.iter().enumerate() {
                let shape = vec![DeclaredDim::Unknown, DeclaredDim::Fixed(0)];
                let carrier = || add_input(ValuePiece::Carrier(position).name_in(name), DType::F32, shape);
                let (factor, is_carried) = match *element {
                    ElementForm::Length => (1, true),
                    ElementForm::MinusLength => (-1, true),
                    ElementForm::Huge(value) => (value, false),
                };
                operands.push(is_carried.then(carrier).unwrap_or_default());
                factors.push(Scalar::Int(factor.into()));
            }
            graph.constants.push((operands[0].clone(), Tensor::from_scalars(ty.clone(), factors)?));
            ("ks.FromSizes", operands, attrs! {})
        }
        ValueForm::OpaqueSequence { dtype } => ("ks.SequenceInput", vec![], attrs! { name: name, dtype: dtype }),
        ValueForm::StackedSequence { dtype, item_rank } => {
            let stack = add_input(ValuePiece::Stack.name_in(name), dtype, any_shape(1 + item_rank));
            ("ks.SequenceInput", vec![stack], attrs! { name: name, dtype: dtype })
        }
        ValueForm::ListedSequence { dtype, ref ranks } if ranks.is_empty() => {
            ("SequenceEmpty", vec![], attrs! { dtype: dtype })
        }
        ValueForm::ListedSequence { dtype, ref ranks } => {
            let item = |(position, &rank)| add_input(ValuePiece::Item(position).name_in(name), dtype, any_shape(rank));
            ("SequenceConstruct", ranks.iter().enumerate().map(item).collect(), attrs! {})
        }
        ValueForm::EmptyOptional => ("Optional", vec![], attrs! {}),
    };
    graph.nodes.push(ModelNode { attrs, ..ModelNode::new(op, inputs, name) });
    Ok(())
}
