//! Benchmarks of `codec`.

fn main() {}
