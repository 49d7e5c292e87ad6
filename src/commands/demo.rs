//! `hyperspan demo`: the real stage between two topics of an embedded broker.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::{ModelOptions, configure, run};
use crate::annotator::{Annotator, Runtime};
use crate::config::{self, Config, List, Properties};
use crate::kafka::Mock;
use crate::record::OutputJson;

const INPUT: &str = "sentences";
const OUTPUT: &str = "mentions";
const DEAD_LETTERS: &str = "mentions.dlq";
const PATIENCE: Duration = Duration::from_secs(10);
const NEWS_MODEL: &str = "news-fast";
const NEWS: [&str; 2] = [
    "The Bank of England held rates, Andrew Bailey told reporters in London.",
    "Maria Okafor of the University of Ghana flew to Lagos on Monday.",
];
const BIOMEDICAL: [&str; 3] = [
    "The human IL-2 receptor alpha gene is silent in resting T cells.",
    "Two NF-κB binding sites lie upstream of the TNF-α promoter.",
    "We measured GATA-1 mRNA in K562 cells and in CD34+ progenitors.",
];

#[derive(Args)]
pub struct Demo {
    /// Keep the broker and the stage up for other clients
    #[arg(long)]
    stay: bool,
    #[command(flatten)]
    model: ModelOptions,
}

impl Demo {
    pub fn execute(self) -> Result<()> {
        let shows_both = self.model.model.is_none();
        let mut config = configure(None, self.model.overrides())?;
        let runtime = Runtime::load(&config)?;
        if shows_both {
            let chosen = std::mem::replace(&mut config.model.name, NEWS_MODEL.into());
            send(&runtime, &mut config, false)?;
            config.model.name = chosen;
        }
        send(&runtime, &mut config, self.stay)
    }
}

/// Starts a broker and a stage, and shows what the configured model makes of the samples.
fn send(runtime: &Runtime, config: &mut Config, stay: bool) -> Result<()> {
    let broker = Mock::start(&[INPUT, OUTPUT, DEAD_LETTERS])?;
    // Whatever the environment says, the demo talks to its own broker alone.
    config.kafka = config::Kafka {
        brokers: List(vec![broker.address()]),
        group: "hyperspan-demo".into(),
        describe_topics: false,
        // The mock makes a group of the classic protocol wait for three seconds.
        consumer: Properties(
            [("group.protocol", "consumer"), ("fetch.wait.max.ms", "20")]
                .map(|(k, v)| (k.into(), v.into()))
                .into(),
        ),
        ..Default::default()
    };
    config.schema_registry = Default::default();
    config.input = config::Input { topics: List(vec![INPUT.into()]), ..Default::default() };
    config.output = config::Output { topic: OUTPUT.into(), ..Default::default() };
    config.dead_letters =
        config::DeadLetters { topic: Some(DEAD_LETTERS.into()), ..Default::default() };

    let sentences: &[&str] = if config.model.name == NEWS_MODEL { &NEWS } else { &BIOMEDICAL };
    let record = |text| json!({"text": text}).to_string().into_bytes();
    broker.write(INPUT, &sentences.iter().map(record).collect::<Vec<_>>())?;
    let outputs = broker.read(OUTPUT, sentences.len(), PATIENCE);
    let address = broker.address();
    let annotators = Annotator::on(runtime, config)?;
    std::thread::scope(|scope| {
        let shown = scope.spawn(move || show(outputs()?, stay.then_some(&address)));
        run::serve(config, annotators, !stay)?;
        shown.join().expect("showing the outputs does not panic")
    })
}

fn show(outputs: Vec<Vec<u8>>, address: Option<&String>) -> Result<()> {
    let mut out = io::stdout().lock();
    for output in &outputs {
        writeln!(
            out,
            "\n{}",
            serde_json::from_slice::<Value>(output)?["text"].as_str().unwrap_or_default()
        )?;
        for mention in serde_json::from_slice::<OutputJson>(output)?.annotation.mentions {
            let indent = " ".repeat(mention.chars().start);
            let bracket = match mention.chars().len() {
                1 => "╵".into(),
                width => format!("└{}┘", "─".repeat(width - 2)),
            };
            writeln!(out, "{indent}{bracket} {} {:.2}", mention.label, mention.score)?;
        }
    }
    let last = outputs.last().map(|output| String::from_utf8_lossy(output)).unwrap_or_default();
    writeln!(out, "\nThe last record of topic `{OUTPUT}`:\n{last}\n")?;
    if let Some(address) = address {
        writeln!(out, "The broker stays at {address} until Ctrl-C. Try:")?;
        writeln!(out, "  echo '{{\"text\": \"IL-4 gene\"}}' | kcat -P -b {address} -t {INPUT}")?;
        writeln!(out, "  kcat -C -b {address} -t {OUTPUT}")?;
    }
    Ok(())
}
