//! `scribed export`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{anyhow, ensure};

use super::write_stdout;
use crate::export::{Document, ExportFormat};
use crate::storage::{DataDirectory, MeetingMetadata, StorageError, StorageReader, StoredMeeting};
use crate::transcript::{SequenceCounter, Transcript};

/// Without `meeting_id`, it exports the latest meeting.
pub fn run_export(
    meeting_id: Option<String>,
    data_directory: Option<PathBuf>,
    format: ExportFormat,
    lists_meetings: bool,
) -> anyhow::Result<()> {
    ensure!(
        format != ExportFormat::Docx || !io::stdout().is_terminal(),
        "send a Word file somewhere, as in > minutes.docx"
    );
    let data_directory = data_directory.unwrap_or_else(DataDirectory::get_default_path);
    let reader = StorageReader::open_read_only(&data_directory)?;
    if lists_meetings {
        for MeetingMetadata { id, room, duration, title, .. } in reader.list_meetings(None, u32::MAX)? {
            write_stdout(|output| {
                writeln!(output, "{id}\t{room}\t{:.0} min\t{}", duration.seconds() / 60.0, title.unwrap_or_default())
            });
        }
        return Ok(());
    }
    let id = match meeting_id {
        Some(id) => id,
        None => reader.list_meetings(None, 1)?.pop().ok_or(StorageError::Empty(data_directory))?.id,
    };
    let StoredMeeting { metadata, events, checkpoint } =
        reader.load_meeting(&id)?.ok_or_else(|| anyhow!("there is no meeting {id:?}; --list shows the ids"))?;
    let mut transcript = Transcript::new(metadata.room, SequenceCounter::new(reader.get_last_seq()?), events);
    // After a crash, these are the words that were on the screen.
    transcript.finalize_partials(checkpoint.partials);
    write_stdout(|output| output.write_all(&Document::new(&id, metadata.title, &transcript).export(format)));
    Ok(())
}
