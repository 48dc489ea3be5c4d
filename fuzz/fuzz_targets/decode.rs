//! Any bytes must give an error or a picture, and a region must be part of that same picture, at
//! every size. A build with `--cfg fuzzing` ignores checksums.
//!
//! ```text
//! mkdir -p fuzz/corpus/decode
//! cargo +nightly fuzz run decode fuzz/corpus/decode tests/codec/golden -- -max_total_time=1200
//! ```

#![no_main]

use kohonen_rs::codec::{File, MOST_HALVINGS, Rect};
use kohonen_rs::parallel::Runner;
use kohonen_rs::simd::available_levels;

const MAX_PIXELS: usize = 1 << 15;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(file) = File::open(bytes, MAX_PIXELS) else {
        return;
    };
    // The length of the input makes the choices, so that every input is also a plain file.
    let (layout, levels, choice) = (file.layout(), available_levels(), bytes.len());
    let halvings = (choice / 2) as u32 % (MOST_HALVINGS + 1);
    let Ok(whole) = file.decode(&Runner::new(1), layout.area(), halvings) else {
        return;
    };
    let (top, left) = (choice % layout.height, choice / 3 % layout.width);
    let area = Rect {
        top,
        left,
        height: (layout.height - top).div_ceil(2),
        width: (layout.width - left).div_ceil(2),
    };

    // The region is decoded from only the parts of the file that it says it needs.
    let mut partial = File::without_tiles(bytes, bytes.len(), MAX_PIXELS).unwrap();
    for span in file.spans(area, halvings).unwrap() {
        partial.supply(span.start, &bytes[span]);
    }
    let is_padded = choice % 2 == 0 && partial.pad_pixels().is_ok();
    let runner = Runner::new(1).with_level(levels[choice % levels.len()].1);
    let part = partial.decode(&runner, area, halvings).unwrap();

    let (area, width) = (area.halved(halvings), layout.area().halved(halvings).width);
    let len = layout.pixel_bytes();
    for (i, pixel) in part.chunks(len + usize::from(is_padded)).enumerate() {
        let (y, x) = (area.top + i / area.width, area.left + i % area.width);
        assert_eq!(pixel[..len], whole[(y * width + x) * len..][..len]);
    }
});
