//! `scribed lm`: the n-gram toolkit. Each command prints a line of JSON about its result.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::{Args, Subcommand, value_parser};
use serde_json::{Value, json};

use super::write_stdout;
use crate::lm::{self, Corpus, HeldOutScores, Ngram, PruneLimit, VocabularyLimits};

#[derive(Subcommand)]
pub enum LmCommand {
    /// Train a modified Kneser-Ney model on text with one sentence a line, plain or gzip
    Train(TrainArgs),
    /// Merge models into one, with the weights that suit a held-out text
    Mix(MixArgs),
    /// Drop the n-grams that matter least, by relative entropy
    Prune(PruneArgs),
    /// Print the lines of a text that are most like a model's domain
    Select(SelectArgs),
    /// Measure a model on a text
    Perplexity {
        #[arg(value_name = "ARPA")]
        model: PathBuf,
        #[arg(required = true, value_name = "TEXT")]
        texts: Vec<PathBuf>,
        #[command(flatten)]
        corpus_args: CorpusArgs,
    },
}

#[derive(Args)]
pub struct TrainArgs {
    #[arg(required = true, value_name = "TEXT")]
    texts: Vec<PathBuf>,
    /// The longest n-gram
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = value_parser!(u8).range(1..=lm::MAX_ORDER as i64))]
    order: u8,
    /// Count rarer words as <unk>
    #[arg(long, value_name = "N", default_value_t = 1)]
    min_count: usize,
    /// Keep only this many of the most frequent words
    #[arg(long, value_name = "N")]
    max_words: Option<usize>,
    /// Also keep every word of this list or text
    #[arg(long, value_name = "TEXT")]
    keep_words: Vec<PathBuf>,
    /// Make one word, such as you_know, of each of this many frequent pairs
    #[arg(long, value_name = "N")]
    multiwords: Option<usize>,
    #[command(flatten)]
    corpus_args: CorpusArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Args)]
pub struct MixArgs {
    #[arg(required = true, num_args = 2.., value_name = "ARPA")]
    models: Vec<PathBuf>,
    /// Text of the domain that no model was trained on
    #[arg(long, value_name = "TEXT", required_unless_present = "weights")]
    held_out: Vec<PathBuf>,
    /// Parts of the held-out text for cross-validation
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u8).range(2..=100))]
    folds: u8,
    /// Fixed weights instead, one for each model, as in 0.7,0.3
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with = "held_out", value_parser = parse_fraction)]
    weights: Vec<f64>,
    #[command(flatten)]
    corpus_args: CorpusArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Args)]
pub struct PruneArgs {
    #[arg(value_name = "ARPA")]
    model: PathBuf,
    /// Drop the n-grams that each raise perplexity by less than this fraction
    #[arg(long, value_name = "X", default_value = "1e-7", value_parser = parse_fraction)]
    threshold: f64,
    /// Keep at most this many n-grams instead; unigrams always stay
    #[arg(long, value_name = "N", conflicts_with = "threshold")]
    max_ngrams: Option<usize>,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Args)]
pub struct SelectArgs {
    /// A model of the domain
    #[arg(value_name = "ARPA")]
    model: PathBuf,
    #[arg(required = true, value_name = "TEXT")]
    texts: Vec<PathBuf>,
    /// The share of the lines to keep
    #[arg(long, value_name = "X", default_value_t = 0.25, value_parser = parse_fraction)]
    fraction: f64,
    /// The model of general text that perplexity is relative to [default: a bigram of the text itself]
    #[arg(long, value_name = "ARPA")]
    against: Option<PathBuf>,
    /// Write the lines here instead; a name that ends in .gz is compressed
    #[arg(long, value_name = "TEXT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    corpus_args: CorpusArgs,
}

#[derive(Args)]
pub struct CorpusArgs {
    /// Read text as the decoder looks words up: lower case, no punctuation, numbers spelled out
    #[arg(long = "normalise")]
    normalize: bool,
}

#[derive(Args)]
pub struct OutputArgs {
    /// Where to write the model; a name that ends in .gz is compressed
    #[arg(long = "output", value_name = "ARPA")]
    path: PathBuf,
}

