//! The stream API: audio goes in through a [`StreamHandle`], and [`StreamEvent`]s come out.
//!
//! Each [`WorkloadClass`] has its own workers, which all of its streams share. A worker never waits for a consumer.

mod endpoints;
mod engine;
mod event;
#[cfg(test)]
mod fake;
mod first_pass;
mod first_pass_worker;
mod isolation;
mod metrics;
mod overload;
mod second_pass_queue;
mod second_pass_worker;
mod speaker_labeler;
mod stream;
mod stream_handle;
mod workload;

use std::sync::{Arc, OnceLock};

use crossbeam_channel::{Receiver, Sender};

pub use engine::{Engine, EngineError, EngineSettings};
pub use event::{Barrier, Hypothesis, LoadState, RevisedUtterance, StreamEvent};
#[cfg(test)]
pub use fake::FakeRecognizer;
pub use metrics::Metrics;
pub use stream::{SpeakerHistory, StreamControl, StreamOptions};
pub use stream_handle::StreamHandle;
pub use workload::WorkloadClass;

use crate::asr::first_pass::FirstPassSettings;
use crate::asr::second_pass::SecondPassSettings;
use crate::diarization::TrackerUpdate;
use crate::frontend::FrontEndEvent;
use crate::threads::spawn_thread;
use crate::types::Time;
use first_pass_worker::FirstPassWorker;
use second_pass_queue::{SecondPassQueue, Tier};
use second_pass_worker::SecondPassWorker;
use stream::Stream;

/// Opens streams. Tests of the layers above use a fake.
pub trait StreamFactory: Send + Sync {
    /// The last event on the receiver is [`StreamEvent::Ended`].
    fn open_stream(&self, options: StreamOptions) -> (StreamHandle, Receiver<StreamEvent>);
}

/// What a stream sends to the workers, in the order of its audio.
enum Work {
    FrontEnd(FrontEndEvent),
    Barrier(Barrier, Time),
    TrackerUpdate(TrackerUpdate),
    End { duration: Time },
}

/// The input queues of one class's workers.
#[derive(Clone)]
struct WorkQueues {
    first_pass: Option<Sender<(Arc<Stream>, Work)>>,
    second_pass: Arc<SecondPassQueue>,
}

pub struct Recognizer {
    pub engine: Arc<Engine>,
    /// The metrics of the streams of rooms.
    pub metrics: Metrics,
    first_pass_settings: FirstPassSettings,
    second_pass_settings: SecondPassSettings,
    /// By class. Its workers start with its first stream, and run until the process ends.
    queues: [OnceLock<WorkQueues>; WorkloadClass::COUNT],
}

impl Recognizer {
    pub fn new(
        engine: Engine,
        first_pass_settings: FirstPassSettings,
        second_pass_settings: SecondPassSettings,
    ) -> Self {
        Self {
            engine: Arc::new(engine),
            metrics: Metrics::default(),
            first_pass_settings,
            second_pass_settings,
            queues: Default::default(),
        }
    }

    fn get_metrics(&self, class: WorkloadClass) -> Option<Metrics> {
        matches!(class, WorkloadClass::Live | WorkloadClass::Lossless).then(|| self.metrics.clone())
    }

    fn start_workers(&self, class: WorkloadClass) -> WorkQueues {
        let second_pass = Arc::new(SecondPassQueue::new(class));
        let tiers: &[Tier] = if class == WorkloadClass::Batch { &[Tier::Normal, Tier::Short] } else { &[Tier::Normal] };
        for &tier in tiers {
            let worker = SecondPassWorker::new(self.engine.clone(), self.second_pass_settings, class, tier);
            let queue = second_pass.clone();
            spawn_thread("second-pass", move || worker.run(&queue));
        }
        let first_pass = class.has_first_pass().then(|| {
            let (sender, input) = crossbeam_channel::bounded(first_pass_worker::get_queue_capacity(class));
            let worker = FirstPassWorker::new(self, class, second_pass.clone());
            spawn_thread("first-pass", move || worker.run(&input));
            sender
        });
        WorkQueues { first_pass, second_pass }
    }
}

impl StreamFactory for Recognizer {
    fn open_stream(&self, options: StreamOptions) -> (StreamHandle, Receiver<StreamEvent>) {
        let class = options.class;
        let queues = self.queues[class as usize].get_or_init(|| self.start_workers(class));
        StreamHandle::open(options, queues.clone(), self.engine.diarizer.model_ids.clone(), self.get_metrics(class))
    }
}
