//! The layering of `src/`: each top-level module imports only from those before it, in its unit tests too.

use std::fs;
use std::path::Path;

/// The directories and top-level files of `src/`, lowest layer first.
const MODULE_ORDER: [&str; 25] = [
    "types",
    "threads",
    "private_files",
    "nn",
    "models",
    "dsp",
    "lm",
    "documents",
    "audio",
    "array",
    "vad",
    "frontend",
    "asr",
    "diarization",
    "recognizer",
    "transcript",
    "export",
    "storage",
    "config",
    "meeting",
    "room",
    "jobs",
    "service",
    "server",
    "cli",
];
const CRATE_ROOTS: [&str; 2] = ["lib.rs", "main.rs"];

/// `SERVICE_CLIENTS` reach `SERVICE_INTERNALS` only through `service`.
const SERVICE_CLIENTS: [&str; 2] = ["server", "cli"];
const SERVICE_INTERNALS: [&str; 3] = ["meeting", "room", "jobs"];

/// This module and those before it use no crate whose name starts with one of `DAEMON_CRATES`.
const LAST_ENGINE_MODULE: &str = "recognizer";
const DAEMON_CRATES: [&str; 2] = ["tokio", "rusqlite"];

fn get_layer(module: &str) -> Option<usize> {
    MODULE_ORDER.iter().position(|name| *name == module)
}

/// Returns the length in bytes of the comment, string literal or character literal that starts `source`, if any.
fn measure_comment_or_literal(source: &str) -> Option<usize> {
    let find_end = |start: usize, terminator: &str| Some(start + source[start..].find(terminator)? + terminator.len());
    if source.starts_with("//") {
        return Some(find_end(2, "\n").unwrap_or(source.len()));
    }
    if source.starts_with("/*") {
        return find_end(2, "*/");
    }
    if let Some(after_prefix) = source.strip_prefix('r').or_else(|| source.strip_prefix("br")) {
        let body = after_prefix.trim_start_matches('#').strip_prefix('"')?;
        let hashes = "#".repeat(after_prefix.len() - body.len() - 1);
        return find_end(source.len() - body.len(), &format!("\"{hashes}"));
    }
    let mut characters = source.char_indices();
    let (_, quote) = characters.next().filter(|(_, first)| matches!(first, '"' | '\''))?;
    let is_lifetime = quote == '\'' && !source.starts_with("'\\") && source.chars().nth(2) != Some('\'');
    if is_lifetime {
        return None;
    }
    while let Some((index, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if character == quote {
            return Some(index + 1);
        }
    }
    None
}

/// Splits Rust code into identifiers, `::` and single characters, without whitespace, comments and literals.
fn tokenize(mut source: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = source.chars().next() {
        if let Some(length) = measure_comment_or_literal(source) {
            // Attributes such as `#[serde(with = "crate::…")]` hold paths in strings.
            if source.starts_with("\"crate::") {
                tokens.extend(tokenize(&source[1..length - 1]));
            }
            source = &source[length..];
            continue;
        }
        let identifier_end = source.find(|character: char| !character.is_alphanumeric() && character != '_');
        let length = match identifier_end {
            Some(0) if source.starts_with("::") => 2,
            Some(0) => first.len_utf8(),
            Some(end) => end,
            None => source.len(),
        };
        if !first.is_whitespace() {
            tokens.push(&source[..length]);
        }
        source = &source[length..];
    }
    tokens
}

/// Returns the first segment of the path that starts `tokens`, or that of each path if they start with a `{…}` group.
fn list_first_segments<'a>(tokens: &[&'a str]) -> Vec<&'a str> {
    if tokens[0] != "{" {
        return vec![tokens[0]];
    }
    let mut segments = Vec::new();
    let mut depth = 0;
    for &[token, next] in tokens.array_windows() {
        match token {
            "{" => depth += 1,
            "}" if depth == 1 => break,
            "}" => depth -= 1,
            _ => {}
        }
        if depth == 1 && matches!(token, "{" | ",") && next != "}" {
            segments.push(next);
        }
    }
    segments
}

/// Returns whether a chain of `super::` in `tokens` reaches the crate root.
/// `file_depth` is the number of segments in the module path of the file.
fn has_super_path_to_root(tokens: &[&str], file_depth: usize) -> bool {
    // For each open brace, whether it is the body of an inline module.
    let mut open_braces = Vec::new();
    for (index, &token) in tokens.iter().enumerate() {
        match token {
            "{" => open_braces.push(index >= 2 && tokens[index - 2] == "mod"),
            "}" => _ = open_braces.pop(),
            "super" => {
                let chain_length = tokens[index..].chunks(2).take_while(|pair| **pair == ["super", "::"]).count();
                let inline_depth = open_braces.iter().filter(|is_module| **is_module).count();
                if chain_length >= file_depth + inline_depth {
                    return true;
                }
            }
            _ => {}
        }
    }
    false
}

