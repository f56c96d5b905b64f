//! The thread that prints a replay's events, or its lines of text, as they come.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::{Sender, select_biased};

use super::{arguments::LiveFormat, write_stdout};
use crate::export::format_text_line;
use crate::threads::{join_thread, spawn_thread};
use crate::transcript::{EventPayload, Utterance, UtteranceState, WireEvent};
use crate::types::Time;

pub struct EventPrinter {
    events: Sender<Arc<WireEvent>>,
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

impl EventPrinter {
    /// If `prefixes_room`, each line of text starts with the name of its room.
    pub fn start(format: LiveFormat, prefixes_room: bool) -> Self {
        let (events, queue) = crossbeam_channel::unbounded::<Arc<WireEvent>>();
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let mut selectors: HashMap<String, LineSelector> = HashMap::new();
        let mut print_event = move |wire_event: &WireEvent| match format {
            LiveFormat::Events => write_stdout(|output| writeln!(output, "{}", wire_event.json())),
            LiveFormat::Text => {
                let room = &wire_event.event.room;
                let prefix = if prefixes_room { format!("{room} ") } else { String::new() };
                for utterance in selectors.entry(room.clone()).or_default().select_lines(&wire_event.event.payload) {
                    write_stdout(|output| write!(output, "{prefix}{}", format_text_line(&utterance)));
                }
            }
        };
        let thread = spawn_thread("printer", move || {
            while let Ok(event) =
                select_biased!(recv(queue) -> event => event, recv(stopped) -> _ => Err(crossbeam_channel::RecvError))
            {
                print_event(&event);
            }
            queue.try_iter().for_each(|event| print_event(&event));
        });
        Self { events, stop, thread }
    }

    pub fn create_sender(&self) -> Sender<Arc<WireEvent>> {
        self.events.clone()
    }

    /// Returns once all events that have been sent are printed.
    pub fn finish(self) {
        drop(self.stop);
        join_thread(self.thread);
    }
}

/// Selects each utterance of one meeting once, when it has reached its last form.
#[derive(Default)]
struct LineSelector {
    unrevised_finals: HashMap<u64, Utterance>,
    /// An utterance comes again when its speaker is corrected.
    selected_ids: HashSet<u64>,
    /// A correction may also split it, and the second part then has a new id.
    selected_words: HashSet<(Time, String)>,
}

impl LineSelector {
    /// Returns the revisions and edits in `payload`, or the finals that it says will get no revision.
    fn select_lines(&mut self, payload: &EventPayload) -> Vec<Utterance> {
        let mut lines = Vec::new();
        match payload {
            EventPayload::Utterance(utterance) => match utterance.state {
                UtteranceState::Partial => {}
                UtteranceState::Final => _ = self.unrevised_finals.insert(utterance.id, utterance.clone()),
                UtteranceState::Revised | UtteranceState::Edited => {
                    self.unrevised_finals.retain(|id, _| *id != utterance.id && !utterance.replaces.contains(id));
                    lines.push(utterance.clone());
                }
            },
            EventPayload::Retract { id, .. } => _ = self.unrevised_finals.remove(id),
            EventPayload::Overload { ids } => {
                lines.extend(ids.iter().filter_map(|id| self.unrevised_finals.remove(id)))
            }
            _ => {}
        }
        lines.retain(|utterance| {
            let mut has_new_words = false;
            for word in &utterance.words {
                has_new_words |= self.selected_words.insert((word.start, word.text.clone()));
            }
            self.selected_ids.insert(utterance.id) && has_new_words
        });
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recognizer::StreamEvent;
    use crate::transcript::{Transcript, create_final, create_relabeling, create_revision, create_turn};

    #[test]
    fn a_final_is_printed_when_overload_skips_its_revision() {
        let mut transcript = Transcript::detached();
        let mut selector = LineSelector::default();
        let mut count_lines = |event| selector.select_lines(&transcript.apply(event)[0].payload).len();
        assert_eq!(count_lines(create_final(create_turn(0), "Agreed.@0-500")), 0);
        assert_eq!(count_lines(StreamEvent::RevisionSkipped { turns: vec![create_turn(0)] }), 1);
    }

    #[test]
    fn a_line_that_a_relabeling_splits_is_not_printed_again() {
        let mut transcript = Transcript::detached();
        let mut selector = LineSelector::default();
        let mut events = transcript.apply(create_revision(&[], &[(1, "Well?@0-300 Yes.@400-900")]));
        events.extend(transcript.apply(create_relabeling(1, &[(0, 1), (400, 2)])));
        let line_counts = Vec::from_iter(events.iter().map(|event| selector.select_lines(&event.payload).len()));
        assert_eq!(line_counts, [1, 0, 0]);
    }
}
