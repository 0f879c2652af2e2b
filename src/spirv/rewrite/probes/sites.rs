//! What the probes in a kernel mean.

use crate::DType;

#[derive(Debug, Default)]
pub(crate) struct Probes {
    pub sites: Vec<Site>,
    pub memories: Vec<Watched>,
    /// The ranges of indices that the host must give for each dispatch.
    pub bounds: Vec<Bound>,
    pub suspects: Vec<Suspect>,
}

/// A read of a thread's own variable, which may come before it is assigned.
#[derive(Debug)]
pub(crate) struct Suspect {
    pub name: String,
    pub line: u32,
    /// Whether code that may run earlier writes the variable, or a part of it.
    pub follows_write: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub probe: Probe,
    /// Its line of GLSL, and then that of each call that leads to it.
    pub lines: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Probe {
    Index(Limit),
    /// It logs the first cell. A write logs a digest of its value too, and a matrix its stride in cells.
    Access {
        memory: usize,
        kind: AccessKind,
        rows: u32,
        cells: u32,
    },
    Barrier,
    /// It logs the subgroup.
    SubgroupBarrier,
    /// It logs the bits of each component in turn.
    Print {
        dtype: DType,
        components: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AccessKind {
    Read,
    Write,
    /// A write that may meet others of the same value: any to shared memory, and that of a constant to a tensor.
    WriteFlag,
    Atomic {
        reads: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    /// The length of an array or a vector in one of [`Probes::memories`].
    Fixed { memory: usize, len: u32 },
    /// One of [`Probes::bounds`].
    Given(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    /// What this function takes.
    Accessor(String),
    /// The array that ends a buffer. Its offset and its stride are in bytes.
    Array { name: String, binding: u32, offset: u32, stride: u32 },
}

/// A shared variable, a buffer or a tensor, as a row of cells that are each as large as its smallest number.
#[derive(Debug, Default)]
pub(crate) struct Watched {
    pub name: String,
    /// Its size, if it is shared. Any other memory is logged only if the kernel stores in it.
    pub shared_cells: Option<u32>,
    /// 0 for a tensor.
    pub cell_bytes: u32,
    /// The cells in an element of each of the nested arrays that it is, from the outermost.
    pub strides: Vec<u32>,
    /// Whether something that has no probe may write it.
    pub has_unseen_writes: bool,
    /// Whether a read or an atomic update can race with a store of the kernel's.
    pub has_rival_stores: bool,
}

impl Watched {
    /// Whether it is reached through accessors, so that its cells are a tensor's elements.
    pub fn is_tensor(&self) -> bool {
        self.cell_bytes == 0
    }
}
