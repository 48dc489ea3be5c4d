//! Allocations whose size the user decides. They fail with an error, where `vec!` would abort.

use crate::error::{Error, Result};

/// An empty vector with room for `capacity` values.
pub fn reserved<T>(capacity: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let bytes = capacity.saturating_mul(size_of::<T>());
    values
        .try_reserve_exact(capacity)
        .map_err(|_| Error::OutOfMemory { bytes })?;
    Ok(values)
}

/// A vector of `len` copies of `value`.
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut values = reserved(len)?;
    values.resize(len, value);
    Ok(values)
}

/// The items in a vector.
pub fn collected<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = reserved(items.len())?;
    values.extend(items);
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_impossible_size_is_an_error() {
        let refused = filled(0u64, usize::MAX / 4);
        assert!(matches!(refused, Err(Error::OutOfMemory { .. })));
    }
}
