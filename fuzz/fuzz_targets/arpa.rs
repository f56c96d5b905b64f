//! Any input that parses as an ARPA model must score every word, and survive pruning, writing and parsing again.

#![no_main]
#![allow(dead_code)]

#[path = "../../src/lm"]
mod lm {
    mod arpa;
    mod builder;
    pub mod files;
    pub mod ngram;
    pub mod prune;
}

use lm::ngram::{Ngram, WordId};
use lm::prune::{PruneLimit, prune_model};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = lm::files::decode_text(bytes) else { return };
    let model = match Ngram::parse(&text) {
        Ok(model) => model,
        Err(error) => {
            assert!((1..=text.lines().count().max(1)).contains(&error.line_number));
            assert!(!error.message.contains('\n'));
            return;
        }
    };
    let mut state = model.get_start_state();
    let word_ids = text.split_ascii_whitespace().filter_map(|word| model.get_word_id(word));
    for word in word_ids.chain([WordId::UNKNOWN, WordId::END]) {
        let (log_prob, next_state) = model.score_word(state, word);
        assert!(log_prob.is_finite());
        state = next_state;
    }
    for model in [prune_model(&model, PruneLimit::Threshold(1e-3)), model] {
        let mut output = Vec::new();
        model.write(&mut output).unwrap();
        let reparsed = Ngram::parse(str::from_utf8(&output).unwrap()).unwrap();
        assert_eq!(reparsed.count_ngrams(), model.count_ngrams());
    }
});
