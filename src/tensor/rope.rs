//! Bytes that may lie in several places, so that weights can be joined without being copied on the host.

use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;

/// Reading it as one slice copies its pieces together, once. Hashing, saving and uploading a weight never do.
#[derive(Clone)]
pub(crate) enum Rope {
    Whole(Bytes),
    #[cfg_attr(not(feature = "compiler"), expect(dead_code, reason = "only the compiler joins weights"))]
    Joined(Arc<Joined>),
}

pub(crate) struct Joined {
    pieces: Vec<Bytes>,
    together: OnceLock<Bytes>,
}

impl Rope {
    /// `pieces`, one after another.
    #[cfg(feature = "compiler")]
    pub fn join(pieces: impl IntoIterator<Item = Bytes>) -> Rope {
        let pieces = pieces.into_iter().filter(|piece| !piece.is_empty()).collect();
        Rope::Joined(Arc::new(Joined { pieces, together: OnceLock::new() }))
    }

    pub fn pieces(&self) -> &[Bytes] {
        match self {
            Rope::Whole(bytes) => std::slice::from_ref(bytes),
            Rope::Joined(joined) => &joined.pieces,
        }
    }

    pub fn len(&self) -> usize {
        self.pieces().iter().map(Bytes::len).sum()
    }

    /// The address and the length of each piece. While it lives, only a rope of the same bytes has these.
    #[cfg(feature = "compiler")]
    pub fn addresses(&self) -> Vec<(usize, usize)> {
        self.pieces().iter().map(|piece| (piece.as_ptr().addr(), piece.len())).collect()
    }

    /// The pieces of the bytes from `start` to `end`, or to its own end.
    pub fn pieces_between(&self, mut start: usize, mut end: usize) -> impl Iterator<Item = Bytes> {
        self.pieces().iter().map(move |piece| {
            let part = piece.slice(start.min(piece.len())..end.min(piece.len()));
            (start, end) = (start.saturating_sub(piece.len()), end.saturating_sub(piece.len()));
            part
        })
    }

    pub fn together(&self) -> &Bytes {
        match self {
            Rope::Whole(bytes) => bytes,
            Rope::Joined(joined) => joined.together.get_or_init(|| joined.pieces.concat().into()),
        }
    }
}

impl From<Bytes> for Rope {
    fn from(bytes: Bytes) -> Rope {
        Rope::Whole(bytes)
    }
}

impl Deref for Rope {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.together()
    }
}

impl PartialEq for Rope {
    fn eq(&self, other: &Rope) -> bool {
        self.together() == other.together()
    }
}

impl Eq for Rope {}

impl Hash for Rope {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.together().hash(state);
    }
}

impl fmt::Debug for Rope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes in {} pieces", self.len(), self.pieces().len())
    }
}

#[cfg(all(test, feature = "compiler"))]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_shares_the_pieces_that_it_crosses() {
        let pieces = [&b"abc"[..], b"", b"de", b"fgh"].map(Bytes::from_static);
        let rope = Rope::join(pieces.clone());
        let stretch = Rope::join(rope.pieces_between(2, 6));
        assert_eq!((&rope[..], &stretch[..]), (&b"abcdefgh"[..], &b"cdef"[..]));
        assert_eq!(stretch.pieces()[1].as_ptr(), pieces[2].as_ptr());
        assert_eq!(&Rope::join(rope.pieces_between(7, 32))[..], b"h");
    }
}