/// Returns the violations in `source`, which is the file at `path`, relative to `src/`.
fn find_violations(path: &Path, source: &str) -> Vec<String> {
    let stem = path.with_extension("");
    let module_path: Vec<&str> = stem.iter().map(|name| name.to_str().unwrap()).filter(|name| *name != "mod").collect();
    let module = module_path[0];
    let Some(layer) = get_layer(module) else { return vec![format!("{module} is not in MODULE_ORDER")] };
    let tokens = tokenize(source);

    let mut violations = Vec::new();
    for index in (0..tokens.len()).filter(|&index| tokens[index..].starts_with(&["crate", "::"])) {
        for imported in list_first_segments(&tokens[index + 2..]) {
            if get_layer(imported).is_none_or(|imported_layer| imported_layer > layer) {
                violations.push(format!("{module} imports {imported}, which is not before it in MODULE_ORDER"));
            } else if SERVICE_CLIENTS.contains(&module) && SERVICE_INTERNALS.contains(&imported) {
                violations.push(format!("{module} imports {imported} directly; go through service"));
            }
        }
    }
    if has_super_path_to_root(&tokens, module_path.len()) {
        violations.push(format!("a super:: path leaves {module}; use crate::"));
    }
    if layer <= get_layer(LAST_ENGINE_MODULE).unwrap() {
        for name in DAEMON_CRATES {
            if tokens.iter().any(|token| token.starts_with(name)) {
                violations.push(format!("{module} uses {name}"));
            }
        }
    }
    violations
}

#[test]
fn modules_import_only_from_lower_layers() {
    let source_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut violations = Vec::new();
    let mut file_count = 0;
    for entry in walkdir::WalkDir::new(&source_directory).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        let relative_path = path.strip_prefix(&source_directory).unwrap();
        let is_crate_root = CRATE_ROOTS.iter().any(|name| relative_path == Path::new(name));
        if is_crate_root || path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        file_count += 1;
        for violation in find_violations(relative_path, &fs::read_to_string(&path).unwrap()) {
            violations.push(format!("src/{}: {violation}", relative_path.display()));
        }
    }
    assert!(file_count >= MODULE_ORDER.len(), "found only {file_count} source files");
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}

#[test]
fn scanner_reports_each_kind_of_violation() {
    for (path, source, expected) in [
        ("dsp/stft.rs", "use crate::asr::Model;", "dsp imports asr"),
        ("dsp/stft.rs", "use crate::{\n    nn::{Pool, Kernel},\n    config::Config,\n};", "dsp imports config"),
        ("dsp/stft.rs", "#[cfg(test)] mod tests { fn f() { crate::vad::run(); } }", "dsp imports vad"),
        ("dsp/stft.rs", "fn f<'a>(x: &'a str) { g('\"', '\\'', \"//\"); crate::vad::run(); }", "dsp imports vad"),
        ("dsp/stft.rs", "#[serde(with = \"crate::config::seconds\")]", "dsp imports config"),
        ("dsp/stft.rs", "use crate::*;", "dsp imports *"),
        ("dsp/stft.rs", "mod tests {} use super::super::asr;", "leaves dsp"),
        ("dsp/mod.rs", "use super::asr;", "leaves dsp"),
        ("config.rs", "mod tests { use super::super::cli; }", "leaves config"),
        ("server/routes/rooms.rs", "use crate::room::RoomHandle;", "go through service"),
        ("cli/mod.rs", "use crate::{jobs, service};", "go through service"),
        ("recognizer/mod.rs", "use tokio_util::sync::CancellationToken;", "recognizer uses tokio"),
        ("types/time.rs", "impl rusqlite::ToSql for Time {}", "types uses rusqlite"),
        ("utilities/mod.rs", "", "utilities is not in MODULE_ORDER"),
    ] {
        let violations = find_violations(Path::new(path), source);
        assert!(violations.len() == 1 && violations[0].contains(expected), "{source}: {violations:?}");
    }
}

#[test]
fn scanner_accepts_legal_imports_comments_and_strings() {
    for (path, source) in [
        ("dsp/stft.rs", "use crate::{dsp::noise, nn::{cli, server}, types::Time,}; pub(crate) fn f() {}"),
        ("dsp/stft.rs", "/// See [`crate::asr`].\n/* tokio */ fn f() { g(\"in crate::cli\", r#\"\" crate::cli\"#); }"),
        ("dsp/stft.rs", "use super::noise; mod tests { use super::super::noise; }"),
        ("dsp/mod.rs", "pub(super) fn f() {} mod tests { use super::*; }"),
        ("asr/decode/search.rs", "use super::super::model;"),
        ("storage/writer.rs", "use rusqlite::Connection; use tokio::sync;"),
        ("server/mod.rs", "use crate::service::Service;"),
    ] {
        assert_eq!(find_violations(Path::new(path), source), [""; 0], "{source}");
    }
}
