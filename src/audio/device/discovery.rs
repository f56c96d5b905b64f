//! Finds input devices, and for each the stream configuration that captures all its channels.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use cpal::traits::{DeviceTrait, HostTrait};
use cpal::{Device, SampleFormat, SupportedStreamConfig, SupportedStreamConfigRange};
use parking_lot::Mutex;

use super::identity::{DeviceIdentity, get_stable_id};
use crate::audio::{AudioError, AudioFormat, AudioSettings, MAX_CHANNELS, SUPPORTED_SAMPLE_RATES};

/// The supported sample formats, in order of preference.
const SAMPLE_FORMATS: [SampleFormat; 7] = {
    use SampleFormat::*;
    [F32, I32, I24, I16, U16, I8, U8]
};
const PREFERRED_SAMPLE_RATE: u32 = 48_000;

#[derive(Clone)]
pub struct InputDevice {
    /// The name that `--device` takes.
    pub name: String,
    pub description: String,
    /// Whether the device converts to any requested channel count, which hides its native one.
    pub converts_channels: bool,
    pub(super) device: Device,
    pub(super) config: SupportedStreamConfig,
}

/// Returns every device that is available for capture.
pub fn list_input_devices(settings: &AudioSettings) -> Vec<InputDevice> {
    enumerate_devices().filter_map(|device| InputDevice::probe(device, settings).ok()).collect()
}

fn enumerate_devices() -> impl Iterator<Item = Device> {
    // alsa-lib would print an error for every plugin that is not configured.
    #[cfg(target_os = "linux")]
    let _ = alsa::Output::local_error_handler();
    let host = cpal::default_host();
    let listed: Vec<Device> = host.devices().into_iter().flatten().collect();
    let unlisted_default = host.default_input_device().filter(|default| !listed.contains(default));
    unlisted_default.into_iter().chain(listed)
}

fn get_device_name(device: &Device) -> String {
    device.id().map(|id| id.id().to_owned()).unwrap_or_default()
}

fn get_device_description(device: &Device) -> String {
    device.description().map(|description| description.name().into()).unwrap_or_default()
}

impl InputDevice {
    pub(super) fn find_by_name(name: &str, settings: &AudioSettings) -> Result<Self, AudioError> {
        let host = cpal::default_host();
        let device = enumerate_devices()
            .find(|device| get_device_name(device) == name)
            .or_else(|| host.device_by_id(&cpal::DeviceId::new(host.id(), name)))
            .ok_or_else(|| AudioError::DeviceNotFound(name.into()))?;
        Self::probe(device, settings)
    }

    /// Returns the microphone array with the most channels, which the system's default device would downmix.
    /// Without an array, returns that default device.
    pub(super) fn find_preferred(settings: &AudioSettings) -> Result<Self, AudioError> {
        let default = cpal::default_host().default_input_device();
        let get_priority = |input: &InputDevice| match input.config.channels() {
            channel_count @ 3.. if !input.converts_channels => Some(channel_count),
            _ if Some(&input.device) == default.as_ref() => Some(0),
            _ => None,
        };
        let candidates = list_input_devices(settings).into_iter().filter(|input| get_priority(input).is_some());
        candidates.max_by_key(get_priority).ok_or(AudioError::NoDevice)
    }

    pub fn format(&self) -> AudioFormat {
        AudioFormat { sample_rate: self.config.sample_rate(), channel_count: self.config.channels().into() }
    }

    /// Queries the configurations that `device` supports, and selects one.
    fn probe(device: Device, settings: &AudioSettings) -> Result<Self, AudioError> {
        let name = get_device_name(&device);
        let to_error = |cause| AudioError::Capture { name: name.clone(), cause };
        let ranges: Vec<_> = device.supported_input_configs().map_err(to_error)?.collect();
        let is_supported = |count: usize| ranges.iter().any(|range| usize::from(range.channels()) == count);
        let supports_any_count = (1..=MAX_CHANNELS).all(is_supported);
        let max_selected_channel = settings.channels.as_ref().and_then(|list| list.0.iter().max());
        let required_count = max_selected_channel.map_or(0, |index| index + 1);
        let requested_count = settings.device_channels.map_or(required_count.max(2), |count| count.get());
        let config = select_config(&ranges, supports_any_count.then_some(requested_count))
            .ok_or_else(|| to_error(cpal::ErrorKind::UnsupportedConfig.into()))?;
        Ok(Self {
            name,
            description: get_device_description(&device),
            converts_channels: supports_any_count,
            device,
            config,
        })
    }
}

