//! Depth maps, height maps and organized clouds behind one interface.

use super::vector::norm;
use crate::error::{Error, Result};
use crate::parallel::Runner;

/// A coordinate of this magnitude or more is a no-data marker, such as the lowest `f32`.
pub const NO_DATA_FROM: f64 = 1e30;
/// The pixels that a thread takes at a time: enough to outweigh handing the job out.
pub(super) const JOB: usize = 1 << 15;

/// The stored values, row by row: one a pixel, or three for a cloud.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub enum StoredValues<'a> {
    U16(&'a [u16]),
    I16(&'a [i16]),
    F32(&'a [f32]),
    F64(&'a [f64]),
}

/// Evaluates `$body` with `$values` bound to the slice, whatever its type.
macro_rules! with_values {
    ($stored:expr, $values:ident => $body:expr) => {
        match $stored {
            StoredValues::U16($values) => $body,
            StoredValues::I16($values) => $body,
            StoredValues::F32($values) => $body,
            StoredValues::F64($values) => $body,
        }
    };
}

pub(super) use with_values;

#[inline(always)]
pub(super) fn wide(value: impl Into<f64>) -> f64 {
    value.into()
}

/// `value`, or NaN if it lies outside the range that the sensor measures.
#[inline(always)]
pub(super) fn within([least, greatest]: [f64; 2], value: f64) -> f64 {
    if (value >= least) & (value <= greatest) {
        value
    } else {
        f64::NAN
    }
}

/// How stored values become points.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Projection {
    /// Depths along the optical axis: z = value / `scale`. Zero is a hole.
    Pinhole {
        /// (fx, fy) in pixels. A negative one reverses its axis.
        focal: [f64; 2],
        /// (cx, cy) in pixels.
        center: [f64; 2],
        /// Stored values per unit of length.
        scale: f64,
    },
    /// Heights seen from +z: z = value / `scale`.
    Heights {
        /// The distances between columns and between rows.
        spacing: [f64; 2],
        /// Stored values per unit of length.
        scale: f64,
    },
    /// Points seen from the origin, which is itself a hole.
    Cloud,
}

/// A borrowed range image. NaN and anything beyond ±10³⁰, such as a no-data value, is a hole.
#[derive(Debug, Clone, Copy)]
pub struct RangeImage<'a> {
    pub(super) values: StoredValues<'a>,
    /// The least and the greatest stored depth or height that is a measurement.
    pub(super) measured: [f64; 2],
    pub(crate) projection: Projection,
    pub(crate) height: usize,
    pub(crate) width: usize,
}

impl<'a> RangeImage<'a> {
    /// An image of `[height, width]` pixels.
    pub fn new(
        values: StoredValues<'a>,
        shape: [usize; 2],
        projection: Projection,
    ) -> Result<Self> {
        let [height, width] = shape;
        let channels = if projection == Projection::Cloud {
            3
        } else {
            1
        };
        let len = with_values!(values, values => values.len());
        if len == 0 || height.saturating_mul(width).saturating_mul(channels) != len {
            let message = format!("{len} values do not make a range image of {height}×{width}");
            return Err(Error::invalid(message));
        }
        Ok(Self {
            values,
            measured: [f64::NEG_INFINITY, f64::INFINITY],
            projection,
            height,
            width,
        })
    }

    /// This image with holes where a stored depth or height lies outside `[least, greatest]`.
    pub fn measuring(self, measured: [f64; 2]) -> Self {
        Self { measured, ..self }
    }

    /// The number of pixels.
    pub fn pixels(&self) -> usize {
        self.height * self.width
    }

    /// Whether the rays meet in a point.
    pub(crate) fn is_perspective(&self) -> bool {
        !matches!(self.projection, Projection::Heights { .. })
    }

    /// The point at a pixel, unless it is a hole.
    #[inline]
    pub fn point(&self, row: usize, col: usize) -> Option<[f64; 3]> {
        let value = |at: usize| with_values!(self.values, values => wide(values[at]));
        let at = row * self.width + col;
        let (x, y) = (col as f64, row as f64);
        let point = match self.projection {
            Projection::Pinhole {
                focal,
                center,
                scale,
            } => {
                let z = Some(within(self.measured, value(at)) / scale).filter(|&z| z > 0.0)?;
                let [u, v] = [(x - center[0]) / focal[0], (y - center[1]) / focal[1]];
                [u * z, v * z, z]
            }
            Projection::Heights { spacing, scale } => [
                x * spacing[0],
                y * spacing[1],
                within(self.measured, value(at)) / scale,
            ],
            Projection::Cloud => Some([value(3 * at), value(3 * at + 1), value(3 * at + 2)])
                .filter(|&point| point != [0.0; 3])?,
        };
        point
            .iter()
            .all(|c| c.abs() < NO_DATA_FROM)
            .then_some(point)
    }

    /// Writes every pixel's point, or NaN.
    pub fn points(&self, points: &mut [[f64; 3]], runner: &Runner) -> Result<()> {
        let rows = JOB.div_ceil(self.width);
        runner.for_each(
            points.chunks_mut(rows * self.width).enumerate(),
            |(job, band)| {
                for (row, line) in (job * rows..self.height).zip(band.chunks_mut(self.width)) {
                    for (col, point) in line.iter_mut().enumerate() {
                        *point = self.point(row, col).unwrap_or([f64::NAN; 3]);
                    }
                }
                Ok(())
            },
        )
    }

    /// What the sensor measures at a point: depth, range or height.
    pub(crate) fn distance(&self, point: [f64; 3]) -> f64 {
        match self.projection {
            Projection::Cloud => norm(point),
            _ => point[2],
        }
    }
}
