//! Allocations whose size the user decides. They fail with an error, where `vec!` would abort.

use std::ops::{Deref, DerefMut};

use crate::error::{Error, Result};

fn reserve<T>(values: &mut Vec<T>, capacity: usize) -> Result<()> {
    let bytes = capacity.saturating_mul(size_of::<T>());
    let more = capacity.saturating_sub(values.len());
    values
        .try_reserve_exact(more)
        .map_err(|_| Error::OutOfMemory { bytes })
}

/// An empty vector with room for `capacity` values.
pub fn reserved<T>(capacity: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve(&mut values, capacity)?;
    Ok(values)
}

/// [`Vec::resize`].
pub fn resize<T: Clone>(values: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    reserve(values, len)?;
    values.resize(len, value);
    Ok(())
}

/// [`Vec::push`].
#[inline(always)]
pub fn push<T>(list: &mut Vec<T>, item: T) -> Result<()> {
    let bytes = 2 * size_of_val(&list[..]);
    list.try_reserve(1)
        .map_err(|_| Error::OutOfMemory { bytes })?;
    list.push(item);
    Ok(())
}

/// A vector of `len` copies of `value`.
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    resize(&mut values, len, value)?;
    Ok(values)
}

/// The items in a vector.
pub fn collected<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = reserved(items.len())?;
    values.extend(items);
    Ok(values)
}

/// Fails unless `count` blocks of this many bytes could be had now. It goes before bounded scratch
/// space that is allocated piecemeal, where a refusal would abort.
pub fn ensure_room(count: usize, bytes: usize) -> Result<()> {
    let held = (0..count).map(|_| reserved::<u8>(bytes));
    std::hint::black_box(held.collect::<Result<Vec<_>>>()?);
    Ok(())
}

/// Values that start on a cache line. A vector load or store across two lines costs double.
#[derive(Debug, Default)]
pub struct Aligned<T> {
    values: Vec<T>,
    start: usize,
}

impl<T: Copy + Default> Aligned<T> {
    /// `len` zeros.
    pub fn zeros(len: usize) -> Result<Self> {
        const LINE: usize = 64;
        let spare = LINE / size_of::<T>();
        let mut values = filled(T::default(), len.saturating_add(spare))?;
        let start = values.as_ptr().align_offset(LINE).min(spare);
        values.truncate(start + len);
        Ok(Self { values, start })
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.values[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values[self.start..]
    }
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
