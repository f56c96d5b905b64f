//! Parses and writes the ARPA text format.

use std::io::{self, Write};
use std::path::Path;
use std::sync::LazyLock;

use super::builder::NgramBuilder;
use super::files::{self, LineError, LmError, quote_excerpt};
use super::ngram::{LOG_ZERO, MAX_ORDER, Ngram, ROOT, SymbolTable, WordId};

/// The limit on the magnitude of a log10 weight. No real weight comes near it, and it keeps sums of weights finite.
const MAX_LOG_WEIGHT: f32 = 1000.0;

impl Ngram {
    /// Returns the built-in model of English meetings, which is parsed on first use.
    pub fn builtin() -> &'static Self {
        static MODEL: LazyLock<Ngram> = LazyLock::new(|| {
            let decoder = flate2::bufread::GzDecoder::new(&include_bytes!("../../models/meeting.arpa.gz")[..]);
            let text = io::read_to_string(decoder).expect("the built-in model is valid gzip");
            Ngram::parse(&text).expect("the built-in model is valid ARPA")
        });
        &MODEL
    }

    /// Reads an ARPA file, which may be compressed with gzip.
    pub fn read(path: &Path) -> Result<Self, LmError> {
        Self::parse(&files::read_text(path, files::MAX_TEXT_BYTES)?).map_err(|error| error.with_path(path))
    }

    pub fn parse(text: &str) -> Result<Self, LineError> {
        let mut line_number = 1;
        let numbered_lines = text.lines().map(str::trim_ascii).zip(1..).inspect(|&(_, number)| line_number = number);
        let result = parse_lines(numbered_lines.map(|(line, _)| line).filter(|line| !line.is_empty()), text.len());
        result.map_err(|message| LineError { line_number, message })
    }

    /// Writes the model as ARPA text. N-grams with the same context are adjacent, which some readers require.
    pub fn write(&self, output: &mut dyn Write) -> io::Result<()> {
        let groups = self.group_nodes_by_order();
        writeln!(output, "\\data\\")?;
        for (order, indices) in (1..).zip(&groups) {
            writeln!(output, "ngram {order}={}", indices.len())?;
        }
        // The position of each node in its section, by which the next section is sorted.
        let mut ranks = vec![0u32; self.nodes.len()];
        let mut line = String::new();
        let mut float_buffer = zmij::Buffer::new();
        for (order, indices) in (1..).zip(groups) {
            writeln!(output, "\n\\{order}-grams:")?;
            let get_sort_key = |index: usize| {
                let node = &self.nodes[index];
                u64::from(ranks[node.context as usize]) << 32 | u64::from(node.word.0)
            };
            let mut sorted: Vec<_> = indices.into_iter().map(|index| (get_sort_key(index), index)).collect();
            sorted.sort_unstable_by_key(|&(key, _)| key);
            for (rank, (_, index)) in (0..).zip(sorted) {
                ranks[index] = rank;
                let node = &self.nodes[index];
                line.clear();
                line += float_buffer.format(round_weight(node.log_prob));
                self.append_words(index, &mut line);
                if node.backoff != 0.0 {
                    line.push('\t');
                    line += float_buffer.format(round_weight(node.backoff));
                }
                line.push('\n');
                output.write_all(line.as_bytes())?;
            }
        }
        writeln!(output, "\n\\end\\")
    }

    /// Appends a tab and the words of the n-gram at node `index` to `line`.
    fn append_words(&self, index: usize, line: &mut String) {
        let node = &self.nodes[index];
        if node.order > 1 {
            self.append_words(node.context as usize, line);
        }
        line.push(if node.order > 1 { ' ' } else { '\t' });
        line.push_str(self.symbols.get_word(node.word));
    }
}

fn round_weight(weight: f32) -> f64 {
    (f64::from(weight) * 1e5).round() / 1e5
}

/// Parses the trimmed, nonempty `lines` of a text of `text_bytes` bytes. An error refers to the last line read.
fn parse_lines<'a>(mut lines: impl Iterator<Item = &'a str>, text_bytes: usize) -> Result<Ngram, String> {
    lines.find(|&line| line == "\\data\\").ok_or("the file ends with no \\data\\ line; give a model in ARPA format")?;
    let mut read_line = || lines.next().ok_or("the file ends before \\end\\; copy it again");
    let mut declared_counts = Vec::new();
    let mut line = read_line()?;
    while declared_counts.is_empty() || !line.starts_with('\\') {
        declared_counts.push(parse_count(line, declared_counts.len() + 1)?);
        line = read_line()?;
    }
    // The header is untrusted, so no more memory is reserved than the text could fill.
    let capacity = declared_counts.iter().fold(0usize, |sum, &count| sum.saturating_add(count)).min(text_bytes / 4);
    let builder = NgramBuilder::new(SymbolTable::default(), declared_counts.len(), capacity);
    let mut parser = NgramParser { builder, previous_path: Vec::new() };
    for (order, &expected) in (1..).zip(&declared_counts) {
        expect_line(line, &format!("\\{order}-grams:"))?;
        let mut actual = 0;
        line = read_line()?;
        while !line.starts_with('\\') {
            parser.parse_ngram(line, order)?;
            actual += 1;
            line = read_line()?;
        }
        if actual != expected {
            return Err(format!("{actual} {order}-grams end here, but the header says {expected}; correct the header"));
        }
        if order == 1 {
            parser.normalize_special_tokens()?;
        }
    }
    expect_line(line, "\\end\\")?;
    parser.builder.link_suffixes();
    Ok(parser.builder.finish())
}

