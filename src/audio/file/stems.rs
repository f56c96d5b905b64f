//! Splits the file stems of one meeting into the part that they share and the part that is unique to each.

use std::path::{Path, PathBuf};

#[derive(Debug)]
pub struct FileStems {
    /// The common prefix, or else the common suffix. Empty if there is neither.
    pub shared: String,
    /// A distinct name for each file.
    pub unique_names: Vec<String>,
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || "._-".contains(character)
}

/// Splits `name` into alternating words and runs of separators.
fn tokenize_name(name: &str) -> Vec<String> {
    let characters: Vec<char> = name.chars().collect();
    characters.chunk_by(|&a, &b| is_separator(a) == is_separator(b)).map(String::from_iter).collect()
}

/// Concatenates `tokens`, and trims the separators at both ends.
fn join_tokens(tokens: &[String]) -> String {
    tokens.concat().trim_matches(is_separator).into()
}

fn get_stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn get_directory_name(path: &Path) -> String {
    path.parent().and_then(Path::file_name).unwrap_or_default().display().to_string()
}

impl FileStems {
    pub fn from_paths(paths: &[PathBuf]) -> Self {
        let mut names: Vec<_> = paths.iter().map(|path| tokenize_name(&get_stem(path))).collect();
        if names.len() > 1 && names.iter().all(|name| *name == names[0]) {
            let append_directory = |path: &PathBuf| format!("{} {}", get_stem(path), get_directory_name(path));
            names = paths.iter().map(|path| tokenize_name(&append_directory(path))).collect();
        }
        let Some(first) = names.first() else { return Self { shared: String::new(), unique_names: Vec::new() } };

        // Every name keeps at least one token.
        let max_shared_length = names.iter().map(Vec::len).min().unwrap_or(0).saturating_sub(1);
        let is_shared_at = |&index: &usize| names.iter().all(|name| name[index] == first[index]);
        let is_shared_from_end =
            |&offset: &usize| names.iter().all(|name| name[name.len() - offset] == first[first.len() - offset]);
        let mut prefix_length = (0..max_shared_length).take_while(is_shared_at).count();
        let suffix_length = (1..=max_shared_length - prefix_length).take_while(is_shared_from_end).count();
        let strip_affixes =
            |name: &[String], prefix_length| join_tokens(&name[prefix_length..name.len() - suffix_length]);
        // A bare number keeps the word before it: "Headset-0" is more informative than "0".
        if names.iter().all(|name| strip_affixes(name, prefix_length).bytes().all(|byte| byte.is_ascii_digit())) {
            prefix_length = prefix_length.saturating_sub(2);
        }

        let mut unique_names: Vec<String> = names.iter().map(|name| strip_affixes(name, prefix_length)).collect();
        if unique_names.iter().enumerate().any(|(index, name)| name.is_empty() || unique_names[..index].contains(name))
        {
            for (name, number) in unique_names.iter_mut().zip(1..) {
                *name = join_tokens(&[format!("{name}-{number}")]);
            }
        }
        let prefix = join_tokens(&first[..prefix_length]);
        let shared = if prefix.is_empty() { join_tokens(&first[first.len() - suffix_length..]) } else { prefix };
        Self { shared, unique_names }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_stems_at_word_boundaries() {
        for (paths, expected_shared, expected_names) in [
            (["ES2002a.Headset-0.wav", "ES2002a.Headset-1.wav"], "ES2002a", ["Headset-0", "Headset-1"]),
            (["ZOOM0001_Tr1.WAV", "ZOOM0001_Tr2.WAV"], "ZOOM0001", ["Tr1", "Tr2"]),
            (["my board Anna.wav", "my board Andrés.flac"], "my board", ["Anna", "Andrés"]),
            (["ann-board.wav", "bo b-board.wav"], "board", ["ann", "bo b"]),
            (["ann.wav", "ann-2.wav"], "", ["ann", "ann-2"]),
            (["ann/audio.wav", "bob/audio.wav"], "audio", ["ann", "bob"]),
            (["take.wav", "take.flac"], "", ["take-1", "take-2"]),
        ] {
            let stems = FileStems::from_paths(&paths.map(PathBuf::from));
            assert_eq!(stems.shared, expected_shared);
            assert_eq!(stems.unique_names, expected_names);
        }
    }
}
