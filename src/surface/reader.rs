//! One form for every kind of range image.
//!
//! Each pixel has a *key* k and a *ray* d such that, on any plane, k = a·d for one vector a:
//!
//! | Kind       | k       | d                           |
//! |------------|---------|-----------------------------|
//! | depth map  | 1 / z   | (x/z, y/z, 1)               |
//! | cloud      | 1 / ‖p‖ | p / ‖p‖                     |
//! | height map | z       | (x, y, 1), scaled to ±½     |
//!
//! Sensor noise moves k and leaves d alone, so planes are fitted by linear least squares, at any
//! field of view. A hole's key is NaN.

use fearless_simd::{Level, dispatch};

use super::image::{Projection, RangeImage, StoredValues, wide, with_values, within};
use super::vector::normalized;

/// Distances and heights beyond these bounds, in a [`Chart`]'s unit, are holes. No sensor spans
/// them, and products of such values would leave the range of `f32`.
const NEAREST: f32 = 1e-9;
const FURTHEST: f32 = 1e9;
const HIGHEST: f32 = 1e12;
/// The datum is a multiple of this, in a [`Chart`]'s unit, so heights near zero are not shifted.
const DATUM_STEP: f64 = 1024.0;

/// How keys and rays relate to points. It uses a length unit that keeps them near 1: a power of two,
/// so the choice does not change how anything is rounded.
#[derive(Debug, Clone, Copy)]
pub struct Chart {
    /// The chart's unit of length, in the image's.
    pub unit: f64,
    /// Subtracted from heights, so that a map far above zero keeps its detail.
    datum: f64,
    /// The distances between a height map's columns and rows; none for the other kinds.
    spacing: Option<[f64; 2]>,
    /// In a depth map or a height map, a ray starts with ((col, row) − `center`) / `focal`.
    pub focal: [f64; 2],
    center: [f64; 2],
}

impl Chart {
    fn new(image: &RangeImage, reference: f64) -> Self {
        let power_of_two = |length: f64| length.log2().round().exp2();
        let size = [image.width as f64, image.height as f64];
        let chart = Self {
            unit: power_of_two(reference),
            datum: 0.0,
            spacing: None,
            focal: size,
            center: size.map(|n| n / 2.0),
        };
        match image.projection {
            Projection::Cloud => chart,
            Projection::Pinhole { focal, center, .. } => Self {
                focal,
                center,
                ..chart
            },
            Projection::Heights { spacing, .. } => {
                let unit = power_of_two(spacing[0]);
                let datum = (reference / unit / DATUM_STEP).trunc() * DATUM_STEP * unit;
                let spacing = Some(spacing);
                Self {
                    unit,
                    datum,
                    spacing,
                    ..chart
                }
            }
        }
    }

    /// Whether the rays meet in a point.
    #[inline(always)]
    pub fn is_perspective(&self) -> bool {
        self.spacing.is_none()
    }

    /// The point, in the image's own unit, with this ray and key or any multiple of both.
    pub fn locate(&self, ray: [f64; 3], key: f64) -> [f64; 3] {
        let Some(spacing) = self.spacing else {
            return ray.map(|c| c / key * self.unit);
        };
        let along = |i: usize| (ray[i] / ray[2] * self.focal[i] + self.center[i]) * spacing[i];
        [along(0), along(1), key / ray[2] * self.unit + self.datum]
    }

    /// The unit normal, facing the sensor, of the plane k = `plane`·d.
    pub fn normal(&self, plane: [f64; 3]) -> [f64; 3] {
        let away = self.spacing.map_or(plane, |spacing| {
            let slope = |i: usize| plane[i] * self.unit / (self.focal[i] * spacing[i]);
            [slope(0), slope(1), -1.0]
        });
        normalized(away).map(|c| -c)
    }
}

/// Reads keys, rays and points as `f32`, in the units of a [`Chart`].
#[derive(Debug, Clone, Copy)]
pub struct Reader<'a> {
    pub image: RangeImage<'a>,
    pub chart: Chart,
    level: Level,
}

impl<'a> Reader<'a> {
    /// A reader for an image whose typical distance is `reference`.
    pub fn new(image: RangeImage<'a>, reference: f64, level: Level) -> Self {
        let chart = Chart::new(&image, reference);
        Self {
            image,
            chart,
            level,
        }
    }

