//! A resumable HTTP download.

use std::io::{Read, Write};
use std::{fs::File, path::Path, time::Duration};

use indicatif::ProgressBar;
use ureq::http::StatusCode;
use ureq::tls::{RootCerts, TlsConfig};

use super::error::format_size;
use super::{Manifest, ModelError};

/// The size of one range request. Limiting it lets a stalled connection time out, however slow a working one is.
const MAX_RANGE_BYTES: u64 = 64 << 20;
const RANGE_TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Appends to the file at `path` from `url` until it is `total_bytes` long. The caller verifies its contents.
pub fn download_file(
    manifest: &Manifest,
    url: &str,
    path: &Path,
    total_bytes: u64,
    progress_bar: &ProgressBar,
) -> Result<(), ModelError> {
    let to_network_error = |cause: &dyn ToString| ModelError::Download {
        model: manifest.description,
        url: url.into(),
        cause: cause.to_string(),
    };
    let to_disk_error = |cause| manifest.create_cache_error(path, cause);
    let agent = create_agent();
    let mut file = File::options().create(true).append(true).open(path).map_err(to_disk_error)?;
    let mut file_bytes = file.metadata().map_err(to_disk_error)?.len();
    let mut buffer = vec![0; 1 << 20];
    let mut should_log_start = total_bytes >= MAX_RANGE_BYTES;
    while file_bytes < total_bytes {
        let range = format!("bytes={file_bytes}-{}", total_bytes.min(file_bytes + MAX_RANGE_BYTES) - 1);
        let response = agent.get(url).header("Range", range).call().map_err(|error| to_network_error(&error))?;
        if should_log_start {
            tracing::info!("downloading the {} ({}), once", manifest.description, format_size(total_bytes));
            should_log_start = false;
        }
        let bytes_before_request = file_bytes;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            // A captive portal's sign-in page must not replace the partial download.
            let is_html = response.body().mime_type() == Some("text/html");
            if is_html || response.body().content_length().is_some_and(|length| length != total_bytes) {
                return Err(to_network_error(&"the server sent something other than the file"));
            }
            // The server ignored the range, and sends the file from its first byte.
            file.set_len(0).map_err(to_disk_error)?;
            file_bytes = 0;
        }
        let mut body = response.into_body().into_reader().take(total_bytes - file_bytes);
        loop {
            let byte_count = match body.read(&mut buffer) {
                Ok(0) => break,
                Ok(byte_count) => byte_count,
                // Connections drop during gigabytes of transfer, so retry as long as each request makes progress.
                Err(_) if file_bytes > bytes_before_request => break,
                Err(error) => return Err(to_network_error(&error)),
            };
            file.write_all(&buffer[..byte_count]).map_err(to_disk_error)?;
            file_bytes += byte_count as u64;
            progress_bar.set_position(file_bytes);
        }
        if file_bytes <= bytes_before_request {
            return Err(to_network_error(&"the server sent less than the whole file"));
        }
    }
    progress_bar.finish_and_clear();
    Ok(())
}

fn create_agent() -> ureq::Agent {
    ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        // A range of a compressed response would not be a range of the file.
        .accept_encoding("identity")
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_recv_response(Some(RANGE_TIMEOUT))
        .timeout_recv_body(Some(RANGE_TIMEOUT))
        .build()
        .new_agent()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::{fs, net::TcpListener, sync::mpsc, thread};

    use super::*;

    const CONTENTS: &str = "0123456789";

    #[derive(Debug, PartialEq)]
    struct Outcome {
        is_ok: bool,
        contents: String,
        requested_ranges: Vec<String>,
    }

    impl Outcome {
        fn new(is_ok: bool, contents: &str, requested_ranges: &[&str]) -> Self {
            let requested_ranges = requested_ranges.iter().map(|range| range.to_string()).collect();
            Self { is_ok, contents: contents.into(), requested_ranges }
        }
    }

    fn format_response(status: &str, content_length: usize, body: &str) -> String {
        format!("HTTP/1.1 {status}\r\nContent-Length: {content_length}\r\nConnection: close\r\n\r\n{body}")
    }

    /// Resumes a file that holds `initial_contents`, from a mock server that sends `responses` in order.
    fn run_download(initial_contents: &str, responses: Vec<String>) -> Outcome {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/file", listener.local_addr().unwrap());
        let (range_sender, range_receiver) = mpsc::channel();
        thread::spawn(move || {
            for response in responses {
                let (mut stream, _) = listener.accept().unwrap();
                for line in BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()) {
                    if let Some(range) = line.to_lowercase().strip_prefix("range: bytes=") {
                        range_sender.send(range.to_owned()).unwrap();
                    }
                }
                stream.write_all(response.as_bytes()).unwrap();
            }
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, initial_contents).unwrap();
        let manifest = Manifest::from_toml("repository = 'test/model'\nrevision = '0'", "test model", 0);
        let result = download_file(&manifest, &url, file.path(), CONTENTS.len() as u64, &ProgressBar::hidden());
        Outcome {
            is_ok: result.is_ok(),
            contents: fs::read_to_string(&file).unwrap(),
            requested_ranges: range_receiver.try_iter().collect(),
        }
    }

    #[test]
    fn an_interrupted_download_resumes_at_the_end_of_the_file() {
        let responses = vec![format_response("206 Part", 10, "0123"), format_response("503 Busy", 0, "")];
        let interrupted = run_download("", responses);
        assert_eq!(interrupted, Outcome::new(false, "0123", &["0-9", "4-9"]));
        let resumed = run_download(&interrupted.contents, vec![format_response("206 Part", 6, "456789")]);
        assert_eq!(resumed, Outcome::new(true, CONTENTS, &["4-9"]));
    }

    #[test]
    fn a_dropped_connection_is_retried_only_while_requests_make_progress() {
        let responses = vec![format_response("206 Part", 10, "0123"), format_response("206 Part", 6, "456789")];
        assert!(run_download("", responses).is_ok);
        let outcome = run_download("", vec![format_response("200 OK", 10, "0123"); 5]);
        assert!(!outcome.is_ok && outcome.requested_ranges.len() == 2);
    }

    #[test]
    fn a_server_that_ignores_the_range_restarts_the_download() {
        let outcome = run_download("0123", vec![format_response("200 OK", 10, CONTENTS)]);
        assert_eq!(outcome, Outcome::new(true, CONTENTS, &["4-9"]));
    }

    #[test]
    fn a_sign_in_page_leaves_the_partial_download_unchanged() {
        let wrong_length = format_response("200 OK", 7, "Sign in");
        let wrong_type = format_response("200 OK\r\nContent-Type: text/html", 10, "<p>Sign in");
        for response in [wrong_length, wrong_type] {
            assert_eq!(run_download("0123", vec![response]), Outcome::new(false, "0123", &["4-9"]));
        }
    }
}
