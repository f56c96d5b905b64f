//! The database's format version, and the migrations that bring it up to date.

use rusqlite::{Connection, TransactionBehavior};

use super::StorageError;

/// Each makes the next format from the one before. A released migration is never changed.
const MIGRATIONS: &[&str] =
    &[include_str!("1.sql"), include_str!("2.sql"), include_str!("3.sql"), include_str!("4.sql")];
/// The first format that has the checkpoint tables.
pub const CHECKPOINT_FORMAT: usize = 3;
/// The first format that has the table of remembered voices.
pub const VOICES_FORMAT: usize = 4;

/// Returns the format of the database, which is 0 for an empty one. A format newer than this program's is an error.
pub fn get_format_version(connection: &Connection) -> Result<usize, StorageError> {
    let version = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    if version > MIGRATIONS.len() { Err(StorageError::NewerFormat(version)) } else { Ok(version) }
}

pub fn is_current(connection: &Connection) -> Result<bool, StorageError> {
    Ok(get_format_version(connection)? == MIGRATIONS.len())
}

/// Applies the missing migrations in one transaction.
pub fn migrate(connection: &mut Connection) -> Result<(), StorageError> {
    if is_current(connection)? {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in &MIGRATIONS[get_format_version(&transaction)?..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}
