//! Loads a pinned model that scribed can do without. A failure is logged once, and remembered so that it delays no start.

use std::time::Duration;

use super::{Manifest, ModelCache, ModelSettings};

const RETRY_INTERVAL: Duration = Duration::from_hours(7 * 24);
/// The table of the manifest that pins the model's one file.
const FILE_KEY: &str = "model";

/// When a download that has failed is tried again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RetryPolicy {
    Weekly,
    Now,
}

/// Finds or downloads the file of `manifest`, and passes it to `parse`. The error is why the model is unavailable.
///
/// `consequence` completes the warning, and says what happens without the model.
pub fn load_optional_model<T>(
    manifest: &Manifest,
    settings: &ModelSettings,
    retry_policy: RetryPolicy,
    consequence: &str,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, String> {
    let cache = ModelCache::new(manifest, settings);
    let sha256 = &manifest.files[FILE_KEY].sha256;
    let [missing_marker, rejected_marker] = ["missing", "rejected"].map(|state| format!("{sha256}.{state}"));
    let check_marker = |file_name| match cache.read_marker_file(file_name, RETRY_INTERVAL) {
        Some(cause) if retry_policy == RetryPolicy::Weekly => Err(cause),
        _ => Ok(()),
    };
    let report_failure = |file_name, cause: &String| {
        tracing::warn!("{cause}. {consequence}; `scribed check` tries again.");
        cache.write_marker_file(file_name, cause);
    };

    check_marker(&rejected_marker)?;
    let file = match cache.find_file(FILE_KEY) {
        Some(file) => file,
        None => {
            check_marker(&missing_marker)?;
            let result = cache.lock().and_then(|cache| cache.fetch_file(FILE_KEY));
            result.map_err(|error| error.to_string()).inspect_err(|cause| report_failure(&missing_marker, cause))?
        }
    };
    let model = parse(&file).inspect_err(|cause| report_failure(&rejected_marker, cause))?;
    cache.remove_marker_file(&rejected_marker);
    Ok(model)
}
