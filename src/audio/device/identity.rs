//! Identifies a device after it is reconnected, and distinguishes it from its siblings (devices of the same model).

use std::collections::BTreeSet;

/// The ids of one device and its siblings. All ids are those of [`get_stable_id`].
pub struct DeviceIdentity {
    own_id: String,
    /// The siblings that were present beside the device, none of which is ever selected.
    sibling_ids: BTreeSet<String>,
    /// The largest number of siblings that were present at one time.
    max_sibling_count: usize,
}

impl DeviceIdentity {
    pub fn new(own_id: String) -> Self {
        Self { own_id, sibling_ids: BTreeSet::new(), max_sibling_count: 0 }
    }

    /// Returns the id of the device if it is among `present_ids`, which are the devices with its description.
    /// `reserved_ids` are the devices that the settings name.
    ///
    /// The device adopts an unknown id only if that is the only one, and it cannot belong to a missing sibling.
    pub fn select_id(&mut self, present_ids: &BTreeSet<String>, reserved_ids: &BTreeSet<String>) -> Option<&str> {
        let mut unknown_ids =
            present_ids.iter().filter(|id| !self.sibling_ids.contains(*id) && !reserved_ids.contains(*id));
        if !present_ids.contains(&self.own_id)
            && present_ids.len() > self.max_sibling_count
            && let (Some(id), None) = (unknown_ids.next(), unknown_ids.next())
        {
            self.own_id = id.clone();
        }
        let is_present = present_ids.contains(&self.own_id);
        if is_present {
            self.sibling_ids.extend(present_ids.iter().filter(|id| **id != self.own_id).cloned());
        }
        self.max_sibling_count = self.max_sibling_count.max(present_ids.len() - usize::from(is_present));
        is_present.then_some(&self.own_id)
    }
}

/// Returns one id for all of ALSA's names of a device: `hw:1`, `hw:CARD=1,DEV=0` and `plughw:CARD=Array` can be the
/// same. The numbers and names of cards follow the order in which they are plugged in, so the id has the card's long
/// name in their place, which for a USB card includes its port.
pub fn get_stable_id(device_name: &str) -> String {
    let Some((_plugin, arguments)) = device_name.split_once(':') else { return device_name.into() };
    let (card, device) = arguments.split_once(',').unwrap_or((arguments, "0"));
    let card = card.trim().trim_start_matches("CARD=");
    let card = get_card_long_name(card).unwrap_or_else(|| card.into());
    format!("{card},{}", device.trim().trim_start_matches("DEV="))
}

#[cfg(target_os = "linux")]
fn get_card_long_name(card: &str) -> Option<String> {
    // alsa-lib would print an error for a card that is absent.
    let _ = alsa::Output::local_error_handler();
    alsa::Card::from_str(&std::ffi::CString::new(card).ok()?).ok()?.get_longname().ok()
}

#[cfg(not(target_os = "linux"))]
fn get_card_long_name(_card: &str) -> Option<String> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns what device `a` selects in each scan, or `-`. A scan is a string of one-character ids.
    fn select_in_scans(scans: &[&str], reserved: &str) -> String {
        let parse_ids = |ids: &str| ids.chars().map(String::from).collect();
        let mut identity = DeviceIdentity::new("a".into());
        let mut select =
            |scan: &str| identity.select_id(&parse_ids(scan), &parse_ids(reserved)).unwrap_or("-").to_owned();
        scans.iter().map(|scan| select(scan)).collect()
    }

    #[test]
    fn adopts_a_new_id_only_if_no_sibling_can_have_it() {
        assert_eq!(select_in_scans(&["a", "", "x"], ""), "a-x");
        assert_eq!(select_in_scans(&["ab", "b", "bx", "b"], ""), "a-x-", "a sibling that was present");
        assert_eq!(select_in_scans(&["a", "", "b", "ab"], "ab"), "a--a", "a sibling that the settings name");
        assert_eq!(select_in_scans(&["ab", "", "x", "xy", "ax"], ""), "a---a", "either may be the sibling");
        assert_eq!(select_in_scans(&["a", "xy", "x"], ""), "a--", "two candidates");
    }

    #[test]
    fn all_names_of_one_card_have_the_same_id() {
        for name in ["hw:CARD=Array,DEV=0", "plughw:CARD=Array", "hw:Array", "dsnoop:Array,0"] {
            assert_eq!(get_stable_id(name), "Array,0");
        }
        assert_eq!(get_stable_id("hw:CARD=Array_1,DEV=2"), "Array_1,2");
    }
}
