//! Results by key, for any number of threads, in bounded memory.

use std::{
    fmt,
    sync::{PoisonError, RwLock},
};

use foldhash::HashMap;
use tera::Value;

use super::Line;
use crate::Result;

/// Roughly the memory that a result holds.
pub(crate) trait Weigh {
    fn bytes(&self) -> usize;
}

/// It starts afresh once its keys and results take `MIB` mebibytes.
pub(crate) struct Cache<T, const MIB: usize>(RwLock<Entries<T>>);

struct Entries<T> {
    known: HashMap<Box<[u8]>, T>,
    bytes: usize,
}

impl<T: Clone + Weigh, const MIB: usize> Cache<T, MIB> {
    /// What `make` gives, which must depend on nothing that `key` leaves out. A failure is not kept.
    pub fn get(&self, key: &[u8], make: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(known) = self.0.read().unwrap_or_else(PoisonError::into_inner).known.get(key) {
            return Ok(known.clone());
        }
        let made = make()?;
        let mut entries = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if entries.bytes >= MIB << 20 {
            *entries = Entries::default();
        }
        entries.bytes += size_of::<(Box<[u8]>, T)>() + key.len() + made.bytes();
        entries.known.insert(key.into(), made.clone());
        Ok(made)
    }
}

impl Weigh for Value {
    fn bytes(&self) -> usize {
        size_of::<Value>() * (1 + self.len().unwrap_or(0))
    }
}

impl Weigh for Vec<usize> {
    fn bytes(&self) -> usize {
        size_of_val(&self[..])
    }
}

impl Weigh for Vec<Line> {
    fn bytes(&self) -> usize {
        self.iter().map(|line| 2 * size_of::<Line>() + line.text.capacity()).sum()
    }
}

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Entries { known: HashMap::default(), bytes: 0 }
    }
}

impl<T, const MIB: usize> Default for Cache<T, MIB> {
    fn default() -> Self {
        Cache(RwLock::default())
    }
}

impl<T, const MIB: usize> fmt::Debug for Cache<T, MIB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cache")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_kept_until_the_cache_is_full() {
        let cache = Cache::<Value, 1>::default();
        let get = |key: &[u8], value: i64| cache.get(key, || Ok(value.into())).unwrap().as_i64().unwrap();
        assert!(cache.get(b"a", || Err(error!(Invalid, "not kept"))).is_err());
        assert_eq!([get(b"a", 1), get(b"a", 2), get(&[0; 1 << 20], 3), get(b"b", 4), get(b"a", 5)], [1, 1, 3, 4, 5]);
    }
}
