//! How many workgroups a dispatch has.

use crate::{
    Result,
    expr::{Scope, Value, count},
    ir::Size,
    ops::Extent,
};

/// No dispatch has more workgroups than a line of this many holds.
const ENDLESS_LINE: u32 = i32::MAX as u32;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Grid {
    Threads(Size),
    /// A line of workgroups, which is wrapped into a rectangle if it is too long for the target.
    Groups(Size),
    Exactly([Size; 3]),
}

impl Grid {
    /// `elements` is the length of the first tensor written.
    pub(super) fn evaluate(extent: &Extent, scope: &Scope, elements: Size) -> Result<Grid> {
        let groups = |value: &Value| {
            let Some(counts) = value.as_list() else { return count(value).map(Grid::Groups) };
            match counts.iter().map(count).collect::<Option<Vec<Size>>>()?[..] {
                [x] => Some(Grid::Exactly([x, Size::ONE, Size::ONE])),
                [x, y] => Some(Grid::Exactly([x, y, Size::ONE])),
                [x, y, z] => Some(Grid::Exactly([x, y, z])),
                _ => None,
            }
        };
        match extent {
            Extent::Elements => Ok(Grid::Threads(elements)),
            Extent::Threads(count) => count.size(scope).map(Grid::Threads),
            Extent::Groups(counts) => counts.convert(scope, "a count, or a list of one to three", groups),
        }
    }

    /// Whether wrapping it gives it spare workgroups. Spare threads do not count, since kernels test `THREAD_INDEX`
    /// anyway.
    pub(super) fn is_wrapped(self, limits: [u32; 3]) -> bool {
        matches!(self, Grid::Groups(count) if count > limits[0])
    }

    /// Whether that may be so for other sizes.
    pub(super) fn may_wrap(self, limits: [u32; 3]) -> bool {
        matches!(self, Grid::Groups(count) if count.is_symbolic() && limits[0] < ENDLESS_LINE)
    }

    /// Whether it has no workgroup, whatever the sizes.
    pub fn is_empty(self) -> bool {
        match self {
            Grid::Threads(count) | Grid::Groups(count) => count.is(0),
            Grid::Exactly(counts) => counts.iter().any(|count| count.is(0)),
        }
    }
}
