//! Files that hold secrets.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use anyhow::Context;
use tempfile::NamedTempFile;
use zeroize::Zeroizing;

pub fn create_private_dir(path: &Path) -> anyhow::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))
}

pub fn read_secret(path: &Path) -> anyhow::Result<Zeroizing<String>> {
    fs::read_to_string(path).map(Zeroizing::new).with_context(|| format!("cannot read {}", path.display()))
}

/// A file of mode 0600 that appears at its path whole or not at all.
pub struct Draft<'a> {
    pub file: NamedTempFile,
    path: &'a Path,
}

impl<'a> Draft<'a> {
    pub fn new(path: &'a Path) -> anyhow::Result<Self> {
        let folder = std::path::absolute(path)?.with_file_name("");
        create_private_dir(&folder)?;
        let file =
            NamedTempFile::new_in(folder).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { file, path })
    }

    pub fn of(path: &'a Path, secret: &str) -> anyhow::Result<Self> {
        let mut draft = Self::new(path)?;
        writeln!(draft.file, "{}", secret.trim_end())?;
        Ok(draft)
    }

    pub fn replace(self) -> anyhow::Result<()> {
        self.place(|file, path| file.persist(path)).map(drop)
    }

    /// False if the path exists; it is left as it is.
    pub fn create(self) -> anyhow::Result<bool> {
        self.place(|file, path| file.persist_noclobber(path))
    }

    fn place(
        self,
        persist: fn(NamedTempFile, &Path) -> Result<File, tempfile::PersistError>,
    ) -> anyhow::Result<bool> {
        self.file.as_file().sync_all()?;
        let folder = File::open(self.file.path().with_file_name(""))?;
        match persist(self.file, self.path) {
            Err(failed) if failed.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(failed) => Err(failed.error).with_context(|| format!("cannot write {}", self.path.display())),
            Ok(_) => Ok(folder.sync_all().map(|()| true)?),
        }
    }
}
