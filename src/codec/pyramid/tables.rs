//! The built-in network and symbol frequencies. They are part of the format.
//!
//! ```text
//! i8   weights[3 books][units][8 rows][8 columns]    160 times a block of length 1
//! u16  frequencies[tables][16 symbols]               little-endian
//! ```
//!
//! `tables.bin` serves the plain syntax and `perceptual.bin` the other. Both were trained on the GB82
//! image set (Gianni Rosato, CC0) by `examples/train_codec_tables.py`.

use std::sync::OnceLock;

use super::matching::Book;
use super::syntax::Syntax;
use super::units::{BOOKS, UNITS, UnitWeights, book};
use crate::codec::entropy::ans::{self, DecodeTable, EncodeTable, Frequencies, STATES, SYMBOLS};

pub struct Tables {
    pub weights: Vec<UnitWeights>,
    pub frequencies: Vec<Frequencies>,
}

impl Tables {
    pub fn built_in(syntax: Syntax) -> Self {
        let bytes: &[u8] = match syntax {
            Syntax::Plain => include_bytes!("tables.bin"),
            Syntax::Perceptual => include_bytes!("perceptual.bin"),
        };
        let (weights, frequencies) = bytes.split_at(BOOKS * UNITS * 64);
        let (weights, frequencies) = (weights.as_chunks().0, frequencies.as_chunks::<32>().0);
        let unit = |bytes: &[u8; 64]| UnitWeights(bytes.map(u8::cast_signed));
        let table =
            |b: &[u8; 32]| std::array::from_fn(|s| u16::from_le_bytes([b[2 * s], b[2 * s + 1]]));
        Self {
            weights: weights.iter().map(unit).collect(),
            frequencies: frequencies.iter().map(table).collect(),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let weights = self
            .weights
            .iter()
            .flat_map(|unit| unit.0.map(i8::cast_unsigned));
        let frequencies = self.frequencies.as_flattened().iter();
        weights
            .chain(frequencies.flat_map(|f| f.to_le_bytes()))
            .collect()
    }
}

/// The tables in the form that the decoder reads.
pub struct DecoderTables {
    weights: Vec<UnitWeights>,
    pub symbols: Vec<DecodeTable>,
}

impl DecoderTables {
    pub fn built_in(syntax: Syntax) -> &'static Self {
        static BUILT_IN: [OnceLock<DecoderTables>; 2] = [const { OnceLock::new() }; 2];
        BUILT_IN[syntax as usize].get_or_init(|| {
            let tables = Tables::built_in(syntax);
            Self {
                symbols: tables.frequencies.iter().map(ans::decode_table).collect(),
                weights: tables.weights,
            }
        })
    }

    pub fn weights(&self, level: usize) -> &[UnitWeights; UNITS] {
        &self.weights.as_chunks().0[book(level)]
    }
}

/// The tables in the form that the encoder reads.
pub struct EncoderTables {
    pub books: Vec<Book>,
    pub symbols: Vec<EncodeTable>,
    /// The length of each symbol in bits.
    pub lengths: Vec<[f32; SYMBOLS]>,
}

impl EncoderTables {
    pub fn new(tables: &Tables) -> Self {
        let length = |frequency: u16| (STATES as f32 / f32::from(frequency)).log2();
        Self {
            books: tables.weights.chunks(UNITS).map(Book::new).collect(),
            symbols: tables.frequencies.iter().map(EncodeTable::new).collect(),
            lengths: tables.frequencies.iter().map(|f| f.map(length)).collect(),
        }
    }

    pub fn built_in(syntax: Syntax) -> &'static Self {
        static BUILT_IN: [OnceLock<EncoderTables>; 2] = [const { OnceLock::new() }; 2];
        BUILT_IN[syntax as usize].get_or_init(|| Self::new(&Tables::built_in(syntax)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::syntax::alphabet;
    use super::*;

    #[test]
    fn every_table_codes_exactly_its_alphabet() {
        for syntax in [Syntax::Plain, Syntax::Perceptual] {
            let tables = Tables::built_in(syntax);
            assert_eq!(tables.frequencies.len(), syntax.table_count());
            for (table, frequencies) in tables.frequencies.iter().enumerate() {
                let (used, unused) = frequencies.split_at(alphabet(table));
                assert!(!used.contains(&0) && unused.iter().all(|&f| f == 0));
                assert_eq!(usize::from(used.iter().sum::<u16>()), STATES);
            }
        }
    }
}
