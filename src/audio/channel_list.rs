//! A selection of channels, as in `--channels 1-4,6`.

use std::str::FromStr;

use serde::Deserialize;

use super::MAX_CHANNELS;

/// Distinct channel indices, counted from 0, in the order given.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct ChannelList(pub Vec<usize>);

impl FromStr for ChannelList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let create_error =
            || format!("{text:?} is not a list of up to {MAX_CHANNELS} different channels, such as 0,2 or 1-4");
        let parse_index = |part: &str| part.trim().parse::<u8>().map(usize::from).map_err(|_| create_error());
        let mut channels = Vec::new();
        for part in text.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = parse_index(first)?..=parse_index(last)?;
            if range.is_empty() || channels.iter().any(|channel| range.contains(channel)) {
                return Err(create_error());
            }
            channels.extend(range);
        }
        if channels.len() > MAX_CHANNELS { Err(create_error()) } else { Ok(Self(channels)) }
    }
}

/// A setting may be a string, one number or an array of numbers.
impl TryFrom<toml::Value> for ChannelList {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        value.to_string().trim_matches(['"', '[', ']']).parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_lists_and_ranges_and_rejects_invalid_input() {
        assert_eq!("1-3, 0".parse(), Ok(ChannelList(vec![1, 2, 3, 0])));
        assert_eq!(toml::Value::from(vec![2, 0]).try_into(), Ok(ChannelList(vec![2, 0])));
        for text in ["", "a", "2-1", "1,1", "0-32", "-1", "0-99999999999"] {
            assert!(text.parse::<ChannelList>().is_err(), "{text}");
        }
    }
}
