//! Benchmarks of `surface`.

fn main() {}
