//! Walking a set of nodes a word at a time, so that passing over a pool of draining ones costs next to nothing.

use fixedbitset::{Block, FixedBitSet};

use super::cluster::NodeIndex;

const WIDTH: usize = Block::BITS as usize;

/// The members of one set that another lacks, in order.
pub struct Difference<'s> {
    members: &'s [Block],
    without: &'s [Block],
    /// The block that `rest` is the unvisited part of.
    at: usize,
    rest: Block,
}

impl<'s> Difference<'s> {
    pub fn starting_at(start: NodeIndex, members: &'s FixedBitSet, without: &'s FixedBitSet) -> Self {
        let mut walk = Self { members: members.as_slice(), without: without.as_slice(), at: start / WIDTH, rest: 0 };
        walk.rest = walk.block().unwrap_or(0) & (Block::MAX << (start % WIDTH));
        walk
    }

    fn block(&self) -> Option<Block> {
        Some(self.members.get(self.at)? & !self.without.get(self.at).unwrap_or(&0))
    }
}

impl Iterator for Difference<'_> {
    type Item = NodeIndex;

    fn next(&mut self) -> Option<NodeIndex> {
        self.nth(0)
    }

    fn nth(&mut self, mut skipped: usize) -> Option<NodeIndex> {
        while let Some(further) = skipped.checked_sub(self.rest.count_ones() as usize) {
            (skipped, self.at, self.rest) = (further, self.at + 1, 0);
            self.rest = self.block()?;
        }
        // `rest` has more than `skipped` bits, and `x & (x - 1)` clears the lowest.
        let found = (0..skipped).fold(self.rest, |rest, _| rest & (rest - 1));
        self.rest = found & (found - 1);
        Some(self.at * WIDTH + found.trailing_zeros() as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_visits_what_the_plain_difference_does() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (size, start, stride) = (random.usize(..400), random.usize(..420), random.usize(1..90));
            let [members, without] = [(); 2].map(|()| {
                let density = random.f64();
                (0..size).filter(|_| random.f64() < density).collect::<FixedBitSet>()
            });
            let plain = members.difference(&without).filter(|&node| node >= start).step_by(stride);
            assert!(Difference::starting_at(start, &members, &without).step_by(stride).eq(plain), "seed {seed}");
        }
    }
}
