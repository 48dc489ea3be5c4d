//! `_core.learn`: training, and what it needs before and after.

mod batch;
mod encode;
mod lattice;
mod online;
mod prepare;
mod sparse;

use numpy::PyArray1;
use pyo3::prelude::*;

use super::call::names;
use crate::learn::neighborhood::Neighborhood;
use crate::learn::schedule::{Decay, Schedule};

/// Tables return flat; the Python layer knows their shapes.
type Flat<'py, T = f64> = Bound<'py, PyArray1<T>>;

/// `kohonen_rs.learning.schedule.Schedule`: a name for errors, both ends and the decay.
#[derive(FromPyObject)]
struct ScheduleSpec(String, f64, f64, String);

impl ScheduleSpec {
    fn schedule(&self) -> PyResult<Schedule> {
        Ok(Schedule::new(&self.0, (self.1, self.2), self.3.parse()?)?)
    }
}

/// A schedule's value at `step` of `steps`.
#[pyfunction]
fn scheduled(schedule: ScheduleSpec, step: u64, steps: u64) -> PyResult<f64> {
    Ok(schedule.schedule()?.at(step, steps))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("DECAYS", names(module.py(), &Decay::NAMED)?)?;
    module.add("NEIGHBORHOODS", names(module.py(), &Neighborhood::NAMED)?)?;
    module.add_class::<batch::Epoch>()?;
    module.add_class::<online::Network>()?;
    module.add_class::<online::Rule>()?;
    module.add_function(wrap_pyfunction!(scheduled, module)?)?;
    module.add_function(wrap_pyfunction!(encode::encode_table, module)?)?;
    lattice::register(module)?;
    sparse::register(module)?;
    prepare::register(module)
}
