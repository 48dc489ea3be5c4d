//! Whole files, at every SIMD level. The Python tests cover the options and the golden files.

use super::*;
use crate::error::Error;
use crate::parallel::Runner;
use crate::rng::Rng;
use crate::simd::available_levels;

/// Waves and edges with a little noise.
fn picture(layout: Layout, rng: &mut Rng) -> Vec<u8> {
    let row_len = layout.width * layout.pixel_bytes();
    let sample = |i: usize| {
        let y = i / row_len;
        let x = i % row_len / layout.pixel_bytes();
        let c = i % layout.pixel_bytes();
        let wave = 50.0 * ((x * (c + 1) + 2 * y) as f64 / 9.0).sin();
        let value = 90.0 + wave + 70.0 * f64::from((x + y / 2) % 40 < 13) + 3.0 * rng.normal();
        if layout.sample == SampleType::Bool {
            u8::from(value > 110.0)
        } else {
            value as u8
        }
    };
    (0..layout.height * row_len).map(sample).collect()
}

fn encoded(runner: &Runner, layout: Layout, pixels: &[u8], goal: Goal) -> Vec<u8> {
    let options = Options {
        goal,
        effort: 3,
        ..Options::default()
    };
    let image = Image::new(layout, pixels).unwrap();
    encode(runner, &image, &options, &Metadata::default())
        .unwrap()
        .to_bytes()
        .unwrap()
}

fn decoded(runner: &Runner, bytes: &[u8]) -> Vec<u8> {
    let file = File::open(bytes, MAX_PIXELS).unwrap();
    file.decode(runner, file.layout().area(), 0).unwrap()
}

#[test]
fn every_level_encodes_well_and_decodes_alike() {
    let mut rng = Rng::new(1);
    let sizes = [(1, 1), (2, 67), (17, 3), (33, 130), (70, 65), (131, 1030)];
    for ((height, width), channels) in sizes.into_iter().zip([1, 4, 2, 1, 3, 3]) {
        let layout = Layout::new(height, width, channels, SampleType::U8);
        let pixels = picture(layout, &mut rng);
        let runners: Vec<_> = (1..)
            .zip(available_levels())
            .map(|(n, (_, level))| Runner::new(n).with_level(level))
            .collect();
        for runner in &runners {
            let bytes = encoded(runner, layout, &pixels, Goal::Quality(80.0));
            let result = decoded(runner, &bytes);
            let error: usize = pixels
                .iter()
                .zip(&result)
                .map(|(a, b)| usize::from(a.abs_diff(*b)).pow(2))
                .sum();
            assert!(error < 60 * pixels.len(), "{layout:?}");
            assert!(runners.iter().all(|other| decoded(other, &bytes) == result));
        }
    }
}

#[test]
fn lossless_files_are_exact() {
    let (mut rng, runner) = (Rng::new(2), Runner::new(1));
    for case in 0..48 {
        let (height, width) = (1 + rng.below(50), 1 + rng.below(50));
        let layout = Layout::new(height, width, 1 + case % 6, SampleType::NAMED[case % 5].1);
        let pixels = picture(layout, &mut rng);
        assert_eq!(
            decoded(&runner, &encoded(&runner, layout, &pixels, Goal::Lossless)),
            pixels
        );
    }
}

#[test]
fn bounded_files_are_the_same_at_every_level() {
    let mut rng = Rng::new(4);
    for (_, sample) in SampleType::NAMED {
        let layout = Layout::new(37, 70, 5, sample);
        let pixels = picture(layout, &mut rng);
        let outcomes = available_levels().into_iter().map(|(_, level)| {
            let runner = Runner::new(1).with_level(level);
            let bytes = encoded(&runner, layout, &pixels, Goal::MaxError(3.0));
            (decoded(&runner, &bytes), bytes)
        });
        let outcomes: Vec<_> = outcomes.collect();
        assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
    }
}

/// A golden file with a few changes to a tile or to its header, and with right checksums.
fn mutated(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let file = File::open(bytes, MAX_PIXELS).unwrap();
    let tiles = (0..file.header.grid.count()).map(|number| file.tile(number).unwrap().to_vec());
    let mut tiles: Vec<_> = tiles.collect();
    let (count, in_header) = (tiles.len(), rng.below(4) == 0);
    let tile = &mut tiles[rng.below(count)];
    for _ in 0..rng.below(3) + usize::from(!in_header) {
        // Most fields stand at the start of a tile.
        let reach = tile.len().min(4 << rng.below(12));
        let at = rng.below(reach);
        match rng.below(8) {
            0 => tile.truncate(at + 1),
            1 => tile.insert(at, rng.bits() as u8),
            2 => tile[at..].iter_mut().take(9).for_each(|byte| *byte = 255),
            3 => tile[at] = rng.below(8) as u8,
            _ => tile[at] ^= 1 << rng.below(8),
        }
    }
    let encoded = Encoded::new(file.header.clone(), file.metadata(), tiles).unwrap();
    let mut bytes = encoded.to_bytes().unwrap();
    if in_header {
        let end = File::header_size(&bytes).unwrap() - 4;
        bytes[6 + rng.below(9)] = [1, 2, 4, 8, 16, 32, rng.below(128) as u8][rng.below(7)];
        let checksum = crc32fast::hash(&bytes[..end]).to_le_bytes();
        bytes[end..][..4].copy_from_slice(&checksum);
    }
    bytes
}

/// Decodes mutations of each golden file. Any may be refused, but none may panic.
fn survive_mutations(rounds: u64) {
    const MOST_PIXELS: usize = 1 << 15;
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/codec/golden"));
    let (runner, mut outcomes) = (Runner::new(1), [0; 2]);
    for entry in folder.unwrap() {
        let golden = std::fs::read(entry.unwrap().path()).unwrap();
        for seed in 0..rounds {
            let mut rng = Rng::new(seed);
            let bytes = mutated(&golden, &mut rng);
            let pixels = File::open(&bytes, MOST_PIXELS).and_then(|file| {
                let halvings = rng.below(6).saturating_sub(2) as u32;
                file.decode(&runner, file.layout().area(), halvings)
            });
            outcomes[usize::from(pixels.is_ok())] += 1;
        }
    }
    println!("refused and decoded: {outcomes:?}");
    assert!(outcomes.iter().all(|&count| count > rounds));
}

#[test]
fn damage_behind_right_checksums_is_survived() {
    survive_mutations(30);
}

#[test]
#[ignore = "takes minutes"]
fn much_damage_behind_right_checksums_is_survived() {
    survive_mutations(10_000);
}

#[test]
fn an_interrupt_stops_decoding() {
    let layout = Layout::new(9, 9, 1, SampleType::U8);
    let bytes = encoded(&Runner::new(1), layout, &[7; 81], Goal::Lossless);
    let runner = Runner::new(1).with_interrupt(&|| true);
    while runner.check().is_ok() {
        std::thread::yield_now();
    }
    let outcome = File::open(&bytes, 81)
        .unwrap()
        .decode(&runner, layout.area(), 0);
    assert_eq!(outcome, Err(Error::Interrupted));
}

#[test]
fn training_is_repeatable_and_gives_tables_of_the_shipped_size() {
    let pixels = picture(Layout::new(256, 256, 3, SampleType::U8), &mut Rng::new(3));
    let photos = [Photo {
        pixels: &pixels,
        width: 256,
    }];
    let [one, two] = [1, 2]
        .map(|threads| train_tables(&Runner::new(threads), Syntax::Plain, &photos, 1, 0).unwrap());
    assert!(one == two);
    assert_eq!(one.len(), include_bytes!("pyramid/tables.bin").len());
}
