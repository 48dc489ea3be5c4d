//! The built-in network and symbol frequencies. They are part of the format.
//!
//! ```text
//! i8   weights[3 books][units][8 rows][8 columns]    160 times a block of length 1
//! u16  frequencies[tables][16 symbols]               little-endian
//! ```
//!
//! `tables.bin` was trained on the GB82 image set (Gianni Rosato, CC0) by
//! `examples/train_codec_tables.py`.

use std::sync::LazyLock;

use super::matching::Book;
use super::syntax::TABLES;
use super::units::{BOOKS, UNITS, UnitWeights, book};
use crate::codec::entropy::ans::{self, DecodeTable, EncodeTable, Frequencies, STATES, SYMBOLS};

pub struct Tables {
    pub weights: Vec<UnitWeights>,
    pub frequencies: Vec<Frequencies>,
}

impl Tables {
    fn built_in() -> Self {
        let bytes = include_bytes!("tables.bin");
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
    pub symbols: Box<[DecodeTable; TABLES]>,
}

impl DecoderTables {
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<DecoderTables> = LazyLock::new(|| {
            let Tables {
                weights,
                frequencies,
            } = Tables::built_in();
            let symbols: Box<[_]> = frequencies.iter().map(ans::decode_table).collect();
            let symbols = symbols.try_into().expect("one table for each context");
            DecoderTables { weights, symbols }
        });
        &BUILT_IN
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

    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<EncoderTables> =
            LazyLock::new(|| EncoderTables::new(&Tables::built_in()));
        &BUILT_IN
    }
}

#[cfg(test)]
mod tests {
    use super::super::syntax::alphabet;
    use super::*;

    #[test]
    fn every_table_codes_exactly_its_alphabet() {
        let tables = Tables::built_in();
        assert_eq!(tables.frequencies.len(), TABLES);
        for (table, frequencies) in tables.frequencies.iter().enumerate() {
            let (used, unused) = frequencies.split_at(alphabet(table));
            assert!(!used.contains(&0) && unused.iter().all(|&f| f == 0));
            assert_eq!(usize::from(used.iter().sum::<u16>()), STATES);
        }
    }
}
