//! The intermediate representation: the typed graph that `build` makes, the passes edit, and all later stages read.
//! This page is its specification.
//!
//! # Values
//!
//! A [`Graph`] is a list of [`Operation`]s on values. Each value has one element type, a shape of [`Size`]s, and one
//! [definition](Def):
//!
//! | definition | its elements |
//! |---|---|
//! | input | The caller gives them on each run. |
//! | constant | They are known now. |
//! | result | One operation computes them. |
//! | view | They are another value's, picked by an offset and strides. It takes no memory and no work. |
//! | assembled | Several copies each write a part, which is a view of it. `assemble-concats` and `cut-to-fit` make these. |
//! | scratch | They live between the passes of one kernel. Only `select-kernels` makes these. |
//!
//! Every value but a view has memory of its own, in row-major order, unless fusion finds that it needs none.
//!
//! Shapes that must agree are equal for all sizes, or else under the trace's guards. The verifier records none, and so
//! checks the example.
//!
//! # Operations
//!
//! An operation applies an entry of `ops.def` that is elementwise or has kernels. Ops that are written in terms of
//! others are gone once the graph is built, and so are the differences between opsets. Its [`Label`] is the model's
//! node that it stands for, and serves only people.
//!
//! An output that *updates* an input is a new value like any other. `select-kernels` gives the operation a copy of that
//! input to write into, and fusion drops the copy where the original has no later reader.
//!
//! # Invariants
//!
//! [`Graph::verify`] checks these, and debug builds run it after each pass.
//!
//! 1. Each value is defined once, before its first use. The parts of an assembled value add up to all of it.
//!    Those that are columns of a matrix may be read before the rest is written.
//! 2. A view's base is no view. The view has its base's element type, and lies inside it.
//! 3. An operation has every attribute that its entry requires, and inputs of the number and types that it allows.
//! 4. Its results have the types that its entry gives. A kernel that splits its sums gives a stack of such results.
//! 5. Each input of an elementwise operation has the shape of its result.
//! 6. Only a copy writes a part.
//! 7. Either no operation has a kernel, or each has: one of its own op's, or of `Copy`'s if it is elementwise.
//! 8. Once an operation has a kernel, each input that it updates is the whole of a value that nothing else reads.
//!
//! In 3 and 4, f16 and f32 stand for one another in an operation that half precision has narrowed. Kernels compute on
//! either in f32, so the type says only how a value is stored.
//!
//! # Text
//!
//! `gen --dump-ir` writes this form after each pass, and the passes' tests are written in it.
//!
//! ```text
//! %x: f32[4,8] = input
//! %w: f32[8,2] = constant hash 5e1f09c2
//! %w.1: f32[2,8] = view %w strides [1, 2]
//! %h: f32[4,2] = ks.MatMul(%x, %w.1) b_transposed=1 from "dense" MatMul
//! %two: f32[] = constant [2.0]
//! %two.1: f32[4,2] = view %two strides [0, 0]
//! %y: f32[4,2] = Mul(%h, %two.1)
//! output "y" = %y
//! ```
//!
//! - A value goes by the model's name for it, in quotes unless that is a plain word. A number after a dot tells apart
//!   those of one name. All but results are defined just before their first use.
//! - A size that depends on free dimensions is an expression of their names, as in `f32[batch*seq,768]`.
//! - A small constant lists its elements, and any other has the start of their hash.
//! - A view has a stride for each of its axes, in elements, and an `offset` unless that is 0. Where no such strides
//!   exist, `sizes` first gives the axes that do have them.
//! - `_` is an input that is left out. Attributes that have their default are not shown.
//! - `from` gives the label, unless that is the name of the first result and of the op. `merging` lists the model's
//!   nodes where there are several, and `narrowed` marks one that half precision gave f16.
//! - `kernel` gives the selected kernel, its tuning values and its `scratch`.
//! - A copy into a part has no type after the part's name, since the view was defined before.
//! - A comment runs from `//` to the end of the line.

mod graph;
mod memo;
mod operation;
pub(crate) mod pack;
#[cfg(test)]
mod parse;
mod print;
mod scope;
mod verify;

pub(crate) use graph::{Access, Def, Graph, MAX_ELEMENTS, Unknown, ValueId};
pub(crate) use memo::Memo;
pub(crate) use operation::{Operation, Selection};

pub(crate) use crate::{
    model::{Attr, Attrs, Label, attrs},
    size::{Size, ValueType},
    view::{Axis, View, row_major},
};
