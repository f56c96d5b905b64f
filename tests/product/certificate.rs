//! The generated TLS certificate stays trusted when the daemon's names change.

use std::net::TcpStream;
use std::path::Path;
use std::{fs, io};

use tokio_rustls::rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, crypto::aws_lc_rs};

use crate::support::*;

/// Starts a daemon with TLS, and waits until it serves. `public_host` becomes one of its certificate's names.
fn start_daemon(data_directory: &Path, port: u16, public_host: Option<&str>) -> Process {
    let mut command = create_command(&["serve", "--service", &format!("--listen=0.0.0.0:{port}"), "--data"]);
    command.arg(data_directory).args(public_host.map(|host| format!("--public-url=https://{host}")));
    let mut daemon = Process::start(command.env("SCRIBED_TOKEN", OPERATOR_TOKEN).env("ALSA_CONFIG_PATH", "/dev/null"));
    daemon.wait_for_log("captions are at");
    daemon
}

fn get_port(daemon: &mut Process) -> u16 {
    daemon.create_client().address.rsplit(':').next().unwrap().parse().unwrap()
}

fn read_certificate(data_directory: &Path) -> String {
    fs::read_to_string(data_directory.join("certificate.pem")).unwrap()
}

/// Connects to `port` on loopback, and verifies the daemon as `server_name` with `root_pem` as the only trust root.
fn verify_daemon(port: u16, server_name: &'static str, root_pem: &str) -> io::Result<()> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(root_pem.as_bytes()).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut connection = ClientConnection::new(config.into(), server_name.try_into().unwrap()).unwrap();
    connection.complete_io(&mut TcpStream::connect(("127.0.0.1", port))?)?;
    assert!(!connection.is_handshaking());
    Ok(())
}

#[test]
fn a_reissued_certificate_keeps_its_names_and_verifies_under_the_first() {
    let directory = tempfile::tempdir().unwrap();
    let data_directory = directory.path();
    let port = get_port(&mut start_daemon(data_directory, 0, None));
    let first_certificate = read_certificate(data_directory);

    drop(start_daemon(data_directory, port, Some("second.example")));
    let daemon = start_daemon(data_directory, port, Some("third.example"));
    let third_certificate = read_certificate(data_directory);
    assert_ne!(third_certificate, first_certificate);
    for server_name in ["127.0.0.1", "second.example", "third.example"] {
        verify_daemon(port, server_name, &first_certificate).expect(server_name);
    }
    verify_daemon(port, "other.example", &first_certificate).unwrap_err();
    drop(daemon);

    drop(start_daemon(data_directory, port, Some("second.example")));
    assert_eq!(read_certificate(data_directory), third_certificate, "a name that returns needs no new certificate");

    // Deleting the certificate replaces the key too.
    fs::remove_file(data_directory.join("certificate.pem")).unwrap();
    let _daemon = start_daemon(data_directory, port, None);
    verify_daemon(port, "127.0.0.1", &first_certificate).unwrap_err();
    verify_daemon(port, "127.0.0.1", &read_certificate(data_directory)).unwrap();
}

#[test]
fn a_running_sender_reconnects_after_the_certificate_is_reissued() {
    let pulse_audio = PulseAudioFixture::new();
    let directory = tempfile::tempdir().unwrap();
    let data_directory = directory.path();
    let mut daemon = start_daemon(data_directory, 0, None);
    let port = get_port(&mut daemon);
    let first_certificate = read_certificate(data_directory);
    let mut command =
        create_command(&["send", &format!("https://127.0.0.1:{port}"), "--device=table", "--certificate"]);
    command.arg(data_directory.join("certificate.pem")).env("SCRIBED_TOKEN", OPERATOR_TOKEN);
    let mut sender = Process::start(pulse_audio.set_environment(&mut command));
    sender.wait_for_log("connected");
    drop(daemon);
    sender.wait_for_log("cannot reach");

    // The sender is suspended meanwhile, so that it has no connection attempt waiting while the model loads.
    sender.send_signal("STOP");
    let _daemon = start_daemon(data_directory, port, Some("second.example"));
    assert_ne!(read_certificate(data_directory), first_certificate);
    sender.send_signal("CONT");
    // A connection attempt from before the suspension must fail first, or the signal would make it the last.
    std::thread::sleep(std::time::Duration::from_secs(2));
    // It exits with success only after the daemon has acknowledged all of its audio.
    let outcome = sender.terminate();
    assert_eq!(outcome.stderr.matches("connected, and sending").count(), 2, "{}", outcome.stderr);
    outcome.assert_success();
}
