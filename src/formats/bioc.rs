//! BioC JSON: one collection, with a document of one passage for each record.

use serde_json::{Value, json};

use super::write::Export;

pub const FRAME: [&str; 3] = [
    "{\"source\":\"Hyperspan\",\"date\":\"\",\"key\":\"\",\"infons\":{},\"documents\":[\n",
    ",\n",
    "\n]}\n",
];

pub fn render(export: &Export) -> String {
    let annotations = (1..).zip(&export.mentions).map(|(number, mention): (usize, _)| {
        json!({
            "id": number.to_string(),
            "infons": {"type": mention.label, "score": mention.score.to_string()},
            "text": mention.text,
            "locations": [{"offset": mention.start, "length": mention.end - mention.start}],
        })
    });
    let passage = json!({
        "offset": 0,
        "infons": {},
        "text": export.text,
        "sentences": [],
        "annotations": annotations.collect::<Value>(),
        "relations": [],
    });
    let infons = json!({"model": export.record.model});
    json!({"id": export.id, "infons": infons, "passages": [passage], "annotations": [], "relations": []}).to_string()
}
