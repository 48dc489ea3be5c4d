//! The places where the pieces of two planes touch. All upper layers judge by this.

use fearless_simd::dispatch;

use super::agglomerate::{Additive, Between, add_up};
use super::bits;
use super::graph::Evidence;
use super::mosaic::{Adjacent, Mosaic};
use super::whitened::Whitened;
use crate::error::Result;
use crate::memory::{collected, push, reserved};
use crate::parallel::Runner;
use crate::surface::vector::{dot, minus, norm, normalized};

/// By how many pixels a border may miss the line where its two surfaces meet.
const MISPLACED: f64 = 1.5;

/// Where two pieces of different units touch.
#[derive(Debug, Clone, Copy)]
pub struct Touch {
    units: [u32; 2],
    /// In pixel sides.
    pub length: f64,
    /// The unit ray in the middle of the border.
    pub ray: [f64; 3],
    /// From there across the border, as far as a crease may be from it.
    leeway: [f64; 3],
    /// 1/σ, for a unit ray.
    per_sigma: f64,
    /// The gap between the planes of the two units that the pixels competed for.
    pub facet_gap: f64,
}

impl Touch {
    /// How many σ two planes are apart here, beyond what a slightly misplaced crease leaves.
    pub fn gap(&self, [a, b]: [[f64; 3]; 2]) -> f64 {
        let apart = minus(a, b);
        (dot(apart, self.ray).abs() - dot(apart, self.leeway).abs()) * self.per_sigma
    }

    /// The ray over its σ, weighted by the length. The keys of two planes along it differ by their gap.
    pub fn place(&self) -> [f64; 3] {
        self.ray.map(|part| part * self.per_sigma * self.length)
    }

    /// `facets` are the planes of the two pieces' units.
    fn new(frame: &Whitened, at: &Adjacent, facets: [[f64; 3]; 2]) -> Self {
        let pixels = bits::border_pixels(at.pieces[0].mask, at.pieces[1].mask, at.side);
        // Either pixel may be a thin hole, which has no ray.
        let mut span = 1.0;
        let rays = [0, 1].map(|i| {
            let (mask, tile) = (at.pieces[i].mask, at.pieces[i].tile as usize);
            let ((row, col), steps) = bits::nearest(mask & frame.measured(tile), pixels[i]);
            let (top, left) = frame.corner(tile);
            span += steps as f64;
            frame.ray(top + row, left + col)
        });
        let [p, q] = rays.map(normalized);
        let per_sigma = norm(rays[0]).min(norm(rays[1]));
        let mut touch = Self {
            units: at.pieces.map(|piece| piece.unit),
            length: at.length.into(),
            ray: normalized([p[0] + q[0], p[1] + q[1], p[2] + q[2]]),
            leeway: minus(p, q).map(|part| part * (0.5 + MISPLACED / span)),
            per_sigma,
            facet_gap: 0.0,
        };
        touch.facet_gap = touch.gap(facets);
        touch
    }
}

/// All touches, by district.
#[derive(Clone)]
pub struct Touches {
    districts: Vec<Vec<Touch>>,
    /// What has become of the units that the touches name.
    unit_of: Vec<u32>,
}

impl Touches {
    pub fn new(
        frame: &Whitened,
        mosaic: &Mosaic,
        units: &[Evidence],
        runner: &Runner,
    ) -> Result<Self> {
        let facets = collected(units.iter().map(|unit| unit.moments.fit().0))?;
        let districts = runner.map(0..frame.grid.districts(), |district| {
            let mut touches = Vec::new();
            dispatch!(runner.level(), _simd => mosaic.contacts::<true>(district, #[inline(always)] |at| {
                let [a, b] = at.pieces;
                if a.unit == b.unit {
                    return Ok(());
                }
                let facets = [facets[a.unit as usize], facets[b.unit as usize]];
                push(&mut touches, Touch::new(frame, &at, facets))
            }))?;
            Ok(touches)
        })?;
        let unit_of = collected(0..units.len() as u32)?;
        Ok(Self { districts, unit_of })
    }

    /// Renumbers the units.
    pub fn renumber(&mut self, numbers: &[u32]) {
        for unit in &mut self.unit_of {
            *unit = numbers[*unit as usize];
        }
    }

    /// The borders between groups of units, ordered by their ends: the sums of what `sample` makes
    /// of each touch and its two groups.
    pub fn borders<B: Additive + Send>(
        &self,
        group_of: impl Fn(u32) -> u32 + Sync,
        sample: impl Fn(&Touch, [u32; 2]) -> B + Sync,
        runner: &Runner,
    ) -> Result<Vec<Between<B>>> {
        let job = |(): &mut (), touches: &Vec<Touch>| {
            let mut borders = reserved(touches.len())?;
            for touch in touches {
                let ends = touch
                    .units
                    .map(|unit| group_of(self.unit_of[unit as usize]));
                if ends[0] != ends[1] {
                    borders.push((ends, sample(touch, ends)));
                }
            }
            add_up(&mut borders);
            Ok(borders)
        };
        let mut all = Vec::new();
        runner.reduce(
            self.districts.iter(),
            || Ok(()),
            job,
            |borders| {
                borders
                    .into_iter()
                    .try_for_each(|border| push(&mut all, border))
            },
        )?;
        add_up(&mut all);
        Ok(all)
    }
}
