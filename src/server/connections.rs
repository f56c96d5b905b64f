//! The limit on open HTTP connections. At the limit, a new one evicts the oldest that is not the operator's.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub struct ConnectionTable {
    max_connections: usize,
    state: Mutex<TableState>,
}

#[derive(Default)]
struct TableState {
    next_id: u64,
    /// The keys are connection ids, so the oldest comes first. Sending on a channel evicts its connection.
    evictable: BTreeMap<u64, oneshot::Sender<()>>,
    exempt: BTreeMap<u64, oneshot::Sender<()>>,
}

/// One connection's entry in the table. Dropping it removes the entry.
pub struct ConnectionPermit {
    table: Arc<ConnectionTable>,
    id: u64,
}

impl ConnectionTable {
    pub fn new(max_connections: usize) -> Arc<Self> {
        Arc::new(Self { max_connections, state: Mutex::default() })
    }

    /// Returns a permit and a future that completes on eviction, or `None` if the operator has every connection.
    pub fn acquire_permit(self: &Arc<Self>) -> Option<(ConnectionPermit, oneshot::Receiver<()>)> {
        let mut state = self.state.lock();
        if state.evictable.len() + state.exempt.len() >= self.max_connections {
            let (_, oldest) = state.evictable.pop_first()?;
            let _ = oldest.send(());
        }
        let (sender, eviction) = oneshot::channel();
        let id = state.next_id;
        state.next_id += 1;
        state.evictable.insert(id, sender);
        Some((ConnectionPermit { table: self.clone(), id }, eviction))
    }
}

impl ConnectionPermit {
    pub fn exempt_from_eviction(&self) {
        let mut state = self.table.state.lock();
        if let Some(sender) = state.evictable.remove(&self.id) {
            state.exempt.insert(self.id, sender);
        }
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        let mut state = self.table.state.lock();
        state.evictable.remove(&self.id);
        state.exempt.remove(&self.id);
    }
}
