//! Read-only arrays that are stored in a memory-mapped file or on the heap.

use std::{fs::File, io, ops::Deref, ops::Range, sync::Arc};

use bytemuck::Pod;
use memmap2::Mmap;

/// Memory-maps `file`, which must never be modified in place.
pub fn map_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: weight files are only ever replaced by renaming, which leaves an existing mapping intact.
    let map = unsafe { Mmap::map(file) }?;
    // Huge pages reduce TLB misses. An OS without them returns an error, which costs only speed.
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    Ok(map)
}

/// An immutable slice that keeps its storage alive.
pub struct SharedSlice<T>(Storage<T>);

enum Storage<T> {
    Heap(Vec<T>),
    Mapped(Arc<Mmap>, Range<usize>),
}

impl<T: Pod> SharedSlice<T> {
    /// Returns `None` unless `byte_range` lies inside `map`, is aligned for `T` and holds a whole number of `T`.
    pub fn from_mapping(map: &Arc<Mmap>, byte_range: Range<usize>) -> Option<Self> {
        bytemuck::try_cast_slice::<u8, T>(map.get(byte_range.clone())?).ok()?;
        Some(Self(Storage::Mapped(map.clone(), byte_range)))
    }
}

impl<T> From<Vec<T>> for SharedSlice<T> {
    fn from(values: Vec<T>) -> Self {
        Self(Storage::Heap(values))
    }
}

impl<T: Pod> Deref for SharedSlice<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &self.0 {
            Storage::Heap(values) => values,
            Storage::Mapped(map, byte_range) => bytemuck::cast_slice(&map[byte_range.clone()]),
        }
    }
}
