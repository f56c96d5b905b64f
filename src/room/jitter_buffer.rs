//! Queues the audio of a remote source, and works out when each part of it was captured.
//!
//! The stream has no timestamps: its byte count is its clock. After a stall the audio is late, for one of two reasons.
//! If the network was down, the backlog follows and the lateness goes away. If the source was asleep, the audio comes
//! in real time and the lateness stays, and then the clock is set forward. Until that is known, a block may have been
//! captured at any time between the old clock's and its arrival, and is muted if any of that was off the record.
//!
//! All times are seconds since the source first connected.

use std::collections::VecDeque;
use std::ops::Range;

use crate::audio::AudioFormat;

/// Audio that is this late begins a stall, which is over once it is no later than `CAUGHT_UP_SECONDS`.
const MIN_STALL_SECONDS: f64 = 1.0;
const CAUGHT_UP_SECONDS: f64 = 0.05;
/// A rise in lateness of this much from one message to the next is a dropout. Less is a source that runs slow.
const MIN_DROPOUT_SECONDS: f64 = 0.3;
/// The error in a capture time that is put down to network jitter.
const JITTER_SECONDS: f64 = 0.5;
/// Audio comes in real time if its lateness changes by no more than `STEADY_RANGE` for `STEADY_SECONDS`.
const STEADY_RANGE: Range<f64> = -0.1..0.25;
const STEADY_SECONDS: f64 = 2.0;
/// How long audio is held after a stall, so that the gap of a sleep can go before it.
const MAX_HOLD_SECONDS: f64 = 3.0;
/// No sound card's clock is slower than ours by more than this fraction.
const MAX_CLOCK_DRIFT: f64 = 0.001;
/// How far a source that sends faster than real time may get ahead of our clock.
const MAX_LEAD_SECONDS: f64 = 90.0;
const BLOCKS_PER_SECOND: usize = 10;
const MAX_QUEUED_SECONDS: f64 = 100.0;
const MAX_QUEUED_BYTES: usize = 128_000_000;
const MAX_LOST_RANGES: usize = 10_000;

/// The arrival of a message.
#[derive(Clone, Copy)]
struct Arrival {
    time: f64,
    /// The stream position of its end.
    position: u64,
    /// The origin if it had come with no delay. The true origin is never later.
    implied_origin: f64,
}

/// A stall whose cause is not known yet.
struct Stall {
    /// When the audio resumed.
    end_time: f64,
    /// The arrival since which the lateness has been steady.
    steady_since: Arrival,
}

/// One time that the clock was set forward.
struct ClockStep {
    time: f64,
    seconds: f64,
    /// The audio before this stream position came as a backlog, and may be from before the sleep.
    live_position: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockKind {
    Audio,
    /// It was captured off the record, or within the jitter of that.
    Muted,
    /// The source has marked it as lost, or its capture time is too uncertain for it to be used.
    Lost,
}

pub struct Block {
    pub kind: BlockKind,
    /// Whole frames. They must not be used unless `kind` is [`BlockKind::Audio`].
    pub bytes: Vec<u8>,
    pub capture_time: Range<f64>,
    /// Whether the source was asleep before it.
    pub follows_sleep: bool,
}

pub struct JitterBuffer {
    format: AudioFormat,
    bytes: VecDeque<u8>,
    /// The stream position of the first queued byte.
    position: u64,
    /// The capture time of stream position 0, counting back from the first queued byte.
    origin: f64,
    /// The arrivals of queued audio whose implied origin is earlier than that of all later ones.
    earliest_arrivals: VecDeque<Arrival>,
    last_implied_origin: f64,
    stall: Option<Stall>,
    /// Whether there has been a dropout since the audio was last on time.
    has_dropout: bool,
    /// The latest step, and the earlier ones that still leave some audio's capture time in doubt.
    clock_steps: Vec<ClockStep>,
    next_follows_sleep: bool,
    lost_ranges: VecDeque<Range<u64>>,
}

impl JitterBuffer {
    pub fn new(format: AudioFormat) -> Self {
        Self {
            format,
            bytes: VecDeque::new(),
            position: 0,
            origin: 0.0,
            earliest_arrivals: VecDeque::new(),
            last_implied_origin: 0.0,
            stall: None,
            has_dropout: false,
            clock_steps: Vec::new(),
            next_follows_sleep: false,
            lost_ranges: VecDeque::new(),
        }
    }

