//! The arrays that hold an image's features, for writing and for reading.

use super::image::RangeImage;
use crate::error::{Error, Result};

/// Where the features go, one entry a pixel. Those that are not `valid` are NaN.
#[derive(Debug)]
pub struct Features<'a> {
    /// Unit normals that face the sensor.
    pub normals: &'a mut [[f32; 3]],
    /// H.
    pub mean: &'a mut [f32],
    /// K.
    pub gaussian: &'a mut [f32],
    /// Whether enough of the pixel's own surface was in view.
    pub valid: &'a mut [bool],
}

/// Features that have been computed, to be read.
#[derive(Debug, Clone, Copy)]
pub struct FeatureSlices<'a> {
    /// Unit normals.
    pub normals: &'a [[f32; 3]],
    /// H.
    pub mean: &'a [f32],
    /// K.
    pub gaussian: &'a [f32],
}

impl FeatureSlices<'_> {
    /// Fails unless they have an entry for each pixel of `image`.
    pub(crate) fn check(&self, image: &RangeImage) -> Result<()> {
        if [self.normals.len(), self.mean.len(), self.gaussian.len()] == [image.pixels(); 3] {
            Ok(())
        } else {
            Err(Error::invalid("the features must have the image's shape"))
        }
    }
}
