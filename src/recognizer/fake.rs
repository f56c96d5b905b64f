//! A recognizer with no model, for tests of the layers above. The test emits each stream's events itself.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use parking_lot::Mutex;

use super::second_pass_queue::SecondPassQueue;
use super::{StreamControl, StreamEvent, StreamFactory, StreamHandle, StreamOptions, Work, WorkQueues, WorkloadClass};
use crate::asr::decode::BiasingContext;
use crate::types::load_test_settings;

#[derive(Default)]
pub struct FakeRecognizer {
    streams: Mutex<Vec<StreamControl>>,
}

/// Creates options with the default settings.
pub fn create_test_options(name: &str, class: WorkloadClass) -> StreamOptions {
    StreamOptions::new(name, class, FakeRecognizer::create_context(), load_test_settings("speakers", ""))
}

impl FakeRecognizer {
    pub fn create_context() -> Arc<BiasingContext> {
        Arc::new(BiasingContext::load(&load_test_settings("decode", "")).unwrap())
    }

    /// Returns the stream that was opened last.
    pub fn get_last_stream(&self) -> StreamControl {
        self.streams.lock().last().expect("a stream has been opened").clone()
    }

    /// Emits `event` on the stream that was opened last.
    pub fn emit(&self, event: StreamEvent) {
        self.get_last_stream().stream.emit(event);
    }

    pub fn get_last_speaker_history(&self) -> Option<super::SpeakerHistory> {
        self.get_last_stream().stream.options.speaker_history.clone()
    }
}

impl StreamFactory for FakeRecognizer {
    /// The stream passes on its gaps and its end, and recognises nothing.
    fn open_stream(&self, options: StreamOptions) -> (StreamHandle, Receiver<StreamEvent>) {
        let (sender, input) = crossbeam_channel::unbounded();
        let queues =
            WorkQueues { first_pass: Some(sender), second_pass: Arc::new(SecondPassQueue::new(options.class)) };
        let (handle, events) = StreamHandle::open(options, queues, Arc::default(), None);
        std::thread::spawn(move || {
            for (stream, work) in input {
                match work {
                    Work::FrontEnd(crate::frontend::FrontEndEvent::Gap { start, end }) => {
                        stream.emit(StreamEvent::Gap { start, end })
                    }
                    Work::End { duration } => stream.emit(StreamEvent::Ended { duration }),
                    _ => {}
                }
            }
        });
        self.streams.lock().push(handle.control());
        (handle, events)
    }
}