    fn frame_bytes(&self) -> usize {
        2 * self.format.channel_count
    }

    /// Returns the length of the largest block.
    pub fn block_bytes(&self) -> usize {
        self.format.sample_rate as usize / BLOCKS_PER_SECOND * self.frame_bytes()
    }

    pub fn to_seconds(&self, byte_count: u64) -> f64 {
        byte_count as f64 / (f64::from(self.format.sample_rate) * self.frame_bytes() as f64)
    }

    pub fn received_bytes(&self) -> u64 {
        self.position + self.bytes.len() as u64
    }

    /// Returns whether a whole frame before stream position `end` is still queued.
    pub fn has_audio_before(&self, end: u64) -> bool {
        self.position + self.frame_bytes() as u64 <= end.min(self.received_bytes())
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= MAX_QUEUED_BYTES || self.to_seconds(self.bytes.len() as u64) >= MAX_QUEUED_SECONDS
    }

    pub fn is_stalled(&self) -> bool {
        self.stall.is_some()
    }

    /// Returns the capture time of the next block.
    pub fn get_next_capture_time(&self) -> f64 {
        self.origin + self.to_seconds(self.position)
    }

    /// Marks the bytes at these stream positions, which have yet to come, as silence in place of lost audio.
    pub fn mark_lost(&mut self, positions: Range<u64>) {
        let has_capacity = self.lost_ranges.len() < MAX_LOST_RANGES;
        match self.lost_ranges.back_mut() {
            // A source sends its marks again after a break.
            Some(last) if positions.start <= last.end => last.end = last.end.max(positions.end),
            _ if has_capacity => self.lost_ranges.push_back(positions),
            _ => {}
        }
    }

    /// Queues a message that arrives at `now`.
    pub fn push(&mut self, bytes: &[u8], now: f64) {
        self.bytes.extend(bytes);
        let position = self.received_bytes();
        let arrival = Arrival { time: now, position, implied_origin: now - self.to_seconds(position) };
        while self.earliest_arrivals.pop_back_if(|last| last.implied_origin >= arrival.implied_origin).is_some() {}
        self.earliest_arrivals.push_back(arrival);
        let drift = MAX_CLOCK_DRIFT * self.to_seconds(bytes.len() as u64);
        self.origin += (arrival.implied_origin - self.origin).clamp(0.0, drift);
        self.update_clock(arrival);
        self.last_implied_origin = arrival.implied_origin;
    }

    fn update_clock(&mut self, arrival: Arrival) {
        // Audio cannot come before it is captured, so the source had a backlog after all, on a slow network.
        if let Some(step) = self.clock_steps.pop_if(|_| arrival.implied_origin < self.origin - JITTER_SECONDS) {
            self.origin -= step.seconds;
        }
        let lateness = arrival.implied_origin - self.origin;
        if lateness <= CAUGHT_UP_SECONDS {
            self.stall = None;
            self.has_dropout = false;
            return;
        }
        self.has_dropout |= arrival.implied_origin - self.last_implied_origin >= MIN_DROPOUT_SECONDS;
        let Some(stall) = &mut self.stall else {
            self.stall =
                (lateness >= MIN_STALL_SECONDS).then_some(Stall { end_time: arrival.time, steady_since: arrival });
            return;
        };
        let steady_since = stall.steady_since;
        if !STEADY_RANGE.contains(&(arrival.implied_origin - steady_since.implied_origin)) {
            stall.steady_since = arrival;
        } else if arrival.time - steady_since.time >= STEADY_SECONDS {
            self.stall = None;
            if lateness > JITTER_SECONDS {
                self.step_clock(steady_since, arrival);
            }
        }
    }

