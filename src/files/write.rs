//! Output that appears whole or not at all.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Seek, Write},
    path::Path,
};

use tempfile::Builder;

use crate::{Error, Result};

/// Names of files that a process holds open. They may lead to a regular file, which is not ours to replace.
const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];

/// Fills a draft that then takes the place of `path`, so that a failure leaves what was there. A link keeps leading to
/// the file. A pipe or a device is sent the finished draft.
pub(crate) fn write_with(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
    super::guard::ensure_writable(path)?;
    let fill = |draft: &File| {
        let mut writer = BufWriter::new(draft);
        fill(&mut writer)?;
        writer.flush()
    };
    let is_stream =
        DESCRIPTORS.iter().any(|name| path.starts_with(name)) || fs::metadata(path).is_ok_and(|found| !found.is_file());
    let written = match is_stream {
        true => send(path, fill),
        false => replace(fs::canonicalize(path).as_deref().unwrap_or(path), fill),
    };
    written.map_err(|cause| Error::io("write", path, cause))
}

/// Writes `bytes` as [`write_with`] does.
pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |file| file.write_all(bytes.as_ref()))
}

/// Whether `path` names the standard output, where no message may then go.
pub(crate) fn is_stdout(path: &Path) -> bool {
    ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == Path::new(name))
}

fn send(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let (mut stream, mut draft) = (File::options().append(true).open(path)?, tempfile::tempfile()?);
    fill(&draft)?;
    draft.rewind()?;
    io::copy(&mut draft, &mut stream).map(drop)
}

fn replace(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let fill = |draft: &File| {
        if let Ok(old) = fs::metadata(path) {
            // Some file systems have no permissions to set.
            _ = draft.set_permissions(old.permissions());
        }
        fill(draft)
    };
    let mut names = Builder::new();
    names.prefix(".kernsmith-");
    #[cfg(target_os = "linux")]
    if let Some(draft) = unnamed::create(folder) {
        fill(&draft)?;
        return Ok(names.make_in(folder, |name| unnamed::link(&draft, name))?.persist(path)?);
    }
    let draft = names.make_in(folder, |name| File::options().write(true).create_new(true).open(name))?;
    fill(draft.as_file())?;
    Ok(draft.persist(path).map(drop)?)
}

/// A draft that has no name until it is whole, so that a killed process leaves nothing behind.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::{fs::File, io, os::fd::AsRawFd, path::Path};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    const OPEN_FILES: &str = "/proc/self/fd";

    /// `None` where the system or the file system has no such files.
    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?;
        Path::new(OPEN_FILES).exists().then(|| file.into())
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        let open = format!("{OPEN_FILES}/{}", file.as_raw_fd());
        Ok(rustix::fs::linkat(CWD, open, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_failure_leaves_the_old_file_and_no_draft() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        write(&path, "old").unwrap();
        let failed = write_with(&path, |file| {
            file.write_all(&[0; 100_000])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(failed.unwrap_err().to_string().starts_with("cannot write "));
        assert_eq!((fs::read(&path).unwrap(), fs::read_dir(&folder).unwrap().count()), (b"old".to_vec(), 1));
    }

    #[test]
    fn a_link_and_the_permissions_survive() {
        let folder = tempfile::tempdir().unwrap();
        let (real, link) = (folder.path().join("real"), folder.path().join("link"));
        write(&real, "old").unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        symlink(&real, &link).unwrap();
        write(&link, "new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&real).unwrap(), b"new");
        assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    }
}
