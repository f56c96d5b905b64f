//! Writes a lattice as an HTK SLF file or as an N-best list.

use std::io::{self, Write};

use super::lattice::{Lattice, WORD_BONUS, log_add};

const N_BEST_SIZE: usize = 20;

#[derive(Clone)]
struct NBestEntry {
    log_probability: f32,
    /// Each word is preceded by a space.
    text: String,
}

impl Lattice {
    /// Writes HTK's Standard Lattice Format, with the words on the links and `name` as the utterance.
    pub fn write_slf(&self, writer: &mut dyn Write, name: &str) -> io::Result<()> {
        let mut node_times = vec![self.span.end; self.count_nodes()];
        for link in self.links.iter().rev() {
            let start = if self.is_spoken(link) { self.words[link.word_index].start } else { self.span.end };
            node_times[link.from] = node_times[link.from].min(start).min(node_times[link.to]);
        }
        node_times[0] = self.span.start;

        writeln!(writer, "VERSION=1.0\nUTTERANCE={}\nlmscale=1.0 wdpenalty={WORD_BONUS:.1}", escape_slf_value(name))?;
        writeln!(writer, "N={} L={}", node_times.len(), self.links.len())?;
        for (node, time) in node_times.iter().enumerate() {
            writeln!(writer, "I={node} t={time}")?;
        }
        for (index, link) in self.links.iter().enumerate() {
            let word =
                if self.is_spoken(link) { escape_slf_value(&self.words[link.word_index].text) } else { "!NULL".into() };
            writeln!(
                writer,
                "J={index} S={} E={} W={word} a={:.3} l={:.3}",
                link.from, link.to, link.acoustic_score, link.lm_score
            )?;
        }
        Ok(())
    }

    /// Writes the `N_BEST_SIZE` most probable distinct texts, one on each line after its log posterior.
    pub fn write_n_best(&self, writer: &mut dyn Write) -> io::Result<()> {
        let last_node = self.get_last_node();
        let total_score = self.compute_forward_scores()[last_node];
        let mut entries_by_node: Vec<Vec<NBestEntry>> = vec![Vec::new(); self.count_nodes()];
        entries_by_node[0].push(NBestEntry { log_probability: -total_score, text: String::new() });
        for incoming_links in self.links.chunk_by(|a, b| a.to == b.to) {
            let mut entries: Vec<NBestEntry> = Vec::new();
            for link in incoming_links {
                for prefix in &entries_by_node[link.from] {
                    let log_probability = prefix.log_probability + self.score_link(link);
                    let text = if self.is_spoken(link) {
                        format!("{} {}", prefix.text, self.words[link.word_index].text)
                    } else {
                        prefix.text.clone()
                    };
                    match entries.iter_mut().find(|entry| entry.text == text) {
                        Some(entry) => entry.log_probability = log_add(entry.log_probability, log_probability),
                        None => entries.push(NBestEntry { log_probability, text }),
                    }
                }
            }
            entries.sort_by(|a, b| b.log_probability.total_cmp(&a.log_probability));
            entries.truncate(N_BEST_SIZE);
            entries_by_node[incoming_links[0].to] = entries;
        }
        for NBestEntry { log_probability, text } in &entries_by_node[last_node] {
            writeln!(writer, "{log_probability:.3}{text}")?;
        }
        Ok(())
    }
}

/// Escapes backslashes and a leading quote, which HTK takes for the start of a quoted string. Whitespace becomes `_`.
fn escape_slf_value(text: &str) -> String {
    let text = text.replace('\\', "\\\\").replace(char::is_whitespace, "_");
    if text.starts_with(['"', '\'']) { format!("\\{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn n_best_sums_equal_texts_and_slf_escapes_quotes() {
        let lattice = Lattice::from_script("0>1 - 0.3, 0>2 'Tis 0.3, 0>2 This 0.4, 1>2 'Tis 1");

        let mut n_best = Vec::new();
        lattice.write_n_best(&mut n_best).unwrap();
        assert_eq!(String::from_utf8(n_best).unwrap(), "-0.511 'Tis\n-0.916 This\n");

        let mut slf = Vec::new();
        lattice.write_slf(&mut slf, "a b").unwrap();
        let slf = String::from_utf8(slf).unwrap();
        for expected in ["UTTERANCE=a_b\n", "N=3 L=4\n", "I=1 t=1.000\n", "J=0 S=0 E=1 W=!NULL a=-1.204", "W=\\'Tis"] {
            assert!(slf.contains(expected), "expected {expected:?} in {slf}");
        }
    }
}
