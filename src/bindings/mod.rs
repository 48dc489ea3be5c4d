//! The Python extension module `kohonen_rs._core`, and the only home of PyO3.

mod call;
mod cluster;
mod codec;
mod intake;
mod learn;
mod search;
mod segment;
mod surface;

use pyo3::prelude::*;

use crate::simd;

/// The name of the instruction set that the kernels use.
#[pyfunction]
fn simd_level() -> &'static str {
    simd::active_level().0
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;
    let parts: [(&str, Register); _] = [
        ("search", search::register),
        ("learn", learn::register),
        ("cluster", cluster::register),
        ("surface", surface::register),
        ("segment", segment::register),
        ("codec", codec::register),
    ];
    for (name, register) in parts {
        let part = PyModule::new(module.py(), name)?;
        register(&part)?;
        module.add_submodule(&part)?;
    }
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(simd_level, module)?)
}
