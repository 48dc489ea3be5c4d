//! Scratch space is bounded, but it is allocated piecemeal, where a refusal would abort. Asking for
//! all of it beforehand turns a lack of memory into an error.

use crate::error::Result;
use crate::memory;

/// Fails unless each of `jobs` jobs could have this many bytes now.
pub fn ensure(jobs: usize, bytes: usize) -> Result<()> {
    let held = (0..jobs).map(|_| memory::reserved::<u8>(bytes));
    std::hint::black_box(held.collect::<Result<Vec<_>>>()?);
    Ok(())
}
