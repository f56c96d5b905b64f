//! Sets up TLS with the configured certificate, or with a self-signed one that is stored in the data directory.

use std::{error::Error, fs, path::Path, sync::Arc};

use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, SerialNumber};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::rustls::{ServerConfig, crypto::aws_lc_rs};
use uuid::Uuid;

use super::{ServerError, ServerSettings};
use crate::private_files;

const CERTIFICATE_FILE: &str = "certificate.pem";
const KEY_FILE: &str = "key.pem";
/// The first line of a generated certificate's file is this prefix and the names, separated by spaces.
const NAMES_PREFIX: &str = "For ";
/// The subject and issuer of every generated certificate. It must never change: senders match it with the subject
/// of the certificate that they trust.
const COMMON_NAME: &str = "rcgen self signed cert";
/// The number of names that a reissued certificate keeps although the host no longer has them.
const MAX_RETAINED_NAMES: usize = 16;

type TlsResult<T> = Result<T, Box<dyn Error>>;

/// A certificate chain and its private key, both in PEM.
struct Identity {
    chain: String,
    key: String,
}

/// Creates the acceptor. If `settings` have no certificate, it uses a generated one that is valid for `names`.
pub fn create_acceptor(
    settings: &ServerSettings,
    names: &[String],
    data_directory: Option<&Path>,
) -> Result<TlsAcceptor, ServerError> {
    let identity = match (&settings.certificate, &settings.key) {
        (Some(chain_path), key_path) => Identity::read(chain_path, key_path.as_ref().unwrap_or(chain_path)),
        (None, Some(_)) => Err("there is a key but no certificate".into()),
        (None, None) => load_or_generate_identity(names, data_directory),
    };
    let is_generated = settings.certificate.is_none() && settings.key.is_none();
    identity.and_then(|identity| identity.to_acceptor()).map_err(|error| match data_directory {
        Some(directory) if is_generated => {
            ServerError::GeneratedTls { directory: directory.into(), cause: error.to_string() }
        }
        _ => ServerError::Tls(error.to_string()),
    })
}

impl Identity {
    fn read(chain_path: &Path, key_path: &Path) -> TlsResult<Self> {
        let read_file = |path: &Path| fs::read_to_string(path).map_err(|cause| format!("{}: {cause}", path.display()));
        Ok(Self { chain: read_file(chain_path)?, key: read_file(key_path)? })
    }

    /// Returns the names of a generated certificate, or `None` for any other file.
    fn parse_names(&self) -> Option<Vec<String>> {
        let names = self.chain.lines().next()?.strip_prefix(NAMES_PREFIX)?;
        Some(names.split_whitespace().map(String::from).collect())
    }

    fn to_acceptor(&self) -> TlsResult<TlsAcceptor> {
        let chain = CertificateDer::pem_slice_iter(self.chain.as_bytes()).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        Ok(Arc::new(config).into())
    }
}

/// Returns the stored identity if it covers `required_names`, so that a browser's exception for it stays valid.
///
/// Otherwise the certificate is reissued with the same key and subject. Those two are all that rustls compares with
/// a trust anchor, so a sender that trusts an earlier certificate accepts the new one. Only a missing file gives a
/// new key.
fn load_or_generate_identity(required_names: &[String], data_directory: Option<&Path>) -> TlsResult<Identity> {
    if let Some(directory) = data_directory
        && let Ok(stored) = Identity::read(&directory.join(CERTIFICATE_FILE), &directory.join(KEY_FILE))
        && let Some(stored_names) = stored.parse_names()
    {
        if required_names.iter().all(|name| stored_names.contains(name)) {
            return Ok(stored);
        }
        let names = merge_names(required_names, &stored_names);
        let chain = issue_certificate(&names, &KeyPair::from_pem(&stored.key)?)?;
        private_files::write_file(&directory.join(CERTIFICATE_FILE), &chain)?;
        tracing::info!(
            "reissued the TLS certificate for {}; senders still trust it, and browsers will ask again",
            names.join(", ")
        );
        return Ok(Identity { chain, key: stored.key });
    }
    let key_pair = KeyPair::generate()?;
    let identity = Identity { chain: issue_certificate(required_names, &key_pair)?, key: key_pair.serialize_pem() };
    if let Some(directory) = data_directory {
        // The key is written first, so that a new certificate is never on the disk without its key.
        private_files::write_file(&directory.join(KEY_FILE), &identity.key)?;
        private_files::write_file(&directory.join(CERTIFICATE_FILE), &identity.chain)?;
    }
    tracing::info!(
        "generated a TLS certificate for {}; browsers will ask once whether to trust it",
        required_names.join(", ")
    );
    Ok(identity)
}

/// Returns `required_names`, and then the first [`MAX_RETAINED_NAMES`] of the other `stored_names`. That order puts
/// the newest first, so the oldest are dropped, and an address that disappears and returns needs no new certificate.
fn merge_names(required_names: &[String], stored_names: &[String]) -> Vec<String> {
    let retained_names = stored_names.iter().filter(|name| !required_names.contains(name)).take(MAX_RETAINED_NAMES);
    required_names.iter().chain(retained_names).cloned().collect()
}

/// Returns the contents of `certificate.pem` for a self-signed certificate that is valid for `names`.
fn issue_certificate(names: &[String], key_pair: &KeyPair) -> TlsResult<String> {
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, COMMON_NAME);
    // The default is derived from the key, but each certificate of an issuer needs its own (RFC 5280, 4.1.2.2).
    parameters.serial_number = Some(SerialNumber::from_slice(Uuid::new_v4().as_bytes()));
    Ok(format!("{NAMES_PREFIX}{}\n{}", names.join(" "), parameters.self_signed(key_pair)?.pem()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merge_names_drops_the_oldest_names_past_the_limit() {
        let format_address = |index: usize| format!("192.0.2.{index}");
        let mut names = Vec::new();
        for index in 0..40 {
            names = merge_names(&[format_address(index), "localhost".into()], &names);
        }
        let retained_names: Vec<String> = (39 - MAX_RETAINED_NAMES..39).rev().map(format_address).collect();
        assert_eq!(names[..2], ["192.0.2.39", "localhost"]);
        assert_eq!(names[2..], retained_names);
    }
}
