//! Finds a model by name: inside the binary, or in a directory.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hyperspan_core::bundle::{GRAPH_FILE, MANIFEST_FILE, Manifest, TOKENIZER_FILE};
use hyperspan_core::files;
use hyperspan_core::tagger::Tagger;

/// Each model's name, manifest and graph.
const BUILT_IN: [(&str, &str, &[u8]); 2] = [
    (
        "genia-fast",
        include_str!("../../models/genia-fast/manifest.json"),
        include_bytes!("../../models/genia-fast/model.onnx"),
    ),
    (
        "news-fast",
        include_str!("../../models/news-fast/manifest.json"),
        include_bytes!("../../models/news-fast/model.onnx"),
    ),
];

pub struct Bundle {
    pub manifest: Manifest,
    pub tagger: Tagger,
    pub graph: Cow<'static, [u8]>,
}

impl Bundle {
    pub fn open(name: &str) -> Result<Self> {
        let (manifest, graph) = match BUILT_IN.iter().find(|model| model.0 == name) {
            Some(&(_, manifest, graph)) => (manifest.into(), graph.into()),
            None => read(Path::new(name))?,
        };
        let manifest =
            Manifest::verified(&manifest, &graph).with_context(|| format!("model `{name}`"))?;
        let mut tokenizer = String::new();
        if manifest.settings.pieces.is_some() {
            let path = Path::new(name).join(TOKENIZER_FILE);
            tokenizer = files::read(&path).with_context(|| path.display().to_string())?;
        }
        let tagger = Tagger::new(manifest.settings.clone(), &tokenizer)
            .with_context(|| format!("model `{name}`"))?;
        Ok(Self { manifest, tagger, graph })
    }
}

fn read(directory: &Path) -> Result<(Cow<'static, str>, Cow<'static, [u8]>)> {
    ensure!(
        directory.is_dir(),
        "model `{}` is neither built in ({}) nor a bundle's directory",
        directory.display(),
        BUILT_IN.map(|model| model.0).join(", ")
    );
    let (manifest, graph) = (directory.join(MANIFEST_FILE), directory.join(GRAPH_FILE));
    Ok((
        files::read(&manifest).with_context(|| manifest.display().to_string())?.into(),
        std::fs::read(&graph).with_context(|| graph.display().to_string())?.into(),
    ))
}