pub fn run_lm(command: LmCommand) -> anyhow::Result<()> {
    match command {
        LmCommand::Train(arguments) => run_train(arguments),
        LmCommand::Mix(arguments) => run_mix(arguments),
        LmCommand::Prune(PruneArgs { model, threshold, max_ngrams, output }) => {
            let limit = max_ngrams.map_or(PruneLimit::Threshold(threshold), PruneLimit::MaxNgrams);
            save_model(&lm::prune_model(&Ngram::read(&model)?, limit), &output.path, json!({}))
        }
        LmCommand::Select(arguments) => run_select(arguments),
        LmCommand::Perplexity { model, texts, corpus_args } => {
            let result = lm::compute_perplexity(&Ngram::read(&model)?, &corpus_args.read_corpus(&texts)?);
            print_statistics(
                json!({"perplexity": result.perplexity, "unknown": result.oov_count, "tokens": result.token_count}),
            );
            Ok(())
        }
    }
}

fn run_train(arguments: TrainArgs) -> anyhow::Result<()> {
    let mut corpus = arguments.corpus_args.read_corpus(&arguments.texts)?;
    corpus.limit_vocabulary(&VocabularyLimits {
        min_count: arguments.min_count,
        max_words: arguments.max_words.unwrap_or(usize::MAX),
        required_words: arguments.corpus_args.read_corpus(&arguments.keep_words)?,
    });
    if let Some(count) = arguments.multiwords {
        corpus.add_multiwords(count);
    }
    let trained = lm::train_model(&corpus, arguments.order.into());
    save_model(&trained.model, &arguments.output.path, json!({"fixed_discounts": trained.fallback_orders}))
}

fn run_mix(arguments: MixArgs) -> anyhow::Result<()> {
    let MixArgs { models, held_out, folds, weights, corpus_args, output } = arguments;
    let weight_count = weights.len();
    let model_count = models.len();
    ensure!(
        weights.is_empty() || weight_count == model_count,
        "--weights has {weight_count} for {model_count} models; give one weight for each"
    );
    let held_out_corpus = corpus_args.read_corpus(&held_out)?;
    let models = models.iter().map(|path| Ngram::read(path)).collect::<Result<Vec<_>, _>>()?;
    if !weights.is_empty() {
        let weights: Vec<_> = weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect();
        return save_model(&lm::mix_models(&models, &weights), &output.path, json!({"weights": weights}));
    }
    let fit = HeldOutScores::new(&models, &held_out_corpus).fit_weights(folds.into());
    let merged = lm::mix_models(&models, &fit.weights);
    let statistics = json!({
        "weights": fit.weights,
        "fold_weights": fit.fold_weights,
        "cross_validated_perplexity": fit.cross_validated_perplexity,
        "perplexity": lm::compute_perplexity(&merged, &held_out_corpus).perplexity,
    });
    save_model(&merged, &output.path, statistics)
}

fn run_select(arguments: SelectArgs) -> anyhow::Result<()> {
    let SelectArgs { model, texts, fraction, against, output, corpus_args } = arguments;
    let domain_model = Ngram::read(&model)?;
    let general_model = against.as_deref().map(Ngram::read).transpose()?;
    let lines =
        lm::select_sentences(&corpus_args.read_corpus(&texts)?, &domain_model, general_model.as_ref(), fraction);
    let write_lines = |writer: &mut dyn Write| lines.iter().try_for_each(|line| writeln!(writer, "{line}"));
    match output {
        None => write_stdout(write_lines),
        Some(path) => {
            lm::write_atomically(&path, write_lines)?;
            print_statistics(json!({"lines": lines.len()}));
        }
    }
    Ok(())
}

impl CorpusArgs {
    fn read_corpus(&self, paths: &[PathBuf]) -> anyhow::Result<Corpus> {
        let corpus = Corpus::read(paths)?;
        let corpus = if self.normalize { corpus.to_normalized() } else { corpus };
        ensure!(
            paths.is_empty() || !corpus.is_empty(),
            "{} has only punctuation; give text with words",
            paths[0].display()
        );
        Ok(corpus)
    }
}

/// Writes `model` to `path`, and prints `statistics` with its n-gram counts added.
fn save_model(model: &Ngram, path: &Path, mut statistics: Value) -> anyhow::Result<()> {
    lm::write_atomically(path, |writer| model.write(writer))?;
    statistics["ngrams"] = model.count_ngrams().into();
    print_statistics(statistics);
    Ok(())
}

fn print_statistics(statistics: Value) {
    write_stdout(|output| writeln!(output, "{statistics}"));
}

fn parse_fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| *value > 0.0 && *value <= 1.0).ok_or("use a number above 0, up to 1")
}
