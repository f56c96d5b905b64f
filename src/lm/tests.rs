//! Property tests on seeded random corpora, and tests of ARPA files from other toolkits.

use super::ngram::to_probability;
use super::*;

const TINY_ARPA: &str = include_str!("../../tests/text/tiny.arpa");

/// Generates 1 to 250 sentences over a skewed vocabulary that shifts with `seed`.
fn generate_corpus(seed: u64) -> Corpus {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut corpus = Corpus::default();
    for _ in 0..[1, 4, 30, 250][seed as usize % 4] {
        let words = (0..rng.usize(1..7)).map(|_| format!("w{}", seed % 3 + (60f64.powf(rng.f64().powi(2))) as u64));
        corpus.push(words.collect::<Vec<_>>());
    }
    corpus
}

fn generate_model(seed: u64) -> Ngram {
    train_model(&generate_corpus(seed), 1 + seed as usize % 5).model
}

/// Parses sentences that are separated by `|`.
fn parse_corpus(lines: &str) -> Corpus {
    let mut corpus = Corpus::default();
    for line in lines.split('|') {
        corpus.push(line.split(' '));
    }
    corpus
}

fn format_arpa(model: &Ngram) -> String {
    let mut bytes = Vec::new();
    model.write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// Returns the log10 probability of the last of `words`, and the state after it.
fn score_last_word(model: &Ngram, words: &str) -> (f32, NgramState) {
    words.split(' ').fold((0.0, NgramState::default()), |(_, state), word| {
        model.score_word(state, model.get_word_id(word).unwrap())
    })
}

#[track_caller]
fn assert_sums_to_one(model: &Ngram, seed: u64) {
    for state in model.nodes.iter().map(|node| node.next_state) {
        let sum: f64 = model.symbols.iter().map(|(word, _)| to_probability(model.score_word(state, word).0)).sum();
        assert!((sum - 1.0).abs() < 1e-4, "seed {seed}: {sum} after {state:?}");
    }
}

#[test]
fn probabilities_sum_to_one_after_training_mixing_and_pruning() {
    for seed in 0..20 {
        let models = [generate_model(seed), generate_model(seed + 7)];
        assert_sums_to_one(&models[0], seed);
        let mixed =
            mix_models(&models, &HeldOutScores::new(&models, &generate_corpus(seed + 2)).fit_weights(3).weights);
        assert_sums_to_one(&mixed, seed);
        assert_sums_to_one(&prune_model(&mixed, PruneLimit::Threshold(1e-3)), seed);

        let mut corpus = generate_corpus(seed);
        corpus.limit_vocabulary(&VocabularyLimits {
            min_count: 2,
            max_words: 9,
            required_words: parse_corpus("unheard"),
        });
        corpus.add_multiwords(3);
        assert_sums_to_one(&train_model(&corpus, 3).model, seed);
    }
}

#[test]
fn a_model_round_trips_through_arpa() {
    for seed in 0..20 {
        let model = prune_model(&generate_model(seed), PruneLimit::Threshold(1e-4));
        let corpus = generate_corpus(seed + 3);
        let reparsed = Ngram::parse(&format_arpa(&model)).unwrap();
        assert!(
            (compute_perplexity(&reparsed, &corpus).perplexity / compute_perplexity(&model, &corpus).perplexity - 1.0)
                .abs()
                < 1e-4
        );
        assert_eq!(format_arpa(&reparsed), format_arpa(&model));
    }
}

#[test]
fn a_tiny_corpus_gives_the_analytic_probabilities() {
    let result = train_model(&parse_corpus("a b|a"), 2);
    assert_eq!(result.fallback_orders, [1, 2]);
    let model = result.model;
    // Of four continuations, "b" has one; half of the mass is shared by four words. "a" is followed twice.
    let unigram = 0.5 / 4.0 + 0.5 / 4.0;
    assert!((to_probability(score_last_word(&model, "b").0) - unigram).abs() < 1e-6);
    assert!((to_probability(score_last_word(&model, "a b").0) - (0.5 / 2.0 + 0.5 * unigram)).abs() < 1e-6);
}

#[test]
fn a_mixture_is_exact_on_its_ngrams_and_its_weights_follow_the_held_out_text() {
    let models = [train_model(&parse_corpus("a b|a b c"), 2).model, train_model(&parse_corpus("a b|x y"), 3).model];
    let [first, second] = models.each_ref().map(|model| to_probability(score_last_word(model, "a b").0));
    assert!(
        (to_probability(score_last_word(&mix_models(&models, &[0.3, 0.7]), "a b").0) - (0.3 * first + 0.7 * second))
            .abs()
            < 1e-6
    );

    let fit = HeldOutScores::new(&models, &parse_corpus("c c c|c c c|c c c|x y x")).fit_weights(2);
    assert!((0.65..0.85).contains(&fit.weights[0]), "{:?}", fit.weights);
    assert!(fit.fold_weights[0][0] < 0.65 && fit.fold_weights[1][0] > 0.9, "{:?}", fit.fold_weights);
}

#[test]
fn pruning_respects_its_limit_and_raises_perplexity_monotonically() {
    let corpus = generate_corpus(7);
    let mut previous = 0.0;
    let model = train_model(&corpus, 3).model;
    for max_count in [usize::MAX, 400, 200, 100, 0] {
        let pruned = prune_model(&model, PruneLimit::MaxNgrams(max_count));
        assert!(pruned.nodes.len() - 1 <= max_count.max(model.count_ngrams()[0]));
        let actual = compute_perplexity(&pruned, &corpus).perplexity;
        assert!(actual > previous, "{actual} at {max_count}");
        previous = actual;
    }
}

#[test]
fn an_external_arpa_file_gives_the_standard_backoff_scores() {
    let model = Ngram::parse(TINY_ARPA).unwrap();
    let cases = [("<s> a b", -0.15), ("<s> a a", -0.75), ("a b a", -0.575), ("a b a </s>", -0.01), ("b b", -0.825)];
    for (words, log_prob) in cases {
        assert!((score_last_word(&model, words).0 - log_prob).abs() < 1e-6, "{words}");
    }
    assert_eq!(score_last_word(&model, "<s> a b").1, score_last_word(&model, "b b a b").1);
    assert_eq!((model.get_start_state(), model.get_word_id("c")), (score_last_word(&model, "<s>").1, None));
    assert_eq!(model.score_word(NgramState::default(), WordId::UNKNOWN), (-99.0, NgramState::default()));
}

#[test]
fn an_arpa_error_has_the_line_number() {
    let cases = [
        ("ngram 2=2", "ngram 2=two", 5, "ngram 2=COUNT"),
        ("ngram 2=2", "ngram 2=99999999999999", 18, "the header says"),
        ("-0.4 a", "nan a", 11, "not a log10 weight"),
        ("-0.4 a", "0.4 a", 11, "above 0"),
        ("-0.6 </s>", "-0.6 c", 14, "without </s>"),
        ("-0.3 a b -0.05", "-0.3 a", 16, "not a 2-gram"),
        ("-0.3 a b", "-0.3 a c", 16, "not among the 1-grams"),
        ("-0.3 a b", "-0.3 <s> a", 16, "repeats"),
        ("\n\\end\\\n", "", 20, "ends before"),
    ];
    for (valid, invalid, line_number, expected_message) in cases {
        let error = Ngram::parse(&TINY_ARPA.replace(valid, invalid)).unwrap_err();
        assert!(error.line_number == line_number && error.message.contains(expected_message), "{invalid}: {error}");
    }
}

#[test]
fn the_builtin_model_prefers_meeting_phrases_and_covers_normalized_words() {
    let model = Ngram::builtin();
    assert!(
        score_last_word(model, "<s> what do you think").0 > score_last_word(model, "<s> what do you thing").0 + 2.0
    );
    for written in ["OK,", "Mm-hmm.", "'cause", "color", "12.50", "50%", "1st", "T.V."] {
        assert!(normalize_text(written).iter().all(|word| model.get_word_id(word).is_some()), "{written}");
    }
}
