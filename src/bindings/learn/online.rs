//! Online training.

use numpy::prelude::*;
use pyo3::prelude::*;

use super::{Flat, ScheduleSpec};
use crate::bindings::call::{run, values};
use crate::bindings::intake::{Array, Column, LatticeSpec, SpaceSpec, Table, column};
use crate::error::choose;
use crate::learn::online::{self, Examples, Grossberg, Relevance, SupervisedRule};
use crate::memory::collected;

/// A learning rule.
#[pyclass(frozen)]
pub struct Rule(online::Rule);

#[pymethods]
impl Rule {
    #[staticmethod]
    fn som(lattice: LatticeSpec, neighborhood: &str, sigma: ScheduleSpec) -> PyResult<Self> {
        let lattice = lattice.lattice()?;
        let neighborhood = neighborhood.parse()?;
        let sigma = sigma.schedule()?;
        Ok(Self(online::Rule::Som {
            lattice,
            neighborhood,
            sigma,
        }))
    }

    #[staticmethod]
    fn ucl() -> Self {
        Self(online::Rule::Ucl)
    }

    #[staticmethod]
    fn dcl(full: bool, spread: f64) -> Self {
        Self(online::Rule::Dcl { full, spread })
    }

    #[staticmethod]
    fn supervised(
        name: &str,
        classes: Array<u32>,
        window: f64,
        epsilon: f64,
        sharpness: f64,
    ) -> PyResult<Self> {
        let choices = [
            ("scl1", SupervisedRule::Scl1),
            ("scl2", SupervisedRule::Scl2 { window }),
            ("lvq3", SupervisedRule::Lvq3 { window, epsilon }),
            ("glvq", SupervisedRule::Glvq { sharpness }),
        ];
        let rule = choose("rule", name, &choices)?;
        Ok(Self(online::Rule::Supervised {
            rule,
            classes: classes.to_vec()?,
        }))
    }
}

/// A Kohonen layer in training.
#[pyclass]
pub struct Network(online::Network);

/// The step, the conscience's shares, DCL's activations and the units' own rates.
type Memory<Values> = (u64, Values, Values, Option<Values>);

#[pymethods]
impl Network {
    /// With `own_rates`, each unit starts at the schedule's first rate and adapts it.
    #[new]
    fn new(
        weights: Table,
        space: SpaceSpec,
        rule: &Rule,
        rate: ScheduleSpec,
        steps: u64,
        conscience: f64,
        own_rates: bool,
    ) -> PyResult<Self> {
        let (weights, space) = space.with_codebook(&weights)?;
        let mut network =
            online::Network::new(weights, space, rule.0.clone(), rate.schedule()?, steps);
        network.conscience = conscience;
        network.unit_rates = own_rates.then(|| vec![rate.1; network.shares.len()]);
        Ok(Self(network))
    }

    fn add_grossberg_layer(&mut self, weights: Table, rate: ScheduleSpec) -> PyResult<()> {
        self.0.grossberg = Some(Grossberg {
            weights: weights.matrix()?.to_f64()?,
            rate: rate.schedule()?,
        });
        Ok(())
    }

    /// Turns GLVQ into GMLVQ, whose matrix moves at this rate.
    fn learn_relevances(&mut self, rate: ScheduleSpec) -> PyResult<()> {
        self.0.relevance = Some(Relevance::new(self.0.space.features(), rate.schedule()?)?);
        Ok(())
    }

    /// GMLVQ's Ω transposed, a row for each feature.
    fn projection<'py>(&self, py: Python<'py>) -> Flat<'py> {
        let relevance = self.0.relevance.as_ref();
        (relevance.map_or(&[][..], |learned| &learned.projection)).to_pyarray(py)
    }

    /// Returns the weight that each unit won, and the weighted sum of the distances.
    fn train<'py>(
        &mut self,
        py: Python<'py>,
        data: Table,
        weights: Column,
        classes: Option<Array<u32>>,
        outputs: Option<Table>,
        n_jobs: Option<isize>,
    ) -> PyResult<(Flat<'py>, f64)> {
        let data = data.matrix()?;
        let examples = Examples {
            data,
            weights: column(&weights, data.rows(), "sample_weight")?,
            classes: classes
                .as_ref()
                .map(|classes| values(classes, "classes"))
                .transpose()?,
            outputs: outputs.as_ref().map(Table::matrix).transpose()?,
        };
        let tally = run(py, n_jobs, |runner| self.0.train(&examples, runner))?;
        Ok((tally.wins.into_pyarray(py), tally.distance_sum))
    }

    #[getter]
    fn step(&self) -> u64 {
        self.0.step
    }

    fn weights<'py>(&self, py: Python<'py>) -> PyResult<Flat<'py>> {
        Ok(collected(self.0.weights.iter().copied())?.into_pyarray(py))
    }

    fn grossberg_weights<'py>(&self, py: Python<'py>) -> Flat<'py> {
        self.0
            .grossberg
            .as_ref()
            .map_or(&[][..], |layer| &layer.weights)
            .to_pyarray(py)
    }

    /// What `recall` needs to go on from here.
    fn memory<'py>(&self, py: Python<'py>) -> Memory<Flat<'py>> {
        let online::Network {
            step,
            shares,
            activations,
            unit_rates,
            ..
        } = &self.0;
        (
            *step,
            shares.to_pyarray(py),
            activations.to_pyarray(py),
            unit_rates.as_ref().map(|rates| rates.to_pyarray(py)),
        )
    }

    fn recall(&mut self, memory: Memory<Array<f64>>) -> PyResult<()> {
        let network = &mut self.0;
        (network.step, network.shares, network.activations) =
            (memory.0, memory.1.to_vec()?, memory.2.to_vec()?);
        if let (Some(rates), Some(remembered)) = (&mut network.unit_rates, memory.3) {
            *rates = remembered.to_vec()?;
        }
        Ok(())
    }
}
