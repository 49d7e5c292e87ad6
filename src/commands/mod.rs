//! The command line. Each command has a file of its own.

mod annotate;
mod check;
mod compare;
mod demo;
mod evaluate;
mod offline;
mod run;
mod runtime;
mod schema;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, CommandFactory, Parser};

use crate::config::{self, Config, Overrides};
use crate::telemetry;

const EXAMPLES: &str = "\
Examples:
  hyperspan demo
  echo '{\"text\": \"The IL-2 gene is silent.\"}' | hyperspan annotate
  hyperspan annotate abstracts.jsonl.gz --output mentions.html
  hyperspan annotate --model news-fast article.txt
  hyperspan evaluate --model runs/mine/bundle test.jsonl
  hyperspan compare --device cuda abstracts.jsonl
  hyperspan check --config pipeline.toml
  hyperspan run --config pipeline.toml

Any option of pipeline.toml can be set in the environment, such as HYPERSPAN__KAFKA__BROKERS.";

/// Finds nested entity mentions, from Kafka to Kafka or in files
#[derive(Parser)]
#[command(name = "hyperspan", version, after_help = EXAMPLES)]
pub enum Command {
    /// Send sample sentences through the stage on an embedded broker, and show their mentions
    Demo(demo::Demo),
    /// Run the stage: read the input topics, annotate, and write the output topic
    Run(run::Run),
    /// Check the configuration, runtime, device, model, brokers and topics, without consuming
    Check(check::Check),
    /// Annotate files or standard input, in order
    Annotate(Box<annotate::Annotate>),
    /// Score a model against gold mentions
    Evaluate(evaluate::Evaluate),
    /// Check that a device finds the same mentions as the CPU, and time both
    Compare(compare::Compare),
    /// Get ONNX Runtime now instead of on the first run, and print its path
    Runtime(runtime::Runtime),
    /// Print the request that registers the output schema for an input schema
    Schema(schema::Schema),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Demo(command) => command.execute(),
            Self::Run(command) => command.execute(),
            Self::Check(command) => command.execute(),
            Self::Annotate(command) => command.execute(),
            Self::Evaluate(command) => command.execute(),
            Self::Compare(command) => command.execute(),
            Self::Runtime(command) => command.execute(),
            Self::Schema(command) => command.execute(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "hyperspan", &mut script);
                Ok(io::stdout().write_all(&script)?)
            }
        }
    }
}

#[derive(Args)]
struct PipelineFile {
    /// The configuration [default: pipeline.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl PipelineFile {
    fn configure(&self) -> Result<Config> {
        let default = Some(Path::new("pipeline.toml")).filter(|path| path.exists());
        configure(self.config.as_deref().or(default), Overrides::new())
    }
}

#[derive(Args)]
struct ModelOptions {
    /// genia-fast, news-fast or a bundle's directory [default: genia-fast]
    #[arg(long, value_name = "M")]
    model: Option<String>,
    /// cpu, cuda or cuda:N [default: cpu]
    #[arg(long)]
    device: Option<String>,
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    workers: Option<String>,
}

impl ModelOptions {
    fn overrides(self) -> Overrides {
        vec![
            ("model.name".into(), self.model),
            ("model.device".into(), self.device),
            ("runtime.workers".into(), self.workers),
        ]
    }
}

fn configure(file: Option<&Path>, overrides: Overrides) -> Result<Config> {
    let config = config::load(file, overrides)?;
    telemetry::logs::start(&config.telemetry);
    Ok(config)
}
