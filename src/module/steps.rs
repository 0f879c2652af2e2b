//! The steps that drive a model's stages, as plain data. `S` is whatever stands for a stage.
//!
//! Tensors go by the model's names. A block sees the names of the block around it, as a subgraph does.

use serde::{Deserialize, Serialize};

use crate::TensorType;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Block<S> {
    pub steps: Vec<Step<S>>,
    pub outputs: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step<S> {
    StageCall(StageCall<S>),
    If(If<S>),
    Loop(Loop<S>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StageCall<S> {
    pub stage: S,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct If<S> {
    /// As errors name it.
    pub node: String,
    pub condition: String,
    pub then: Block<S>,
    pub otherwise: Block<S>,
    /// What its branches read from around it.
    pub captured: Vec<String>,
    pub outputs: Vec<String>,
}

/// A Loop, or a Scan, whose body picks its own items by the counter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Loop<S> {
    /// As errors name it.
    pub node: String,
    pub trips: Trips,
    /// The body's name for the number of the iteration.
    pub counter: String,
    /// A Scan has none. The body's first output replaces it.
    pub condition: Option<Condition>,
    /// The body's next outputs replace these.
    pub carried: Vec<Carried>,
    /// For each of its other outputs, which are stacked: the type of one item as far as it is known, with 0 for the rest.
    pub stacked: Vec<Option<TensorType>>,
    pub body: Block<S>,
    /// What its body reads from around it.
    pub captured: Vec<String>,
    /// The last carried values, and then the stacks.
    pub outputs: Vec<String>,
}

/// The most iterations that a loop asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Trips {
    Unlimited,
    /// The value of this tensor.
    Count(String),
    /// The length that the first axes of these tensors share.
    Length(Vec<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Condition {
    /// The body's name for it.
    pub name: String,
    /// Without one, it is true.
    pub initial: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Carried {
    /// The body's name for it.
    pub name: String,
    pub initial: String,
}

impl<S> Step<S> {
    pub fn reads(&self) -> Vec<&String> {
        match self {
            Step::StageCall(call) => call.inputs.iter().collect(),
            Step::If(branch) => branch.captured.iter().chain([&branch.condition]).collect(),
            Step::Loop(repeat) => {
                let trips = match &repeat.trips {
                    Trips::Unlimited => &[],
                    Trips::Count(count) => std::slice::from_ref(count),
                    Trips::Length(sequences) => &sequences[..],
                };
                let condition = repeat.condition.iter().flat_map(|condition| &condition.initial);
                let carried = repeat.carried.iter().map(|carried| &carried.initial);
                trips.iter().chain(condition).chain(carried).chain(&repeat.captured).collect()
            }
        }
    }

    /// An empty name stands for one that is left out.
    pub fn outputs(&self) -> &[String] {
        match self {
            Step::StageCall(StageCall { outputs, .. })
            | Step::If(If { outputs, .. })
            | Step::Loop(Loop { outputs, .. }) => outputs,
        }
    }
}

impl<S> Block<S> {
    /// The names that the steps from `first` on, and the outputs, take from before them. Some may repeat.
    pub fn reads_from(&self, first: usize) -> Vec<&String> {
        let mut names = Vec::from_iter(&self.outputs);
        for step in self.steps[first..].iter().rev() {
            names.retain(|name| !step.outputs().contains(name));
            names.extend(step.reads());
        }
        names
    }

    /// The same steps, with something else for each stage.
    #[cfg(all(feature = "compiler", feature = "runtime"))]
    pub fn map<T>(&self, convert: &impl Fn(&S) -> T) -> Block<T> {
        let step = |step: &Step<S>| match step {
            Step::StageCall(call) => Step::StageCall(call.of(convert(&call.stage))),
            Step::If(branch) => Step::If(branch.between(branch.then.map(convert), branch.otherwise.map(convert))),
            Step::Loop(repeat) => Step::Loop(repeat.over(repeat.body.map(convert))),
        };
        Block { steps: self.steps.iter().map(step).collect(), outputs: self.outputs.clone() }
    }
}

#[cfg(feature = "compiler")]
impl<S> StageCall<S> {
    pub fn of<T>(&self, stage: T) -> StageCall<T> {
        StageCall { stage, inputs: self.inputs.clone(), outputs: self.outputs.clone() }
    }
}

#[cfg(feature = "compiler")]
impl<S> If<S> {
    pub fn between<T>(&self, then: Block<T>, otherwise: Block<T>) -> If<T> {
        If {
            node: self.node.clone(),
            condition: self.condition.clone(),
            then,
            otherwise,
            captured: self.captured.clone(),
            outputs: self.outputs.clone(),
        }
    }
}

#[cfg(feature = "compiler")]
impl<S> Loop<S> {
    pub fn over<T>(&self, body: Block<T>) -> Loop<T> {
        Loop {
            node: self.node.clone(),
            trips: self.trips.clone(),
            counter: self.counter.clone(),
            condition: self.condition.clone(),
            carried: self.carried.clone(),
            stacked: self.stacked.clone(),
            body,
            captured: self.captured.clone(),
            outputs: self.outputs.clone(),
        }
    }
}
