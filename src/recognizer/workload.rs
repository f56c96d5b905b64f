//! The classes of work, which differ in priority and in what happens when the processor cannot keep up.

use crate::nn::Priority;
use crate::types::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkloadClass {
    /// A room. Its audio cannot wait, so under overload its second pass is skipped.
    Live,
    /// A replay that is faster than real time. It has a room's priority, and its audio waits for the workers.
    Lossless,
    /// A live stream of an API client. Its audio waits for the first pass, and its second pass uses spare time only.
    ApiStream,
    /// A file in the daemon. It has no first pass, and shares the spare time fairly with other files.
    Batch,
    /// A file of `transcribe`. It has no first pass, and files finish in the order in which they were opened.
    Offline,
}

impl WorkloadClass {
    pub(super) const COUNT: usize = 5;

    pub(super) fn has_first_pass(self) -> bool {
        !matches!(self, Self::Batch | Self::Offline)
    }

    /// Returns whether a segment is skipped when its queue is full, where other classes wait.
    pub(super) fn skips_segments(self) -> bool {
        matches!(self, Self::Live | Self::ApiStream)
    }

    pub(super) fn first_pass_priority(self) -> Priority {
        if self == Self::ApiStream { Priority::ApiStream } else { Priority::Realtime }
    }

    pub(super) fn second_pass_priority(self) -> Priority {
        match self {
            Self::Live | Self::Lossless => Priority::Background,
            Self::ApiStream => Priority::ShortBatch,
            Self::Batch | Self::Offline => Priority::Batch,
        }
    }

    /// Returns the audio in one second-pass batch, for each thread. More gives more throughput and more delay.
    pub(super) fn batch_duration(self) -> Time {
        Time::from_millis(if self.has_first_pass() { 10_000 } else { 60_000 })
    }
}
