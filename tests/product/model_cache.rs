//! A corrupt download or model cache is never used. Resuming a download has unit tests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use crate::support::*;

/// Starts a mock hub that answers each range request with the right number of wrong bytes.
fn start_corrupt_hub() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(|line| line.unwrap().to_lowercase());
            let headers: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (first, last) =
                headers.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-')).unwrap();
            let length = last.parse::<usize>().unwrap() + 1 - first.parse::<usize>().unwrap();
            let body = "x".repeat(length);
            write!(stream, "HTTP/1.1 206 Part\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}").unwrap();
        }
    });
    address
}

fn list_nonempty_files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.metadata().unwrap().len() > 0).collect()
}

#[test]
fn download_with_a_wrong_checksum_is_rejected_and_deleted() {
    let home = tempfile::tempdir().unwrap();
    run_command(&mut create_first_run_command(home.path(), start_corrupt_hub())).assert_failure(&["SHA-256", "again"]);
    assert_eq!(list_nonempty_files(&home.path().join("scribed")), [] as [PathBuf; 0]);
}

#[test]
fn truncated_cache_is_not_used() {
    load_model();
    let cache_root = env::var_os("HF_HOME").filter(|home| !home.is_empty()).map(PathBuf::from).or_else(dirs::cache_dir);
    let mut cached_files = list_nonempty_files(&cache_root.unwrap().join("scribed"));
    cached_files.retain(|path| path.extension().is_some_and(|extension| extension == "bin"));
    assert!(!cached_files.is_empty());
    let home = tempfile::tempdir().unwrap();
    let cache = home.path().join("scribed");
    fs::create_dir(&cache).unwrap();
    for length in [0, 70, 20_000_000] {
        for path in &cached_files {
            let mut truncated = fs::File::create(cache.join(path.file_name().unwrap())).unwrap();
            std::io::copy(&mut fs::File::open(path).unwrap().take(length), &mut truncated).unwrap();
        }
        // The checksum error shows that the model was downloaded again.
        run_command(&mut create_first_run_command(home.path(), start_corrupt_hub())).assert_failure(&["SHA-256"]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn empty_hf_home_does_not_put_the_cache_in_the_working_directory() {
    let home = tempfile::tempdir().unwrap();
    let mut command = create_first_run_command(Path::new(""), start_corrupt_hub());
    run_command(command.env("HOME", home.path()).env_remove("XDG_CACHE_HOME").current_dir(&home))
        .assert_failure(&["SHA-256"]);
    assert!(home.path().join(".cache/scribed").exists() && !home.path().join("scribed").exists());
}
