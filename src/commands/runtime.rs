//! `hyperspan runtime`: for images and archives that must not download anything when they start.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::configure;
use crate::annotator::library;

#[derive(Args)]
pub struct Runtime {
    /// cpu or cuda; this needs no GPU [default: cpu]
    #[arg(long)]
    device: Option<String>,
    /// Where to keep it. PREFIX/bin/hyperspan looks in PREFIX/lib/hyperspan [default: the cache]
    #[arg(long, value_name = "DIRECTORY")]
    into: Option<PathBuf>,
}

impl Runtime {
    pub fn execute(self) -> Result<()> {
        let config = configure(None, vec![("model.device".into(), self.device)])?;
        let library = library::obtain(config.model.device, self.into)?;
        Ok(writeln!(io::stdout(), "{}", library.display())?)
    }
}
