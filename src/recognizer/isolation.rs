//! Keeps a panic in a batch to the item that caused it.

use crate::threads::catch_panic;

/// Runs `work` on all of `items` at once, and after a panic on each alone. `work` returns one result for each item.
/// An item that panics on its own gets `None`.
pub fn run_isolated<T, R>(items: &[T], work: impl Fn(&[T]) -> Vec<R>) -> Vec<Option<R>> {
    if items.is_empty() {
        return Vec::new();
    }
    match catch_panic(|| work(items)) {
        Some(results) => results.into_iter().map(Some).collect(),
        None => items.chunks(1).map(|item| catch_panic(|| work(item))?.pop()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_item_that_panics_costs_the_others_nothing() {
        let results = run_isolated(&[2, 0, 4], |items| items.iter().map(|item| 8 / item).collect());
        assert_eq!(results, [Some(4), None, Some(2)]);
    }
}
