//! The page, in headless Chromium.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use striate_profile::Profile;

use crate::ring;

/// Runs in the page after its own script. It uses the page as a person would, and leaves what it saw in the document.
const PROBE: &str = r##"<script>
const texts = selector => [...document.querySelectorAll(selector)].map(each => each.textContent);
const press = name => [...document.querySelectorAll("button")].filter(each => each.textContent === name).at(-1).click();
function hover(id, x, y) {
  const corner = byId(id).getBoundingClientRect();
  byId(id).dispatchEvent(new PointerEvent("pointermove", {clientX: corner.left + x, clientY: corner.top + y}));
  return byId("tip").textContent;
}
const shades = id => new Set(new Uint32Array(byId(id).getContext("2d").getImageData(62, 44, 400, 400).data.buffer)).size;
const seen = {
  sites: texts("#sites tbody .site"), pair: texts("#pairs tbody tr:first-child td"), lead: texts("#matrix-lead")[0],
  series: texts("#series tbody td"), cell: hover("matrix", 60, 41), meeting: hover("meeting", 100, 6.9),
  painted: ["matrix", "timeline", "meeting"].map(id => shades(id) > 2),
  overflows: document.documentElement.scrollWidth > innerWidth,
};
press("Bytes"); document.querySelector("#sites th:nth-child(6) button").click(); press("Collectives");
Object.assign(seen, {by_bytes: texts("#sites tbody b"), collective_pair: texts("#pairs tbody tr:first-child td")[1]});
seen.injected = document.querySelectorAll("img").length;
document.body.replaceChildren(`SEEN${encodeURIComponent(JSON.stringify(seen))}NEES`);
</script>"##;

fn look_at(folder: &Path) -> Value {
    let page = folder.join("page.html");
    fs::write(&page, Profile::read(folder).unwrap().page().replace("</body>", &format!("{PROBE}</body>"))).unwrap();
    let mut browser = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    browser.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]);
    browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", folder.join("browser").display()));
    browser.args(["--enable-logging=stderr", "--window-size=1200,900", "--dump-dom"]).arg(page);
    let output = browser.output().expect("Chromium is on PATH, or named by CHROMIUM");
    let (document, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(!log.contains("Uncaught") && !log.contains("Content Security Policy"), "{log}");
    let seen = document.split_once("SEEN").and_then(|(_, rest)| rest.split_once("NEES")).expect(&log).0;
    let mut parts = seen.split('%');
    let mut bytes = Vec::from(parts.next().unwrap());
    parts.for_each(|part| {
        bytes.extend([u8::from_str_radix(&part[..2], 16).unwrap()].into_iter().chain(part[2..].bytes()))
    });
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
fn the_page_shows_four_ranks_and_keeps_names_as_text() {
    let (folder, file) = (tempfile::tempdir().unwrap(), "</script><!--<img src=x>&amp;{data}.c");
    ring(folder.path(), 4, file);
    let expected = json!({
        "sites": [format!("MPI_Allreduce {file}:20"), format!("MPI_Send {file}:10")],
        "by_bytes": ["MPI_Send", "MPI_Allreduce"],
        "lead": "Data goes from a row to a column. The colours are logarithmic.",
        "pair": ["3 → 0", "40.0 KiB", "10", "4.00 KiB"],
        "collective_pair": "80 B",
        "cell": "0 → 0\nnothing",
        "series": [format!("MPI_Allreduce {file}:20"), "doubling", "10", "8 B", "60.0 ms", "rank 2 in 100%"],
        "meeting": "Rank 0\nentered at 0 ns, left at 7.00 ms",
        "painted": [true, true, true],
        "overflows": false,
        "injected": 0,
    });
    assert_eq!(look_at(folder.path()), expected);
}

#[test]
fn the_page_groups_a_thousand_ranks() {
    let folder = tempfile::tempdir().unwrap();
    ring(folder.path(), 1000, "ring.c");
    let seen = look_at(folder.path());
    assert!(fs::metadata(folder.path().join("page.html")).unwrap().len() < 1 << 20);
    assert!(seen["lead"].as_str().unwrap().ends_with("A cell sums 4 × 4 ranks."));
    assert_eq!(seen["cell"], "0–3 → 0–3\n60.3 KiB in 70 messages");
    assert_eq!((&seen["pair"][0], &seen["painted"]), (&json!("996–999 → 996–999"), &json!([true, true, true])));
}
