//! Finds out how far axes that are named alike may differ. A name is only a hint, and the graph has the last word.

use std::collections::BTreeSet;

use super::{FreeDims, Tracer, dims::InputAxis, samples::Point};
use crate::{
    Result,
    build::{Bindings, Blocked, build},
    module::{SizeTable, SizeTest, Symbol},
    size::{Size, Trace, sizes_of},
};

/// So many axes are tried one by one, and as 1 in all their combinations.
const MAX_TRIED_AXES: usize = 6;

/// A model's dimensions, with some axes taken from theirs.
#[derive(Clone)]
pub(super) struct Parting {
    pub free: FreeDims,
    /// An axis of each dimension that this adds after the model's.
    added: Vec<InputAxis>,
}

/// What one build of the graph shows of its inputs' axes.
pub(super) struct Comparisons {
    /// For each set of namesakes, its parts that the graph never compares. The first part keeps the name.
    parts: Vec<Vec<Vec<InputAxis>>>,
    /// Two namesakes, and a node that needs them to be equal.
    pub ties: Vec<([InputAxis; 2], String)>,
}

impl Parting {
    fn of(free: &FreeDims) -> Parting {
        Parting { free: free.clone(), added: Vec::new() }
    }

    fn with_dimension_for(mut self, axes: &[InputAxis]) -> Parting {
        self.free.add_dimension_for(axes);
        self.added.push(axes[0].clone());
        self
    }

    /// `point`, of the model's dimensions, and for each added one a value that `vary` makes of its number and of its
    /// axis's size there.
    pub fn extend(&self, model: &FreeDims, point: &[usize], vary: impl Fn(usize, usize) -> usize) -> Result<Point> {
        let (shapes, mut extended) = (model.shapes(&sizes_of(point))?, point.to_vec());
        for (number, (axis, dim)) in self.added.iter().zip(&self.free.dims[point.len()..]).enumerate() {
            let size = shapes[&axis.input][axis.axis].example() as usize;
            extended.push(vary(number, size).clamp(*dim.range.start(), *dim.range.end()));
        }
        Ok(extended)
    }
}

/// Ways for an added dimension to differ from its namesakes: longer, shorter, and a multiple.
pub(super) const VARIATIONS: [fn(usize, usize) -> usize; 3] = [
    |number, size| size + number + 2,
    |number, size| size.saturating_sub(number + 1),
    |number, size| size * (number + 2),
];

