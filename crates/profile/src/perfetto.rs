//! Exports every call in the JSON form of the Trace Event format, which Perfetto opens.
//!
//! A rank is a process, and a call is a slice on its thread.

use std::io::{self, Write};

use serde_json::json;
use striate_trace::{Ending, Transfer};

use crate::Profile;
use crate::folder::Trace;
use crate::replay::{Call, Event, replay};

impl Profile {
    /// Writes the file for Perfetto, at about 200 bytes a call.
    pub fn write_perfetto(&self, out: &mut impl Write) -> io::Result<()> {
        let quoted =
            self.sites.list.iter().map(|site| [&site.call, &site.name.place].map(|text| json!(text).to_string()));
        let mut export = Export { out, start: self.span.start, sites: quoted.collect(), separator: "" };
        write!(export.out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        for trace in &self.folder.traces {
            let name = format!("{} on {}", self.folder.name(&[trace.index]), trace.header.who.host);
            export.begin(trace, 0, "M")?;
            write!(export.out, r#""name":"process_name","args":{}}}"#, json!({ "name": name }))?;
            export.begin(trace, 0, "M")?;
            write!(export.out, r#""name":"process_sort_index","args":{{"sort_index":{}}}}}"#, trace.index)?;
            let mut written = Ok(());
            let life = replay(
                trace,
                |call, origin| self.sites.find(call, origin),
                |event| {
                    if let (Event::Call(call), Ok(())) = (event, &written) {
                        written = export.slice(trace, call, true);
                    }
                },
            );
            written?;
            life.open.iter().try_for_each(|call| export.slice(trace, call, false))?;
            let remark = match life.ending {
                Ending::Closed(_) => continue,
                Ending::Stopped(..) => "recording stopped",
                Ending::Unfinished => "last record of a rank that did not finish",
                Ending::Damaged(_) => "the file is damaged from here on",
            };
            export.begin(trace, 0, "i")?;
            write!(export.out, r#""s":"p","name":"{remark}","ts":{}}}"#, Micros(life.span.end.abs_diff(export.start)))?;
        }
        writeln!(out, "\n]}}")
    }
}

struct Export<'a, W> {
    out: &'a mut W,
    start: i64,
    /// Each site's call and place, as JSON strings.
    sites: Vec<[String; 2]>,
    separator: &'static str,
}

impl<W: Write> Export<'_, W> {
    fn begin(&mut self, trace: &Trace, thread: u32, phase: &str) -> io::Result<()> {
        // Perfetto takes number 0 for the kernel's idle task.
        let (process, thread) = (trace.index + 1, u64::from(thread) + 1);
        let separator = std::mem::replace(&mut self.separator, ",");
        write!(self.out, "{separator}\n{{\"ph\":\"{phase}\",\"pid\":{process},\"tid\":{thread},")
    }

    /// A call that never returned begins and does not end.
    fn slice(&mut self, trace: &Trace, call: &Call, returned: bool) -> io::Result<()> {
        self.begin(trace, call.thread, if returned { "X" } else { "B" })?;
        let (out, [name, place]) = (&mut *self.out, &self.sites[call.site]);
        write!(out, r#""name":{name},"ts":{},"#, Micros(call.entered.abs_diff(self.start)))?;
        if returned {
            write!(out, r#""dur":{},"#, Micros(call.time()))?;
        }
        write!(out, r#""args":{{"site":{place},"bytes":{},"waited_ns":{}"#, call.bytes, call.waited)?;
        if let Some(count) = call.instructions {
            write!(out, r#","instructions":{count}"#)?;
        }
        match (call.transfers, call.transfer) {
            (1, Some((Transfer::Receive | Transfer::Get, Some(peer)))) => write!(out, r#","from":{peer}"#)?,
            (1, Some((_, Some(peer)))) => write!(out, r#","to":{peer}"#)?,
            (count @ 2.., _) => write!(out, r#","transfers":{count}"#)?,
            _ => {}
        }
        if let [first, ..] = &call.collectives[..] {
            let algorithms = call.collectives.iter().map(|each| &*each.algorithm).collect::<Vec<_>>().join(", ");
            write!(out, r#","algorithm":{},"collective":"{:x}/{}""#, json!(algorithms), first.context, first.sequence)?;
        }
        write!(out, "}}}}")
    }
}

/// Nanoseconds, written exactly as microseconds.
struct Micros(u64);

impl std::fmt::Display for Micros {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}
