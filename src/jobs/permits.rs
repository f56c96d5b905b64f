//! A limit on how much work of one kind is under way.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::meeting::ServiceError;

pub type Permit = OwnedSemaphorePermit;

pub struct PermitPool {
    semaphore: Arc<Semaphore>,
    exhausted_message: &'static str,
}

impl PermitPool {
    pub fn new(permit_count: usize, exhausted_message: &'static str) -> Self {
        Self { semaphore: Arc::new(Semaphore::new(permit_count)), exhausted_message }
    }

    pub fn try_acquire(&self) -> Result<Permit, ServiceError> {
        self.semaphore.clone().try_acquire_owned().map_err(|_| ServiceError::Unavailable(self.exhausted_message))
    }
}
