//! Pixels of few colors, as from a GIF or a map: a list of the colors, then each pixel's index.
//!
//! An index is guessed as a drawing's pixel is. If no guess is right it is spelled out bit by bit,
//! by what has been seen next to the colors of W and N. That also suits dithering, where neighbors
//! are far apart in color.

use rustc_hash::FxHashMap;

use super::repeats::{Repeats, SPAN};
use crate::codec::entropy::range::{BitModel, Coder, Decoder, Encoder};
use crate::codec::raster::{Raster, Shape, packed, unpacked};
use crate::error::Result;
use crate::memory;

const MOST_COLORS: usize = 256;
/// With more shades than this, gray is a smooth picture, which prediction suits better.
const MOST_GRAYS: usize = 64;
/// Indices kept on each side of a row, for the guesses.
const MARGIN: usize = 2;
/// Colors are listed by brightness, and this many top bits of an index are its shade.
const SHADE_BITS: u32 = 4;

/// The stream for one to four channels, unless they have too many colors, too few to need a list,
/// or take more than `budget` bytes.
pub fn encode_within(raster: &Raster, budget: usize) -> Result<Option<Vec<u8>>> {
    let Shape {
        width, channels, ..
    } = raster.shape;
    let most = [MOST_GRAYS, MOST_COLORS][usize::from(channels > 1)];
    let (mut indices, mut last) = (FxHashMap::default(), None);
    for color in raster.values.chunks_exact(channels).map(packed) {
        if last.replace(color) != Some(color) {
            indices.insert(color, 0);
            if indices.len() > most {
                return Ok(None);
            }
        }
    }
    if indices.len() <= 2 {
        return Ok(None);
    }
    let mut colors: Vec<_> = indices.keys().copied().collect();
    let brightness = |color| unpacked(color, channels).map(u32::from).sum::<u32>();
    colors.sort_unstable_by_key(|&color| (brightness(color), color));
    indices.extend(colors.iter().copied().zip(0..));
    let samples = colors.into_iter().flat_map(|c| unpacked(c, channels));

    let mut encoder = Encoder::default();
    let mut model = Indexed::open(&mut encoder, raster.shape, &mut samples.collect())?;
    let mut row = vec![0; width];
    for pixels in raster.values.chunks(raster.shape.row_len()) {
        for (index, pixel) in row.iter_mut().zip(pixels.chunks_exact(channels)) {
            *index = indices[&packed(pixel)];
        }
        model.code_row(&mut encoder, &mut row);
        if encoder.written() > budget {
            return Ok(None);
        }
    }
    Ok(Some(encoder.finish()).filter(|bytes| bytes.len() <= budget))
}

/// Hands the rows of a stream to `keep_row`, in order. Every string of bytes means some picture.
pub fn decode(bytes: &[u8], shape: Shape, keep_row: &mut dyn FnMut(&[u16])) -> Result<()> {
    let (mut decoder, mut colors) = (Decoder::new(bytes), Vec::new());
    let mut model = Indexed::open(&mut decoder, shape, &mut colors)?;
    let (mut row, mut samples) = (vec![0; shape.width], vec![0; shape.row_len()]);
    for _ in 0..shape.height {
        model.code_row(&mut decoder, &mut row);
        for (pixel, &index) in samples.chunks_exact_mut(shape.channels).zip(&row) {
            let color = &colors[index as usize * shape.channels..];
            pixel
                .iter_mut()
                .zip(color)
                .for_each(|(to, from)| *to = *from);
        }
        keep_row(&samples);
    }
    Ok(())
}

struct Indexed {
    last_index: usize,
    index_bits: u32,
    repeats: Repeats<1>,
    /// For each color, a binary tree of the indices that were spelled out next to it.
    beside: Vec<BitModel>,
    /// The same for each shade. A model of `beside` starts from here.
    by_shade: Vec<BitModel>,
    /// The last three rows, with their margins.
    rows: [Vec<[i32; 1]>; 3],
}

impl Indexed {
    /// Codes the samples of the list of colors.
    fn open(coder: &mut impl Coder, shape: Shape, colors: &mut Vec<u16>) -> Result<Self> {
        let count = colors.len() / shape.channels;
        let count = coder.bits(8, count.saturating_sub(1) as u32) as usize + 1;
        colors.resize(count * shape.channels, 0);
        for sample in colors {
            *sample = coder.bits(shape.bits, (*sample).into()) as u16;
        }
        let index_bits = count.next_power_of_two().ilog2();
        Ok(Self {
            last_index: count - 1,
            index_bits,
            repeats: Repeats::new()?,
            beside: memory::filled(BitModel::default(), count << index_bits)?,
            by_shade: vec![BitModel::default(); 1 << (SHADE_BITS + index_bits)],
            rows: [(); 3].map(|()| vec![[0]; shape.width + 2 * MARGIN]),
        })
    }

    fn code_row(&mut self, coder: &mut impl Coder, indices: &mut [i32]) {
        let (mut rows, end) = (std::mem::take(&mut self.rows), MARGIN + indices.len());
        rows.rotate_left(1);
        let [higher, above, row] = &mut rows;
        let (first, last) = (above[MARGIN], above[end - 1]);
        above[end..].fill(last);
        above[..MARGIN].fill(first);
        row[..MARGIN].fill(first);
        row[MARGIN..end].as_flattened_mut().copy_from_slice(indices);
        for start in (MARGIN..end).step_by(SPAN) {
            let span = start..(start + SPAN).min(end);
            if self.repeats.code_span(coder, above, row, span.clone()) {
                continue;
            }
            for x in span {
                if !self.repeats.code_pixel(coder, [higher, above], row, x) {
                    let known = [row[x - 1], above[x], row[x]].map(|[index]| index as usize);
                    row[x] = [self.spell(coder, known) as i32];
                    self.repeats.remember(row[x]);
                }
            }
        }
        indices.copy_from_slice(row[MARGIN..end].as_flattened());
        self.rows = rows;
    }

    /// Codes an index from its highest bit.
    #[inline(always)]
    fn spell(&mut self, coder: &mut impl Coder, [w, n, index]: [usize; 3]) -> usize {
        let bits = self.index_bits;
        let shade = w.midpoint(n) >> bits.saturating_sub(SHADE_BITS);
        let mut node = 1;
        for place in (0..bits).rev() {
            let parent = &mut self.by_shade[shade << bits | node];
            let places = [w << bits | node, n << bits | node];
            let mut sum = 0;
            for at in places {
                if self.beside[at].seen() == 0 {
                    self.beside[at] = parent.heir();
                }
                sum += self.beside[at].probability();
            }
            let bit = coder.decide((sum / 2).max(1), index >> place & 1 == 1);
            parent.learn(bit);
            places.into_iter().for_each(|at| self.beside[at].learn(bit));
            node = 2 * node + usize::from(bit);
        }
        (node - (1 << bits)).min(self.last_index)
    }
}
