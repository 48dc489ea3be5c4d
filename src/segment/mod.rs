//! Segmentation of range images.
