//! A batch of changes as lines of JSON.

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use staffa_model::{Cell, CellKind, Change, ChangeBatch, ChangeKind, Row, UtcTime};

use crate::args::token_text;

/// The last line has the batch's token and watermark. A batch with no change has a line only as a heartbeat.
pub fn write(out: &mut impl Write, batch: &ChangeBatch, shows_heartbeats: bool) -> io::Result<()> {
    let heartbeat = (shows_heartbeats && batch.changes.is_empty()).then(|| json!({"kind": "heartbeat"}));
    let mut lines = batch.changes.iter().map(change).chain(heartbeat).peekable();
    while let Some(mut line) = lines.next() {
        if lines.peek().is_none() {
            (line["token"], line["watermark_ms"]) = (token_text(&batch.token).into(), batch.watermark_ms.into());
        }
        writeln!(out, "{line}")?;
    }
    out.flush()
}

fn change(Change { kind, commit_ms, rows, range, origins, .. }: &Change) -> Value {
    let kind = match kind {
        ChangeKind::Write => "write",
        ChangeKind::BulkLoad => "bulk_load",
        ChangeKind::Truncate => "truncate",
        ChangeKind::Restore => "restore",
        ChangeKind::Drop => "drop",
        _ => "unknown",
    };
    let mut line = json!({"kind": kind, "commit_ms": commit_ms, "commit_time": UtcTime(*commit_ms).to_string()});
    if rows.is_empty() {
        set_bytes(&mut line, "start", &range.start);
        set_bytes(&mut line, "stop", &range.stop);
    } else {
        line["rows"] = rows.iter().map(row).collect();
    }
    if !origins.is_empty() {
        line["origins"] = origins.iter().map(|id| format!("{id:032x}")).collect();
    }
    line
}

fn row(row: &Row) -> Value {
    let mut object = json!({"cells": row.cells().map(cell).collect::<Value>()});
    set_bytes(&mut object, "key", row.key());
    object
}

fn cell(Cell { family, qualifier, timestamp, kind, ttl_ms, value }: Cell<'_>) -> Value {
    let mut object = json!({"timestamp": timestamp});
    set_bytes(&mut object, "family", family);
    if !matches!(kind, CellKind::DeleteFamily | CellKind::DeleteFamilyVersion) {
        set_bytes(&mut object, "qualifier", qualifier);
    }
    match kind {
        CellKind::Put => set_bytes(&mut object, "value", value),
        CellKind::Delete => object["delete"] = "version".into(),
        CellKind::DeleteColumn => object["delete"] = "column".into(),
        CellKind::DeleteFamilyVersion => object["delete"] = "family_version".into(),
        CellKind::DeleteFamily => object["delete"] = "family".into(),
    }
    if let Some(ttl_ms) = ttl_ms {
        object["ttl_ms"] = ttl_ms.into();
    }
    object
}

/// Bytes that are not UTF-8 go under another name, so that no text can be taken for them.
fn set_bytes(object: &mut Value, name: &str, bytes: &[u8]) {
    match str::from_utf8(bytes) {
        Ok(text) => object[name] = text.into(),
        Err(_) => object[format!("{name}_base64")] = BASE64_STANDARD.encode(bytes).into(),
    }
}
