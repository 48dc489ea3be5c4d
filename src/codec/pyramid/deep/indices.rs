//! Range coding of a subband's indices, each in the context of the sizes around it.

use fearless_simd::Simd;

use super::trellis::{LARGEST_INDEX, TrellisState};
use super::wavelet::Subband;
use crate::codec::entropy::range::{BitModel, Coder, SymbolModel};

/// Two for each doubling of the expected size, until low bits are sent raw.
const CONTEXTS: usize = 16;
/// The symbol that says that more follows.
const ESCAPE: u32 = 15;
/// Neighbors count as no larger than this, which keeps their sum within 32 bits.
const LARGEST_NEIGHBOR: u32 = 1 << 20;
/// Columns on either side of a row, for its outermost neighbors.
const MARGIN: usize = 2;

/// The models that all subbands of a tile share.
#[derive(Default)]
pub struct IndexModels {
    sizes: [[SymbolModel; CONTEXTS]; 2],
    /// By orientation, and by the signs on the left and above.
    signs: [[BitModel; 9]; 3],
}

impl IndexModels {
    /// `expected` is about 32 times the mean size of the neighbors.
    #[inline(always)]
    fn code_size<S: Simd>(
        &mut self,
        simd: S,
        coder: &mut impl Coder,
        quantizer: usize,
        expected: u32,
        size: u32,
    ) -> u32 {
        let octave = expected.max(2).ilog2() - 1;
        let raw_bits = octave.saturating_sub(5);
        let context = 2 * octave.min(6) + (expected >> octave);
        let model = &mut self.sizes[quantizer][context as usize % CONTEXTS];
        let mut high = coder.symbol(simd, model, (size >> raw_bits).min(ESCAPE) as usize) as u32;
        if high == ESCAPE {
            let excess = (size >> raw_bits).saturating_sub(ESCAPE) + 1;
            let bits = coder.bits(5, excess.ilog2()).min(23);
            high += (1 << bits) + coder.bits(bits, excess % (1 << bits)) - 1;
        }
        if raw_bits == 0 {
            return high.min(LARGEST_INDEX as u32);
        }
        let low = coder.bits(raw_bits, size % (1 << raw_bits));
        (u64::from(high) << raw_bits | u64::from(low)).min(LARGEST_INDEX as u64) as u32
    }

    /// Writes the indices of `band`, or reads them into it. `parent` is the subband of the same
    /// orientation at the next coarser level, and may be empty.
    #[inline(always)]
    pub fn code<S: Simd>(
        &mut self,
        simd: S,
        coder: &mut impl Coder,
        band: &mut Subband,
        parent: &Subband,
        orientation: usize,
    ) {
        let size_of = |index: i32| index.unsigned_abs().min(LARGEST_NEIGHBOR);
        let (width, mut state) = (band.width, TrellisState::default());
        // The indices of the row above, and the sizes of all rows above, each halved with its distance.
        let (mut above, mut history) = (
            vec![0i32; width + 2 * MARGIN],
            vec![0u32; width + 2 * MARGIN],
        );
        let mut expected_from_above = vec![0u32; width];
        for y in 0..band.height {
            let columns = above.windows(5).zip(history.windows(5));
            for (expected, (above, history)) in expected_from_above.iter_mut().zip(columns) {
                *expected = 4 * size_of(above[2])
                    + size_of(above[1])
                    + size_of(above[3])
                    + history[2]
                    + history.iter().sum::<u32>();
            }
            if !parent.values.is_empty() {
                let parents = parent.row((y / 2).min(parent.height - 1));
                for (x, expected) in expected_from_above.iter_mut().enumerate() {
                    *expected += size_of(parents[(x / 2).min(parent.width - 1)]);
                }
            }
            let (mut left, mut before) = (0i32, 0);
            for ((index, expected), up) in band
                .row_mut(y)
                .iter_mut()
                .zip(&expected_from_above)
                .zip(&above[MARGIN..])
            {
                let expected = expected + 7 * size_of(left) + 3 * size_of(before);
                let size = self.code_size(
                    simd,
                    coder,
                    state.quantizer(),
                    expected,
                    index.unsigned_abs(),
                ) as i32;
                let signs = (4 + 3 * left.signum() + up.signum()) as usize;
                let negative =
                    size > 0 && coder.bit(&mut self.signs[orientation][signs], *index < 0);
                *index = if negative { -size } else { size };
                (left, before) = (*index, left);
                state.follow(*index);
            }
            above[MARGIN..][..width].copy_from_slice(band.row(y));
            for (history, index) in history.iter_mut().zip(&above) {
                *history = *history / 2 + size_of(*index);
            }
        }
    }
}
