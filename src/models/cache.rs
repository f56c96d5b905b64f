//! The cache directory, which holds downloads and converted files, and its lock between processes.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use memmap2::Mmap;
use sha2::{Digest, Sha256};

use super::download::download_file;
use super::manifest::{Manifest, PinnedFile};
use super::{ModelError, ModelSettings, hub};
use crate::nn::map_file;

const WRITE_BUFFER_BYTES: usize = 8 << 20;

/// The cache directory, as one model uses it. Reading needs no lock, since files appear atomically.
pub struct ModelCache<'a> {
    manifest: &'a Manifest,
    directory: PathBuf,
    source_directory: Option<&'a Path>,
}

/// Write access to the cache directory. Other processes wait for the lock until this is dropped.
pub struct LockedCache<'a> {
    cache: &'a ModelCache<'a>,
    _lock_file: File,
}

impl<'a> ModelCache<'a> {
    pub fn new(manifest: &'a Manifest, settings: &'a ModelSettings) -> Self {
        let directory = settings.cache_directory.clone().unwrap_or_else(get_default_directory);
        Self { manifest, directory, source_directory: settings.source_directory.as_deref() }
    }

    /// Memory-maps the file that [`LockedCache::write_file`] stored as `file_name`, and passes it to `parse`.
    pub fn read_file<T>(&self, file_name: &str, parse: impl FnOnce(Mmap) -> io::Result<T>) -> Result<T, ModelError> {
        map_path(&self.directory.join(file_name)).and_then(parse).map_err(|cause| self.create_error(cause))
    }

    /// Returns the verified contents of the file that the manifest's table `key` pins, if they are on this machine.
    ///
    /// A file from `model.folder` is copied to the cache, so that one run with that setting is enough.
    pub fn find_file(&self, key: &str) -> Option<Mmap> {
        let file = &self.manifest.files[key];
        let cached_path = self.get_download_path(file);
        let find_in = |directory: &Path| self.map_verified_file(file, &directory.join(&file.name)).ok();
        if let Ok(map) = self.map_verified_file(file, &cached_path) {
            return Some(map);
        }
        let Some(map) = self.source_directory.and_then(find_in) else {
            return find_in(&hub::get_snapshot_directory(self.manifest)?);
        };
        // A read-only cache only means that the setting is needed again.
        let _ = self.open_lock_file().and_then(|_lock| write_atomically(&cached_path, |writer| writer.write_all(&map)));
        Some(map)
    }

    /// Returns the text of `file_name`, if [`Self::write_marker_file`] has stored it within `max_age`.
    pub fn read_marker_file(&self, file_name: &str, max_age: Duration) -> Option<String> {
        let path = self.directory.join(file_name);
        let age = path.metadata().and_then(|metadata| metadata.modified()).ok()?.elapsed().unwrap_or_default();
        fs::read_to_string(path).ok().filter(|_| age <= max_age)
    }

    /// Stores the outcome of some work. A failure only repeats that work at the next start, and is ignored.
    pub fn write_marker_file(&self, file_name: &str, text: &str) {
        let _ = fs::create_dir_all(&self.directory).and_then(|()| fs::write(self.directory.join(file_name), text));
    }

    pub fn remove_marker_file(&self, file_name: &str) {
        let _ = fs::remove_file(self.directory.join(file_name));
    }

    /// Creates the directory if it is missing, and blocks until no other process holds its lock.
    pub fn lock(&self) -> Result<LockedCache<'_>, ModelError> {
        let lock_file = self.open_lock_file().map_err(|cause| self.create_error(cause))?;
        Ok(LockedCache { cache: self, _lock_file: lock_file })
    }

    fn open_lock_file(&self) -> io::Result<File> {
        fs::create_dir_all(&self.directory)?;
        let file = File::create(self.directory.join("lock"))?;
        if file.try_lock().is_err() {
            tracing::info!("waiting for another scribed to prepare the {}", self.manifest.description);
            file.lock()?;
        }
        Ok(file)
    }

    fn get_download_path(&self, file: &PinnedFile) -> PathBuf {
        self.directory.join(format!("{}.download", file.sha256))
    }

    /// Memory-maps `path`, and checks that it has the SHA-256 of `file`.
    fn map_verified_file(&self, file: &PinnedFile, path: &Path) -> Result<Mmap, ModelError> {
        let map = map_path(path).map_err(|cause| self.manifest.create_read_error(path, cause))?;
        if hex::encode(Sha256::digest(&map[..])) != file.sha256 {
            return Err(ModelError::HashMismatch { path: path.into() });
        }
        Ok(map)
    }

    fn create_error(&self, cause: io::Error) -> ModelError {
        self.manifest.create_cache_error(&self.directory, cause)
    }
}

impl LockedCache<'_> {
    /// Returns the verified contents of the file that the manifest's table `key` pins.
    ///
    /// The file comes from `model.folder` if that is set. Otherwise it comes from the Hugging Face cache, or is
    /// downloaded. A download stays in the cache, and is used again, until [`Self::remove_downloads`] is called.
    pub fn fetch_file(&self, key: &str) -> Result<Mmap, ModelError> {
        let cache = self.cache;
        let file = &cache.manifest.files[key];
        if let Some(directory) = cache.source_directory {
            return cache.map_verified_file(file, &directory.join(&file.name));
        }
        if let Some(directory) = hub::get_snapshot_directory(cache.manifest)
            && let Ok(map) = cache.map_verified_file(file, &directory.join(&file.name))
        {
            return Ok(map);
        }
        let url = hub::get_file_url(cache.manifest, file);
        let path = cache.get_download_path(file);
        download_file(cache.manifest, &url, &path, file.bytes, &create_progress_bar(file))?;
        let result = cache.map_verified_file(file, &path);
        if result.is_err() {
            let _ = fs::remove_file(&path);
        }
        result
    }

    /// Stores the output of `convert` as `file_name`. The file gets that name only once it is complete and synced.
    pub fn write_file(
        &self,
        file_name: &str,
        convert: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), ModelError> {
        let path = self.cache.directory.join(file_name);
        tracing::info!("converting the {} into {}, once", self.cache.manifest.description, path.display());
        write_atomically(&path, convert).map_err(|cause| self.cache.create_error(cause))
    }

    /// Removes `file_name` if it exists. A failure costs only disk space, and is ignored.
    pub fn remove_file(&self, file_name: &str) {
        let _ = fs::remove_file(self.cache.directory.join(file_name));
    }

    /// Removes this model's downloads, if there are any. A failure costs only disk space, and is ignored.
    pub fn remove_downloads(&self) {
        for file in self.cache.manifest.files.values() {
            let _ = fs::remove_file(self.cache.get_download_path(file));
        }
    }
}

fn get_default_directory() -> PathBuf {
    hub::get_home_directory().or_else(dirs::cache_dir).unwrap_or_default().join("scribed")
}

fn map_path(path: &Path) -> io::Result<Mmap> {
    map_file(&File::open(path)?)
}

fn write_atomically(path: &Path, write_contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let temporary_path = path.with_extension("converting");
    let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, File::create(&temporary_path)?);
    write_contents(&mut writer)?;
    writer.into_inner()?.sync_all()?;
    fs::rename(temporary_path, path)
}

fn create_progress_bar(file: &PinnedFile) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
    ProgressBar::new(file.bytes).with_style(style.expect("the template is valid")).with_message(file.name.clone())
}
