//! `hyperspan schema`: for clusters where only a release pipeline may register schemas.

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Args;

use super::PipelineFile;
use crate::registry::Registry;

#[derive(Args)]
pub struct Schema {
    /// The input schema's id in the registry
    id: u32,
    #[command(flatten)]
    file: PipelineFile,
}

impl Schema {
    pub fn execute(self) -> Result<()> {
        let registry = Registry::configured(&self.file.configure()?, || false)?;
        let subjects = registry.context("`schema_registry.url` is not set")?.subjects;
        Ok(writeln!(io::stdout(), "{}", subjects.registration(self.id)?)?)
    }
}