    /// Sets the clock forward to that of the audio which has come in real time from `first` to `last`.
    fn step_clock(&mut self, first: Arrival, last: Arrival) {
        let origin = first.implied_origin.min(last.implied_origin);
        let mut steps = std::mem::take(&mut self.clock_steps);
        steps.retain(|step| self.get_live_seconds(step) < step.seconds);
        // A backlog can go on for as long as the lateness may still fall.
        let live_position = first.position + self.block_bytes() as u64;
        steps.push(ClockStep { time: last.time, seconds: origin - self.origin, live_position });
        self.clock_steps = steps;
        self.origin = origin;
        self.next_follows_sleep |= std::mem::take(&mut self.has_dropout);
    }

    /// Returns how much of the audio after the backlog of `step` has left the queue.
    fn get_live_seconds(&self, step: &ClockStep) -> f64 {
        self.to_seconds(self.position.saturating_sub(step.live_position))
    }

    /// Returns by how much the next block may be older than the clock says, for judging it against `muted_span`.
    ///
    /// A backlog that drains in real time looks just like a sleep. So if the span began before the clock was set
    /// forward, the old clock counts too, for as much audio as that backlog would hold.
    fn get_clock_uncertainty(&self, muted_span: &Range<f64>) -> f64 {
        let is_uncertain = |step: &&ClockStep| {
            let began_before_step = muted_span.start.is_finite() && muted_span.start < step.time;
            self.position < step.live_position || began_before_step && self.get_live_seconds(step) < step.seconds
        };
        self.clock_steps.iter().filter(is_uncertain).map(|step| step.seconds).sum()
    }

