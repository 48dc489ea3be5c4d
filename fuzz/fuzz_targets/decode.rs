//! Any bytes must give an error or a picture, and a region must be part of that same picture.
//! A build with `--cfg fuzzing` ignores checksums.
//!
//! ```text
//! mkdir -p fuzz/corpus/decode
//! cargo +nightly fuzz run decode fuzz/corpus/decode tests/codec/golden -- -max_total_time=1200
//! ```

#![no_main]

use kohonen_rs::codec::{File, Rect};
use kohonen_rs::parallel::Runner;
use kohonen_rs::simd::available_levels;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(file) = File::open(bytes, 1 << 15) else {
        return;
    };
    let (layout, levels) = (file.layout(), available_levels());
    let Ok(whole) = file.decode(&Runner::new(1), layout.area(), 0) else {
        return;
    };
    let (top, left) = (bytes.len() % layout.height, bytes.len() / 3 % layout.width);
    let height = (layout.height - top).div_ceil(2);
    let width = (layout.width - left).div_ceil(2);
    let runner = Runner::new(1).with_level(levels[bytes.len() % levels.len()].1);
    let part = file
        .decode(
            &runner,
            Rect {
                top,
                left,
                height,
                width,
            },
            0,
        )
        .unwrap();
    for (y, row) in (top..).zip(part.chunks(width * layout.pixel_bytes())) {
        assert_eq!(
            row,
            &whole[(y * layout.width + left) * layout.pixel_bytes()..][..row.len()]
        );
    }
});
