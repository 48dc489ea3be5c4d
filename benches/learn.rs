//! Benchmarks of `learn`.

fn main() {}
