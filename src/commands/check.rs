//! `hyperspan check`: everything that `run` does before it joins the group.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;

use super::PipelineFile;
use crate::annotator::Annotator;
use crate::kafka::{Kafka, Topics};
use crate::registry::Registry;
use crate::stage::Watchdog;

const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    file: PipelineFile,
}

impl Check {
    pub fn execute(self) -> Result<()> {
        let mut out = io::stdout();
        let mut config = self.file.configure()?;
        Topics::check_options(&config)?;
        writeln!(out, "ok  configuration")?;
        let annotators = Annotator::for_workers(&config)?;
        writeln!(
            out,
            "ok  {} gives its known answers on {}",
            annotators[0].model_id(),
            config.model.device
        )?;

        let began = Instant::now();
        let topics = Topics::inspect(&config, || began.elapsed() < PATIENCE)?;
        writeln!(out, "ok  brokers {}", config.kafka.brokers.join(","))?;
        for (name, partitions) in topics.input_topics() {
            writeln!(out, "ok  input topic {name}, partitions: {partitions}")?;
        }
        let written = [
            ("output", Some(&topics.destination.output)),
            ("dead-letter", topics.destination.dead_letters.as_ref()),
        ];
        for (role, topic) in written {
            if let Some(topic) = topic {
                writeln!(out, "ok  {role} topic {}, partitions: {}", topic.name, topic.partitions)?;
            }
        }

        let began = Instant::now();
        if let Some(registry) = Registry::configured(&config, move || began.elapsed() < PATIENCE)? {
            for (name, _) in topics.input_topics() {
                writeln!(out, "ok  Schema Registry: {}", registry.subjects.check(name)?)?;
            }
        }

        // The client waits for a coordinator for ever.
        config.kafka.stall_deadline_s = config.kafka.stop_deadline_s;
        Watchdog::start(&config.kafka)?;
        Kafka::check_access(&config, &topics)?;
        Ok(writeln!(out, "ok  ACLs, and group {}", config.kafka.group)?)
    }
}
