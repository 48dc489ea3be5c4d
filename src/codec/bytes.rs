//! Whole numbers and strings of bytes in a file.
//!
//! A number takes seven bits a byte, lowest first; a set high bit means that more follow.

use crate::error::{Error, Result};
use crate::memory;

/// The most bytes that a number takes.
pub const LONGEST_NUMBER: usize = 5;

/// The error for a file that breaks the format.
pub fn damaged(cause: &str) -> Error {
    Error::invalid(format!("the .koh data is damaged: {cause}"))
}

pub fn put_number(bytes: &mut Vec<u8>, mut number: usize) {
    while number >= 128 {
        bytes.push(number as u8 | 128);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// Appends the length of `part`, then `part`.
pub fn put_sized(bytes: &mut Vec<u8>, part: &[u8]) {
    put_number(bytes, part.len());
    bytes.extend(part);
}

/// Reads from the front of a slice.
pub struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0
            .split_off(..len)
            .ok_or_else(|| damaged("it is truncated"))
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// A number below 2³².
    pub fn number(&mut self) -> Result<usize> {
        let mut number = 0;
        for shift in (0..7 * LONGEST_NUMBER).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 127) << shift;
            if let (0..128, Ok(number)) = (byte, u32::try_from(number)) {
                return Ok(number as usize);
            }
        }
        Err(damaged("a number is too large"))
    }

    /// The inverse of [`put_sized`].
    pub fn sized(&mut self) -> Result<&'a [u8]> {
        let len = self.number()?;
        self.take(len)
    }

    /// All that has not been read.
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }
}

/// Appends values of `bits` bits each, which fill bytes from the lowest bit.
pub fn put_packed(bytes: &mut Vec<u8>, values: &[u16], bits: u32) {
    let (mut pending, mut filled) = (0u32, 0);
    for &value in values {
        (pending, filled) = (pending | u32::from(value) << filled, filled + bits);
        while filled >= 8 {
            bytes.push(pending as u8);
            (pending, filled) = (pending >> 8, filled - 8);
        }
    }
    bytes.extend((filled > 0).then_some(pending as u8));
}

/// The inverse of [`put_packed`]. The values must end in the last byte.
pub fn unpack(bytes: &[u8], count: usize, bits: u32) -> Result<Vec<u16>> {
    if bytes.len() != (count * bits as usize).div_ceil(8) {
        return Err(damaged("packed numbers have the wrong length"));
    }
    memory::collected((0..count).map(|i| {
        let start = i * bits as usize;
        let word = bytes[start / 8..]
            .iter()
            .take(3)
            .rev()
            .fold(0u32, |word, &byte| word << 8 | u32::from(byte));
        (word >> (start % 8) & ((1 << bits) - 1)) as u16
    }))
}
