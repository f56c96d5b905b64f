//! The events of a stream, which are the recognizer's only output.

use std::sync::Arc;

use crate::asr::decode::Lattice;
use crate::diarization::{LabelCorrection, SpeakerSnapshot, SpeakerTracker};
use crate::types::{SourceNotice, SpeakerId, Time, Turn, TurnId, Word};

pub enum StreamEvent {
    /// A turn has opened while no other was open.
    SpeechStarted(Time),
    /// A turn that reached its maximum length goes on in a new turn from this time.
    TurnCut(Time),
    /// The first pass's words so far for an open turn.
    Partial(Hypothesis),
    /// The first pass's words for a closed turn. There may be none.
    Final(Hypothesis),
    /// The second pass's utterances, which replace all that was shown for `turns`.
    Revised {
        turns: Vec<Turn>,
        utterances: Vec<RevisedUtterance>,
        /// The times of the words that were dropped as cross-talk.
        crosstalk_times: Vec<Time>,
    },
    /// These turns keep their finals, because the second pass had no time for them or failed.
    RevisionSkipped {
        turns: Vec<Turn>,
    },
    /// The lattice of one second-pass clip, if [`super::StreamOptions::emits_lattices`] is set.
    Lattice(Box<Lattice>),

    /// The clustering has changed labels or names that were sent before.
    LabelCorrected(LabelCorrection),
    /// The speaker wears a headset that the settings or the file give this name.
    SpeakerNamed {
        speaker: SpeakerId,
        name: String,
    },
    /// The speakers so far, from which a later stream can go on.
    SpeakersUpdated(Arc<SpeakerSnapshot>),
    /// Hands over the tracker just before [`Self::Ended`], so that it can still learn from corrections.
    SpeakersFinished(Box<SpeakerTracker>),

    Notice(SourceNotice),
    /// Audio was lost.
    Gap {
        start: Time,
        end: Time,
    },
    Load(LoadState),
    /// A panic was caught, and cost some captions.
    Fault,

    /// [`super::StreamHandle::flush`] was called. [`Barrier::Flushed`] follows.
    FlushStarted,
    /// All finals of the audio up to this position have been sent.
    Barrier(Barrier, Time),
    /// The last event of the stream.
    Ended {
        duration: Time,
    },
}

#[derive(Clone, Debug)]
pub struct Hypothesis {
    pub turn: TurnId,
    pub speaker: SpeakerId,
    pub words: Vec<Word>,
}

#[derive(Clone, Debug)]
pub struct RevisedUtterance {
    /// The id by which a [`LabelCorrection`] refers to it. Consecutive utterances may share one.
    pub segment_id: usize,
    pub speaker: SpeakerId,
    pub words: Vec<Word>,
}

/// The reason for a [`StreamEvent::Barrier`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// The open turns were closed on request.
    Flushed,
    /// No turn has been open for [`super::StreamOptions::silence_timeout`].
    Silence,
    /// The audio has ended. Only the second pass's events follow.
    FirstPassEnded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadState {
    Normal,
    Behind,
}
