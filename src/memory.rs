//! Allocations whose size the user decides. They fail with an error, where `vec!` would abort.

use std::ops::{Deref, DerefMut};

use bytemuck::Zeroable;

use crate::error::{Error, Result};

/// The bytes of a huge page on most machines.
const HUGE_PAGE: usize = 2 << 20;

fn reserve<T>(values: &mut Vec<T>, capacity: usize) -> Result<()> {
    let bytes = capacity.saturating_mul(size_of::<T>());
    let more = capacity.saturating_sub(values.len());
    let before = values.capacity();
    values
        .try_reserve_exact(more)
        .map_err(|_| Error::OutOfMemory { bytes })?;
    if values.capacity() != before {
        ask_for_huge_pages(values.spare_capacity_mut());
    }
    Ok(())
}

/// Asks Linux to back a large allocation with huge pages, as NumPy does for its arrays. The first
/// touch of small pages takes several times as long as the arithmetic on a large codebook.
#[allow(unsafe_code)]
fn ask_for_huge_pages<T>(values: &mut [T]) {
    #[cfg(target_os = "linux")]
    if size_of_val(values) >= 2 * HUGE_PAGE {
        let start = values.as_mut_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE).min(HUGE_PAGE);
        let len = (size_of_val(values) - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies within `values`, and this advice never changes what memory holds.
        unsafe { libc::madvise(start.wrapping_add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
    }
    let _ = (values, HUGE_PAGE);
}

/// `len` zeros. Unlike [`filled`] it leaves fresh pages untouched, so the threads that first write
/// them share the work of clearing them.
pub fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    let mut values = bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory { bytes })?;
    ask_for_huge_pages(&mut values);
    Ok(values)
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

/// Values that start on a cache line. A vector load or store across two lines costs double.
#[derive(Debug, Default)]
pub struct Aligned<T> {
    values: Vec<T>,
    start: usize,
}

impl<T: Zeroable> Aligned<T> {
    /// `len` zeros.
    pub fn zeros(len: usize) -> Result<Self> {
        const LINE: usize = 64;
        let spare = LINE / size_of::<T>();
        let mut values = zeros::<T>(len.saturating_add(spare))?;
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
