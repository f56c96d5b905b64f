//! The download and the verification of the speaker models, and what happens without them.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use scribed::config::Config;
use scribed::models::{Manifest, ModelCache};

use crate::support::*;

const SEGMENTATION_MANIFEST: &str = include_str!("../../models/segmentation.toml");

fn read_segmentation_model() -> Vec<u8> {
    load_model();
    let manifest = Manifest::from_toml(SEGMENTATION_MANIFEST, "segmentation model", 0);
    ModelCache::new(&manifest, &Config::default().model).lock().unwrap().fetch_file("model").unwrap().to_vec()
}

/// Starts a mock hub that serves the segmentation model, and refuses all else. Returns its URL and the requested paths.
fn start_hub() -> (String, Receiver<String>) {
    let model = read_segmentation_model();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, paths) = mpsc::channel();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let path = lines[0].split(' ').nth(1).unwrap().to_owned();
            let (status, body) = if path.ends_with("/onnx/model.onnx") { (206, &model[..]) } else { (403, &[][..]) };
            sender.send(path).unwrap();
            write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())
                .unwrap();
            stream.write_all(body).unwrap();
        }
    });
    (url, paths)
}

/// Creates a cache in `hf_home` that has only the acoustic model.
#[cfg(unix)]
fn link_acoustic_model(hf_home: &Path) {
    let cache_root =
        std::env::var_os("HF_HOME").filter(|home| !home.is_empty()).map(PathBuf::from).or_else(dirs::cache_dir);
    fs::create_dir(hf_home.join("scribed")).unwrap();
    for entry in fs::read_dir(cache_root.unwrap().join("scribed")).unwrap().map(Result::unwrap) {
        if entry.path().extension().is_some_and(|extension| extension == "bin") {
            std::os::unix::fs::symlink(entry.path(), hf_home.join("scribed").join(entry.file_name())).unwrap();
        }
    }
}

#[cfg(unix)]
#[test]
fn a_refused_model_is_reported_once_and_only_check_asks_again() {
    let (url, paths) = start_hub();
    let home = tempfile::tempdir().unwrap();
    link_acoustic_model(home.path());
    let file = load_excerpt(FIRST_TWO_TURNS).to_mono().write_wav(&home, "room.wav");
    let run = |subcommand| {
        let mut command = create_command(&[subcommand, &file]);
        command.env("HF_HOME", home.path()).env("HF_ENDPOINT", &url);
        run_command(command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1"))
    };

    let first = run("transcribe");
    assert_eq!(first.stderr.matches("built-in network").count(), 1, "{}", first.stderr);
    assert!(first.assert_success().contains("Speaker 2"));
    let requested: Vec<_> = paths.try_iter().collect();
    assert!(requested.len() == 2 && requested[0].starts_with("/csukuangfj/speaker-embedding-models/resolve/0743f301"));

    let second = run("transcribe");
    assert_eq!((second.stderr.as_str(), paths.try_iter().count()), ("", 0));
    let report = run("check").assert_success();
    assert!(report.contains("speaker model: built in") && report.contains("403"), "{report}");
    assert_eq!(paths.try_iter().collect::<Vec<_>>(), requested[..1]);
}

#[test]
fn a_named_model_that_is_no_speaker_embedding_is_an_error() {
    let directory = tempfile::tempdir().unwrap();
    let mut untrained = fs::read(PRETRAINED_SPEAKER_MODEL.rsplit('=').next().unwrap()).unwrap();
    // These bytes are most of the last layer's weights, so the graph and its shapes stay valid.
    let last_layer = untrained.len() - 780_000..untrained.len() - 10_000;
    untrained[last_layer].fill(0);
    for (contents, expected) in [
        (None, "No such file"),
        (Some(b"not a model".to_vec()), "cannot be loaded"),
        (Some(read_segmentation_model()), "filterbanks of shape"),
        (Some(untrained), "does not distinguish"),
    ] {
        let path = directory.path().join("model.onnx");
        if let Some(contents) = contents {
            fs::write(&path, contents).unwrap();
        }
        let option = format!("--set=speakers.model={}", path.display());
        run_command(&mut create_command(&["transcribe", DEMO_MEETING_PATH, &option]))
            .assert_failure(&["speakers.model", expected]);
    }
}