/// Finds a device again, even under another name, and never returns a sibling (another device of the same model).
pub(super) struct DeviceFinder {
    original: InputDevice,
    settings: AudioSettings,
    /// The names of all the devices in the settings, of any room.
    reserved_names: Vec<String>,
    identity: Mutex<DeviceIdentity>,
}

impl DeviceFinder {
    pub fn new(original: InputDevice, settings: AudioSettings, reserved_names: Vec<String>) -> Self {
        let identity = Mutex::new(DeviceIdentity::new(get_stable_id(&original.name)));
        let finder = Self { original, settings, reserved_names, identity };
        finder.scan_devices();
        finder
    }

    /// Lists the devices without opening any, records the siblings, and returns the device if it is present.
    pub fn scan_devices(&self) -> Option<Device> {
        let get_plugin = |name: &str| name.split_once(':').map(|(plugin, _)| plugin.to_owned());
        let candidates: Vec<(String, Device)> = enumerate_devices()
            .filter(|device| get_device_description(device) == self.original.description)
            .filter(|device| get_plugin(&get_device_name(device)) == get_plugin(&self.original.name))
            .map(|device| (get_stable_id(&get_device_name(&device)), device))
            .collect();
        let present_ids = candidates.iter().map(|(id, _)| id.clone()).collect();
        let reserved_ids: BTreeSet<String> = self.reserved_names.iter().map(|name| get_stable_id(name)).collect();
        let own_id = self.identity.lock().select_id(&present_ids, &reserved_ids)?.to_owned();
        candidates.into_iter().find(|(id, _)| *id == own_id).map(|(_, device)| device)
    }

    /// Returns whether `input` is of another model, and so neither the device nor a sibling.
    pub fn is_other_model(&self, input: &InputDevice) -> bool {
        input.description != self.original.description
    }

    pub fn find_device(&self) -> Result<InputDevice, AudioError> {
        let device = self.scan_devices().ok_or_else(|| AudioError::DeviceDisconnected(self.original.name.clone()))?;
        InputDevice::probe(device, &self.settings)
    }
}

/// Selects the configuration with the most channels (cpal's default would prefer stereo), then the sample rate nearest
/// to `PREFERRED_SAMPLE_RATE`, then the best sample format. If `channel_count` is given, it must match.
fn select_config(ranges: &[SupportedStreamConfigRange], channel_count: Option<usize>) -> Option<SupportedStreamConfig> {
    let candidates = ranges.iter().filter_map(|range| {
        let sample_rate = PREFERRED_SAMPLE_RATE.clamp(range.min_sample_rate(), range.max_sample_rate());
        let format_rank = SAMPLE_FORMATS.iter().position(|&format| format == range.sample_format())?;
        if !SUPPORTED_SAMPLE_RATES.contains(&sample_rate)
            || channel_count.is_some_and(|count| count != usize::from(range.channels()))
        {
            return None;
        }
        let sort_key = (Reverse(range.channels()), sample_rate.abs_diff(PREFERRED_SAMPLE_RATE), format_rank);
        Some((sort_key, range.with_sample_rate(sample_rate)))
    });
    candidates.min_by_key(|(sort_key, _)| *sort_key).map(|(_, config)| config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_all_channels_of_an_array_that_also_offers_stereo() {
        let create_range = |channel_count, rate, format| {
            SupportedStreamConfigRange::new(channel_count, rate, rate, cpal::SupportedBufferSize::Unknown, format)
        };
        let ranges = [create_range(2, 48_000, SampleFormat::F32), create_range(6, 16_000, SampleFormat::I16)];
        let config = select_config(&ranges, None).unwrap();
        assert_eq!((config.channels(), config.sample_rate(), config.sample_format()), (6, 16_000, SampleFormat::I16));
    }
}
