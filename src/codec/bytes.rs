//! Whole numbers and strings of bytes in a file.
//!
//! A number takes seven bits a byte, lowest first; a set high bit means that more follow.

use crate::error::{Error, Result};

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
        for shift in (0..35).step_by(7) {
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