impl Tracer<'_> {
    /// The inputs of free shape that the graph never looks at, as in a branch that a constant rules out.
    pub(super) fn unread_inputs(&self, point: &[usize]) -> BTreeSet<String> {
        let graph = &self.model.graph;
        let declared = Vec::from_iter(graph.outputs.iter().map(|output| output.name.clone()));
        let outputs = if self.bindings.outputs.is_empty() { &declared } else { &self.bindings.outputs };
        let (nodes, read) = graph.needed(outputs.iter().map(String::as_str), |_| false);
        let operands = BTreeSet::from_iter(nodes.iter().flat_map(|node| &node.inputs).chain(outputs));
        let builds_without = |name: &String| {
            let mut model = self.model.clone();
            model.graph.inputs.retain(|input| input.name != *name);
            // The names of its dimensions may have gone with it.
            let bindings = self.bindings_at(&sizes_of(point)).map(|all| Bindings { dims: Default::default(), ..all });
            bindings.is_ok_and(|bindings| build(&model, &bindings, &self.compiler.ops).is_ok())
        };
        let is_unread =
            |name: &&String| !read.contains(name.as_str()) || !operands.contains(name) && builds_without(name);
        self.free.inputs().filter(is_unread).cloned().collect()
    }

    /// Builds the graph with a symbol for each of `namesakes`, at the sizes of `point`. `None` if that fails.
    pub(super) fn compare(&self, namesakes: &[Vec<InputAxis>], point: &[usize]) -> Option<Comparisons> {
        let mut apart = Parting::of(self.free);
        for axes in namesakes {
            for axis in &axes[usize::from(!self.free.is_formula(&axes[0]))..] {
                apart = apart.with_dimension_for(std::slice::from_ref(axis));
            }
        }
        let (trace, mut symbols) = (Trace::begin(), Vec::new());
        for (dim, example) in apart.free.dims.iter().zip(apart.extend(self.free, point, |_, size| size).ok()?) {
            let (example, max) = (example.max(1) as i64, *dim.range.end().max(&1) as i64);
            symbols.push(trace.symbol(Symbol { name: dim.name.clone(), min: 1, max, example }, 1));
        }
        self.builds(&apart.free, &symbols).then_some(())?;

        // Symbols that some equation joins, however far round, have one number here.
        let (mut groups, mut ties) = (Vec::from_iter(0..symbols.len()), Vec::new());
        let place = |axis: &InputAxis| apart.free.place_of(axis).expect("no namesake is a formula any more");
        let mut table = SizeTable::default();
        for guard in trace.guards(&mut table).into_iter().filter(|guard| guard.test == SizeTest::Zero) {
            let joined = table.symbols_in(guard.size);
            let old = BTreeSet::from_iter(joined.iter().map(|&symbol| groups[symbol]));
            for group in groups.iter_mut().filter(|group| old.contains(group)) {
                *group = old.first().copied().unwrap_or(*group);
            }
            for axes in namesakes.iter().filter(|_| joined.len() == 2) {
                if let [a, b] = Vec::from_iter(axes.iter().filter(|axis| joined.contains(&place(axis))))[..] {
                    ties.push(([a.clone(), b.clone()], guard.node.clone()));
                }
            }
        }

        let formulas = namesakes.iter().flatten().filter(|axis| self.free.is_formula(axis));
        let with_formula = BTreeSet::from_iter(formulas.map(|axis| groups[place(axis)]));
        let mut parts = Vec::new();
        for axes in namesakes {
            let mut axes = axes.clone();
            // A formula goes by the names, so those stay with the axes that it is compared with.
            axes.sort_by_key(|axis| (!with_formula.contains(&groups[place(axis)]), groups[place(axis)]));
            let chunks = axes.chunk_by(|a, b| groups[place(a)] == groups[place(b)]);
            let mut own = Vec::from_iter(chunks.map(<[InputAxis]>::to_vec));
            if self.free.is_formula(&axes[0]) {
                let is_compared = |part: &Vec<InputAxis>| {
                    groups.iter().filter(|&&group| group == groups[place(&part[0])]).count() > part.len()
                };
                let (compared, alone): (Vec<_>, Vec<_>) = own.into_iter().partition(is_compared);
                own = [vec![compared.concat()], alone].concat();
            }
            parts.push(own);
        }
        Some(Comparisons { parts, ties })
    }

    /// The ways in which namesakes can differ, the most general first. Only with `is_thorough` does that include axes that
    /// the graph compares, as where one broadcasts.
    pub(super) fn partings(&self, found: &Comparisons, point: &[usize], is_thorough: bool) -> Vec<Parting> {
        let fits = |parting: &Parting| {
            let points = VARIATIONS.iter().filter_map(|vary| parting.extend(self.free, point, vary).ok());
            let mut points = points.filter(|varied| parting.added.is_empty() || self.differs(parting, varied));
            points.any(|varied| self.builds(&parting.free, &sizes_of(&varied)))
        };
        let mut parted = Parting::of(self.free);
        for part in found.parts.iter().flat_map(|parts| &parts[1..]) {
            parted = parted.with_dimension_for(part);
        }
        if !parted.added.is_empty() && !fits(&parted) {
            parted = Parting::of(self.free);
        }

        let compared = found.parts.iter().flatten().filter(|part| is_thorough && part.len() > 1).flatten();
        let mut broadcast = Vec::new();
        for axis in compared.take(MAX_TRIED_AXES) {
            if !parted.free.has_namesake(axis) {
                continue;
            }
            let alone = parted.clone().with_dimension_for(std::slice::from_ref(axis));
            if fits(&alone) {
                parted = alone;
            } else {
                broadcast.push(axis);
            }
        }
        let mut subsets = Vec::from_iter(1..1usize << broadcast.len());
        subsets.sort_by_key(|subset| subset.count_ones());
        let with_ones = |subset: usize| {
            let mut parting = parted.clone();
            let chosen = broadcast.iter().enumerate().filter(|(place, _)| subset >> place & 1 == 1);
            for (_, axis) in chosen {
                parting.free.has_namesake(axis).then(|| parting.free.fix_axis(axis, 1))?;
            }
            Some(parting).filter(fits)
        };
        let broadcasts = Vec::from_iter(subsets.into_iter().filter_map(with_ones));
        (!parted.added.is_empty()).then_some(parted).into_iter().chain(broadcasts).collect()
    }

    /// Whether any shape at `point` is not as the model's names have it.
    pub(super) fn differs(&self, parting: &Parting, point: &[usize]) -> bool {
        let named = self.free.shapes(&sizes_of(&point[..self.free.dims.len()]));
        parting.free.shapes(&sizes_of(point)).ok() != named.ok()
    }

    /// The names of those dimensions whose axes nothing ties together before the model's first split.
    pub fn untied_dims(&self) -> Vec<String> {
        let namesakes = self.free.namesakes(|_, _| true);
        let point =
            |size: usize| self.free.dims.iter().map(move |dim| size.clamp(*dim.range.start(), *dim.range.end()));
        let mut tries = [32, 2].into_iter().filter(|_| !namesakes.is_empty());
        let Some(found) = tries.find_map(|size| self.compare(&namesakes, &Vec::from_iter(point(size)))) else {
            return Vec::new();
        };
        let untied = found.parts.iter().filter_map(|parts| parts.get(1));
        untied.map(|part| self.free.name_of(&part[0]).to_owned()).collect()
    }

    /// Whether the sizes suit the graph, as far as it can be built before a run.
    fn builds(&self, free: &FreeDims, sizes: &[Size]) -> bool {
        let bindings = free.shapes(sizes).map(|free_shapes| Bindings { free_shapes, ..self.bindings.clone() });
        match bindings.and_then(|bindings| build(self.model, &bindings, &self.compiler.ops)) {
            Ok(_) => true,
            Err(error) => error.source_as::<Blocked>().is_some(),
        }
    }
}