    /// Returns the next block, unless there is none or it must wait for the cause of a stall.
    /// `muted_spans` are the times off the record. With `is_flushing`, no block waits.
    pub fn pop(&mut self, now: f64, muted_spans: &[Range<f64>], is_flushing: bool) -> Option<Block> {
        let first_frame_end = self.position + self.frame_bytes() as u64;
        while self.lost_ranges.pop_front_if(|range| range.end < first_frame_end).is_some() {}
        let (is_marked_lost, boundary) = match self.lost_ranges.front() {
            Some(range) if range.start < first_frame_end => (true, range.end),
            Some(range) => (false, range.start),
            None => (false, u64::MAX),
        };
        let length = (boundary - self.position).min(self.bytes.len().min(self.block_bytes()) as u64);
        let length = length - length % self.frame_bytes() as u64;
        if length == 0
            || !is_flushing && self.to_seconds(self.position) > now * (1.0 + MAX_CLOCK_DRIFT) + MAX_LEAD_SECONDS
        {
            return None;
        }
        let end_offset = self.to_seconds(self.position + length);
        // A source that is ahead of our clock counts as live.
        self.origin = self.origin.min(now - end_offset);
        let capture_time = self.get_next_capture_time()..self.origin + end_offset;

        while self.earliest_arrivals.pop_front_if(|first| first.position < self.position + length).is_some() {}
        let latest_origin = self.earliest_arrivals.front().map_or(self.origin, |first| first.implied_origin);
        let latest = latest_origin.max(self.origin) + end_offset;
        let get_earliest = |span: &Range<f64>| capture_time.start - self.get_clock_uncertainty(span);
        let may_be_muted = muted_spans.iter().any(|span| span.start < latest && get_earliest(span) < span.end);
        let is_surely_muted = muted_spans.iter().any(|span| span.start <= get_earliest(span) && latest <= span.end);
        let is_near_muted_span = |span: &Range<f64>| {
            span.start < capture_time.end + JITTER_SECONDS && capture_time.start - JITTER_SECONDS < span.end
        };

        if let Some(stall) = self.stall.as_ref().filter(|_| !is_flushing && !self.is_full())
            && (self.has_dropout && now - stall.end_time < MAX_HOLD_SECONDS || may_be_muted && !is_surely_muted)
        {
            return None;
        }
        let kind = if !may_be_muted {
            if is_marked_lost { BlockKind::Lost } else { BlockKind::Audio }
        } else if muted_spans.iter().any(is_near_muted_span) {
            BlockKind::Muted
        } else {
            BlockKind::Lost
        };
        self.position += length;
        let bytes = self.bytes.drain(..length as usize).collect();
        Some(Block { kind, bytes, capture_time, follows_sleep: std::mem::take(&mut self.next_follows_sleep) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: AudioFormat = AudioFormat { sample_rate: 8000, channel_count: 1 };
    const TICK_SECONDS: f64 = 0.1;

    /// What happens to a source, in ticks. A tick's samples hold its number, which shows when a block was captured.
    #[derive(Debug)]
    struct Scenario {
        asleep: Range<usize>,
        offline: Range<usize>,
        off_record: Range<usize>,
        /// How many ticks of backlog the network carries in one tick.
        network_speed: usize,
    }

    /// Returns each block with the tick in which it was really captured.
    fn simulate(scenario: &Scenario) -> Vec<(usize, Block)> {
        let mut buffer = JitterBuffer::new(FORMAT);
        let (mut backlog, mut blocks) = (VecDeque::new(), Vec::new());
        let to_seconds = |tick: usize| tick as f64 * TICK_SECONDS;
        for tick in 0..2000 {
            let now = to_seconds(tick + 1) + 0.001;
            if !scenario.asleep.contains(&tick) {
                backlog.push_back(tick as u16);
                let count =
                    if scenario.offline.contains(&tick) { 0 } else { scenario.network_speed.min(backlog.len()) };
                backlog.drain(..count).for_each(|number| buffer.push(&number.to_le_bytes().repeat(800), now));
            }
            let Range { start, end } = scenario.off_record;
            let span = to_seconds(start)..if tick >= end { to_seconds(end) } else { f64::INFINITY };
            let spans = Vec::from_iter((tick >= start).then_some(span));
            while let Some(block) = buffer.pop(now, &spans, false) {
                blocks.push((usize::from(u16::from_le_bytes([block.bytes[0], block.bytes[1]])), block));
            }
        }
        blocks
    }

    /// Checks that exactly the off-record ticks are muted, to within two ticks, and that every capture time is right.
    #[track_caller]
    fn assert_exact(scenario: &Scenario, blocks: &[(usize, Block)]) {
        assert_eq!(blocks.len(), 2000 - scenario.asleep.len());
        let Range { start, end } = scenario.off_record;
        for (tick, block) in blocks {
            assert!((block.capture_time.start - *tick as f64 * TICK_SECONDS).abs() < 0.05, "tick {tick}");
            if scenario.off_record.contains(tick) {
                assert_eq!(block.kind, BlockKind::Muted, "tick {tick}");
            } else if !(start - 2..end + 2).contains(tick) {
                assert_eq!(block.kind, BlockKind::Audio, "tick {tick}");
            }
        }
    }

    #[test]
    fn after_a_sleep_the_clock_is_set_and_late_off_record_audio_is_muted() {
        let scenario = Scenario { asleep: 50..300, offline: 400..460, off_record: 410..450, network_speed: 1000 };
        let blocks = simulate(&scenario);
        assert_exact(&scenario, &blocks);
        let after_sleep: Vec<_> =
            blocks.iter().filter(|(_, block)| block.follows_sleep).map(|(tick, _)| *tick).collect();
        assert_eq!(after_sleep, [300]);
    }

    #[test]
    fn an_on_record_backlog_is_kept_when_the_room_goes_off_the_record() {
        for network_speed in [2, 1000] {
            let scenario = Scenario { asleep: 0..0, offline: 50..200, off_record: 210..300, network_speed };
            let blocks = simulate(&scenario);
            assert_exact(&scenario, &blocks);
            assert!(blocks.iter().all(|(_, block)| !block.follows_sleep));
        }
    }

    #[test]
    fn a_backlog_that_drains_in_real_time_does_not_bring_off_record_audio() {
        let scenario = Scenario { asleep: 0..0, offline: 20..100, off_record: 30..100, network_speed: 1 };
        let kept: Vec<_> =
            simulate(&scenario).into_iter().filter(|(_, block)| block.kind == BlockKind::Audio).collect();
        assert!(kept.iter().all(|(tick, _)| !scenario.off_record.contains(tick)) && kept.len() > 1800);
    }

    /// Sends a message each tick, later by `get_delay(tick)` seconds than the one before. The room is off the record
    /// from 60 to 63 s. Returns how many blocks follow a sleep, and how many are not kept.
    fn count_sleeps_and_dropped_blocks(get_delay: fn(usize) -> f64) -> (usize, usize) {
        let (mut buffer, mut blocks, mut now) = (JitterBuffer::new(FORMAT), Vec::new(), 0.0);
        for tick in 0..900 {
            now += TICK_SECONDS + get_delay(tick);
            buffer.push(&[0; 1600], now);
            let spans = Vec::from_iter((now > 60.0).then_some(60.0..63.0));
            blocks.extend(std::iter::from_fn(|| buffer.pop(now, &spans, false)));
        }
        let sleep_count = blocks.iter().filter(|block| block.follows_sleep).count();
        (sleep_count, 900 - blocks.iter().filter(|block| block.kind == BlockKind::Audio).count())
    }

    #[test]
    fn short_dropouts_add_up_to_a_gap_and_a_slow_source_gets_none() {
        let (sleep_count, dropped_count) =
            count_sleeps_and_dropped_blocks(|tick| if tick < 480 && tick % 40 == 39 { 0.8 } else { 0.0 });
        assert!(sleep_count == 6 && dropped_count <= 42, "{sleep_count}, {dropped_count}");
        let (sleep_count, dropped_count) = count_sleeps_and_dropped_blocks(|_| 0.003);
        assert!(sleep_count == 0 && dropped_count <= 42, "{sleep_count}, {dropped_count}");
    }

    #[test]
    fn no_mix_of_sleep_and_outage_lets_off_record_audio_through() {
        let mut rng = fastrand::Rng::with_seed(14);
        for _ in 0..300 {
            let mut random_span = || {
                let start = rng.usize(10..400);
                start..start + rng.usize(1..300)
            };
            let (asleep, offline, off_record) = (random_span(), random_span(), random_span());
            let scenario = Scenario { asleep, offline, off_record, network_speed: [2, 3, 1000][rng.usize(..3)] };
            let blocks = simulate(&scenario);
            assert_eq!(blocks.len(), 2000 - scenario.asleep.len(), "{scenario:?}");
            for (tick, block) in &blocks {
                let is_audio = block.kind == BlockKind::Audio;
                assert!(!is_audio || !scenario.off_record.contains(tick), "tick {tick} of {scenario:?}");
                assert!(is_audio || *tick < 1200, "tick {tick} of {scenario:?}");
            }
        }
    }

    #[test]
    fn a_range_that_the_source_marks_is_lost_to_the_frame() {
        let mut buffer = JitterBuffer::new(FORMAT);
        buffer.mark_lost(100..301);
        buffer.push(&[0; 1001], 0.1);
        let blocks = std::iter::from_fn(|| buffer.pop(0.1, &[], false)).map(|block| (block.kind, block.bytes.len()));
        assert_eq!(Vec::from_iter(blocks), [(BlockKind::Audio, 100), (BlockKind::Lost, 200), (BlockKind::Audio, 700)]);
    }
}
