//! Capture devices: discovery, capture, recovery from failures, and aggregation of several into one source.

mod aggregator;
mod capture;
mod discovery;
mod identity;
mod monitor;
mod throttle;

pub use aggregator::{DeviceAggregator, MAX_MICROPHONE_CHANNELS};
pub use discovery::{InputDevice, list_input_devices};
pub use monitor::DeviceMonitor;
