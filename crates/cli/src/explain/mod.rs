//! `striate explain`: what the library makes of a datatype.

mod build;
mod syntax;

use anyhow::{Context, Result, anyhow};
use striate_layout::Isa;

/// The options.
#[derive(clap::Args)]
#[command(after_help = build::help())]
pub struct Explain {
    /// The datatype, in quotes: 'vector(4, 2, 8, double)'
    #[arg(required = true, value_name = "TYPE")]
    words: Vec<String>,
    /// How many of the type a message holds
    #[arg(short, long, default_value_t = 1)]
    count: usize,
}

impl Explain {
    /// The text to print.
    pub fn report(&self) -> Result<String> {
        Isa::forced().map_err(|cause| anyhow!(cause))?;
        let text = self.words.join(" ");
        let datatype = syntax::parse(&text).and_then(|term| build::datatype(&term));
        let datatype = datatype.map_err(|fault| anyhow!(fault.shown_in(&text)))?;
        datatype.explain(self.count).with_context(|| format!("cannot lay out {} of the type", self.count))
    }
}
