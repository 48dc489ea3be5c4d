//! Two colors: one bit a pixel, modelled on 19 pixels that are already known. A context that is
//! met for the first time starts from what its ten inner pixels (o) have learnt.
//!
//! ```text
//!       x x x
//!     x o o o x
//!   x o o o o o x
//! x x o o ?
//! ```

use super::over_budget;
use crate::codec::entropy::range::{BitModel, Coder};

/// Where the surroundings of this many pixels have one color, one bit says if they have it too.
const SPAN: usize = 16;
const MARGIN: usize = 4;

pub fn code<C: Coder, const N: usize>(
    coder: &mut C,
    pixels: &mut [[u16; N]],
    width: usize,
    colors: [[u16; N]; 2],
    budget: usize,
) {
    let (mut wide, mut inner) = (
        vec![BitModel::default(); 1 << 19],
        [BitModel::default(); 1 << 10],
    );
    let mut spans = [BitModel::default(); 4];
    let mut rows = [(); 4].map(|()| vec![0u8; width + 2 * MARGIN]);
    for pixels in pixels.chunks_mut(width) {
        rows.rotate_left(1);
        let [third, second, first, row] = &mut rows;
        if C::ENCODES {
            for (bit, pixel) in row[MARGIN..].iter_mut().zip(&*pixels) {
                *bit = u8::from(*pixel != colors[0]);
            }
        }
        let mut was_plain = false;
        for start in (0..width).step_by(SPAN) {
            let len = SPAN.min(width - start);
            let around = start..start + len + 2 * MARGIN;
            let (third, second, first) = (
                &third[around.clone()],
                &second[around.clone()],
                &first[around.clone()],
            );
            let row = &mut row[around];
            let color = row[MARGIN - 1];
            let is_plain = |bits: &[u8]| {
                bits == &[[0; SPAN + MARGIN], [1; SPAN + MARGIN]][usize::from(color)][..bits.len()]
            };
            let near = 2..len + 2 * MARGIN - 2;
            was_plain = is_plain(&first[near.clone()]) && is_plain(&second[near]) && {
                let model = &mut spans[2 * usize::from(color) + usize::from(was_plain)];
                coder.bit(model, C::ENCODES && is_plain(&row[MARGIN..][..len]))
            };
            if was_plain {
                row[MARGIN..][..len].fill(color);
                continue;
            }
            let packed = |bits: &[u8]| {
                bits.iter()
                    .fold(0, |packed, &bit| packed << 1 | usize::from(bit))
            };
            let [mut left, mut up1, mut up2, mut up3] =
                [&row[..4], &first[1..7], &second[2..6], &third[3..5]].map(packed);
            for x in MARGIN..MARGIN + len {
                up1 = up1 << 1 | usize::from(first[x + 3]);
                up2 = up2 << 1 | usize::from(second[x + 2]);
                up3 = up3 << 1 | usize::from(third[x + 1]);
                let model =
                    &mut wide[(up3 & 7) << 16 | (up2 & 31) << 11 | (up1 & 127) << 4 | left & 15];
                let parent = &mut inner[(up2 >> 1 & 7) << 7 | (up1 >> 1 & 31) << 2 | left & 3];
                if model.seen() == 0 {
                    *model = parent.heir();
                }
                let young = model.seen() < 16;
                let bit = coder.bit(model, row[x] == 1);
                if young {
                    parent.learn(bit);
                }
                (row[x], left) = (u8::from(bit), left << 1 | usize::from(bit));
            }
        }
        if !C::ENCODES {
            for (pixel, &bit) in pixels.iter_mut().zip(&row[MARGIN..]) {
                *pixel = if bit == 0 { colors[0] } else { colors[1] };
            }
        }
        if over_budget(coder, budget) {
            return;
        }
    }
}
