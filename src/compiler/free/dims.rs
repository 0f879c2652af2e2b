//! The dimensions that a model leaves free, and how its inputs' shapes follow from them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::RangeInclusive,
    sync::Arc,
};

use crate::{
    Hint, Model, Result,
    build::Bindings,
    expr::{Expected, Expression, Helpers, Names, Scope, Snippet, Type},
    ir::{MAX_ELEMENTS, Size},
    model::{Declared, DeclaredDim},
    module::axis_label,
    source::Source,
    spelling::suggestion,
};

/// What exporters write for an axis that they have no name for.
const PLACEHOLDERS: [&str; 5] = ["", "?", "-1", "None", "unk"];
pub(crate) const ANY_SIZE: RangeInclusive<usize> = 0..=MAX_ELEMENTS - 1;

pub(crate) type Shapes<T> = BTreeMap<String, Vec<T>>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FreeDim {
    pub name: String,
    /// As errors name it.
    pub label: String,
    pub range: RangeInclusive<usize>,
    /// It was first met as an outermost axis, on whose alignment nothing depends.
    pub is_batch: bool,
    /// The input whose axis it is, if the model gives it no name of its own.
    pub unnamed_in: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FreeDims {
    pub dims: Vec<FreeDim>,
    /// The dimensions that have one value, which a formula may name.
    fixed: BTreeMap<String, usize>,
    /// The inputs whose shapes nothing else gives.
    inputs: Shapes<AxisSize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct InputAxis {
    pub input: String,
    pub axis: usize,
}

impl fmt::Display for InputAxis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.input, self.axis)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum AxisSize {
    Fixed(usize),
    Free(usize),
    /// An expression of other dimensions, such as `past + seq`.
    Formula(String),
}

/// Which axes are taken to be one dimension: those of one name or, without a name, of one place in their shapes.
#[derive(PartialEq)]
enum Kinship<'a> {
    Name(&'a str),
    Place(usize),
}

impl FreeDims {
    /// As the model declares them. `ranges` narrows some.
    pub fn declared(
        model: &Model,
        bindings: &Bindings,
        ranges: &BTreeMap<String, RangeInclusive<usize>>,
    ) -> Result<FreeDims> {
        let rankless = open_inputs(model, bindings).filter(|input| input.shape.is_none());
        let inputs = Vec::from_iter(rankless.map(|input| input.name.clone()));
        if !inputs.is_empty() {
            let hint = Hint::GiveSizes { dims: Vec::new(), inputs };
            return Err(error!(Invalid, "the model does not say how many axes its inputs have").with_hint(hint));
        }
        let (mut free, _) = FreeDims::new(model, bindings, &Shapes::new());
        for (name, range) in ranges {
            match free.dims.iter_mut().find(|dim| dim.name == *name) {
                Some(dim) => dim.range = *range.start()..=*range.end().min(ANY_SIZE.end()),
                None => {
                    let names = Vec::from_iter(free.dims.iter().map(|dim| &dim.name));
                    let nearest = suggestion(name, &names);
                    bail!(Invalid, "no input has a free dimension named {name:?}; the names are {names:?}{nearest}")
                }
            }
        }
        Ok(free)
    }

    /// As far as `given` shapes bear the model's names out, with each dimension's value in those shapes.
    pub fn new(model: &Model, bindings: &Bindings, given: &Shapes<usize>) -> (FreeDims, Vec<usize>) {
        let mut free = FreeDims { fixed: fixed_dims(model, bindings), ..FreeDims::default() };
        let mut axes = Vec::new();
        for input in open_inputs(model, bindings) {
            let (declared, given) = (input.shape.as_deref(), given.get(&input.name));
            let rank = given.map(Vec::len).or(declared.map(<[DeclaredDim]>::len)).unwrap_or(0);
            free.inputs.insert(input.name.clone(), vec![AxisSize::Fixed(0); rank]);
            for axis in 0..rank {
                let dim = declared.and_then(|dims| dims.get(axis)).unwrap_or(&DeclaredDim::Unknown);
                axes.push((&input.name, axis, dim, given.map(|shape| shape[axis])));
            }
        }
        // A formula comes after the names that it may use.
        axes.sort_by_key(
            |(_, _, dim, _)| matches!(dim, DeclaredDim::Named(name) if name.contains(['+', '-', '*', '/'])),
        );

        let mut found: Vec<(Kinship, Option<usize>)> = Vec::new();
        for (input, axis, dim, value) in axes {
            let point = Vec::from_iter(found.iter().map(|(_, value)| Size::from(value.unwrap_or(1))));
            let name = if let DeclaredDim::Named(name) = dim { name.as_str() } else { "" };
            let kinship = if PLACEHOLDERS.contains(&name) { Kinship::Place(axis) } else { Kinship::Name(name) };
            let is_formula = kinship == Kinship::Name(name)
                && free.dims.iter().all(|known| known.name != name)
                && free.evaluate(name, &point).is_ok_and(|size| value.is_none_or(|value| size == value));
            let size = match (dim, free.fixed.get(name)) {
                (DeclaredDim::Fixed(size), _) | (_, Some(size)) => AxisSize::Fixed(*size),
                _ if is_formula => AxisSize::Formula(name.to_owned()),
                _ => {
                    let known = found.iter().position(|known| known.0 == kinship && known.1 == value);
                    if known.is_none() {
                        let is_own = kinship == Kinship::Name(name) && free.dims.iter().all(|dim| dim.name != name);
                        let name = if is_own { name.to_owned() } else { format!("{input}[{axis}]") };
                        free.dims.push(FreeDim {
                            label: if bindings.is_stage { axis_label(input, axis) } else { name.clone() },
                            name,
                            range: ANY_SIZE,
                            is_batch: axis == 0,
                            unnamed_in: (!is_own).then(|| input.clone()),
                        });
                        found.push((kinship, value));
                    }
                    AxisSize::Free(known.unwrap_or(found.len() - 1))
                }
            };
            free.inputs.entry(input.clone()).or_default()[axis] = size;
        }
        (free, found.into_iter().filter_map(|(_, value)| value).collect())
    }

    /// The inputs' shapes, given a size for each dimension.
    pub fn shapes(&self, sizes: &[Size]) -> Result<Shapes<Size>> {
        let size = |axis: &AxisSize| match axis {
            AxisSize::Fixed(size) => Ok((*size).into()),
            AxisSize::Free(place) => Ok(sizes[*place]),
            AxisSize::Formula(text) => self.evaluate(text, sizes),
        };
        let shape = |axes: &[AxisSize]| axes.iter().map(size).collect::<Result<Vec<_>>>();
        self.inputs.iter().map(|(name, axes)| Ok((name.clone(), shape(axes)?))).collect()
    }

    /// A dimension's name, read as an expression of the others.
    fn evaluate(&self, text: &str, sizes: &[Size]) -> Result<Size> {
        let (mut names, mut scope) = (Names::default(), Scope::default());
        let fixed = self.fixed.iter().map(|(name, &value)| (name, Size::from(value)));
        for (name, size) in fixed.chain(self.dims.iter().map(|dim| &dim.name).zip(sizes.iter().copied())) {
            names.push(name, Type::Int);
            scope.push(name.as_str(), size);
        }
        ensure!(names.iter().any(|name| text.contains(name)), Invalid, "{text:?} names no dimension");
        let source = Arc::new(Source { path: "a dimension's name".to_owned(), text: text.to_owned() });
        let snippet = Snippet::new(text.to_owned(), &source, 0..text.len());
        let size = Expression::new(snippet, &names, &Helpers::default(), Expected::Int)?.size(&scope);
        size.map_err(|_| error!(Invalid, "the dimension {text:?} is no size"))
    }
}

/// For taking axes from the dimensions that their names give them.
impl FreeDims {
    pub(super) fn inputs(&self) -> impl Iterator<Item = &String> {
        self.inputs.keys()
    }

    /// The sets of several axes that have one dimension, and those that have one formula. `includes` is asked of each
    /// axis's input and name.
    pub(super) fn namesakes(&self, includes: impl Fn(&str, &str) -> bool) -> Vec<Vec<InputAxis>> {
        let mut sets = BTreeMap::<&AxisSize, Vec<InputAxis>>::new();
        for (axis, size) in self.free_axes().filter(|(axis, _)| includes(&axis.input, self.name_of(axis))) {
            sets.entry(size).or_default().push(axis);
        }
        sets.into_values().filter(|axes| axes.len() > 1 || self.is_formula(&axes[0])).collect()
    }

    /// The free axes of the `unread` inputs, but for one of each dimension that no other input gives.
    pub(super) fn idle_axes(&self, unread: &BTreeSet<String>) -> Vec<InputAxis> {
        let (idle, read): (Vec<_>, Vec<_>) = self.free_axes().partition(|(axis, _)| unread.contains(&axis.input));
        let mut given = BTreeSet::from_iter(read.into_iter().map(|(_, size)| size));
        let mut axes = Vec::new();
        for (axis, size) in idle {
            if self.is_formula(&axis) || !given.insert(size) {
                axes.push(axis);
            }
        }
        axes
    }

    pub(super) fn add_dimension_for(&mut self, axes: &[InputAxis]) {
        let first = &axes[0];
        let range = self.place_of(first).map_or(ANY_SIZE, |place| self.dims[place].range.clone());
        let (name, label) = (first.to_string(), axis_label(&first.input, first.axis));
        let unnamed_in = Some(first.input.clone());
        self.dims.push(FreeDim { name, label, range, is_batch: first.axis == 0, unnamed_in });
        for axis in axes {
            self.set(axis, AxisSize::Free(self.dims.len() - 1));
        }
    }

    pub(super) fn fix_axis(&mut self, axis: &InputAxis, size: usize) {
        self.set(axis, AxisSize::Fixed(size));
    }

    pub(super) fn has_namesake(&self, axis: &InputAxis) -> bool {
        self.free_axes().any(|(other, size)| other != *axis && size == self.size_of(axis))
    }

    pub(super) fn is_formula(&self, axis: &InputAxis) -> bool {
        matches!(self.size_of(axis), AxisSize::Formula(_))
    }

    /// That of its dimension, if it is just one.
    pub(super) fn place_of(&self, axis: &InputAxis) -> Option<usize> {
        if let AxisSize::Free(place) = *self.size_of(axis) { Some(place) } else { None }
    }

    pub(super) fn name_of(&self, axis: &InputAxis) -> &str {
        match self.size_of(axis) {
            AxisSize::Fixed(_) => "",
            AxisSize::Free(place) => &self.dims[*place].name,
            AxisSize::Formula(text) => text,
        }
    }

    fn size_of(&self, axis: &InputAxis) -> &AxisSize {
        &self.inputs[&axis.input][axis.axis]
    }

    fn set(&mut self, axis: &InputAxis, size: AxisSize) {
        self.inputs.entry(axis.input.clone()).or_default()[axis.axis] = size;
    }

    fn free_axes(&self) -> impl Iterator<Item = (InputAxis, &AxisSize)> {
        let all = self.inputs.iter().flat_map(|(input, sizes)| {
            sizes.iter().enumerate().map(|(axis, size)| (InputAxis { input: input.clone(), axis }, size))
        });
        all.filter(|(_, size)| !matches!(size, AxisSize::Fixed(_)))
    }
}

/// The inputs that a function takes, and whose shapes are neither all declared nor given.
fn open_inputs<'a>(model: &'a Model, bindings: &'a Bindings) -> impl Iterator<Item = &'a Declared> {
    model.graph.inputs.iter().filter(move |Declared { name, shape, obstacle, .. }| {
        let is_given = bindings.shapes.contains_key(name) || bindings.constants.contains_key(name);
        let is_declared =
            shape.as_ref().is_some_and(|dims| dims.iter().all(|dim| matches!(dim, DeclaredDim::Fixed(_))));
        obstacle.is_none() && !is_given && !is_declared
    })
}

/// The value of each named dimension that has one: as given, or as the first shape that is given implies.
fn fixed_dims(model: &Model, bindings: &Bindings) -> BTreeMap<String, usize> {
    let mut fixed = bindings.dims.clone();
    for input in &model.graph.inputs {
        let constant = bindings.constants.get(&input.name).map(|tensor| tensor.shape());
        let given = bindings.shapes.get(&input.name).map(Vec::as_slice).or(constant);
        for (dim, &size) in input.shape.iter().flatten().zip(given.unwrap_or_default()) {
            if let DeclaredDim::Named(name) = dim
                && !PLACEHOLDERS.contains(&name.as_str())
            {
                fixed.entry(name.clone()).or_insert(size);
            }
        }
    }
    fixed
}
