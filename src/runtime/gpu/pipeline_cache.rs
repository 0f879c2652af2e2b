//! Compiled pipelines on disk, one to a file, so that processes add to the cache without undoing each other's work.
//! No failure here is an error: the pipeline is just built again.

use std::{
    cmp::Reverse,
    fs::{self, File},
    path::{Path, PathBuf},
    time::SystemTime,
};

use ash::vk;

use crate::files;

/// Files are spread over 16 folders, each bounded by itself, so that a write looks at few of them.
const FOLDER_BYTES: u64 = 16 << 20;
const FOLDER_FILES: usize = 256;

pub(super) struct DiskCache {
    root: PathBuf,
    /// Tells one device and driver from another.
    driver: [u8; 32],
}

impl DiskCache {
    pub fn open(device: &vk::PhysicalDeviceProperties) -> Option<Self> {
        let numbers = [device.vendor_id, device.device_id, device.driver_version, usize::BITS];
        let driver = blake3::hash(&[bytemuck::cast_slice(&numbers), &device.pipeline_cache_uuid[..]].concat()).into();
        Some(Self { root: files::cache_folder("pipelines")?, driver })
    }

    pub fn read(&self, key: blake3::Hash) -> Option<Vec<u8>> {
        let (name, path) = self.locate(key);
        fs::metadata(&path).ok().filter(|file| file.is_file() && file.len() <= FOLDER_BYTES)?;
        let bytes = fs::read(&path).ok()?;
        let (sum, data) = bytes.split_first_chunk::<32>()?;
        // Marks it as recently used.
        _ = File::options().append(true).open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        (blake3::keyed_hash(name.as_bytes(), data) == *sum).then(|| data.to_vec())
    }

    pub fn write(&self, key: blake3::Hash, data: &[u8]) {
        let (name, path) = self.locate(key);
        let Some(folder) = path.parent() else { return };
        _ = fs::create_dir_all(folder);
        _ = files::write(&path, [blake3::keyed_hash(name.as_bytes(), data).as_bytes(), data].concat());
        prune(folder, FOLDER_BYTES, FOLDER_FILES);
    }

    /// An entry's name and path. The name keys the checksum too, so no file passes for another.
    fn locate(&self, key: blake3::Hash) -> (blake3::Hash, PathBuf) {
        let name = blake3::keyed_hash(&self.driver, key.as_bytes());
        let hex = name.to_hex();
        (name, self.root.join(&hex[..1]).join(&hex[1..]))
    }
}

/// Keeps the most recently used files that fit.
fn prune(folder: &Path, max_bytes: u64, max_files: usize) {
    let describe = |entry: fs::DirEntry| {
        let file = entry.metadata().ok()?;
        Some((Reverse(file.modified().ok()?), file.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(describe).collect();
    files.sort_unstable();
    let (mut bytes, mut count) = (0, 0);
    for (_, len, path) in files {
        if count < max_files && bytes + len <= max_bytes {
            (bytes, count) = (bytes + len, count + 1);
        } else {
            _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{thread, time::Duration};

    use super::*;

    fn cache(root: &Path, driver: u8) -> DiskCache {
        DiskCache { root: root.into(), driver: [driver; 32] }
    }

    #[test]
    fn an_entry_serves_only_its_driver_and_only_while_intact() {
        let (folder, key) = (tempfile::tempdir().unwrap(), blake3::hash(b"kernel"));
        let (ours, theirs) = (cache(folder.path(), 1), cache(folder.path(), 2));
        ours.write(key, b"machine code");
        assert_eq!(ours.read(key).unwrap(), b"machine code");
        assert_eq!(theirs.read(key), None);

        let path = ours.locate(key).1;
        let intact = fs::read(&path).unwrap();
        for at in 0..intact.len() {
            let mut changed = intact.clone();
            changed[at] ^= 1;
            for damaged in [&changed[..], &intact[..at]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(ours.read(key), None);
            }
        }
        ours.write(key, b"built again");
        assert_eq!(ours.read(key).unwrap(), b"built again");
    }

    #[test]
    fn a_cache_that_cannot_be_written_stays_empty() {
        let (file, key) = (tempfile::NamedTempFile::new().unwrap(), blake3::hash(b"kernel"));
        cache(file.path(), 1).write(key, b"machine code");
        assert_eq!(cache(file.path(), 1).read(key), None);
    }

    #[test]
    fn writers_that_race_leave_whole_entries() {
        let (folder, key) = (tempfile::tempdir().unwrap(), blake3::hash(b"kernel"));
        thread::scope(|scope| {
            for byte in [1, 2] {
                let cache = cache(folder.path(), 1);
                scope.spawn(move || {
                    for _ in 0..50 {
                        cache.write(key, &[byte; 20_000]);
                        let read = cache.read(key).unwrap();
                        assert!(read == [1; 20_000] || read == [2; 20_000]);
                    }
                });
            }
        });
    }

    #[test]
    fn the_oldest_files_go_first() {
        let folder = tempfile::tempdir().unwrap();
        let path = |age: u64| folder.path().join(age.to_string());
        for age in 0..5 {
            fs::write(path(age), [0; 10]).unwrap();
            let file = File::options().append(true).open(path(age)).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(100 * age)).unwrap();
        }
        let left = || (0..5).filter(|&age| path(age).exists()).collect::<Vec<_>>();
        prune(folder.path(), 1000, 4);
        assert_eq!(left(), [0, 1, 2, 3]);
        prune(folder.path(), 25, 4);
        assert_eq!(left(), [0, 1]);
    }
}
