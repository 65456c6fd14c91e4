//! Collective algorithms as pure functions from a call to a schedule of sends, receives, reductions and copies.
//!
//! ```
//! use striate_schedule::{Call, Group, Kind, Step, build, ranked};
//!
//! let (call, group) = (Call::new(Kind::Allreduce, 8), Group::new(0, 2));
//! let (cheapest, _) = ranked(&call, &group, 1)[0];
//! let schedule = build(&call, &group, cheapest).unwrap();
//! assert!(matches!(schedule.steps[..], [Step::Send { to: 1, .. }, Step::RecvReduce { from: 1, .. }]));
//! ```
#![forbid(unsafe_code)]

/// Declares an enum whose variants have names for users to read and write.
macro_rules! named {
    ($(#[$meta:meta])* $type:ident { $($variant:ident $name:literal $doc:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $type {
            $(#[doc = $doc] $variant,)*
        }

        impl $type {
            /// Every value, in the order of declaration.
            pub const ALL: &[$type] = &[$($type::$variant),*];

            /// The name in settings, files and reports.
            pub fn name(self) -> &'static str {
                match self {
                    $($type::$variant => $name,)*
                }
            }

            /// The value with this name, in any case.
            pub fn from_name(name: &str) -> Option<$type> {
                $type::ALL.iter().copied().find(|value| value.name().eq_ignore_ascii_case(name))
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

mod algorithm;
mod algorithms;
mod builder;
mod call;
mod cost;
pub mod sim;
mod step;

pub use algorithm::Algorithm;
pub use algorithms::{Refusal, build};
pub use call::{Blocks, Call, Flags, Group, Hosts, Kind, Neighbours, Root, Synchrony};
pub use cost::{Work, estimate, ranked};
pub use step::{Place, Schedule, Side, Span, Step};
