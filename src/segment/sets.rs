//! Disjoint sets of numbers. The least member names its set.

use crate::error::Result;
use crate::memory::collected;

#[derive(Clone)]
pub struct Sets(Vec<u32>);

impl Sets {
    /// Each of `0..len` on its own.
    pub fn new(len: usize) -> Result<Self> {
        Ok(Self(collected(0..len as u32)?))
    }

    #[inline(always)]
    pub fn find(&mut self, mut member: u32) -> u32 {
        loop {
            let parent = self.0[member as usize];
            if parent == member {
                return member;
            }
            let grandparent = self.0[parent as usize];
            self.0[member as usize] = grandparent;
            member = grandparent;
        }
    }

    /// Unites the sets of `a` and `b`, and returns the name of the union.
    #[inline(always)]
    pub fn join(&mut self, a: u32, b: u32) -> u32 {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b) as usize] = a.min(b);
        a.min(b)
    }

    /// Numbers the sets from 0, in the order of their names. Returns each member's, and their count.
    pub fn numbered(self) -> (Vec<u32>, usize) {
        let (mut numbers, mut count) = (self.0, 0);
        for member in 0..numbers.len() {
            let parent = numbers[member] as usize;
            numbers[member] = if parent == member {
                count
            } else {
                numbers[parent]
            };
            count += u32::from(parent == member);
        }
        (numbers, count as usize)
    }
}
