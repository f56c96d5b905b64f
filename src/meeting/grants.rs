//! The tokens of readers' links, and what each one may read.

use std::collections::HashMap;

use parking_lot::RwLock;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    /// One meeting.
    Viewer { room: String, meeting: String },
    /// The current meeting of a room.
    Screen { room: String },
}

#[derive(Default)]
pub struct GrantTable {
    /// By the token's hash, so that the duration of a lookup reveals nothing about the tokens.
    grants: RwLock<HashMap<[u8; 32], Grant>>,
    revocations: watch::Sender<()>,
}

fn hash_token(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

impl GrantTable {
    pub fn get(&self, token: &str) -> Option<Grant> {
        self.grants.read().get(&hash_token(token)).cloned()
    }

    pub fn insert(&self, token: &str, grant: Grant) {
        self.grants.write().insert(hash_token(token), grant);
    }

    pub fn revoke(&self, token: &str) {
        self.grants.write().remove(&hash_token(token));
        self.revocations.send_replace(());
    }

    /// Returns a receiver that is marked as changed whenever any token is revoked.
    pub fn watch_revocations(&self) -> watch::Receiver<()> {
        self.revocations.subscribe()
    }
}