    /// The keys of `keys.len()` pixels of a row, from `col` on.
    pub fn keys(&self, row: usize, col: usize, keys: &mut [f32]) {
        let at = row * self.image.width + col;
        dispatch!(self.level, _simd => with_values!(self.image.values, values => {
            self.convert_keys(values, at, keys)
        }));
    }

    #[inline(always)]
    fn convert_keys<T: Copy + Into<f64>>(&self, values: &[T], at: usize, keys: &mut [f32]) {
        #[inline(always)]
        fn inverse(distance: f32) -> f32 {
            let usable = (distance > NEAREST) & (distance < FURTHEST);
            1.0 / if usable { distance } else { f32::NAN }
        }
        let measured = self.image.measured;
        match self.image.projection {
            Projection::Pinhole { scale, .. } => {
                let factor = 1.0 / (scale * self.chart.unit);
                for (key, &value) in keys.iter_mut().zip(&values[at..]) {
                    *key = inverse((within(measured, wide(value)) * factor) as f32);
                }
            }
            Projection::Heights { scale, .. } => {
                let (factor, datum) = (1.0 / (scale * self.chart.unit), self.chart.datum * scale);
                for (key, &value) in keys.iter_mut().zip(&values[at..]) {
                    let height = ((within(measured, wide(value)) - datum) * factor) as f32;
                    *key = if height.abs() < HIGHEST {
                        height
                    } else {
                        f32::NAN
                    };
                }
            }
            Projection::Cloud => {
                let factor = 1.0 / self.chart.unit;
                for (key, point) in keys.iter_mut().zip(values[3 * at..].as_chunks::<3>().0) {
                    let x = (wide(point[0]) * factor) as f32;
                    let y = (wide(point[1]) * factor) as f32;
                    let z = (wide(point[2]) * factor) as f32;
                    *key = inverse((x * x + y * y + z * z).sqrt());
                }
            }
        }
    }

    /// The points of the pixels that `keys` was read from. They are arbitrary at holes.
    pub fn points(&self, row: usize, col: usize, keys: &[f32], [x, y, z]: [&mut [f32]; 3]) {
        let n = keys.len();
        let (x, y, z) = (&mut x[..n], &mut y[..n], &mut z[..n]);
        dispatch!(self.level, _simd => match self.image.projection {
            Projection::Cloud => with_values!(self.image.values, values => {
                let points = &values[3 * (row * self.image.width + col)..].as_chunks::<3>().0[..n];
                let factor = 1.0 / self.chart.unit;
                for i in 0..n {
                    x[i] = (wide(points[i][0]) * factor) as f32;
                    y[i] = (wide(points[i][1]) * factor) as f32;
                    z[i] = (wide(points[i][2]) * factor) as f32;
                }
            }),
            Projection::Pinhole { .. } => {
                self.grid_rays(row, col, x, y);
                for i in 0..n {
                    z[i] = 1.0 / keys[i];
                    x[i] *= z[i];
                    y[i] *= z[i];
                }
            }
            Projection::Heights { spacing, .. } => {
                ramp(col as f64, spacing[0] / self.chart.unit, x);
                y.fill((row as f64 * spacing[1] / self.chart.unit) as f32);
                z.copy_from_slice(keys);
            }
        });
    }

    /// The rays of the pixels that `keys` was read from. They are arbitrary at holes.
    #[inline(always)]
    pub fn rays(&self, row: usize, col: usize, keys: &[f32], [x, y, z]: [&mut [f32]; 3]) {
        let n = keys.len();
        if self.image.projection == Projection::Cloud {
            self.points(row, col, keys, [x, y, z]);
            for axis in [x, y, z] {
                for (value, key) in axis.iter_mut().zip(keys) {
                    *value *= key;
                }
            }
        } else {
            self.grid_rays(row, col, &mut x[..n], &mut y[..n]);
            z[..n].fill(1.0);
        }
    }

    /// The first two components of the rays of a depth map or a height map.
    #[inline(always)]
    pub fn grid_rays(&self, row: usize, col: usize, u: &mut [f32], v: &mut [f32]) {
        let Chart { focal, center, .. } = self.chart;
        ramp(col as f64 - center[0], 1.0 / focal[0], u);
        v.fill(((row as f64 - center[1]) / focal[1]) as f32);
    }
}

/// Sets `values[i]` to (`first` + i) · `step`.
#[inline(always)]
fn ramp(first: f64, step: f64, values: &mut [f32]) {
    let (first, step) = (first as f32, step as f32);
    for (i, value) in values.iter_mut().enumerate() {
        *value = (first + i as i32 as f32) * step;
    }
}
