//! 3-vectors.

use std::ops::{Add, Mul, Sub};

/// The dot product of two 3-vectors, of numbers or of SIMD lanes.
#[inline(always)]
pub fn dot<T>(a: [T; 3], b: [T; 3]) -> T
where
    T: Copy + Add<Output = T> + Mul<Output = T>,
{
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// The cross product of two 3-vectors, of numbers or of SIMD lanes.
#[inline(always)]
pub fn cross<T>(a: [T; 3], b: [T; 3]) -> [T; 3]
where
    T: Copy + Sub<Output = T> + Mul<Output = T>,
{
    [
        a[1] * b[2] - a[2] * b[1],
        a[2] * b[0] - a[0] * b[2],
        a[0] * b[1] - a[1] * b[0],
    ]
}

/// The length of a 3-vector.
pub fn norm(a: [f64; 3]) -> f64 {
    dot(a, a).sqrt()
}

/// The unit vector along `a`.
pub fn normalized(a: [f64; 3]) -> [f64; 3] {
    let scale = 1.0 / norm(a);
    a.map(|c| c * scale)
}

/// a − b.
#[inline(always)]
pub fn minus<T: Copy + Sub<Output = T>>(a: [T; 3], b: [T; 3]) -> [T; 3] {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

/// The angle between two vectors, in radians.
pub fn angle(a: [f64; 3], b: [f64; 3]) -> f64 {
    norm(cross(a, b)).atan2(dot(a, b))
}

/// Three orthonormal axes, the last of them along `direction`.
pub fn axes_around(direction: [f64; 3]) -> [[f64; 3]; 3] {
    let z = normalized(direction);
    let helper = if z[1].abs() < 0.9 {
        [0.0, 1.0, 0.0]
    } else {
        [1.0, 0.0, 0.0]
    };
    let x = normalized(cross(helper, z));
    [x, cross(z, x), z]
}
