//! A stable sort that is compiled once.
//!
//! The standard library's is compiled anew for each call, at about 7 kB of machine code. For the short lists that reports and
//! findings put in order, that came to an eighth of this crate's code.

use std::cmp::Ordering;

/// As `sort_by` and `sort_by_key`.
pub(crate) trait Sort<T> {
    fn order_by(&mut self, compare: impl FnMut(&T, &T) -> Ordering);

    fn order_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> Sort<T> for [T] {
    fn order_by(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        for (a, b) in swaps(self.len(), &mut |a, b| compare(&self[a], &self[b])) {
            self.swap(a, b);
        }
    }
}

/// The swaps that sort a list of this length, whose items are compared by their indexes.
#[inline(never)]
fn swaps(len: usize, compare: &mut dyn FnMut(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    // For each place, the index of the item that belongs there.
    let mut sources = Vec::from_iter(0..len);
    sources.sort_by(|&a, &b| compare(a, b));
    let mut swaps = Vec::new();
    for start in 0..len {
        let mut place = start;
        while sources[place] != place {
            let source = std::mem::replace(&mut sources[place], place);
            if source != start {
                swaps.push((place, source));
                place = source;
            }
        }
    }
    swaps
}

#[cfg(test)]
mod tests {
    use super::Sort;

    #[test]
    fn it_agrees_with_the_standard_stable_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in 0..200 {
            let mut ours = Vec::from_iter((0..len).map(|index| (random.u8(..20), index)));
            let mut expected = ours.clone();
            ours.order_by_key(|(key, _)| *key);
            expected.sort_by_key(|(key, _)| *key);
            assert_eq!(ours, expected);
        }
    }
}
