//! Heapsort. Each use of `core`'s sort costs a kernel some KiB of text, and a stack that grows with the slice.

/// Sorts `items` by `key`, in place.
pub fn by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    // The first half of the rounds makes the heap, and the second takes the greatest off it.
    for round in (0..items.len() + items.len() / 2).rev() {
        let (mut parent, end) = match round.checked_sub(items.len()) {
            Some(parent) => (parent, items.len()),
            None => {
                items.swap(0, round);
                (0, round)
            }
        };
        let heap = &mut items[..end];
        while let Some(left) = heap.get(2 * parent + 1) {
            let child =
                2 * parent + 1 + usize::from(heap.get(2 * parent + 2).is_some_and(|right| key(left) < key(right)));
            if key(&heap[parent]) >= key(&heap[child]) {
                break;
            }
            heap.swap(parent, child);
            parent = child;
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    #[test]
    fn every_list_of_up_to_six_is_sorted_as_core_sorts_it() {
        for (len, code) in (0..=6u32).flat_map(|len| (0..len.pow(len)).map(move |code| (len, code))) {
            let mut items: Vec<_> = (0..len).map(|place| code / len.pow(place) % len).collect();
            let mut expected = items.clone();
            expected.sort();
            super::by_key(&mut items, |&item| item);
            assert_eq!(items, expected);
        }
    }
}
