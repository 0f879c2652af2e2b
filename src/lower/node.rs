//! One dispatch as the shader stage sees it.

use serde_json::{Map, Value};

use crate::{
    DType, Result, TensorType,
    fuse::{Formula, Kind},
    graph::{Access, Attr, Attrs, ValueId, View},
    ops::check_name,
    template::Scope,
};

/// What a kernel computes on: its name, its attributes and its operands.
///
/// ```
/// use kernsmith::{DType::F32, Node};
///
/// let node = Node::new("scale").input("x", F32, [4, 33]).output("y", F32, [4, 33]).attr("gain", 0.5);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub(crate) name: String,
    pub(crate) op: String,
    pub(crate) attrs: Attrs,
    pub(crate) inputs: Vec<Operand>,
    pub(crate) outputs: Vec<Operand>,
    /// Numbers, or lists of them, that GLSL can name.
    pub(crate) sizes: Map<String, Value>,
    /// More of the context, which replaces what would be generated under the same keys.
    pub(crate) context: Scope,
    pub(crate) pushed: Pushed,
    /// The number of workgroups, where the grid is folded and so has some to spare.
    pub(crate) folded_groups: Option<u32>,
    /// Whether the op has a fault for `report_fault()`.
    pub(crate) has_fault: bool,
    /// The kind of memory in which it reports that fault or an overflow, if it can have either.
    pub(crate) status: Option<Home>,
    /// The first mistake made in building it, which compiling reports.
    pub(super) mistake: Option<String>,
}

/// Which sizes are push constants.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pushed {
    pub by_default: bool,
    /// The sizes that go the other way.
    pub except: Vec<String>,
}

/// The kind of memory that a value lives in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Home {
    Weight,
    /// Computed from weights alone, once.
    State,
    Scratch,
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub name: String,
    pub ty: TensorType,
    /// An input's load, or an output's tail.
    pub formula: Formula,
    /// The home of each value that the formula reads, in order.
    pub homes: Vec<Home>,
    /// Where the operand itself lies: for an output, and for an input that is addressed by strides.
    pub memory: Option<(Access, Home)>,
    /// An output that is stored as f16 where the model has f32, so that a finite value must stay finite.
    pub is_narrowed: bool,
}

impl Node {
    /// A node with no operands. Its name appears in errors and dumps, and never in GLSL.
    pub fn new(name: impl Into<String>) -> Node {
        Node { name: name.into(), ..Node::default() }
    }

    /// Adds an input, which the template reads with `load_NAME`.
    pub fn input(mut self, name: &str, dtype: DType, shape: impl Into<Vec<usize>>) -> Node {
        let operand = self.operand(name, dtype, shape.into(), |access| Kind::Read(access.clone()));
        self.inputs.extend(operand);
        self
    }

    /// Adds an output, which the template writes with `store_NAME`.
    pub fn output(mut self, name: &str, dtype: DType, shape: impl Into<Vec<usize>>) -> Node {
        let operand = self.operand(name, dtype, shape.into(), |_| Kind::Own);
        self.outputs.extend(operand);
        self
    }

    /// Sets an attribute, which the template sees as `attrs.NAME`.
    pub fn attr(mut self, name: &str, value: impl Into<Attr>) -> Node {
        self.attrs.insert(name.to_owned(), value.into());
        self
    }

    /// Adds a size, which both Tera and GLSL see as `NAME`.
    pub fn size(mut self, name: &str, value: usize) -> Node {
        if let Err(mistake) = self.check_new(name) {
            self.mistake.get_or_insert(mistake);
        }
        self.sizes.insert(name.to_owned(), value.into());
        self
    }

    /// Makes sizes push constants, so that one shader serves many shapes.
    pub fn pushed_sizes(mut self) -> Node {
        self.pushed.by_default = true;
        self
    }

    pub(crate) fn checks_overflow(&self) -> bool {
        self.outputs.iter().any(|output| output.is_narrowed)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.mistake.as_ref().map_or(Ok(()), |mistake| Err(error!(Invalid, "{mistake}")))
    }

    fn check_new(&self, name: &str) -> Result<(), String> {
        let taken = self.inputs.iter().chain(&self.outputs).any(|operand| operand.name == name);
        if taken || self.sizes.contains_key(name) {
            Err(format!("`{name}` names two things"))
        } else {
            check_name(name)
        }
    }

    fn operand(&mut self, name: &str, dtype: DType, shape: Vec<usize>, kind: fn(&Access) -> Kind) -> Option<Operand> {
        let ty = self.check_new(name).and_then(|()| TensorType::new(dtype, shape).map_err(|error| error.to_string()));
        let ty = ty.map_err(|mistake| self.mistake.get_or_insert(mistake)).ok()?;
        let base = ValueId::detached(self.inputs.len() + self.outputs.len());
        let access = Access { base, view: View::whole(ty.len()) };
        let formula = Formula::of(dtype, kind(&access));
        let homes = formula.reads().map(|_| Home::Scratch).collect();
        Some(Operand {
            name: name.to_owned(),
            ty,
            formula,
            homes,
            memory: Some((access, Home::Scratch)),
            is_narrowed: false,
        })
    }
}
