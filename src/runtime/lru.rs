//! A short list of things that are costly to make, from which the least recently used go first.

pub(crate) struct Lru<T>(Vec<T>);

impl<T> Default for Lru<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Lru<T> {
    /// Finds an entry, and makes it the latest.
    pub fn find(&mut self, is_wanted: impl Fn(&T) -> bool) -> Option<&mut T> {
        let at = self.0.iter().rposition(is_wanted)?;
        self.0[at..].rotate_left(1);
        self.latest()
    }

    pub fn latest(&mut self) -> Option<&mut T> {
        self.0.last_mut()
    }

    /// Takes an entry out.
    pub fn remove(&mut self, is_wanted: impl Fn(&T) -> bool) -> Option<T> {
        Some(self.0.remove(self.0.iter().rposition(is_wanted)?))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut()
    }

    /// Adds `entry` as the latest, once the others have made room. Returns those that went.
    pub fn insert(&mut self, entry: T, is_full: impl Fn(&[T]) -> bool) -> Vec<T> {
        let evicted = self.evict(is_full);
        self.0.push(entry);
        evicted
    }

    /// Takes out the oldest entries, until `is_full` no longer holds of the rest.
    pub fn evict(&mut self, is_full: impl Fn(&[T]) -> bool) -> Vec<T> {
        let count = (0..self.0.len()).take_while(|&count| is_full(&self.0[count..])).count();
        self.0.drain(..count).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_go_first_and_the_latest_always_stays() {
        let mut lru = Lru::default();
        (1..=3).for_each(|entry| drop(lru.insert(entry, |_| false)));
        assert_eq!(lru.find(|&entry| entry == 1), Some(&mut 1));
        lru.insert(4, |others| others.len() >= 3);
        assert_eq!(lru.0, [3, 1, 4]);
        lru.insert(5, |_| true);
        assert_eq!(lru.0, [5]);
    }
}
