//! TLS, and running behind a reverse proxy.

use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::support::*;

#[test]
fn non_loopback_address_uses_tls_with_a_persistent_certificate_unless_behind_a_proxy() {
    let directory = tempfile::tempdir().unwrap();
    let start_daemon = |options: &[&str]| {
        let mut command = create_command(&["serve", "--service", "--listen=0.0.0.0:0", "--data"]);
        Process::start(command.arg(directory.path()).args(options).env("ALSA_CONFIG_PATH", "/dev/null"))
    };
    start_daemon(&[]).wait_for_log("captions are at https://");
    let certificate = Certificate::from_pem(&std::fs::read(directory.path().join("certificate.pem")).unwrap()).unwrap();
    let mut daemon = start_daemon(&[]);
    let port = daemon.create_client().address.rsplit(':').next().unwrap().to_owned();
    let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&[certificate])).build();
    let agent = ureq::Agent::config_builder().proxy(None).tls_config(tls).build().new_agent();
    agent.get(format!("https://127.0.0.1:{port}/")).call().unwrap();
    assert!(agent.get(format!("http://127.0.0.1:{port}/")).call().is_err());
    drop(daemon);

    start_daemon(&["--behind-proxy"]).wait_for_exit().assert_failure(&["--public-url"]);
    let address = format!("127.0.0.1:{port}");
    let mut command = create_command(&[
        "serve",
        "--service",
        "--behind-proxy",
        "--public-url=https://Captions.example:443/",
        "--data",
    ]);
    command.arg(directory.path()).arg(format!("--listen=0.0.0.0:{port}")).env("SCRIBED_TOKEN", OPERATOR_TOKEN);
    let mut daemon = Process::start(command.env("ALSA_CONFIG_PATH", "/dev/null"));
    daemon.wait_for_log("captions are at https://captions.example/");
    let client = Client { address, token: OPERATOR_TOKEN.into() };
    let get_rejection = |host, origin| {
        client
            .open_websocket(
                "/rooms/room/events",
                &[("authorization", &client.get_authorization()), ("host", host), ("origin", origin)],
            )
            .err()
    };
    assert_eq!(get_rejection("captions.example", "https://captions.example"), None);
    assert_eq!(get_rejection("other.example", "https://captions.example"), Some(403));
    assert_eq!(get_rejection("captions.example", "https://other.example"), Some(403));
}
