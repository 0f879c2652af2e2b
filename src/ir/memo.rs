//! Remembers the host's work on large constants, so that a model's next shape does not repeat it.

use std::{
    any::Any,
    convert::Infallible,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bytes::Bytes;
use foldhash::HashMap;

/// Work on less than this is done again.
const LEAST_BYTES: usize = 1 << 10;
/// An entry goes once this many lowerings have begun without using it, for each model that shares the memo.
const LIFETIME: u64 = 16;

/// Clones share their entries. The default remembers nothing.
#[derive(Clone, Default)]
pub(crate) struct Memo(Option<Arc<Mutex<Recollections>>>);

#[derive(Default)]
struct Recollections {
    now: u64,
    /// How many models share it, besides the first.
    sharers: u64,
    /// By the recipe, and the address and length of each source.
    known: HashMap<(String, Vec<(usize, usize)>), Recollection>,
}

struct Recollection {
    /// Held so that no other bytes can take their addresses.
    _sources: Vec<Bytes>,
    value: Box<dyn Any + Send>,
    used: u64,
}

impl Memo {
    /// This memo, or a new one if this remembers nothing.
    pub fn or_new(&self) -> Memo {
        Memo(Some(self.0.clone().unwrap_or_default()))
    }

    /// What `make` gives, which must depend only on `recipe` and the contents of `sources`.
    pub fn get<T: Clone + Send + 'static>(
        &self,
        recipe: fmt::Arguments,
        sources: impl IntoIterator<Item = Bytes>,
        make: impl FnOnce() -> T,
    ) -> T {
        let Ok(value) = self.try_get(recipe, sources, || Ok::<_, Infallible>(make()));
        value
    }

    /// As [`get`](Self::get), for work that can fail.
    pub fn try_get<T: Clone + Send + 'static, E>(
        &self,
        recipe: fmt::Arguments,
        sources: impl IntoIterator<Item = Bytes>,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let Some(entries) = &self.0 else { return make() };
        let sources: Vec<Bytes> = sources.into_iter().collect();
        if sources.iter().map(Bytes::len).sum::<usize>() < LEAST_BYTES {
            return make();
        }
        let key = (recipe.to_string(), sources.iter().map(|bytes| (bytes.as_ptr() as usize, bytes.len())).collect());
        let recall = |entries: &mut Recollections| {
            let entry = entries.known.get_mut(&key)?;
            entry.used = entries.now;
            entry.value.downcast_ref::<T>().cloned()
        };
        if let Some(value) = recall(&mut lock(entries)) {
            return Ok(value);
        }
        let value = make()?;
        let mut entries = lock(entries);
        let entry = Recollection { _sources: sources, value: Box::new(value.clone()), used: entries.now };
        entries.known.insert(key, entry);
        Ok(value)
    }

    /// A clone for one more model, such as a stage of the first, whose lowerings come between those of the others.
    pub fn shared(&self) -> Memo {
        self.0.iter().for_each(|entries| lock(entries).sharers += 1);
        self.clone()
    }

    /// Marks the start of a lowering, and forgets what belonged to shapes of the past.
    pub fn age(&self) {
        if let Some(mut entries) = self.0.as_deref().map(lock) {
            entries.now += 1;
            let (now, lifetime) = (entries.now, LIFETIME * (1 + entries.sharers));
            entries.known.retain(|_, entry| now - entry.used <= lifetime);
        }
    }
}

fn lock(entries: &Mutex<Recollections>) -> MutexGuard<'_, Recollections> {
    entries.lock().unwrap_or_else(PoisonError::into_inner)
}

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memo")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_serves_its_own_recipe_and_source_while_in_use() {
        let memo = Memo::default().or_new();
        let [a, b] = [1, 2].map(|byte| Bytes::from(vec![byte; LEAST_BYTES]));
        let get =
            |recipe: &str, source: &Bytes, value: u32| memo.get(format_args!("{recipe}"), [source.clone()], || value);
        assert_eq!([get("f", &a, 1), get("f", &a, 2), get("g", &a, 3), get("f", &b, 4)], [1, 1, 3, 4]);
        for _ in 0..=LIFETIME {
            memo.age();
            assert_eq!(get("f", &a, 5), 1);
        }
        assert_eq!(get("f", &b, 6), 6);
    }
}
