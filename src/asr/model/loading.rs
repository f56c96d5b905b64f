//! Loads the converted weights from the model cache, and converts the published checkpoint on first use.

use std::sync::Arc;

use super::Model;
use super::checkpoint::Checkpoint;
use super::weights::{FORMAT_VERSION, WeightFile};
use crate::models::{LockedCache, Manifest, ModelCache, ModelError, ModelSettings};

const MANIFEST_TOML: &str = include_str!("../../../models/parakeet.toml");
/// The size of the checkpoint and the converted weights together.
const REQUIRED_DISK_BYTES: u64 = 3_300_000_000;

pub fn load_model(settings: &ModelSettings) -> Result<Model, ModelError> {
    let manifest = Manifest::from_toml(MANIFEST_TOML, "speech model", REQUIRED_DISK_BYTES);
    let cache = ModelCache::new(&manifest, settings);
    let file_name = format_file_name(&manifest, FORMAT_VERSION);
    let read_model = || {
        cache
            .read_file(&file_name, |map| Model::from_weights(&mut WeightFile::Mapped { map: Arc::new(map), offset: 0 }))
    };
    if let Ok(model) = read_model() {
        return Ok(model);
    }

    let locked_cache = cache.lock()?;
    // Another process may have converted the checkpoint while this one waited for the lock.
    if let Ok(model) = read_model() {
        return Ok(model);
    }
    convert_checkpoint(&locked_cache, &file_name)?;
    locked_cache.remove_downloads();
    for old_version in 1..FORMAT_VERSION {
        locked_cache.remove_file(&format_file_name(&manifest, old_version));
    }
    read_model()
}

fn format_file_name(manifest: &Manifest, format_version: u32) -> String {
    format!("parakeet-{}-v{format_version}.bin", &manifest.revision()[..8])
}

fn convert_checkpoint(cache: &LockedCache, file_name: &str) -> Result<(), ModelError> {
    let tokenizer_json = cache.fetch_file("tokenizer")?;
    let safetensors = cache.fetch_file("weights")?;
    cache.write_file(file_name, |writer| {
        let checkpoint = Checkpoint::new(&safetensors, &tokenizer_json)?;
        Model::from_weights(&mut WeightFile::Converting { checkpoint: &checkpoint, writer })?;
        Ok(())
    })
}