fn expect_line(line: &str, expected: &str) -> Result<(), String> {
    if line == expected { Ok(()) } else { Err(format!("found {}; write {expected} here", quote_excerpt(line))) }
}

/// Parses the header line `ngram ORDER=COUNT`.
fn parse_count(line: &str, order: usize) -> Result<usize, String> {
    if order > MAX_ORDER {
        return Err(format!("the order is above {MAX_ORDER}; give a model of a lower order"));
    }
    if let Some((order_field, count_field)) = line.strip_prefix("ngram").and_then(|rest| rest.split_once('='))
        && order_field.trim().parse() == Ok(order)
        && let Ok(count) = count_field.trim().parse()
    {
        return Ok(count);
    }
    Err(format!("found {}; write ngram {order}=COUNT here", quote_excerpt(line)))
}

fn parse_weight(field: &str) -> Result<f32, String> {
    match field.parse::<f32>() {
        Ok(weight) if weight < MAX_LOG_WEIGHT => Ok(if weight < -MAX_LOG_WEIGHT { LOG_ZERO } else { weight }),
        _ => Err(format!("{} is not a log10 weight; write a number such as -1.25", quote_excerpt(field))),
    }
}

struct NgramParser<'a> {
    builder: NgramBuilder,
    /// The words of the previous line, with their node indices. In a sorted file most lines share a prefix with it.
    previous_path: Vec<(&'a str, usize)>,
}

impl<'a> NgramParser<'a> {
    /// Adds the n-gram on `line`, which must have `order` words.
    fn parse_ngram(&mut self, line: &'a str, order: usize) -> Result<(), String> {
        let create_syntax_error =
            || format!("{} is not a {order}-gram; write a weight, the words and any back-off", quote_excerpt(line));
        let mut fields = line.split_ascii_whitespace();
        let log_prob = parse_weight(fields.next().ok_or_else(create_syntax_error)?)?;
        // Some toolkits round a probability of one to a log just above zero.
        if log_prob > 1e-3 {
            return Err(format!("the log probability {log_prob} is above 0; write it as a negative number"));
        }
        let mut index = ROOT;
        for position in 0..order {
            let word = fields.next().ok_or_else(create_syntax_error)?;
            if self.previous_path.get(position).is_none_or(|&(previous_word, _)| previous_word != word) {
                let id = self.resolve_word(word, order)?;
                self.previous_path.truncate(position);
                self.previous_path.push((word, self.builder.get_or_insert_node(index, id)));
            }
            index = self.previous_path[position].1;
        }
        let backoff = fields.next().map_or(Ok(0.0), parse_weight)?;
        if fields.next().is_some() {
            return Err(create_syntax_error());
        }
        let node = &mut self.builder.model.nodes[index];
        if !node.log_prob.is_nan() {
            return Err(format!("{} repeats an earlier n-gram; remove one of them", quote_excerpt(line)));
        }
        node.log_prob = log_prob.min(0.0);
        node.backoff = if order < self.builder.model.order { backoff } else { 0.0 };
        Ok(())
    }

    /// Returns the id of `word`. Only a unigram may introduce a new word.
    fn resolve_word(&mut self, word: &str, order: usize) -> Result<WordId, String> {
        let symbols = &mut self.builder.model.symbols;
        let word = if word == "<UNK>" { "<unk>" } else { word };
        if order == 1 {
            return Ok(symbols.intern_word(word));
        }
        symbols.get_id(word).ok_or_else(|| format!("{} is not among the 1-grams; add it there", quote_excerpt(word)))
    }

    /// Requires `</s>`, and gives a probability of zero to `<s>`, for which toolkits write different values, and to a
    /// missing `<unk>`, which a closed vocabulary omits.
    fn normalize_special_tokens(&mut self) -> Result<(), String> {
        if self.builder.model.find_child(ROOT, WordId::END).is_none() {
            return Err("the 1-grams end here without </s>; add it to them".into());
        }
        for token in [WordId::UNKNOWN, WordId::START] {
            let index = self.builder.get_or_insert_node(ROOT, token);
            let node = &mut self.builder.model.nodes[index];
            if token == WordId::START || node.log_prob.is_nan() {
                node.log_prob = LOG_ZERO;
            }
        }
        Ok(())
    }
}
