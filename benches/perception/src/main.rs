//! `perception WIDTH` reads an original and a copy as raw RGB bytes from standard input, and prints
//! their SSIMULACRA2 and the 3-norm of their butteraugli distance.

use std::error::Error;
use std::io::Read;

use butteraugli::{ButteraugliParams, Img, RGB8};
use fast_ssim2::{PixelDescriptor, PixelSlice};

fn main() -> Result<(), Box<dyn Error>> {
    let width: usize = std::env::args().nth(1).ok_or("give the width")?.parse()?;
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    let (original, copy) = bytes.split_at(bytes.len() / 2);
    let height = original.len() / (3 * width);

    let [a, b] = [original, copy].map(|bytes| {
        let kind = PixelDescriptor::RGB8_SRGB;
        PixelSlice::new(bytes, width as u32, height as u32, 3 * width, kind).expect("whole rows")
    });
    let ssimulacra2 = fast_ssim2::compute_ssimulacra2(&a, &b)?;

    let [a, b] = [original, copy].map(|bytes| {
        let pixels = bytes.chunks(3).map(|p| RGB8::new(p[0], p[1], p[2]));
        Img::new(pixels.collect::<Vec<_>>(), width, height)
    });
    let distance = butteraugli::butteraugli(a.as_ref(), b.as_ref(), &ButteraugliParams::default())?;
    println!("{ssimulacra2} {}", distance.pnorm_3);
    Ok(())
}
