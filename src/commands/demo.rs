//! `hyperspan demo`: the real stage between two topics of an embedded broker.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::{ModelOptions, configure, run};
use crate::annotator::Annotator;
use crate::config::{self, List, Properties};
use crate::kafka::Mock;
use crate::record::OutputJson;

const INPUT: &str = "sentences";
const OUTPUT: &str = "mentions";
const DEAD_LETTERS: &str = "mentions.dlq";
const PATIENCE: Duration = Duration::from_secs(10);
const SENTENCES: [&str; 4] = [
    "The human IL-2 receptor alpha gene is silent in resting T cells.",
    "Two NF-κB binding sites lie upstream of the TNF-α promoter.",
    "We measured GATA-1 mRNA in K562 cells and in CD34+ progenitors.",
    "Dexamethasone lowers glucocorticoid receptor mRNA in monocytes.",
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
        let mut config = configure(None, self.model.overrides())?;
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
        config.input = config::Input { topics: List(vec![INPUT.into()]), ..Default::default() };
        config.output = config::Output { topic: OUTPUT.into(), ..Default::default() };
        config.dead_letters =
            config::DeadLetters { topic: Some(DEAD_LETTERS.into()), ..Default::default() };

        broker
            .write(INPUT, &SENTENCES.map(|text| json!({"text": text}).to_string().into_bytes()))?;
        let outputs = broker.read(OUTPUT, SENTENCES.len(), PATIENCE);
        let address = broker.address();
        let annotators = Annotator::for_workers(&config)?;
        std::thread::scope(|scope| {
            let shown = scope.spawn(move || show(outputs()?, self.stay.then_some(&address)));
            run::serve(&config, annotators, !self.stay)?;
            shown.join().expect("showing the outputs does not panic")
        })
    }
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
    writeln!(
        out,
        "\nThe first record of topic `{OUTPUT}`:\n{}\n",
        String::from_utf8_lossy(&outputs[0])
    )?;
    if let Some(address) = address {
        writeln!(out, "The broker stays at {address} until Ctrl-C. Try:")?;
        writeln!(out, "  echo '{{\"text\": \"IL-4 gene\"}}' | kcat -P -b {address} -t {INPUT}")?;
        writeln!(out, "  kcat -C -b {address} -t {OUTPUT}")?;
    }
    Ok(())
}
