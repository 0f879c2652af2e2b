//! How many workgroups a dispatch has.

use crate::{
    Result,
    expr::{Scope, Value},
    ops::Extent,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grid {
    Threads(u64),
    /// A line of workgroups, which is wrapped into a rectangle if it is too long for the target.
    Groups(u64),
    Exactly([u64; 3]),
}

impl Grid {
    /// `elements` is the length of the first tensor written.
    pub(super) fn evaluate(extent: &Extent, scope: &Scope, elements: usize) -> Result<Grid> {
        let groups = |value: &Value| {
            let Some(counts) = value.as_list() else { return value.as_integer().map(Grid::Groups) };
            match counts.iter().map(Value::as_integer).collect::<Option<Vec<u64>>>()?[..] {
                [x] => Some(Grid::Exactly([x, 1, 1])),
                [x, y] => Some(Grid::Exactly([x, y, 1])),
                [x, y, z] => Some(Grid::Exactly([x, y, z])),
                _ => None,
            }
        };
        match extent {
            Extent::Elements => Ok(Grid::Threads(elements as u64)),
            Extent::Threads(count) => count.integer(scope).map(Grid::Threads),
            Extent::Groups(counts) => counts.convert(scope, "a count, or a list of one to three", groups),
        }
    }

    /// How many of its workgroups have work, if wrapping it gives it more. Spare threads need no such number, since
    /// kernels test `THREAD_INDEX` anyway.
    pub fn working_groups(self, limits: [u32; 3]) -> Option<u32> {
        match self {
            Grid::Groups(count) if count > limits[0].into() => count.try_into().ok(),
            _ => None,
        }
    }

    /// Workgroup counts within `limits`, and whether a line of groups was wrapped to fit them.
    pub fn counts(self, workgroup: [u32; 3], limits: [u32; 3]) -> Result<([u32; 3], bool)> {
        let threads: u64 = workgroup.iter().map(|&size| u64::from(size)).product();
        let (line, indices_per_group) = match self {
            Grid::Threads(count) => (count.div_ceil(threads.max(1)), threads),
            Grid::Groups(count) => (count, 1),
            Grid::Exactly(counts) => {
                let fits = counts.iter().zip(limits).all(|(&count, limit)| count <= limit.into());
                ensure!(
                    fits,
                    Limit,
                    "{counts:?} workgroups are past {limits:?}; one number in `groups` is wrapped to fit"
                );
                return Ok((counts.map(|count| count as u32), false));
            }
        };
        let rows = line.div_ceil(limits[0].into()).max(1);
        let width = line.div_ceil(rows);
        let fits =
            rows <= limits[1].into() && indices_per_group.saturating_mul(width.saturating_mul(rows)) <= u32::MAX.into();
        ensure!(fits, Limit, "{line} workgroups of {threads} threads are past what 32-bit indices reach");
        Ok(([width as u32, rows as u32, 1], rows > 1))
    }
}
