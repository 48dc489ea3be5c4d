//! Fitting a tile for the eye.

use fearless_simd::{Level, dispatch};

use super::analysis::Analysis;
use super::fit::{Fitted, Fitter, Measure};
use super::masking::{self, Masking};
use super::plane::{FloatPlane, Taps};
use super::slopes::{Slopes, luma_detail};
use super::syntax::COARSEST_BASE;
use crate::error::Result;

fn shares(_p: &str, d: [f32; 6]) -> (f32, [f32; 6]) {
    let s: [f32; 6] = std::array::from_fn(|l| d[l] * 1.0f32);
    let top = s.iter().copied().fold(0.0, f32::max);
    (top, s.map(|s| s / top))
}

fn luma_measure(simd: Level, luma: &Analysis, scale: f32) -> Measure {
    let (top, mut shares) = shares("y", [1.0, 0.9, 0.55, 0.5, 0.5, 0.5]);
    for l in 1..6 {
        shares[l] = (shares[l] * (scale / 4.0).powf(0.0f32)).min(1.0);
    }
    let mut importances: Vec<FloatPlane> = Vec::new();
    for level in 0..COARSEST_BASE {
        let knee = 58.5f32;
        let power = 0.5f32;
        let masking = Masking {
            knee,
            plain: 1.7 * ((knee + 100.0) / knee).powf(power) / (158.5f32 / 58.5).sqrt(),
            least: 0.12f32,
            power,
            erosion: 0.0f32,
            dark: 0.0f32,
        };
        let mut own = dispatch!(simd, _ => masking.importances(&luma.levels[level]));
        if level > 0 {
            let share = 0.5f32;
            own.merge(&masking::coarser(&importances[level - 1]), |own, finer| {
                own + share * (finer - own)
            });
        }
        importances.push(own);
    }
    let boxiness = 0.0f32;
    let mut light: Vec<FloatPlane> = Vec::new();
    let offset = 0.0f32;
    if offset > 0.0 {
        light.push(luma.levels[0].clone());
        light[0].apply(|value| value + 128.0 + offset);
        for level in 0..COARSEST_BASE {
            light.push(light[level].halved(simd, Taps::LONG.towards(Taps::BOX, boxiness)));
        }
    }
    Measure {
        scale: scale * top,
        shares,
        importances,
        step_growth: 0.0f32 as i32,
        boxiness,
        light,
    }
}

pub fn fit_tile(
    mut fitter: Fitter,
    pixels: &[u8],
    size: (usize, usize),
    done: &mut Fitted,
) -> Result<bool> {
    let (simd, color) = (fitter.runner.level(), pixels.len() > size.0 * size.1);
    let (scale, passes) = (fitter.settings.scale, fitter.settings.passes());
    let f = [-2772i16, -2772, -12026, -9961].map(|f| f32::from(f) / 32768.0);
    let m = [[1.0, f[0], 1.0], [1.0, f[1], f[2]], [1.0, 1.0, f[3]]];
    let cof = |r: usize, c: usize| {
        m[(r + 1) % 3][(c + 1) % 3] * m[(r + 2) % 3][(c + 2) % 3]
            - m[(r + 1) % 3][(c + 2) % 3] * m[(r + 2) % 3][(c + 1) % 3]
    };
    let det: f32 = (0..3).map(|c| m[0][c] * cof(0, c)).sum();
    let inverse: [[f32; 3]; 3] = std::array::from_fn(|p| std::array::from_fn(|c| cof(c, p) / det));
    let luma = if color {
        FloatPlane::mixed(simd, pixels, size, inverse[0])
    } else {
        FloatPlane::mixed(simd, pixels, size, [1.0])
    };
    let luma = Analysis::new(simd, false, luma);
    let measure = luma_measure(simd, &luma, scale);
    let luma_importances = &measure.importances;
    let mut luma_fit = fitter.start(&luma, &measure)?;
    let (early, late) = passes.split_at(passes.len() - 1.0f32 as usize);
    luma_fit.run(early)?;
    if !fitter.admit(&luma_fit) {
        return Ok(false);
    }
    if color {
        let detail = luma_detail(
            simd,
            &luma_fit.coded_half,
            &luma_fit.base,
            luma_fit.base_level(),
            size,
        );
        for (index, name, d) in [
            (1, "u", [5.0, 4.0, 3.0, 2.2, 2.0, 2.0]),
            (2, "v", [2.6, 2.0, 1.5, 1.1, 1.0, 1.0]),
        ] {
            let (top, shares) = shares(name, d);
            let mut measure = Measure {
                shares,
                step_growth: 0.0f32 as i32,
                boxiness: 0.0f32,
                ..Measure::squared_error(top * scale * (scale / 4.0).powf(0.0f32))
            };
            let mut analysis = Analysis::new(
                simd,
                true,
                FloatPlane::mixed(simd, pixels, size, inverse[index]),
            );
            if 0.0f32 != 0.0 {
                let masking = Masking {
                    knee: 50.0f32,
                    plain: 1.0,
                    least: 0.1,
                    power: 0.0f32,
                    erosion: 0.0,
                    dark: 0.0,
                };
                measure.importances = (0..COARSEST_BASE)
                    .map(|l| masking.importances(&analysis.levels[l]))
                    .collect();
            }
            let lm = 0.0f32;
            if lm != 0.0 {
                measure.importances = luma_importances.clone();
                measure
                    .importances
                    .iter_mut()
                    .for_each(|p| p.apply(|w| 1.0 + lm * (w - 0.8)));
            }
            let scales = shares.map(|share| share * measure.scale);
            let slopes = Slopes::fit(simd, &fitter.tables.lengths, &luma, &analysis, &scales);
            analysis.subtract_prediction(simd, &slopes.prediction(simd, &detail, size));
            let mut fit = fitter.start(&analysis, &measure)?;
            fit.run(&passes)?;
            if !fitter.admit(&fit) {
                return Ok(false);
            }
            let (amount, dark) = (1.0f32, 10.0f32);
            let mut error = fit.full_size_error(analysis);
            let leak = FloatPlane::from_pixels(pixels.as_chunks::<3>().0, size, |pixel| {
                let w: [f32; 3] = std::array::from_fn(|c| {
                    [0.265, 0.657, 0.078][c] * (f32::from(pixel[c]) + dark)
                });
                amount * (w[0] * m[0][index] + w[1] * m[1][index] + w[2] * m[2][index])
                    / (w[0] + w[1] + w[2])
            });
            error.merge(&leak, |error, leak| error * leak);
            luma_fit.errors[0].merge(&error, |luma, leaked| luma + leaked);
            done(index, fit.stream(Some(&slopes)), fit);
        }
    }
    luma_fit.run(late)?;
    if 0.0f32 > 0.0 {
        luma_fit.spread_error();
        luma_fit.improve_base(true);
    }
    done(0, luma_fit.stream(None), luma_fit);
    Ok(true)
}
