//! The profile as text for a terminal.

use std::collections::BTreeSet;

use crate::Profile;
use crate::sites::Site;
use crate::words::{bytes, count, percent, plural, time};

impl Profile {
    /// The totals, the `most` call sites that took longest, as many collectives, and as many notes.
    pub fn text(&self, most: usize) -> String {
        let totals = &self.totals;
        let heading = format!(
            "{}, {}: {} of the ranks' time in calls, {} waiting; {} moved",
            self.scope(),
            time(self.span.end.abs_diff(self.span.start).into()),
            percent(totals.inside, totals.recorded.max(totals.inside)),
            percent(totals.waiting, totals.recorded.max(totals.inside)),
            bytes(self.matrix.bytes()),
        );
        let mut notes: Vec<_> = self.notes.iter().take(most).cloned().collect();
        notes.extend(rest(self.notes.len(), most, "more note"));
        let parts = [vec![heading], self.site_table(most), self.collective_table(most), notes];
        let lines = |part: &Vec<String>| part.iter().map(|line| printable(line.trim_end()) + "\n").collect::<String>();
        parts.iter().filter(|part| !part.is_empty()).map(lines).collect::<Vec<_>>().join("\n")
    }

    /// "4 ranks", with the jobs and the hosts if there are several.
    pub(crate) fn scope(&self) -> String {
        let hosts = BTreeSet::from_iter(self.folder.traces.iter().map(|trace| &trace.header.who.host)).len();
        let several =
            |word, count: usize, thing| if count > 1 { format!(" {word} {count} {thing}") } else { String::new() };
        plural(self.folder.size(), "rank")
            + &several("in", self.folder.jobs.len(), "jobs")
            + &several("on", hosts, "hosts")
    }

    fn site_table(&self, most: usize) -> Vec<String> {
        let counted = self.costs.iter().any(|cost| cost.instructions.is_some());
        let row = |[time, waiting, calls, bytes, instructions, most, call, place]: [String; 8]| {
            [time, waiting, calls, bytes]
                .into_iter()
                .chain(counted.then_some(instructions))
                .chain([most, call, place])
                .collect()
        };
        let titles = ["time", "waiting", "calls", "bytes", "instructions", "most on a rank", "call", "site"];
        let rows = self.costs.iter().take(most).map(|cost| {
            let site = &self.sites.list[cost.site];
            row([
                time(cost.time),
                time(cost.waiting),
                count(cost.calls.into()),
                if cost.bytes == 0 { "-".into() } else { bytes(cost.bytes) },
                cost.instructions.map_or("-".into(), count),
                time(cost.most),
                site.call.clone(),
                place(site),
            ])
        });
        let mut lines = table(row(titles.map(String::from)), rows.collect(), 5 + usize::from(counted));
        lines.extend(rest(self.costs.len(), most, "more call site"));
        lines
    }

    fn collective_table(&self, most: usize) -> Vec<String> {
        let series = self.collectives.series();
        let titles = ["arrivals apart", "times", "bytes each", "algorithm", "last to arrive", "collective", "site"];
        let rows = series.iter().take(most).map(|each| {
            let site = &self.sites.list[each.site];
            vec![
                time(each.spread),
                count(each.count.into()),
                bytes(each.bytes / u128::from(each.count)),
                each.algorithm.clone(),
                format!(
                    "{} ({})",
                    self.folder.name(&[each.latest]),
                    percent(each.times_last.into(), each.count.into())
                ),
                site.call.clone(),
                place(site),
            ]
        });
        let mut lines = table(titles.map(String::from).into(), rows.collect(), 3);
        lines.extend(rest(series.len(), most, "more collective"));
        lines
    }
}

fn place(site: &Site) -> String {
    let function = site.name.function.as_ref().map(|function| format!(" in {function}"));
    site.name.place.clone() + &function.unwrap_or_default()
}

fn rest(all: usize, shown: usize, what: &str) -> Option<String> {
    (all > shown).then(|| format!("and {}; --top shows more", plural((all - shown) as u64, what)))
}

/// The first `numbers` columns are set to the right. A table with no rows has no lines.
fn table(titles: Vec<String>, rows: Vec<Vec<String>>, numbers: usize) -> Vec<String> {
    let all = || [&titles].into_iter().chain(&rows).filter(|_| !rows.is_empty());
    let widths: Vec<_> =
        (0..titles.len()).filter_map(|column| all().map(|row| row[column].chars().count()).max()).collect();
    let cell = |(column, (text, &width)): (usize, (&String, &usize))| {
        let padding = " ".repeat(width - text.chars().count());
        if column < numbers { padding + text } else { text.clone() + &padding }
    };
    all().map(|row| row.iter().zip(&widths).enumerate().map(cell).collect::<Vec<_>>().join("  ")).collect()
}

/// Names come from the user's files, and must not command the terminal.
fn printable(line: &str) -> String {
    line.replace(char::is_control, "\u{fffd}")
}
